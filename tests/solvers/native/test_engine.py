"""The native engine on problems large enough for each of its methods."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog
from sklearn.datasets import make_moons
from sklearn.metrics.pairwise import rbf_kernel

import marginkit as mk


def planes(n, d, seed=0, density=1.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d)) * (rng.random((n, d)) < density)
    value = X @ rng.normal(size=d)
    value = value / value.std() + 0.5 * rng.normal(size=n)
    return X, np.sign(value), value


def rare_features(n, seed):
    rng = np.random.default_rng(seed)
    X = sp.csr_array(1.0 * (rng.random((n, 150)) < 2 / np.arange(1, 151) ** 1.6))
    return X, X @ rng.normal(size=150) + 0.5 * rng.normal(size=n)


def native(model, **options):
    return mk.solve(model, mk.Native(**options))


def assert_optimal(solution, K, y, C):
    """The hinge duality gap, in plain NumPy, so that it owes nothing to the checker."""
    beta = solution.beta
    square = beta @ K @ beta
    primal = square / 2 + C * np.maximum(0, 1 - y * (K @ beta + solution.b)).sum()
    assert (y * beta).min() >= 0
    assert (y * beta).max() <= C
    assert abs(beta.sum()) < 1e-11 * np.abs(beta).sum()
    assert primal - (y @ beta - square / 2) <= 1e-6 * primal
    assert solution.objective == pytest.approx(primal, rel=1e-8)


@pytest.mark.parametrize("C", [1e-4, 1, 1e3, 1e6])
@pytest.mark.parametrize("n", [200, 1500])
def test_kernel_hinge_at_any_c(n, C):
    X, y = make_moons(n, noise=0.3, random_state=0)
    solution = native(mk.SoftMargin(X, y, C, kernel=mk.RBF(1)))
    assert_optimal(solution, rbf_kernel(X, gamma=1), 2.0 * y - 1, C)


MODELS = {
    "hinge": lambda X, y, t, **k: mk.SoftMargin(X, y, **k),
    "squared hinge": lambda X, y, t, **k: mk.SoftMargin(X, y, loss="squared_hinge", **k),
    "logistic": lambda X, y, t, **k: mk.SoftMargin(X, y, loss="logistic", **k),
    "exponential": lambda X, y, t, **k: mk.SoftMargin(X, y, loss="exponential", **k),
    "no intercept": lambda X, y, t, **k: mk.SoftMargin(X, y, intercept=False, **k),
    "svr": lambda X, y, t, **k: mk.EpsilonSVR(X, t, **k),
    "huber": lambda X, y, t, **k: mk.Regression(X, t, loss="huber", **k),
    "ridge": lambda X, y, t, **k: mk.Regression(X, t, loss="squared", **k),
    "quantile": lambda X, y, t, **k: mk.Regression(X, t, loss=mk.Quantile(0.8), **k),
    "nu": lambda X, y, t, **k: mk.NuMargin(X, y, 0.7, **k),
    "nu svr": lambda X, y, t, **k: mk.NuRegression(X, t, **k),
    "one class": lambda X, y, t, **k: mk.OneClass(abs(X), 0.2, **k),
    "value constraint": lambda X, y, t, **k: mk.SoftMargin(
        X, y, constraints=[mk.ValueConstraint(X[:2], lower=[3, None], upper=[None, -3])], **k
    ),
}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_every_model_dense_and_sparse(name, kernel):
    X, y, t = planes(1200, 40, density=0.2)
    options = {"kernel": kernel, "sample_weight": np.arange(1200) % 3}
    dense = native(MODELS[name](X, y, t, **options))
    sparse = native(MODELS[name](sp.csr_array(X), y, t, **options))
    assert mk.check_kkt(dense).ok
    assert mk.compare(dense, sparse).ok
    assert_allclose(dense.decision_function(dense.model.X), dense.f, atol=1e-8)


@pytest.mark.parametrize("loss", ["hinge", "logistic"])
@pytest.mark.parametrize("C", [1, 1e3])
def test_wide_sparse_data_is_never_made_dense(loss, C):
    rng = np.random.default_rng(0)
    columns = rng.integers(0, 3000, (600, 20)) * 300  # dense, this would take 4 GB
    X = sp.csr_array((rng.random(12000), columns.ravel(), np.arange(0, 12001, 20)), (600, 900_000))
    y = np.sign(rng.normal(size=600))
    solution = native(mk.SoftMargin(X, y, C, loss))
    narrow = native(mk.SoftMargin(X[:, ::300].toarray(), y, C, loss))
    assert solution.objective == pytest.approx(narrow.objective, rel=2e-6)


def test_separable_wide_data_needs_no_factor_at_a_large_c():
    rng = np.random.default_rng(0)
    X = sp.random_array((2000, 8000), density=0.004, rng=rng, format="csr")
    solution = native(mk.SoftMargin(X, X @ rng.normal(size=8000) > 0, C=1e5))
    assert solution.attempts[-1].status.startswith("coordinate descent")


@pytest.mark.parametrize(("n", "seed"), [(6000, 10), (20_000, 8), (20_000, 12), (20_000, 15)])
def test_rare_features_do_not_run_away_at_a_large_c(n, seed):
    """When all of a feature's rows sit a round out, only the ridge holds its weight."""
    X, y = rare_features(n, seed)
    assert mk.check_kkt(native(mk.EpsilonSVR(X, y, C=1e6), max_iter=700)).ok


