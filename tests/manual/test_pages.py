"""Every Python block of the manual runs, and prints what the page says that it prints."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```\n(?:\n```output\n(.*?)^```)?", re.DOTALL | re.MULTILINE)


def run(page, capsys):
    """Run a page's blocks in one namespace. An `output` block must match the block above it."""
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        above = "\n" * text.count("\n", 0, block.start(1))  # so that a traceback's lines are true
        exec(compile(above + block[1], str(page), "exec"), namespace)
        printed = capsys.readouterr().out
        assert block[2] is None or printed == block[2]


@pytest.fixture
def elsewhere(tmp_path, monkeypatch):
    """A folder for what the pages write, and no window for what they draw."""
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    yield tmp_path
    plt.close("all")


def with_code():
    return [page for page in PAGES if "```python" in page.read_text(encoding="utf-8")]


@pytest.mark.parametrize("page", with_code(), ids=lambda page: page.name)
def test_the_code_runs_and_prints_what_is_shown(page, elsewhere, capsys):
    run(page, capsys)


def test_the_readmes_code_makes_its_picture(elsewhere, capsys):
    """To renew the picture, copy the file that this code writes into docs/."""
    run(ROOT / "README.md", capsys)
    made, shown = plt.imread("overview.png"), plt.imread(ROOT / "docs" / "overview.png")
    assert made.shape == shown.shape


def test_a_wrong_output_is_caught(elsewhere, capsys):
    page = elsewhere / "page.md"
    page.write_text("```python\nprint(1 + 1)\n```\n\n```output\n3\n```\n")
    with pytest.raises(AssertionError):
        run(page, capsys)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_block_is_passed_over(page):
    text = page.read_text(encoding="utf-8")
    blocks = list(BLOCK.finditer(text))
    assert text.count("```py") == len(blocks)
    assert text.count("```output") == sum(block[2] is not None for block in blocks)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []
