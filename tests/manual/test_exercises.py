"""Each check passes on its solution, and fails on its stub and on a typical mistake."""

import ast
import importlib
import inspect
import json
import os
import re
import subprocess
import sys

import pytest

from marginkit.testing import grade
from tests.manual.notebooks import FOLDER, code_cells, read

ABOVE, BELOW = "above the primal's", "below the primal's"

# For each exercise: a piece of its solution, the mistake in its place, and what the check must say.
MISTAKES = {
    "perceptron": {
        "three_points": ("[-1, 2], -1, [1, 1, 1]", "[-1, 2], 0, [1, 1, 0]", "row 2 has y·f ≤ 0"),
        "dual_rule": ("(K[i] + 1)", "K[i]", "α counts the updates"),
        "worst_case": ("np.sqrt(n) * (np.eye(n) - 1 / n)", "np.eye(n)", "does not hold"),
    },
    "hard_margin": {
        "three_points": ("[2.5, 0.5, 2]", "[3, 1, 2]", "hold: stationarity"),
        "from_multipliers": ("y[i] - w @ X[i]", "(y - X @ w).mean()", "primal_feasibility"),
        "from_hulls": ("2 * (p - q) /", "(p - q) /", "stationarity"),
        "own_margins_dual": ("m @ alpha", "cp.sum(alpha)", BELOW),
    },
    "duality": {
        "half_space": ("max(c, 0)", "c", "Dual feasibility"),
        "repaired": ("shares * 2 / (difference @ difference)", "shares", "Stationarity"),
        "linear_dual": (", alpha >= 0]", "]", f"{ABOVE}|unbounded"),
        "through_origin_dual": ("[alpha >= 0]", "[alpha >= 0, y @ alpha == 0]", BELOW),
    },
    "soft_margin": {
        "three_points": ("[0, 0, 1]", "[0, 0, 0]", "stationarity of mu"),
        "intercepts": ("on_margin[ceilings].min()", "on_margin[floors].max()", "is left out"),
        "two_prices_dual": ("np.where(y > 0", "np.where(y < 0", "DO NOT agree"),
        "mixed_loss_dual": ("cp.pos(alpha - C)", "alpha - C", BELOW),
    },
    "svr": {
        "three_points": ("alpha, alpha_hat = [", "alpha_hat, alpha = [", "hold: stationarity"),
        "flat_epsilon": ("(y.max() - y.min()) / 2", "abs(y - y.mean()).max()", "not the smallest"),
        "least_squares": ("np.eye(n) / C", "np.eye(n) * C", "complementary_slackness"),
        "quantile_dual": ("(1 - tau), beta <= C * tau", "tau, beta <= C * (1 - tau)", "DO NOT"),
    },
    "kernels": {
        "quadratic_features": ("np.sqrt(2)", "2", r"φ\(a\)·φ\(b\)"),
        "xor": ("1 / 8", "1 / 4", "complementary_slackness"),
        "counterexample": ("[0, 1, 2]", "[0, 0.5, 1]", "Mercer's condition holds"),
        "parallel_part": ("np.linalg.lstsq(Phi @ Phi.T, Phi @ w)[0]", "Phi @ w", "orthogonal"),
    },
    "klda": {
        "four_points": ("[2, -2.5]", "[3, -1]", "w maximises the ratio"),
        "discriminant": ("mu.mean(axis=0)", "K.mean(axis=0)", "class means"),
        "by_regression": ("K - K.mean(axis=0)", "K", "KKT conditions do not hold"),
    },
    "smo": {
        "one_step": ("[2 / 9, 0, 2 / 9]", "[-2 / 9, 0, 2 / 9]", "Σ αᵢyᵢ = 0"),
        "partner": ("** 2 / eta", "** 2", "No other partner gains more"),
        "coordinate_ascent": ("0, C)", "0, 1)", "outside its range"),
        "squared_hinge_matrix": ("(2 * C)", "(4 * C)", "complementary_slackness"),
    },
    "your_own": {
        "ranking_primal": (", xi >= 0]", "]", "DO NOT agree|unbounded"),
        "ranking_dual": (", alpha <= C]", "]", ABOVE),
        "ranking_scores": (" - kernel(X_new, X[worse])", "", "Stationarity in w"),
        "worst_rows_dual": (", cp.sum(alpha) <= C * k", "", ABOVE),
    },
}
each_exercise = pytest.mark.parametrize(
    ("subject", "name"), [(subject, name) for subject in MISTAKES for name in MISTAKES[subject]]
)


