"""Sweeps, and what happens when a back end cannot or will not solve a Program."""

import importlib.util
import os
import subprocess
import sys
import warnings
from types import SimpleNamespace

import cvxpy as cp
import numpy as np
import osqp
import pytest
from numpy.testing import assert_allclose

import marginkit as mk
from solvers.backends.adapters import Backend, Outcome

random = np.random.default_rng(0)
X = random.normal(size=(30, 3))
targets = X[:, 0] + random.normal(size=30)
y = targets > 0


@pytest.mark.parametrize("form", ["primal", "dual"])
@pytest.mark.parametrize(
    ("model", "values", "changes"),
    [
        (mk.SoftMargin(X, y, kernel="rbf"), {"C": 30.0}, {"C": 30}),
        (mk.SoftMargin(X, y, loss="logistic"), {"C": 0.1}, {"C": 0.1}),
        (mk.EpsilonSVR(X, targets), {"C": 3, "epsilon": 0.7}, {"C": 3, "epsilon": 0.7}),
        (mk.Regression(X, targets), {"epsilon": 0.0}, {"loss": mk.EpsilonInsensitive(0)}),
        (mk.NuRegression(X, targets), {"C": 5}, {"C": 5}),
    ],
    ids=["hinge", "logistic", "svr", "regression", "nu"],
)
def test_a_sweep_needs_no_new_program(model, values, changes, form):
    program = getattr(model, form)()
    assert program.problem.is_dpp()
    first = mk.solve(program)
    for name, value in values.items():
        program.parameters[name].value = value
    expected = mk.solve(model.replace(**changes))
    assert mk.compare(mk.solve(program), expected).ok
    assert program.problem.solve("CLARABEL") == pytest.approx(expected.objective, rel=1e-6)
    assert mk.check_kkt(first).ok


@pytest.mark.parametrize(("value", "message"), [(None, "C has no value"), (0, "C must be")])
def test_a_bad_parameter(value, message):
    dual = mk.SoftMargin(X, y).dual()
    dual.parameters["C"].value = value
    with pytest.raises(mk.InputError, match=message):
        mk.solve(dual)
    assert "maximise" in repr(dual)


def test_osqp_says_who_takes_an_exponential_cone():
    with pytest.raises(mk.InputError, match='Use "ecos" or "clarabel"'):
        mk.solve(mk.SoftMargin(X, y, loss="logistic"), "osqp")


def test_auto_tries_the_natural_back_end_first():
    pytest.importorskip("ecos")
    assert mk.solve(mk.SoftMargin(X, y).dual()).solver == "osqp"
    assert mk.solve(mk.SoftMargin(X, y, loss="logistic").dual()).solver == "ecos"


def test_without_ecos(monkeypatch):
    find = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util,
        "find_spec",
        lambda name, *rest: None if name == "ecos" else find(name, *rest),
    )
    dual = mk.SoftMargin(X, y, loss="logistic").dual()
    with pytest.raises(mk.InputError, match=r'pip install "\.\[ecos\]"'):
        mk.solve(dual, "ecos")
    assert mk.solve(dual).solver == "clarabel"


def test_auto_falls_back_and_a_named_solver_does_not(monkeypatch):
    monkeypatch.setattr(
        mk.OSQP, "run", lambda _, form, *__: Outcome("error: broken", np.nan * form.c, form.b)
    )
    dual = mk.SoftMargin(X, y).dual()
    with pytest.raises(mk.NotCertifiedError, match="osqp said 'error: broken'"):
        mk.solve(dual, "osqp")
    assert dual.variables["alpha"].value is None
    attempts = mk.solve(dual).attempts
    assert (attempts[0].solver, attempts[0].certified) == ("osqp", False)
    assert (attempts[-1].solver, attempts[-1].certified) in (("ecos", True), ("clarabel", True))


@pytest.mark.parametrize("backend", [mk.OSQP, mk.ECOS, mk.Clarabel])
def test_an_unknown_option(backend):
    with pytest.raises(mk.InputError, match="speed=3"):
        mk.solve(mk.SoftMargin(X, y), backend(speed=3))


