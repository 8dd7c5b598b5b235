"""Imports run marginkit → solvers → formulations, and the heavy ones wait until they are needed."""

import ast
import graphlib
import importlib
import subprocess
import sys
from pathlib import Path

import pytest

import marginkit as mk

ROOT = Path(__file__).parents[1]
PACKAGES = "formulations", "solvers", "marginkit"
FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for package in PACKAGES
    for path in (ROOT / package).rglob("*.py")
}


def imported_by(path):
    """Every module that a file imports, inside functions and for type checking too."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in FILES else node.module for name in names)


IMPORTS = {module: set(imported_by(path)) for module, path in FILES.items()}


def within(module, *packages):
    return any(module == package or module.startswith(f"{package}.") for package in packages)


def imports_of(package):
    """The pairs (module, what it imports) in a package."""
    modules = [module for module in IMPORTS if within(module, package)]
    assert modules
    return [(module, name) for module in modules for name in sorted(IMPORTS[module])]


def loaded_by(script):
    command = [sys.executable, "-c", f"{script}\nimport sys; print(*sys.modules)"]
    return set(subprocess.check_output(command, cwd=ROOT, text=True).split())


def test_formulations_need_only_numpy_scipy_and_cvxpy():
    standard = sys.stdlib_module_names - {"threading", "concurrent", "multiprocessing"}
    allowed = "formulations", "numpy", "scipy", "cvxpy", *standard
    assert [pair for pair in imports_of("formulations") if not within(pair[1], *allowed)] == []


def test_solvers_know_nothing_of_the_top_layer():
    assert [pair for pair in imports_of("solvers") if within(pair[1], "marginkit")] == []


def test_linear_algebra_knows_no_solver():
    ours = [pair for pair in imports_of("solvers.linalg") if within(pair[1], "solvers")]
    assert [pair for pair in ours if not within(pair[1], "solvers.linalg")] == []


def test_the_checker_imports_no_solver():
    solvers = "solvers", "osqp", "ecos", "clarabel", "scipy.optimize"
    checker = "solvers.proof", "solvers.family.problem", "solvers.family.terms"
    found = [pair for part in checker for pair in imports_of(part) if within(pair[1], *solvers)]
    assert [pair for pair in found if not within(pair[1], *checker, "solvers.linalg")] == []


def test_all_of_dask_is_in_one_folder():
    users = {
        module
        for module, names in IMPORTS.items()
        if any(within(name, "dask", "distributed") for name in names)
    }
    assert users
    assert all(within(module, "solvers.cluster") for module in users)


def test_no_files_import_each_other_in_a_circle():
    graph = {module: names & FILES.keys() for module, names in IMPORTS.items()}
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        pytest.fail(" is imported by ".join(error.args[1]))


@pytest.mark.parametrize("name", ["formulations", "solvers"])
def test_each_package_exports_its_own_public_names(name):
    package = importlib.import_module(name)
    public = {key: getattr(mk, key) for key in mk.__all__}
    own = {key for key, value in public.items() if within(getattr(value, "__module__", ""), name)}
    assert own == set(package.__all__)
    assert all(getattr(package, key) is public[key] for key in own)


def test_a_model_is_written_and_solved_in_cvxpy_without_the_solvers():
    loaded = loaded_by(
        "from formulations import SoftMargin\n"
        "model = SoftMargin([0, 1, 3, 5], [0, 0, 1, 1], kernel='rbf')\n"
        "primal, dual = (form.problem.solve() for form in (model.primal(), model.dual()))\n"
        "assert abs(primal - dual) < 1e-4 * primal"
    )
    assert {"solvers", "marginkit", "numba", "dask"}.isdisjoint(loaded)


def test_a_native_solve_loads_nothing_heavy():
    loaded = loaded_by(
        "from solvers import solve, check_kkt\n"
        "import marginkit as mk\n"
        "assert check_kkt(solve(mk.SoftMargin([0, 1, 3, 5], [0, 0, 1, 1]))).ok"
    )
    assert {"cvxpy", "dask", "matplotlib", "pandas", "sklearn"}.isdisjoint(loaded)
