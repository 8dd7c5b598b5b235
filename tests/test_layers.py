"""Imports run marginkit → solvers → formulations, and the heavy ones wait until they are needed."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def imports(folder):
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((path.name, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield path.name, node.module


@pytest.mark.parametrize(
    ("folder", "forbidden"),
    [("formulations", ("solvers", "marginkit")), ("solvers", ("marginkit",))],
)
def test_imports_run_one_way(folder, forbidden):
    assert [found for found in imports(folder) if found[1].startswith(forbidden)] == []


def test_the_checker_imports_no_solver():
    solvers = "solvers", "osqp", "ecos", "clarabel", "scipy.optimize"
    statement = "solvers.family.problem", "solvers.family.terms"  # the problem, with no method
    allowed = "solvers.proof", "solvers.linalg", *statement
    used = {name for _, name in imports("solvers/proof")}
    used |= {name for file, name in imports("solvers/family") if file in ("problem.py", "terms.py")}
    assert [n for n in used if n.startswith(solvers) and not n.startswith(allowed)] == []


def test_a_native_solve_loads_nothing_heavy():
    script = (
        "import sys, marginkit as mk; mk.solve(mk.SoftMargin([0, 1, 3, 5], [0, 0, 1, 1])); "
        "print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).split()
    assert {"cvxpy", "dask", "matplotlib", "pandas", "sklearn"}.isdisjoint(loaded)