def test_a_failed_solve_leaves_the_program_as_it_was():
    primal = mk.SoftMargin(X, y, C=100, kernel="rbf").primal()
    solution = mk.solve(primal)
    with pytest.raises(mk.NotCertifiedError) as raised:
        mk.solve(primal, mk.OSQP(max_iter=1), tol=1e-300)
    assert raised.value.solution.certificate.ok is False
    assert_allclose(primal.variables["xi"].value, solution.slack, atol=1e-12)


@pytest.mark.parametrize("solver", ["osqp", "ecos", "clarabel"])
def test_back_ends_are_silent(solver, capfd):
    mk.compare(mk.EpsilonSVR(X, targets, epsilon=9), solver=solver)
    assert capfd.readouterr() == ("", "")


def test_a_bad_value_for_an_option():
    with pytest.raises(mk.InputError, match="direct_solve_method='none'"):
        mk.solve(mk.SoftMargin(X, y), mk.Clarabel(direct_solve_method="none"))


@pytest.mark.parametrize(("rows", "first"), [(900, "osqp"), (1100, "clarabel")])
def test_a_tall_program_goes_to_an_interior_point(rows, first):
    points = np.random.default_rng(1).normal(size=(rows, 2))
    model = mk.SoftMargin(points, points[:, 0] > 0, C=0.01)
    assert mk.solve(model.primal()).attempts[0].solver == first


def test_no_attempt_is_repeated_and_a_stuck_back_end_is_left(monkeypatch):
    runs = []

    def stuck(backend, form, settings, *_):
        runs.append((backend.name, str(settings), form.c.tobytes()))
        return Outcome("optimal", np.ones(len(form.c)), np.zeros(len(form.b)))

    monkeypatch.setattr(Backend, "run", stuck)
    with pytest.raises(mk.NotCertifiedError):
        mk.solve(mk.SoftMargin(X, y, loss=lambda z: cp.pos(1 - z)))
    assert len(set(runs)) == len(runs) <= 9
    assert [name for name, *_ in runs].count("ecos") <= 2
    assert runs[-1][0] == "osqp"


def test_the_other_form_is_the_last_resort(raw_cancer):
    solution = mk.solve(dual := mk.HardMargin(*raw_cancer).dual())
    assert dual.problem.value == pytest.approx(solution.w_norm**2 / 2, rel=1e-5)


def test_ctrl_c_under_osqp(monkeypatch):
    found = SimpleNamespace(info=SimpleNamespace(status_val=osqp.SolverStatus.OSQP_SIGINT.value))
    monkeypatch.setattr(osqp.OSQP, "solve", lambda *_, **__: found)
    with pytest.raises(KeyboardInterrupt):
        mk.solve(mk.SoftMargin(X, y).dual())


def test_ctrl_c_under_ecos(monkeypatch):
    monkeypatch.setattr("ecos.solve", lambda *_, **__: {"info": {"exitFlag": -4}})
    with pytest.raises(KeyboardInterrupt):
        mk.solve(mk.SoftMargin(X, y, loss="logistic").dual())


def test_a_solve_leaves_the_processs_output_and_warnings_alone(monkeypatch):
    solve, seen = osqp.OSQP.solve, []

    def watched(*arguments, **options):
        seen.append((sys.stdout, list(warnings.filters)))
        return solve(*arguments, **options)

    mk.solve(mk.SoftMargin(X, y).dual())  # its imports may add filters
    monkeypatch.setattr(osqp.OSQP, "solve", watched)
    mk.solve(mk.SoftMargin(X, y).dual())
    assert seen[0] == (sys.stdout, warnings.filters)


FORK = """
import os, signal, threading
import marginkit as mk, osqp

model = mk.SoftMargin([0, 1, 3, 5], [0, 0, 1, 1])
mk.solve(model.dual())
solve, inside = osqp.OSQP.solve, threading.Event()
osqp.OSQP.solve = lambda *_, **__: (inside.set(), threading.Event().wait())
threading.Thread(target=mk.solve, args=[model.dual()], daemon=True).start()
inside.wait()
osqp.OSQP.solve = solve
if os.fork() == 0:
    signal.alarm(30)
    os._exit(mk.solve(model.dual()).solver != "osqp")
os._exit(os.wait()[1] != 0)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_forked_during_another_threads_solve():
    subprocess.run([sys.executable, "-W", "ignore", "-c", FORK], check=True)
