"""A given kernel matrix may be indefinite by its own rounding, which then counts against it."""

import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel

import marginkit as mk
from formulations.kernels.factor import Factor
from solvers.linalg.embedding import features_of

random = np.random.default_rng(0)
X = random.normal(size=(40, 3))
y = X[:, 0] + random.normal(size=40) > 0
ROUNDINGS = {
    "float32": lambda K: K.astype(np.float32),
    "float32, widened": lambda K: K.astype(np.float32).astype(float),
    "six decimals": lambda K: K.round(6),
    "six digits": np.vectorize(lambda k: float(f"{k:.6g}")),
}


def given(form, rounded, points=X, build=mk.SoftMargin, labels=y, **settings):
    def function(A, B):
        return rounded(A @ B.T)

    if form == "matrix":
        return build(function(points, points), labels, kernel="precomputed", **settings)
    kernel = {
        "function": function,
        "sum": mk.Linear() * 0.5 + (lambda A, B: rounded(A @ B.T / 2)),
        "multiple of a product": 4 * (mk.Polynomial(1, 1e-30, 0.25) * function),
    }
    return build(points, labels, kernel=kernel[form], **settings)


@pytest.mark.parametrize("form", ["matrix", "function", "sum", "multiple of a product"])
@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_harmless_rounding_is_accepted_and_measured(form, rounding):
    exact = mk.solve(mk.SoftMargin(X, y)).objective
    certificate = mk.solve(given(form, ROUNDINGS[rounding])).certificate
    assert 0 < abs(certificate.objective / exact - 1) <= certificate.matrix_rounding < 1e-3
    assert "matrix_rounding" in repr(certificate)


def test_four_points_at_six_decimals():
    v = np.array([1, 2, 4, 5]) / 3
    model = mk.SoftMargin(np.outer(v, v).round(6), [0, 0, 1, 1], kernel="precomputed")
    for route in (model, model.primal(), model.dual()):
        assert mk.solve(route).objective == pytest.approx(2.125, rel=1e-5)


def test_repeated_rows_repeat_their_errors():
    v = np.repeat([1, 2, 4, 5], 100) / 3
    model = mk.SoftMargin(np.outer(v, v).round(6), v > 1, kernel="precomputed")
    assert mk.solve(model).objective == pytest.approx(4.5, rel=1e-4)


def test_rounding_that_decides_the_answer_is_refused(raw_cancer):
    points, labels = raw_cancer[0][:60], raw_cancer[1][:60]
    with pytest.raises(mk.NotCertifiedError, match="too few digits") as refusal:
        mk.solve(given("matrix", ROUNDINGS["float32"], points, labels=labels, C=100))
    assert not refusal.value.solution.certificate.ok
    assert {attempt.solver for attempt in refusal.value.attempts} == {"native"}


def test_a_closed_gap_does_not_make_up_for_missing_digits():
    with pytest.raises(mk.NotCertifiedError, match="too few digits") as refusal:
        mk.solve(given("matrix", lambda K: K.round(4), C=30))
    certificate = refusal.value.solution.certificate
    assert certificate.gap + certificate.rounding <= 1e-6
    assert not certificate.broken


def test_a_perceptron_may_not_separate_by_rounding_errors():
    model = given("matrix", ROUNDINGS["six decimals"], build=mk.Perceptron)
    with pytest.raises(mk.NotCertifiedError, match="too few digits"):
        mk.solve(model)


def test_a_perceptron_that_separates_with_room_to_spare():
    K = rbf_kernel(X, gamma=2).astype(np.float32)
    assert mk.solve(mk.Perceptron(K, y, kernel="precomputed")).certificate.is_zero


@pytest.mark.parametrize("dtype", [int, float, np.float32])
def test_whole_numbers_are_exact(dtype):
    counts = (3 * X).round()
    model = mk.SoftMargin((counts @ counts.T).astype(dtype), y, C=1e4, kernel="precomputed")
    solution = mk.solve(model)
    assert solution.certificate.matrix_rounding == 0
    expected = mk.solve(mk.SoftMargin(counts, y, C=1e4)).objective
    assert solution.objective == pytest.approx(expected, rel=2e-6)


@pytest.mark.parametrize(
    "K",
    [
        np.array([[1, 2], [2, 1]]),
        np.array([[100, 103], [103, 100]]),
        np.array([[1, 0.9, 0], [0.9, 1, 0.9], [0, 0.9, 1]]),
        np.tanh(X @ X.T).round(6),
        np.tanh(X @ X.T / 100).astype(np.float32),
        (X @ X.T - 1e-4 * np.eye(40)).round(6),
    ],
)
def test_more_than_rounding_is_refused(K):
    with pytest.raises(mk.InputError, match="not positive semidefinite"):
        mk.SoftMargin(K, np.arange(len(K)) % 2, kernel="precomputed")


def test_a_factor_keeps_what_a_float32_matrix_holds():
    points = X * [1e3, 1, 1]
    features = features_of(given("matrix", ROUNDINGS["float32"], points))
    K, L = features.kernel_matrix(), features.factor().L
    lengths = np.sqrt(K.diagonal())
    assert np.abs((L @ L.T - K) / lengths / lengths[:, None]).max() < 1e-7


def test_a_factor_keeps_short_rows_beside_long_ones():
    L = Factor.of(np.diag([1e20, 1.0, 0.0])).L
    assert (L @ L.T).diagonal() == pytest.approx([1e20, 1, 0])


def test_rounding_that_hides_behind_many_digits_still_counts():
    K = (1e3 * X[:, :2] @ (1e3 * X[:, :2]).T).round(6)
    found = mk.solve(mk.SoftMargin(K, y, 1e-3, kernel="precomputed")).certificate
    assert 0 < found.matrix_rounding < 1e-3
