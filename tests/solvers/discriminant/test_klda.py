import tracemalloc

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import marginkit as mk

IRIS = load_iris(return_X_y=True)
ROUTES = [("model", "auto"), ("primal", "auto")]
ROUTES += [("primal", name) for name in ("osqp", "ecos", "clarabel")]
seeds, kernels = st.integers(0, 10_000), st.sampled_from(["linear", "rbf"])


def blobs(seed=0, n=40, d=3, classes=2):
    random, y = np.random.default_rng(seed), np.arange(n) % classes
    return random.normal(size=(n, d)) + random.normal(size=(classes, d))[y], y


@pytest.fixture(params=ROUTES, ids="-".join)
def solve(request):
    form, solver = request.param
    return lambda model: mk.solve(model if form == "model" else model.primal(), solver)


@pytest.mark.parametrize("form", ["model", "primal"])
def test_known_answers(form, cancer, raw_cancer):
    for model, J in (
        (mk.KLDA(*cancer, kernel=mk.RBF(1 / 30)), 0.16522224),
        (mk.KLDA(*raw_cancer), 0.02426842),
    ):
        solution = mk.solve(model if form == "model" else model.primal())
        assert solution.objective == pytest.approx(J, abs=1e-8)
        assert "eigenproblem" in solution.certificate.basis


def test_an_ill_conditioned_kernel_matrix_is_solved_by_qr(raw_cancer):
    X, y = raw_cancer
    solution = mk.solve(mk.KLDA(X @ X.T, y, kernel="precomputed"))
    assert solution.objective == pytest.approx(0.02426842, abs=1e-8)
    assert solution.attempts[-1].status == "QR"


def test_what_float64_cannot_prove_is_refused(raw_cancer):
    X, y = raw_cancer
    with pytest.raises(mk.NotCertifiedError, match="raise the ridge") as caught:
        mk.solve(mk.KLDA(1e8 * X @ X.T, y, kernel="precomputed"))
    assert caught.value.reason == "rounding"


def test_banana(shared_file):
    data = np.load(shared_file("banana.npz"))
    errors = [
        np.mean(mk.solve(mk.KLDA(X, y, 0.01, kernel=mk.RBF(1))).predict(X_test) != y_test)
        for X, y, X_test, y_test in zip(*map(data.get, ("X", "y", "X_test", "y_test")), strict=True)
    ]
    assert np.mean(errors) == pytest.approx(0.107, abs=5e-4)


def test_zero_scatter(solve):
    solution = solve(mk.KLDA([2, 2, 5, 5], ["a", "a", "b", "b"]))
    assert -solution.b / solution.w[0] == pytest.approx(3.5)
    assert solution.predict([3.4, 3.6]).tolist() == ["a", "b"]


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("classes", [2, 4])
def test_every_route_solves_the_eigenproblem(solve, classes, kernel):
    X, y = blobs(classes=classes)
    X[1], y[-1] = X[1 + classes], classes - 1  # a duplicate row
    model = mk.KLDA(X, y, kernel=kernel)
    solution, (M, N) = solve(model), model.eigenproblem()
    beta = solution.beta.reshape(len(y), -1)
    top = scipy.linalg.eigh(M, N, eigvals_only=True)[::-1][: classes - 1]
    assert_allclose(solution.eigenvalues, top, rtol=1e-6)
    assert_allclose(beta.T @ N @ beta, np.eye(classes - 1), atol=1e-7)
    assert solution.objective == pytest.approx(top.sum())
    assert mk.check_kkt(solution)
    assert mk.check_representer(solution)


def test_the_eigenproblem_is_the_textbooks():
    X, y = blobs(n=11, classes=3)
    K = mk.RBF(0.5)(X)
    means = np.array([K[:, y == c].mean(axis=1) for c in range(3)])
    centred, spread = K - means[y].T, means[y].T - K.mean(axis=1, keepdims=True)
    M, N = mk.KLDA(X, y, 0.1, kernel=mk.RBF(0.5)).eigenproblem()
    assert_allclose(M, spread @ spread.T, atol=1e-12)
    assert_allclose(N, centred @ centred.T + 0.1 * np.eye(11), atol=1e-12)


@pytest.mark.parametrize("kernel", [mk.Linear(), mk.Polynomial(2, 0.5, 1)])
def test_j_is_fishers_ratio_of_the_scatter_matrices(kernel):
    X, y = blobs(n=60, classes=3)
    features = kernel.explicit().transform(X)
    means = np.array([features[y == c].mean(axis=0) for c in range(3)])[y]
    S_w, S_b = (part.T @ part for part in (features - means, means - features.mean(axis=0)))
    solution = mk.solve(mk.KLDA(X, y, 1e-7, kernel=kernel))
    w = features.T @ solution.beta
    assert_allclose(np.diag(w.T @ S_b @ w) / np.diag(w.T @ S_w @ w), solution.eigenvalues, 1e-6)
    assert solution.objective == pytest.approx(np.trace(np.linalg.pinv(S_w) @ S_b))


