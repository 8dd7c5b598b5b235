"""A refusal's cure suits the kind of problem, and `compare` sets like against like."""

import cvxpy as cp
import numpy as np
import pytest

import marginkit as mk
from marginkit.estimators import SVC

X = np.random.default_rng(0).normal(size=(14, 2))
y = np.sign(X[:, 0] + X[::-1, 1])


def refusal(problem, **options):
    with pytest.raises(mk.NotCertifiedError) as raised:
        mk.solve(problem, tol=1e-17, **options)
    return str(raised.value)


def test_your_own_problem_hears_nothing_of_models():
    x = cp.Variable(2)
    message = refusal(cp.Problem(cp.Minimize(cp.norm(X @ x - y))))
    assert "escale the data" in message
    assert "lower C" not in message
    assert "model" not in message


@pytest.mark.parametrize(
    ("model", "cure"),
    [(mk.SoftMargin, "lower C"), (mk.NuMargin, "larger nu"), (mk.KLDA, "raise the ridge")],
)
def test_a_model_is_told_of_its_own_parameter(model, cure):
    message = refusal(model(X, y, kernel="rbf"), solver="native")
    assert cure in message
    assert ("lower C" in message) == (model is mk.SoftMargin)


def test_the_explicit_features_that_a_refusal_names_do_help():
    model = mk.SoftMargin(X + 1e3, y, kernel=mk.Polynomial(2, gamma=1, coef0=1))
    with pytest.raises(mk.NotCertifiedError, match=r"kernel=model.fitted_kernel.explicit\(\)"):
        mk.solve(model)
    assert mk.solve(model.replace(kernel=model.fitted_kernel.explicit())).certificate.ok


def test_max_iter_beside_an_expression_is_named():
    with pytest.raises(mk.InputError, match="max_iter"):
        SVC(loss=lambda z: cp.pos(1 - z), max_iter=10).fit(X, y)


def test_kldas_primal_is_compared_by_its_own_value():
    model = mk.KLDA(X, y, kernel="rbf")
    comparison = mk.compare(model.primal())
    assert comparison.ok
    assert comparison.primal.objective == pytest.approx(4 / mk.solve(model).objective, rel=1e-5)
    assert mk.compare(model.primal(), model.primal().dual())
    with pytest.raises(mk.InputError, match="Fisher's J"):
        mk.compare(mk.solve(model), comparison.dual)
