"""Losses, penalties and the ν forms, against their definitions and against scikit-learn."""

from dataclasses import dataclass
from types import SimpleNamespace

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import xlogy
from sklearn import linear_model, svm
from sklearn.kernel_ridge import KernelRidge

import marginkit as mk
from formulations.losses import MARGIN_LOSSES, REGRESSION_LOSSES

random = np.random.default_rng(0)
X, NEW = random.normal(size=(61, 6)), random.normal(size=(9, 6))
targets = 2 * X[:, 0] - X[:, 1] + 1 + 0.5 * random.normal(size=61)
y = np.where(targets + random.normal(size=61) > 1, 1, -1)
weights = random.uniform(0.5, 2, 61)

LOSSES = [kind() for kind in (MARGIN_LOSSES | REGRESSION_LOSSES).values()]
LOSSES += [mk.Hinge(2.5), mk.Huber(0.3), mk.Quantile(0.9), mk.EpsilonInsensitive(0)]


def h(term, a):
    value = term.linear * a + term.absolute * np.abs(a) + term.quadratic * a**2 / 2
    if term.entropy:
        value += xlogy(a, a) + (xlogy(1 - a, 1 - a) if term.upper == 1 else 0)
    return value


@pytest.mark.parametrize("loss", LOSSES, ids=repr)
def test_fenchel_young(loss):
    """ℓ(z) + h(a) + az ≥ 0, with equality where a = −ℓ′(z)."""
    term, z = loss.dual(), np.linspace(-3, 3, 40) + 0.013
    a = np.clip(np.linspace(-8, 8, 321), term.lower, term.upper)[:, None]
    assert (loss(z) + h(term, a) + a * z).min() >= -1e-12
    slope = np.clip((loss(z - 1e-6) - loss(z + 1e-6)) / 2e-6, term.lower, term.upper)
    assert_allclose(loss(z) + h(term, slope) + slope * z, 0, atol=1e-8)


@pytest.mark.parametrize("loss", LOSSES, ids=repr)
def test_the_slack_form_is_the_loss(loss):
    z = np.linspace(-2, 3, 11)
    if isinstance(loss, mk.MarginLoss):
        model = mk.SoftMargin(z, np.arange(11) % 2, loss=loss)
        values = z * model.sign
    else:
        model, values = mk.Regression(z, z**2, loss=loss), z + z**2
    unknown = SimpleNamespace(values=cp.Constant(values), squared_norm=cp.Constant(0))
    parameters = {name: cp.Constant(value) for name, value in model.parameters.items()}
    problem = model.textbook_primal(unknown, model.data.y, parameters).problem
    assert problem.solve("CLARABEL") == pytest.approx(loss(z).sum(), rel=1e-6)


@dataclass(frozen=True)
class Rounded(mk.MarginLoss):
    curvature: float = 1.0

    def expression(self, z):
        return cp.huber(cp.pos(1 - z)) / 2

    def dual(self):
        return mk.DualTerm(lower=0, upper=1, linear=-1, quadratic=self.curvature)


class Leaky(mk.MarginLoss):
    def expression(self, z):
        return cp.maximum(2 * (1 - z), (z - 1) / 4)

    def dual(self):
        return mk.DualTerm(lower=-0.25, upper=2, linear=-1)


class Lopsided(mk.RegressionLoss):
    def expression(self, z):
        return cp.maximum(-3 * (z + 0.5), 0, z - 0.5)

    def dual(self):
        return mk.DualTerm(lower=-1, upper=3, absolute=0.5)


@pytest.mark.parametrize("sample_weight", [None, np.arange(61) % 3])
@pytest.mark.parametrize("loss", [Rounded(), Leaky(), Lopsided()], ids=repr)
def test_a_users_loss_joins_the_family(loss, sample_weight):
    build, t = (mk.SoftMargin, y) if isinstance(loss, mk.MarginLoss) else (mk.Regression, targets)
    model = build(X, t, loss=loss, sample_weight=sample_weight)
    solution, general = mk.solve(model), mk.solve(model.replace(loss=loss.expression))
    assert solution.solver == "native"
    assert solution.objective == pytest.approx(general.objective, rel=1e-6)
    assert mk.compare(model).ok
    assert " at 0x" not in repr(solution)


def test_a_dual_term_of_another_loss_is_refused():
    with pytest.raises(mk.InputError, match="does not match the expression"):
        mk.SoftMargin(X, y, loss=Rounded(curvature=0.5))