@pytest.mark.parametrize("scale", [1, 1e6])
def test_a_vanishing_ridge_gives_scikit_learns_lda(raw_cancer, scale):
    for X, y in (raw_cancer, IRIS):
        ours = mk.solve(mk.KLDA(X * scale, y, 1e-20)).w.reshape(X.shape[1], -1)
        theirs = LinearDiscriminantAnalysis(tol=1e-10).fit(X * scale, y).scalings_
        assert_allclose(ours / ours[0], theirs / theirs[0], rtol=1e-6)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_the_program_is_plain_cvxpy_with_a_ridge_parameter(kernel):
    model = mk.KLDA(*blobs(), kernel=kernel)
    program = model.primal()
    with pytest.raises(mk.InputError, match="not been solved"):
        mk.check_kkt(program)
    program.parameters["ridge"].value = 0.5
    expected = mk.solve(model.replace(ridge=0.5))
    assert program.problem.solve("CLARABEL") == pytest.approx(4 / expected.objective)
    assert mk.check_kkt(program)
    beta, price = program.variables["beta"].value, program.constraints["separation"].dual_value
    assert_allclose(beta, 2 * expected.beta / expected.objective**0.5, atol=1e-6)

    filled = model.replace(ridge=0.5).primal()
    mk.solve(filled)
    assert_allclose(filled.variables["beta"].value, beta, atol=1e-6)
    assert filled.constraints["separation"].dual_value == pytest.approx(price)


@pytest.mark.parametrize("solver", ["osqp", "ecos", "clarabel"])
def test_compare_sets_the_convex_route_against_the_eigen_route(solver):
    comparison = mk.compare(mk.KLDA(*IRIS, kernel="rbf"), solver=solver)
    assert comparison.ok
    assert (comparison.primal.solver, comparison.dual.solver) == (solver, "native")


@pytest.mark.parametrize("classes", [2, 3])
def test_compare_tells_different_problems_apart(classes):
    model = mk.KLDA(*blobs(classes=classes), kernel="rbf")
    differences = mk.compare(mk.solve(model), mk.solve(model.replace(ridge=0.1))).differences
    assert not any(difference.ok for difference in differences.values())


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
class TestTheChecker:
    def test_an_eigensolvers_answer_passes_at_any_length(self, kernel):
        model = mk.KLDA(*blobs(classes=3), kernel=kernel)
        vectors = scipy.linalg.eigh(*model.eigenproblem())[1]
        assert mk.check_kkt(model, beta=vectors[:, -2:] * [7, -0.01])

    def test_a_true_eigenvector_that_is_not_the_top_fails(self, kernel):
        model = mk.KLDA(*blobs(classes=3), kernel=kernel)
        second = mk.solve(model).beta[:, 1]
        assert mk.check_kkt(model, beta=second).broken == ("top_eigenvalues",)

    def test_mixed_or_repeated_directions_fail(self, kernel):
        model = mk.KLDA(*blobs(classes=3), kernel=kernel)
        beta = mk.solve(model).beta
        assert "eigen_residual" in mk.check_kkt(model, beta=beta @ [[1, 1], [1, -1]]).broken
        assert "orthogonality" in mk.check_kkt(model, beta=beta[:, [0, 0]]).broken

    def test_a_wrong_threshold_or_direction_fails(self, kernel):
        model = mk.KLDA(*blobs(), kernel=kernel)
        solution = mk.solve(model)
        assert mk.check_kkt(model, beta=solution.beta, b=solution.b + 0.1).broken == ("threshold",)
        assert not mk.check_kkt(model, beta=np.zeros(40))

    @given(seed=seeds, size=st.floats(1e-6, 1))
    def test_the_bound_holds_over_any_direction(self, kernel, seed, size):
        model = mk.KLDA(*blobs(seed, n=15), kernel=kernel)
        solution, (M, N) = mk.solve(model), model.eigenproblem()
        beta = solution.beta + size * np.random.default_rng(seed).normal(size=15)
        J, certificate = beta @ M @ beta / (beta @ N @ beta), mk.check_kkt(model, beta=beta)
        assert certificate.bound * (1 + 1e-9) >= J
        assert not certificate.ok or solution.objective - J <= 2e-6 * J


def test_the_checker_rejects_what_forming_n_gives(raw_cancer):
    model = mk.KLDA(*raw_cancer)
    M, N = model.eigenproblem()
    assert not mk.check_kkt(model, beta=np.linalg.solve(N, M[:, 0]))