@pytest.mark.parametrize("C", [0.2, 300, 2e4])
@pytest.mark.parametrize("penalty", ["l1", mk.ElasticNet(0.5)], ids=str)
@pytest.mark.parametrize("loss", ["hinge", "squared_hinge", "logistic"])
def test_l1_finds_its_zeros_in_few_steps(loss, penalty, C):
    X, value = rare_features(1500, 0)
    model = mk.SoftMargin(X, value > np.median(value), C, loss, penalty=penalty)
    solution = native(model, max_iter=700)
    assert mk.check_kkt(solution).ok
    assert_array_equal(solution.w[X.sum(axis=0) == 0], 0)


@pytest.mark.parametrize("seed", range(3))
def test_l1_on_unscaled_columns_matches_a_linear_programme(seed):
    X, y, _ = planes(3000, 8, seed)
    X, C = (X + 3) * np.logspace(-1, 5, 8), 7.0
    signed = sp.csr_array(y[:, None] * np.column_stack([X, -X, np.ones(3000), -np.ones(3000)]))
    costs = np.r_[np.ones(16), 0, 0, np.full(3000, C)]
    exact = linprog(costs, -sp.hstack([signed, sp.eye_array(3000)]), -np.ones(3000))
    solution = native(mk.SoftMargin(X, y, C, penalty="l1"), max_iter=700)
    assert solution.objective == pytest.approx(exact.fun, rel=2e-6)


@pytest.mark.parametrize("name", ["hinge", "logistic", "value constraint"])
def test_mostly_zero_arrays_are_solved_as_sparse(name):
    X, y, t = planes(3000, 100, density=0.03)
    X[[3, 5, -1]] = 0
    dense, sparse = (native(MODELS[name](form, y, t)) for form in (X, sp.csr_array(X)))
    assert_array_equal(dense.w, sparse.w)
    assert_allclose(dense.f, X @ dense.w + dense.b, atol=1e-12)


@pytest.mark.parametrize("name", ["hinge", "logistic", "svr"])
def test_tall_data_is_started_from_a_sample(name):
    X, y, t = planes(4000, 5)
    tall = native(MODELS[name](np.tile(X, (10, 1)), np.tile(y, 10), np.tile(t, 10)))
    short = native(MODELS[name](X, y, t, C=10))
    assert tall.objective == pytest.approx(short.objective, rel=2e-6)


def test_sign_constraints_hold_exactly_on_tall_data():
    X, y, _ = planes(20_000, 8)
    solution = native(mk.SoftMargin(X, y, constraints=[mk.WeightBounds(lower=0)]))
    held = solution.multipliers["bounds"] > 0
    assert held.any()
    assert_array_equal(solution.w[held], 0)
    free = native(mk.SoftMargin(X[:, ~held], y))
    assert solution.objective == pytest.approx(free.objective, rel=2e-6)


