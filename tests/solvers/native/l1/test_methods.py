"""The L1 methods, against CVXPY's own solution of the problem as it is written here."""

import tracemalloc

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp

import marginkit as mk
from solvers.native import choice
from solvers.native.l1 import feature_set, lasso, proximal

LOSSES = {
    "hinge": lambda z: cp.pos(1 - z),
    "squared_hinge": lambda z: cp.square(cp.pos(1 - z)),
    "logistic": lambda z: cp.logistic(-z),
    "exponential": lambda z: cp.exp(-z),
    "epsilon_insensitive": lambda z: cp.pos(cp.abs(z) - 0.1),
    "squared": lambda z: cp.square(z) / 2,
    "huber": lambda z: cp.huber(z) / 2,
    "quantile": lambda z: cp.abs(z) / 2,
}
CLASSIFYING = list(LOSSES)[:4]
D = 60
CONSTRAINTS = {
    "none": ([], lambda w: []),
    "signs": ([mk.WeightBounds(lower=0)], lambda w: [w >= 0]),
    "away from 0": (
        [mk.WeightBounds({9: 0.2}, {0: 0.05, 8: -0.1})],
        lambda w: [w[9] >= 0.2, w[0] <= 0.05, w[8] <= -0.1],
    ),
    "a scaled bound": ([mk.WeightConstraint(-3 * np.eye(D)[0], -0.3)], lambda w: [w[0] <= 0.1]),
    "an equality": ([mk.WeightConstraint(np.ones(D), 1, 1)], lambda w: [cp.sum(w) == 1]),
}


def wide(n=24, d=D, density=1.0, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n, d)) * (random.random((n, d)) < density)
    X[:, 1:] *= random.uniform(0.2, 5, d - 1)
    return X, 2 * X[:, 0] - X[:, 1] + random.normal(size=n)


def model_of(X, t, loss, C=1.0, **options):
    options = {"penalty": "l1"} | options
    if loss in CLASSIFYING:
        return mk.SoftMargin(X, t > np.median(t), C, loss, **options)
    return mk.Regression(X, t, C, loss, **options)


def optimum(X, t, loss, ratio=1.0, weight=1.0, intercept=True, constraints=lambda w: []):
    w, b = cp.Variable(X.shape[1]), cp.Variable() * intercept
    f = X @ w + b
    z = cp.multiply(np.where(t > np.median(t), 1, -1), f) if loss in CLASSIFYING else f - t
    objective = ratio * cp.norm1(w) + (1 - ratio) * cp.sum_squares(w) / 2
    objective += cp.sum(cp.multiply(weight, LOSSES[loss](z)))
    return cp.Problem(cp.Minimize(objective), constraints(w)).solve("CLARABEL"), w.value


def method(solution):
    return solution.attempts[-1].status.split(",")[0]


def assert_optimal(solution, reference):
    objective, w = reference
    assert solution.objective == pytest.approx(objective, rel=1e-6)
    assert np.array_equal(solution.w != 0, np.abs(w) > 1e-5)


@pytest.fixture
def few_features(monkeypatch):
    """Sets of features so small that tiny data need several."""
    monkeypatch.setattr(choice, "ALL_FEATURES_COST", 0)
    monkeypatch.setattr(feature_set, "FIRST_FEATURES", 3)
    monkeypatch.setattr(proximal, "FEWEST_ADDED", 2)


@pytest.mark.usefixtures("few_features")
@pytest.mark.parametrize("name", CONSTRAINTS)
@pytest.mark.parametrize("loss", LOSSES)
def test_every_loss_and_constraint_gives_the_optimum_with_exact_zeros(loss, name):
    k = list(LOSSES).index(loss) + list(CONSTRAINTS).index(name)
    (X, t), (constraints, written) = wide(density=0.2 if k % 2 else 1), CONSTRAINTS[name]
    ratio, intercept, weight = 1.0 if k % 3 else 0.7, k % 4 > 0, np.arange(24) % 4 / 2
    options = {"intercept": intercept, "sample_weight": weight, "constraints": constraints}
    model = model_of(
        sp.csr_array(X) if k % 2 else X, t, loss, penalty=mk.ElasticNet(ratio), **options
    )
    solution = mk.solve(model, "native")
    assert_optimal(solution, optimum(X, t, loss, ratio, weight, intercept, written))
    kinked = loss in ("hinge", "epsilon_insensitive", "quantile") or name == "an equality"
    assert method(solution) == ("interior point" if kinked else "proximal Newton")


