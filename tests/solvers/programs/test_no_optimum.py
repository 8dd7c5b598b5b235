"""Problems with no optimum are proved to have none, and no others are called so."""

import cvxpy as cp
import numpy as np
import pytest

import marginkit as mk
from solvers.backends.adapters import Outcome

X = np.random.default_rng(0).normal(size=(40, 3))
y = np.where(X[:, 0] + np.random.default_rng(1).normal(size=40) > 0, 1, -1)


def reason(problem, solver="auto"):
    with pytest.raises(mk.NoOptimumError) as raised:
        mk.solve(problem, solver)
    return raised.value.reason, str(raised.value)


@pytest.mark.parametrize("solver", ["auto", "osqp", "ecos", "clarabel"])
def test_infeasible_and_unbounded(solver):
    u, v = cp.Variable(name="u"), cp.Variable(2, name="v")
    clash = {"high": v[0] + u >= 2, "idle": v[1] <= 5, "low": v[0] <= 0, "u": u <= 1}
    kind, message = reason(mk.Program(cp.Minimize(cp.sum_squares(v) + u), clash), solver)
    assert kind == "infeasible"
    assert "'high' together with 'low' together with 'u'" in message
    kind, message = reason(mk.Program(cp.Minimize(cp.sum_squares(v) + u), [u <= v[0]]), solver)
    assert kind == "unbounded"
    assert "unbounded: 'u' can move" in message


def test_a_problem_with_a_ray_and_no_point_is_infeasible():
    u, v = cp.Variable(), cp.Variable()
    assert reason(cp.Problem(cp.Minimize(u), [v >= 1, v <= 0]))[0] == "infeasible"


@pytest.mark.parametrize("status", ["infeasible", "unbounded"])
def test_a_back_ends_word_proves_nothing(status, monkeypatch):
    def lying(_, form, *__):
        return Outcome(status, -form.c, np.ones(len(form.b)))

    monkeypatch.setattr(mk.OSQP, "run", lying)
    with pytest.raises(mk.NotCertifiedError, match=f"said '{status}'"):
        mk.solve(mk.SoftMargin(X, y).primal().modified(), "osqp")


@pytest.mark.parametrize("weight", [1e6, 1e12])
def test_a_heavy_row_does_not_make_a_problem_unbounded(weight):
    model = mk.SoftMargin(X, y, sample_weight=np.where(y * X[:, 0] > 2, weight, 1))
    found = mk.solve(model.primal().modified())
    assert found.objective == pytest.approx(mk.solve(model).objective, rel=2e-6)


def test_a_factors_rank_proves_nothing_about_the_kernel():
    """Distinct points can always be separated under RBF, though its factor here has rank 7."""
    points, signs = np.linspace(0, 1, 30), (-1.0) ** np.arange(30)
    f, K = mk.Function(points, mk.RBF(0.5)), mk.KernelMatrix(points, mk.RBF(0.5))
    alpha = cp.Variable(30, nonneg=True)
    primal = mk.Program(cp.Minimize(f.squared_norm), [cp.multiply(signs, f.values) >= 1])
    dual = mk.Program(cp.Maximize(cp.sum(alpha) - K.squared_norm(cp.multiply(signs, alpha))))
    for program in (primal, dual):
        with pytest.raises(mk.NotCertifiedError):
            mk.solve(program)


def test_a_repeated_point_does():
    f = mk.Function([0.0, 1.0, 2.0, 1.0], "rbf")
    program = mk.Program(cp.Minimize(f.squared_norm), [cp.multiply([1, 1, -1, -1], f.values) >= 1])
    assert reason(program)[0] == "infeasible"


@pytest.mark.parametrize("loss", ["logistic", "exponential"])
@pytest.mark.parametrize(
    ("x", "attained"),
    [([0, 1, 2, 3, 4, 5], False), ([0, 1, 2, 2, 3, 5], False), ([0, 1, 2, 1.9, 3, 500], True)],
    ids=["separable", "separable but for a tie", "overlapping"],
)
def test_a_limit_is_no_minimiser(loss, x, attained):
    primal = mk.SoftMargin(x, [0, 0, 0, 1, 1, 1], loss=loss).primal()
    assert mk.solve(primal.modified()).certificate.ok
    if attained:
        assert 0 < mk.solve(primal.modified(primal.risk)).w[0] < 10
    else:
        assert reason(primal.modified(primal.risk))[0] == "unattained"


def test_an_exponential_that_costs_nothing_may_vanish():
    u, v = cp.Variable(), cp.Variable()
    problem = cp.Problem(cp.Minimize(cp.square(u) + 1), [cp.exp(v) <= 5, v <= -40])
    assert mk.solve(problem).objective == pytest.approx(1)