@pytest.fixture(autouse=True)
def beside_the_notebooks(monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)


def checks_of(subject):
    return importlib.import_module(f"checks.{subject}")


def solutions_of(subject):
    return (FOLDER / "solutions" / f"{subject}.py").read_text(encoding="utf-8")


def exercise_cells(subject):
    (path,) = FOLDER.glob(f"??_{subject}.ipynb")
    return [cell.source for cell in code_cells(read(path)) if "grade(checks." in cell.source]


def defined(source, **names):
    exec(source, names)
    return names


def public_functions(source):
    nodes = [node for node in ast.parse(source).body if isinstance(node, ast.FunctionDef)]
    return [node.name for node in nodes if not node.name.startswith("_")]


@each_exercise
def test_the_solution_passes(subject, name):
    getattr(checks_of(subject), name)(defined(solutions_of(subject))[name])


@each_exercise
def test_a_typical_mistake_is_named(subject, name):
    right, wrong, message = MISTAKES[subject][name]
    mistaken = defined(solutions_of(subject).replace(right, wrong))[name]
    verdict = grade(getattr(checks_of(subject), name), mistaken)
    assert not verdict
    assert re.search(message, verdict.message), verdict.message


@pytest.mark.parametrize("subject", MISTAKES)
def test_every_exercise_has_a_stub_that_fails_a_check_and_a_solution(subject):
    checks, cells, verdicts = checks_of(subject), "\n".join(exercise_cells(subject)), []
    stubs = defined(cells, checks=checks, grade=lambda *pair: verdicts.append(grade(*pair)))
    solutions, names = defined(solutions_of(subject)), list(MISTAKES[subject])

    assert [(v.name, v.ok, v.message) for v in verdicts] == [
        (name, False, "not written yet.") for name in names
    ]
    assert public_functions(inspect.getsource(checks)) == names
    assert public_functions(solutions_of(subject)) == names
    for name in names:
        assert inspect.signature(stubs[name]) == inspect.signature(solutions[name])


def test_the_teachers_command_grades_a_notebook(tmp_path):
    cells = [
        "1 / 0",
        "def three_points():\n    return [1, 2], -1, [2.5, 0.5, 2]",
        "def from_hulls(p, q):\n    return p - q, 0",
        "def own_margins_dual(K, y, m):\n    raise NotImplementedError",
    ]
    handed_in = {"cells": [{"cell_type": "code", "source": cell} for cell in cells]}
    (tmp_path / "ada.ipynb").write_text(json.dumps(handed_in))
    page = (FOLDER.parent / "docs" / "teaching.md").read_text(encoding="utf-8")
    command = re.search(r"^pytest .*", page, re.MULTILINE)[0]
    arguments = [word.replace("notebooks/", f"{FOLDER}/") for word in command.split()]

    printed = subprocess.run(
        [sys.executable, "-m", *arguments, "-p", "no:cacheprovider"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(FOLDER.parent), "IPYTHONDIR": str(tmp_path)},
        capture_output=True,
        text=True,
    ).stdout
    assert re.findall(r"^PASSED .*\[(\w+)\]", printed, re.MULTILINE) == ["three_points"], printed
    assert "3 failed, 1 passed" in printed
    for reason in "does not define from_multipliers", "stationarity", "not written yet":
        assert reason in printed
