"""The numbers beside a variant's certificate are right or absent."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import marginkit as mk

P, q = np.array([[3, 3], [4, 3], [1, 1.0]]), np.array([1, 1, -1])
X = np.random.default_rng(0).normal(size=(40, 3))
y = np.where(X[:, 0] + 0.7 * np.random.default_rng(1).normal(size=40) > 0, 1, -1)


@pytest.mark.parametrize("changed", ["balance", "objective"])
def test_a_reworded_dual_does_not_predict(changed, tmp_path):
    dual = mk.HardMargin(P, q).dual()
    alpha = dual.variables["alpha"]
    changes = {
        "balance": {"constraints": {"balance": cp.sum(alpha[q < 0]) == cp.sum(alpha[q > 0])}},
        "objective": {"objective": 2 * dual.problem.objective.expr},
    }
    mk.solve(dual.modified(**changes[changed])).save(tmp_path / "dual.mk")
    solution = mk.load(tmp_path / "dual.mk")
    assert_allclose(solution.alpha, [0.25, 0, 0.25])
    assert not hasattr(solution, "b")
    for call in (solution.predict, solution.decision_function):
        with pytest.raises(mk.InputError, match=f"{changed}.? is no longer its model's"):
            call(P)


def test_a_dual_with_one_more_constraint_predicts():
    dual = mk.HardMargin(X, y, kernel="rbf").dual()
    capped = mk.solve(dual.modified(constraints={"cap": dual.variables["alpha"] <= 2}))
    expected = mk.solve(mk.SoftMargin(X, y, 2, kernel="rbf"))
    assert_allclose(capped.decision_function(X + 1), expected.decision_function(X + 1), atol=1e-6)


def test_beta_gives_w():
    primal = mk.HardMargin(P, q).primal()
    solution = mk.solve(primal.modified(constraints={"c": primal.f[1] >= 3}))
    assert_allclose(solution.w, np.array([12, 8]) / 13)
    assert_allclose(solution.beta @ P, solution.w)
    assert_array_equal(solution.support, [1, 2])


@pytest.mark.parametrize("name", ["rho", "epsilon"])
def test_a_variables_name_means_nothing(name):
    def solved(name):
        primal, t = mk.SoftMargin(X, y).primal(), cp.Variable()
        objective = primal.penalty + primal.risk + cp.square(t - 5)
        return mk.solve(primal.modified(objective, variables={name: t}))

    named, expected = solved(name), mk.solve(mk.SoftMargin(X, y))
    assert_allclose(named.slack, expected.slack, atol=1e-8)
    assert_array_equal(named.roles, solved("t").roles)


def test_a_nu_variant_keeps_its_own_margin():
    model = mk.NuMargin(X, y, 0.72)
    assert_allclose(mk.solve(model.primal().modified()).slack, mk.solve(model).slack, atol=1e-6)


def test_another_margin_has_no_slacks_or_roles():
    primal = mk.SoftMargin(X, y).primal()
    w, xi = primal.variables["w"], primal.variables["xi"]
    robust = cp.multiply(y, primal.f) >= 1 - xi + 0.2 * cp.norm(w)
    solution = mk.solve(primal.modified(constraints={"margin": robust}))
    assert (solution.slack, solution.roles, solution.mu) == (None, None, None)
    assert list(solution.to_frame()) == ["f", "margin", "alpha"]
    assert_allclose(solution.alpha, solution.multipliers["margin"], atol=1e-12)


@pytest.mark.parametrize("form", ["primal", "dual"])
def test_one_class_boundary_rows_are_inliers(form):
    model = mk.OneClass(np.random.default_rng(2).normal(size=(40, 2)), 0.1, kernel="rbf")
    assert (mk.solve(getattr(model, form)().modified()).predict(model.X) == -1).sum() <= 4