@given(
    seed=st.integers(0, 1000),
    log_c=st.floats(-4, 6),
    loss=st.sampled_from(["hinge", "squared_hinge", "logistic", "exponential"]),
    n=st.sampled_from([60, 900]),
)
def test_unscaled_columns_at_any_c(seed, log_c, loss, n):
    X, y, _ = planes(n, 6, seed)
    rng = np.random.default_rng(seed)
    X = (X + 10 ** rng.uniform(-1, 3, 6)) * 10 ** rng.uniform(-3, 3, 6)
    assert mk.check_kkt(native(mk.SoftMargin(X, y, 10**log_c, loss))).ok


@pytest.mark.parametrize("seed", [1, 2, 3, 6])
def test_nu_svr_whose_tube_closes_at_a_large_c(seed):
    rng = np.random.default_rng(seed)
    X = 1.0 * rng.integers(1, 5, (250, 12))
    X[:, :3] = rng.gamma(2, 15, (250, 3)).round()
    y = np.sign(rng.normal(size=250) + 0.5)
    closed = native(mk.NuRegression(X, y, C=5e4, kernel="rbf"))
    no_tube = native(mk.EpsilonSVR(X, y, C=5e4, epsilon=0, kernel="rbf"))
    assert closed.values["epsilon"] == pytest.approx(0, abs=1e-7)
    assert closed.objective == pytest.approx(no_tube.objective, rel=2e-6)


def test_a_small_memory_budget_gives_the_same_optimum():
    X, y, _ = planes(1500, 120)
    for loss in ("hinge", "logistic"):
        model = mk.SoftMargin(X, y, loss=loss, kernel="rbf")
        assert mk.compare(native(model, memory=2**21), native(model)).ok


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_warm_start_saves_steps(kernel):
    model = mk.SoftMargin(*planes(1500, 5)[:2], C=10, kernel=kernel)
    cold = mk.solve(model)
    warm = mk.solve(model, warm_start=cold)
    assert warm.attempts[-1].steps < cold.attempts[-1].steps / 2
    assert mk.compare(cold, warm).ok
    with pytest.raises(mk.InputError, match="warm_start has 1500 rows"):
        mk.solve(mk.SoftMargin(*planes(50, 5)[:2], kernel=kernel), warm_start=cold)


@pytest.mark.parametrize(
    "build",
    [
        lambda X, y: mk.SoftMargin(X + 100, y, kernel=mk.Polynomial(3, 1.0)),
        lambda X, y: mk.HardMargin(X, y, kernel="rbf"),
    ],
)
def test_rounding_is_refused_with_the_cure(build):
    with pytest.raises(mk.NotCertifiedError, match=r"float64 rounding.*Standardise") as raised:
        mk.solve(build(*make_moons(300, noise=0.4, random_state=0)))
    assert raised.value.reason == "rounding"
    assert not raised.value.solution.certificate.ok


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_overlap_in_a_large_hard_margin_is_proven(kernel):
    X, y, _ = planes(3000, 3)
    X[7], y[7] = X[5], -y[5]
    model = mk.HardMargin(X, y, kernel=kernel)
    with pytest.raises(mk.NotSeparableError) as raised:
        mk.solve(model)
    weights = raised.value.weights
    assert weights.min() >= 0
    assert_allclose([weights @ (y > 0), weights @ (y < 0)], 1)
    assert_allclose((weights * y) @ model.kernel(X, X[:50]), 0, atol=1e-11)


def test_least_squares_takes_one_step():
    X, _, t = planes(1200, 5)
    solution = native(mk.Regression(X, t, loss="squared", intercept=False))
    assert solution.attempts[-1].steps == 1
    assert_allclose(solution.w, np.linalg.solve(X.T @ X + np.eye(5), X.T @ t), atol=1e-6)


def test_a_narrow_huber_loss_is_smoothed_as_a_kink_is():
    X, _, t = planes(1200, 30)
    assert native(mk.Regression(X, t, loss=mk.Huber(1e-5), C=1e4), max_iter=60).certificate.ok


@pytest.mark.parametrize("d", [3, 40], ids=["computed again", "stored"])
def test_shrinking_with_cheap_and_dear_kernel_entries(d):
    X, y, _ = planes(3100, d)
    solution = native(mk.SoftMargin(X, y, 10, kernel=mk.RBF(2 / d)))
    assert_optimal(solution, rbf_kernel(X, gamma=2 / d), y, 10)
