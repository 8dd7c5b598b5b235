"""The notebooks run in a real kernel, and are committed with tidy outputs."""

import json
import re

import nbformat
import pytest

from tests.manual.notebooks import FOLDER, NOTEBOOKS, code_cells, read, runner

each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", ())]


def pictures(notebook):
    return sum("image/png" in output.get("data", ()) for output in outputs(notebook))


@pytest.fixture(scope="module")
def run():
    with runner() as run:
        yield run


@pytest.mark.xdist_group("notebooks")
@each_notebook
def test_it_runs_and_its_claims_hold(path, run):
    committed, notebook = pictures(read(path)), run(read(path))
    assert pictures(notebook) == committed
    assert not [output.text for output in outputs(notebook) if "Warning" in output.get("text", "")]


@each_notebook
def test_it_is_committed_with_tidy_outputs(path):
    notebook = read(path)
    nbformat.validate(notebook)
    code = code_cells(notebook)
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    assert any("assert " in cell.source for cell in code)
    assert not any(cell.metadata for cell in code)
    for output in outputs(notebook):
        assert output.output_type != "error"
        assert output.get("name") != "stderr"
        text = json.dumps([output.get("text"), output.get("data", {}).get("text/plain")])
        assert not re.search(r"/(home|root|tmp|Users|work)/|site-packages|[Cc]ompiling", text)
    assert path.stat().st_size < 400_000


@each_notebook
def test_its_links_lead_somewhere(path):
    prose = "\n".join(cell.source for cell in read(path).cells if cell.cell_type == "markdown")
    targets = re.findall(r"\]\(([\w./]+\.(?:ipynb|md))\)", prose)
    assert [target for target in targets if not (FOLDER / target).exists()] == []


def test_the_tour_lists_every_notebook():
    tour = NOTEBOOKS[0].read_text(encoding="utf-8")
    assert [path.name for path in NOTEBOOKS[1:] if f"({path.name})" not in tour] == []