@pytest.mark.parametrize(
    ("module", "name", "value", "loss", "density", "expected"),
    [
        (choice, "ALL_FEATURES_COST", 0, "hinge", 1, "interior point"),
        (choice, "ALL_FEATURES_COST", np.inf, "hinge", 1, "interior point"),
        (choice, "LASSO_STEPS", -1, "logistic", 1, "interior point"),
        (proximal, "TALL", 0, "logistic", 1, "proximal Newton"),
        (lasso, "MOST_STORED", 0, "squared", 0.1, "proximal Newton"),
        (lasso, "MOST_STORED_DENSE", 0, "squared", 1, "proximal Newton"),
    ],
)
def test_the_far_side_of_each_threshold(monkeypatch, module, name, value, loss, density, expected):
    monkeypatch.setattr(module, name, value)
    monkeypatch.setattr(feature_set, "FIRST_FEATURES", 5)
    X, t = wide(density=density, seed=1)
    solution = mk.solve(model_of(X if density == 1 else sp.csr_array(X), t, loss), "native")
    assert_optimal(solution, optimum(X, t, loss))
    assert method(solution) == expected


@pytest.mark.parametrize(("n", "narrow", "own"), [(119, 4, True), (120, 4, False), (120, 3, True)])
def test_tall_narrow_data_go_to_newtons_method(monkeypatch, n, narrow, own):
    monkeypatch.setattr(choice, "NARROW_L1", narrow)
    X, t = wide(n, 4)
    solution = mk.solve(model_of(X, t, "hinge"), "native")
    assert_optimal(solution, optimum(X, t, "hinge"))
    assert ("Newton" not in solution.attempts[-1].status) == own


@pytest.mark.usefixtures("few_features")
@pytest.mark.parametrize("loss", ["hinge", "logistic"])
def test_a_warm_start_gives_the_same_answer(loss):
    X, t = wide()
    start = mk.solve(model_of(X, t, loss, C=0.3))
    assert_optimal(mk.solve(model_of(X, t, loss), "native", warm_start=start), optimum(X, t, loss))


@pytest.mark.usefixtures("few_features")
def test_a_hard_margin_finds_the_features_that_separate_or_proves_that_none_do():
    X, t = wide()
    w, b, y = cp.Variable(D), cp.Variable(), np.sign(np.sin(100 * t))
    least = cp.Problem(cp.Minimize(cp.norm1(w)), [cp.multiply(y, X @ w + b) >= 1]).solve("CLARABEL")
    assert_optimal(mk.solve(mk.HardMargin(X, y, penalty="l1"), "native"), (least, w.value))
    with pytest.raises(mk.NotSeparableError):
        mk.solve(mk.HardMargin(np.r_[X, X[:1]], np.r_[y, -y[0]], penalty="l1"), "native")


@pytest.mark.parametrize("loss", ["hinge", "logistic"])
def test_wide_dense_data_need_no_square_matrix(loss):
    X, t = wide(8, 7000)
    model = model_of(X, t, loss, constraints=[mk.WeightBounds(lower=0)])
    mk.solve(model_of(*wide(), loss))  # compiles
    tracemalloc.start()
    solution = mk.solve(model, "native")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 0 < np.count_nonzero(solution.w) <= 8
    assert peak < 8 * 7000**2 / 4


def test_huge_targets_on_nearly_equal_columns_give_least_squares():
    random = np.random.default_rng(0)
    price = 100 + np.abs(np.cumsum(random.normal(size=5000)))
    X = price[:, None] * (1 + 0.005 * random.normal(size=(5000, 5)))
    y = 1e9 * random.lognormal(size=5000) + 3e6 * price
    solution = mk.solve(mk.Regression(X, y, 1, "squared", penalty="l1"), "native")
    w = np.linalg.lstsq(X - X.mean(axis=0), y - y.mean())[0]  # the penalty is 1e-13 of the loss
    assert solution.w == pytest.approx(w, rel=1e-6)


@pytest.mark.parametrize("loss", ["hinge", "logistic"])
def test_a_limit_on_steps_is_kept(loss):
    with pytest.raises(mk.NotCertifiedError) as caught:
        mk.solve(model_of(*wide(), loss), mk.Native(max_iter=2))
    assert (caught.value.reason, caught.value.attempts[-1].steps) == ("limit", 2)
