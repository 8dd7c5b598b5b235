"""Problems with known answers, each a way in which other tools go wrong.

"auto" must pass on the model and on both Programs. A named back end must pass the hand-sized
cases; on the others it may refuse, but never give a wrong value.
"""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_diabetes
from sklearn.preprocessing import MinMaxScaler

import marginkit as mk

A = np.array([0.0, 1, 3, 5]), np.array([-1, -1, 1, 1])
B = np.array([0.0, 1, 2]), np.array([1, -1, 1])
T = [[3, 3], [4, 3], [1, 1]], [1, 1, -1]

AUTO = [("model", "auto"), ("primal", "auto"), ("dual", "auto")]
NAMED = [(form, name) for form in ("primal", "dual") for name in ("osqp", "ecos", "clarabel")]


def solve_as(model, form, solver):
    return mk.solve(model if form == "model" else getattr(model, form)(), solver)


@pytest.fixture(params=AUTO + NAMED, ids="-".join)
def solve(request):
    return lambda model: solve_as(model, *request.param)


@pytest.fixture(params=AUTO, ids="-".join)
def auto(request):
    return lambda model: solve_as(model, *request.param)


def assert_has(solution, **expected):
    assert solution.certificate.ok
    for name, value in expected.items():
        assert_allclose(getattr(solution, name), value, rtol=1e-7, atol=1e-9, err_msg=name)


def test_textbook_example(solve):
    assert_has(solve(mk.HardMargin(*T)), w=[0.5, 0.5], b=-2, alpha=[0.25, 0, 0.25], support=[0, 2])


@pytest.mark.parametrize("scale", [1e-3, 1, 1e3])
def test_hard_margin_at_any_scale(solve, scale):
    assert_has(solve(mk.HardMargin(A[0] * scale, A[1])), w=[1 / scale], b=-2, support=[1, 2])


def test_intercept_is_not_penalised(solve):
    assert_has(solve(mk.SoftMargin(A[0] + 100, A[1])), w=[1], b=-102, alpha=[0, 0.5, 0.5, 0])


@pytest.mark.parametrize("scale", [1, 1e4])
def test_zero_w(solve, scale):
    solution = solve(mk.SoftMargin(B[0] * scale, B[1]))
    assert_has(solution, w=[0], b=1, objective=2, alpha=[0.5, 1, 0.5])


def test_inseparable_classes_come_with_a_proof(solve):
    with pytest.raises(mk.NotSeparableError) as raised:
        solve(mk.HardMargin(*B))
    assert_allclose(raised.value.weights, [0.5, 1, 0.5])


def test_thin_hard_margin(solve):
    X = np.random.default_rng(0).uniform(-1, 1, (100, 2))
    assert_has(solve(mk.HardMargin(X, np.sign(X.sum(axis=1) - 0.2))), objective=1641.6216)


def test_large_gram_matrix_is_accepted(solve):
    X = np.random.default_rng(0).normal(size=(40, 2))
    y = np.sign(X[:, 0] + X[:, 1] ** 2 - 1)
    expected = mk.solve(mk.SoftMargin(10 * X, y)).objective
    assert_has(solve(mk.SoftMargin(100 * X @ X.T, y, kernel="precomputed")), objective=expected)


def test_ecos_takes_a_singular_rbf_matrix():
    X = np.random.default_rng(0).normal(size=(300, 2))
    model = mk.SoftMargin(X, X[:, 0] * X[:, 1] > 0, kernel="rbf")
    expected, dual = mk.solve(model).objective, model.dual()
    assert dual.problem.solve(solver="ECOS") == pytest.approx(expected, rel=1e-6)
    assert_has(mk.solve(dual, "ecos"), objective=expected)


def test_indefinite_matrix_is_refused():
    with pytest.raises(mk.InputError, match="eigenvalue -4"):
        mk.SoftMargin([[1, 5], [5, 1]], [0, 1], kernel=mk.Precomputed())


def test_column_of_labels(solve):
    assert_has(solve(mk.SoftMargin(A[0], A[1].reshape(4, 1))), w=[1], objective=0.5)


def test_intercept_with_no_free_vector(solve):
    assert_has(solve(mk.SoftMargin([0, 3, 4, 4], A[1])), w=[1], b=-3, objective=1.5)


def test_intercept_that_is_not_unique(solve):
    model = mk.SoftMargin([1, 3], [-1, 1], C=0.1)
    assert_has(solve(model), w=[0.2], objective=0.18, b_interval=(-1.2, 0.4), b=-0.4)
    assert mk.compare(model).ok


def test_alpha_that_is_not_unique(solve):
    model = mk.SoftMargin([[0, 0], [0, 1], [2, 0], [2, 1]], A[1], C=10)
    assert_has(solve(model), w=[1, 0], b=-1)
    assert mk.compare(model).ok


def test_svr_with_no_support_vectors(solve):
    solution = solve(mk.EpsilonSVR([0, 1, 2], [1, 1.02, 1.1], epsilon=0.1))
    assert_has(solution, w=[0], b_interval=(1, 1.1), objective=0)
    assert len(solution.support) == 0