PEERS = {
    "logistic": (
        lambda **k: mk.SoftMargin(X, y, 2, "logistic", **k),
        linear_model.LogisticRegression(C=2, tol=1e-12, solver="newton-cholesky"),
    ),
    "squared hinge": (
        lambda **k: mk.SoftMargin(X, y, 2, "squared_hinge", intercept=False, **k),
        svm.LinearSVC(C=2, fit_intercept=False, tol=1e-12),
    ),
    "ridge": (lambda **k: mk.Regression(X, targets, 2, "squared", **k), linear_model.Ridge(0.5)),
    "kernel ridge": (
        lambda **k: mk.Regression(
            X, targets, 2, "squared", kernel=mk.RBF(0.2), intercept=False, **k
        ),
        KernelRidge(0.5, kernel="rbf", gamma=0.2),
    ),
    "quantile": (
        lambda **k: mk.Regression(X, targets, 1, mk.Quantile(0.8), penalty="l1", **k),
        linear_model.QuantileRegressor(quantile=0.8, alpha=1 / 61),
    ),
    "svr": (
        lambda **k: mk.EpsilonSVR(X, targets, 2, 0.3, kernel=mk.RBF(0.2), **k),
        svm.SVR(C=2, epsilon=0.3, gamma=0.2, tol=1e-10),
    ),
    "nu": (
        lambda **k: mk.NuMargin(X, y, 0.6, kernel=mk.RBF(0.2), **k),
        svm.NuSVC(nu=0.6, gamma=0.2, tol=1e-10),
    ),
    "nu regression": (
        lambda **k: mk.NuRegression(X, targets, 2, 0.4, kernel=mk.RBF(0.2), **k),
        svm.NuSVR(nu=0.4, C=2, gamma=0.2, tol=1e-10),
    ),
    "one class": (
        lambda **k: mk.OneClass(X, 0.3, kernel=mk.RBF(0.2), **k),
        svm.OneClassSVM(nu=0.3, gamma=0.2, tol=1e-10),
    ),
}


@pytest.mark.parametrize("name", PEERS)
def test_against_scikit_learn(name):
    build, peer = PEERS[name]
    model = build()
    peer.fit(X, model.y)
    solution = mk.solve(model, tol=1e-10)
    f = solution.decision_function(NEW) / (solution.rho if name == "nu" else 1)
    assert_allclose(f, getattr(peer, "decision_function", peer.predict)(NEW), atol=1e-5)


def test_huber_is_the_limit_of_its_two_parts():
    def w(C, loss):
        return mk.solve(mk.Regression(X, targets, C, loss), tol=1e-10).w

    assert_allclose(w(1, mk.Huber(100)), w(1, "squared"), atol=1e-8)
    assert_allclose(w(1e5, mk.Huber(1e-5)), w(1, mk.EpsilonInsensitive(0)), atol=1e-3)


@pytest.mark.parametrize("form", ["model", "primal", "dual"])
@pytest.mark.parametrize("ratio", [1, 0.7])
def test_l1_penalties_give_exact_zeros(ratio, form):
    peer = linear_model.ElasticNet(alpha=1 / (0.1 * 61), l1_ratio=ratio, tol=1e-14).fit(X, targets)
    model = mk.Regression(X, targets, 0.1, "squared", penalty=mk.ElasticNet(ratio))
    solution = mk.solve(model if form == "model" else getattr(model, form)())
    assert (peer.coef_ == 0).sum() >= 3
    assert_array_equal(solution.w == 0, peer.coef_ == 0)
    assert_allclose(solution.w, peer.coef_, atol=1e-6)


@pytest.mark.parametrize("nu", [0.3, 0.5, 0.8])
@pytest.mark.parametrize(
    "build",
    [
        lambda **k: mk.NuMargin(X, y, **k),
        lambda **k: mk.NuRegression(X, targets, **k),
        lambda **k: mk.OneClass(X, **k),
    ],
)
def test_nu_lies_between_the_errors_and_the_support(build, nu):
    solution = mk.solve(build(nu=nu, kernel="rbf", sample_weight=weights))
    errors = solution.role_numbers >= 2
    assert weights[errors].sum() <= nu * weights.sum() <= weights[solution.support].sum()


@pytest.mark.parametrize("form", ["primal", "dual"])
def test_a_tube_that_closes(form):
    model = mk.NuRegression(X[:6], targets[:6], C=100)
    program = getattr(model, form)()
    solution = mk.solve(program)
    assert solution.epsilon == pytest.approx(0, abs=1e-9)
    assert np.abs(solution.beta).sum() < model.budget
    assert max(np.max(c.violation()) for c in program.constraints.values()) < 1e-9
    assert mk.check_kkt(solution).ok
    assert mk.check_kkt(program).ok
    assert not mk.check_kkt(model, beta=solution.beta / 2).ok


def test_w_alone_under_a_constraint_that_joins_both_intercepts():
    model = mk.NuRegression(X, targets, constraints=mk.ValueConstraint(NEW[:1], lower=20))
    w = mk.solve(model).w
    assert mk.check_kkt(model, w=w).ok
    assert not mk.check_kkt(model, w=1.01 * w).ok


def test_slacks_under_a_negative_margin():
    model = mk.NuMargin(X, y, 0.5, constraints=mk.WeightBounds(upper={0: -3}))
    solution = mk.solve(model)
    assert solution.rho < 0
    assert_allclose(solution.slack, np.maximum(solution.rho - solution.margins, 0), atol=1e-9)
