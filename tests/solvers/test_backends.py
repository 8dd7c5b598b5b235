"""Sweeps, and what happens when a back end cannot or will not solve a Program."""

import importlib.util

import numpy as np
import pytest
from numpy.testing import assert_allclose

import marginkit as mk
from solvers.backends.adapters import Outcome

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
    assert (attempts[-1].solver, attempts[-1].certified) == ("ecos", True)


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


def test_back_ends_are_silent(capfd):
    for solver in ("osqp", "ecos", "clarabel"):
        mk.compare(mk.EpsilonSVR(X, targets, epsilon=9), solver=solver)
    assert capfd.readouterr() == ("", "")