def test_svr_on_a_line(solve):
    solution = solve(mk.EpsilonSVR([0, 1, 2], [0, 2, 4], C=10, epsilon=0.5))
    assert_has(solution, w=[1.5], b=0.5, beta=[-0.75, 0, 0.75], alpha=[0.75, 0, 0])


def test_support_is_numbered_by_the_users_rows(solve):
    assert_has(solve(mk.SoftMargin(*A, sample_weight=[0, 1, 1, 1])), support=[1, 2])


def test_weight_equals_repetition(solve):
    weighted = solve(mk.SoftMargin(*A, kernel="rbf", sample_weight=[5, 1, 1, 1]))
    repeated = solve(mk.SoftMargin(*(np.repeat(v, [5, 1, 1, 1]) for v in A), kernel="rbf"))
    grid = np.linspace(-1, 6, 8)
    assert_allclose(weighted.decision_function(grid), repeated.decision_function(grid), atol=1e-9)


def test_perceptron_programme_separates(solve):
    solution = solve(mk.Perceptron(*A))
    assert_has(solution, objective=0)
    assert (A[1] * solution.decision_function(A[0])).min() >= 1


def test_bounds_have_multipliers(solve):
    model = mk.HardMargin([[-1, 1], [1, -1]], [-1, 1], constraints=[mk.WeightBounds(lower=0)])
    solution = solve(model)
    assert_has(solution, w=[1, 0], alpha=[0.5, 0.5])
    assert_allclose(solution.multipliers["bounds"], [0, 1], atol=1e-9)
    assert mk.check_representer(solution).ok
    plain = model.replace(constraints=[])
    assert not mk.check_representer(plain, w=solution.w, alpha=solution.alpha).ok


def test_l1_penalty(solve):
    assert_has(solve(mk.SoftMargin(*A, penalty="l1")), objective=1)


REFERENCE = {
    "hinge": (lambda X, y, _: mk.SoftMargin(X, y), 26.525455),
    "exponential": (lambda X, y, _: mk.SoftMargin(X, y, loss="exponential"), 57.661832),
    "logistic": (lambda X, y, _: mk.SoftMargin(X, y, loss="logistic"), 37.758946),
    "hard": (lambda X, y, _: mk.HardMargin(X, y), 255157.88),
    "signs": (
        lambda X, y, _: mk.SoftMargin(X, y, constraints=[mk.WeightBounds(upper=0)]),
        36.466541,
    ),
    "perceptron": (lambda X, y, _: mk.Perceptron(X[:, :2], y), 0.57711607),
    "unscaled": (lambda _, y, raw: mk.SoftMargin(raw, y), 48.875726),
    "unscaled-100": (lambda _, y, raw: mk.SoftMargin(raw, y, C=100), 2892.0885),
    "diabetes": (
        lambda *_: mk.EpsilonSVR(*load_diabetes(return_X_y=True, scaled=False), epsilon=5),
        17592.273,
    ),
}


@pytest.mark.parametrize("name", REFERENCE)
def test_reference_values(auto, name, cancer, raw_cancer):
    build, objective = REFERENCE[name]
    assert_has(auto(build(*cancer, raw_cancer[0])), objective=objective)


@pytest.mark.parametrize(("form", "solver"), NAMED)
@pytest.mark.parametrize("name", ["hard", "unscaled-100"])
def test_a_named_back_end_is_right_or_refuses(form, solver, name, cancer, raw_cancer):
    build, objective = REFERENCE[name]
    try:
        solution = solve_as(build(*cancer, raw_cancer[0]), form, solver)
    except mk.NotCertifiedError as refusal:
        attempts = refusal.attempts
    else:
        attempts = solution.attempts
        assert solution.objective == pytest.approx(objective, rel=1.1e-6)
    assert {attempt.solver for attempt in attempts} == {solver}


def test_unscaled_cancer_is_separable(auto, raw_cancer):
    X, y = raw_cancer
    solution = auto(mk.HardMargin(X, y))
    assert (solution.predict(X) == y).all()
    assert 1e-9 < 1 / solution.w_norm / np.linalg.norm(X, axis=1).max() < 1e-7


def test_heart_scale(auto, libsvm_data):
    solution = auto(mk.SoftMargin(*libsvm_data("heart_scale"), kernel=mk.RBF(1 / 13)))
    assert_has(solution, objective=100.87729)
    assert solution.b == pytest.approx(-0.4245, abs=5e-5)
    assert (len(solution.support), np.sum(solution.alpha == 1)) == (132, 107)


def test_svmguide1(libsvm_data):
    (X, y), (X_test, y_test) = libsvm_data("svmguide1"), libsvm_data("svmguide1.t")
    scaler = MinMaxScaler((-1, 1)).fit(X.toarray())
    solution = mk.solve(mk.SoftMargin(scaler.transform(X.toarray()), y, C=2, kernel=mk.RBF(2)))
    assert np.mean(solution.predict(scaler.transform(X_test.toarray())) == y_test) == 0.96875