@given(seeds, kernels, st.sampled_from([2, 3]), st.sampled_from([3, 30]))
def test_weights_equal_repeated_rows(seed, kernel, classes, d):
    (X, y), random = blobs(seed, 15, d, classes), np.random.default_rng(seed)
    weight = np.r_[1, 1, 1, random.integers(0, 4, 12)]
    rows = random.permutation(np.repeat(np.arange(15), weight))
    weighted = mk.solve(mk.KLDA(X, y, kernel=kernel, sample_weight=weight))
    repeated = mk.solve(mk.KLDA(X[rows], y[rows], kernel=kernel))
    expected = repeated.transform(X)
    assert_allclose(weighted.transform(X), expected, atol=1e-9 * np.abs(expected).max())
    assert not weighted.beta[weight == 0].any()
    assert mk.check_kkt(weighted)
    top = scipy.linalg.eigh(*weighted.model.eigenproblem(), eigvals_only=True)[-1]
    assert weighted.eigenvalues[0] == pytest.approx(top, rel=1e-6)


@pytest.mark.parametrize("d", [4, 60])
def test_explicit_features_solve_the_same_problem_as_their_kernel(d):
    X, y = blobs(d=d, classes=3)
    X[:, 1], X[:, 2] = 2 * X[:, 0], 0  # a singular scatter
    expected = mk.solve(mk.KLDA(X @ X.T, y, 0.5, kernel="precomputed"))
    for data in (X, sp.csr_array(X)):
        solution = mk.solve(mk.KLDA(data, y, 0.5))
        assert_allclose(solution.beta, expected.beta, atol=1e-9)
        assert_allclose(solution.transform(X), expected.transform(X @ X.T), atol=1e-9)
        assert mk.check_kkt(solution.model, w=solution.w)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_predictions_are_the_nearest_projected_mean(kernel):
    X, y = blobs(n=41, classes=4)
    y[-1] = 4  # a class of one row
    solution, new = mk.solve(mk.KLDA(X, y, kernel=kernel)), blobs(1, n=200)[0]
    means = np.array([solution.transform(X)[y == c].mean(axis=0) for c in range(5)])
    nearest = np.linalg.norm(solution.transform(new)[:, None] - means, axis=2).argmin(axis=1)
    assert_array_equal(solution.predict(new), nearest)
    assert_array_equal(solution.decision_function(new).argmax(axis=1), nearest)
    assert_allclose(solution.f, solution.decision_function(X), atol=1e-9)
    assert (solution.centroids[0] < 0).all()


def test_means_on_a_line_give_one_direction(solve):
    X = [[x + dx, dy] for x in (0, 4, 8) for dx, dy in ((-1, 1), (1, 1), (0, -2))]
    solution = solve(mk.KLDA(X, np.repeat([0, 1, 2], 3)))
    assert solution.transform(X).shape == (9, 1)
    assert solution.predict([[1.9, 0], [2.1, 5], [6.1, 0]]).tolist() == [0, 1, 2]


def test_data_far_from_the_origin(cancer):
    solution = mk.solve(mk.KLDA(cancer[0] + 1e4, cancer[1]))
    assert mk.check_representer(solution)
    assert np.mean(solution.predict(cancer[0] + 1e4) == cancer[1]) > 0.96


def test_many_rows_need_no_square_matrix():
    X, y = blobs(n=100_000, classes=3)
    with pytest.raises(mk.InputError, match="LowRank"):
        mk.KLDA(X, y, kernel="rbf")
    model = mk.KLDA(X, y, kernel=mk.LowRank("rbf", 20))
    tracemalloc.start()
    solution = mk.solve(model)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6
    assert 0 < solution.certificate.trace_error < 1
    with pytest.raises(mk.InputError, match="limit"):
        model.eigenproblem()


def test_the_time_limit_is_kept():
    with pytest.raises(mk.NotCertifiedError) as caught:
        mk.solve(mk.KLDA(*IRIS, kernel="rbf"), time_limit=1e-9)
    assert caught.value.reason == "limit"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mk.solve(mk.KLDA([0.1, 0.5, 0.2, 0.4], [0, 0, 1, 1])), "same mean"),
        (lambda: mk.solve(mk.KLDA([1, 2, 2, 1], [0, 0, 1, 1], kernel="rbf")), "same mean"),
        (lambda: mk.solve(mk.KLDA([0, 0], [0, 1])), "same mean"),
        (lambda: mk.KLDA(*IRIS, ridge=0), "ridge"),
        (lambda: mk.KLDA(*IRIS).dual(), "eigenproblem"),
        (lambda: mk.check_kkt(mk.KLDA(*IRIS)), "Give beta="),
        (lambda: mk.check_kkt(mk.KLDA(*IRIS), beta=[1, 2]), "150 values"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(mk.InputError, match=message):
        call()


def test_the_primal_over_a_kernels_own_features_has_a_w():
    model = mk.KLDA(*blobs(), kernel=mk.Polynomial(2))
    program = model.primal(explicit=True)
    solution = mk.solve(program)
    assert solution.objective == pytest.approx(mk.solve(model).objective)
    assert program.variables["w"].value.shape == solution.w.shape
    assert mk.check_representer(solution)
