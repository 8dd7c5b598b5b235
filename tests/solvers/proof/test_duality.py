"""Each safeguard of the family's checker, met by the answer that it is there to stop."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.metrics.pairwise import linear_kernel

import marginkit as mk
from solvers.family.adapters import adapt
from solvers.family.problem import Point
from solvers.linalg.features import Implicit
from solvers.linalg.stored import Stored
from solvers.proof import feasible
from solvers.proof.duality import certify
from tests import reference
from tests.draws import draw

random = np.random.default_rng(0)
X = random.normal(size=(40, 2))
y = np.where(X[:, 0] + random.normal(size=40) > 0, 1, -1)
P, q = np.array([[3, 3], [4, 3], [1, 1.0]]), np.array([1, 1, -1])
alternating = np.arange(40) % 2
STAMPED = np.c_[1.7e9 + 1e6 * X[:, 0], alternating + 0.1 * X[:, 1]]


def judge(model, w, b, beta, tol=1e-6):
    parts = (np.array(part, dtype=float, ndmin=1) for part in (w, b, beta))
    return certify(adapt(model).problem, Point(*parts), tol).certificate


# The optimum of 0.


@pytest.mark.parametrize("offset", [1e6, 1e9, 1e15])
@pytest.mark.parametrize("kernel", ["linear", mk.Polynomial(1, 1.0)])
def test_an_offset_does_not_make_w_zero(offset, kernel):
    best = mk.solve(mk.NuMargin(X, y, nu=0.9))
    model = mk.NuMargin(X + offset, y, nu=0.9, kernel=kernel)
    certificate = judge(model, np.zeros(adapt(model).problem.size), [0, 0], best.beta)
    assert certificate.objective == 0 > best.objective
    assert not certificate.ok
    assert not certificate.is_zero


@pytest.mark.parametrize("heavy", [1e12, 1e20])
def test_a_heavy_row_does_not_cover_for_the_others(heavy):
    model = mk.SoftMargin(np.r_[[[0, 0]], X[1:]], y, sample_weight=np.r_[heavy, np.ones(39)])
    certificate = mk.check_kkt(model, alpha=np.zeros(40), b=y[0])
    assert (certificate.bound, certificate.gap) == (0, 1)


def test_a_steep_loss_does_not_cover_for_the_penalty():
    certificate = judge(mk.SoftMargin(P, q, C=1e20), [1, 1], -3, np.zeros(3))
    assert (certificate.objective, certificate.gap) == (1, 1)  # the optimum is 0.25


def test_a_huge_answer_does_not_hide_its_losses_in_its_own_rounding():
    model = mk.Perceptron([[1, -1], [1, -1], [1, 1]], [0, 1, 1])
    assert judge(model, [1e17, 1e17], 0, np.zeros(3)).gap == 1


def test_a_failed_claim_of_zero_leaves_the_bound_as_it_was():
    certificate = judge(mk.SoftMargin([0, 1], [0, 1], loss="logistic"), 0, 0, [-0.5, 0.5])
    assert certificate.bound == pytest.approx(2 * np.log(2) - 1 / 8)


@pytest.mark.parametrize(
    "model",
    [
        mk.Perceptron(P, q),
        mk.Perceptron(X, y, kernel=mk.RBF(3)),
        mk.EpsilonSVR(X, X[:, 0], epsilon=10),
        mk.Regression(X, np.full(40, 3.3), loss="squared", kernel="rbf"),
        mk.NuMargin(X, y, nu=0.1),
    ],
)
def test_an_optimum_of_zero_says_so(model):
    solution = mk.solve(model)
    assert abs(solution.objective) < 1e-12
    assert "0 to rounding" in repr(solution.certificate)
    assert mk.compare(solution, mk.solve(model.primal())).ok


def test_a_w_of_zero_needs_no_basis_where_the_columns_cancel(monkeypatch):
    monkeypatch.setattr(feasible, "MOST_DENSE_ENTRIES", 10)
    assert mk.solve(mk.NuMargin(sp.csr_array(X), y, nu=0.1)).certificate.is_zero


def test_a_tiny_optimum_is_not_zero():
    certificate = mk.solve(mk.SoftMargin(P * 1e9, q, C=1e-12)).certificate
    assert not certificate.is_zero
    assert certificate.objective == pytest.approx(0.25e-18, rel=1e-6, abs=0)


# Feasibility.


def test_a_broken_margin_that_cannot_be_mended_proves_nothing():
    certificate = judge(mk.HardMargin([0, 1, 2], [1, 0, 1]), 0, 0, np.zeros(3))
    assert (certificate.gap, certificate.bound) == (np.inf, -np.inf)


def test_an_offset_does_not_excuse_a_broken_constraint():
    points = X + 1e5
    model = mk.OneClass(points, constraints=[mk.ValueConstraint(points[:1], lower=0)])
    free = mk.solve(model.replace(constraints=()))
    lifted = model.replace(constraints=[mk.ValueConstraint(points[:1], lower=free.f[0] + 1e3)])
    assert "primal_feasibility" in judge(lifted, free.w, free.b, [*free.beta, 0]).broken


def test_a_mending_that_overflows_proves_nothing():
    with pytest.raises(mk.NotCertifiedError):
        mk.solve(draw(957).model())


def test_a_broken_margin_is_mended_before_it_is_measured():
    certificate = judge(mk.HardMargin(P, q), [0.25, 0.25], -1, [0.25, 0, -0.25])
    assert certificate.objective == pytest.approx(0.25)
    assert "primal_feasibility" in certificate.broken


@pytest.mark.parametrize("beta", [[1, 1, -2], [0.1, 0.1, 0]])
def test_multipliers_are_made_feasible_before_they_give_a_bound(beta):
    model = mk.SoftMargin(P / 100, q, C=0.1)
    certificate = judge(model, [0, 0], 0, beta)
    assert -np.inf < certificate.bound <= mk.solve(model).objective * (1 + 1e-12)


def test_multipliers_that_stay_unbalanced_prove_nothing(monkeypatch):
    monkeypatch.setattr(feasible, "balanced", lambda problem, beta: beta.copy())
    assert judge(mk.SoftMargin(P / 100, q), [0, 0], 0, [1, 1, 0]).bound == -np.inf


def test_multipliers_are_shrunk_to_fit_an_l1_penalty():
    model = mk.SoftMargin(X, y, penalty="l1")
    ridge = mk.solve(mk.SoftMargin(X / 100, y))
    certificate = mk.check_kkt(model, w=[0, 0], beta=ridge.beta)
    assert certificate.bound <= mk.solve(model).objective


def test_an_l1_penalty_must_also_bear_the_rounding_of_its_sum():
    points = np.array([1e17, 3, 1e17, 0])  # Σβx is 3, and rounds to 0
    model = mk.SoftMargin(points, [1, 1, 0, 0], penalty="l1", intercept=False)
    assert judge(model, 0, [], [1, 1, -1, -1, 0]).bound < 3


# No penalty.


def test_a_weak_direction_counts_in_full_without_a_penalty():
    blind = mk.solve(mk.Perceptron(X[:, :1], alternating))
    for points in (
        np.c_[X[:, 0], 1e-30 * alternating],
        np.c_[X[:, 0], 1e15 + alternating],
        np.c_[X[:, 0], X[:, 0] + 1e-11 * alternating],
    ):
        model = mk.Perceptron(points, alternating)
        assert judge(model, [*blind.w, 0], blind.b, blind.beta).bound <= 1e-9


@pytest.mark.parametrize("store", [np.array, sp.csr_array])
def test_repeated_columns_are_one_direction(store):
    wide = store(np.c_[X, X, y * 0, np.ones(40), X.sum(axis=1)])
    expected = mk.solve(mk.Perceptron(X, y)).objective
    assert mk.solve(mk.Perceptron(wide, y)).objective == pytest.approx(expected, rel=2e-6)


@pytest.mark.parametrize(
    "kernel",
    [
        mk.Polynomial(1, 1e-18),
        mk.Polynomial(1, 1e-18) * mk.Polynomial(1, 1e-30, 1),
        2 * mk.Polynomial(1, 1e-18) + mk.Polynomial(1, 1e-18),
        mk.RBF(1e-30),
    ],
)
def test_a_direction_below_the_rounding_of_k_still_counts(kernel):
    blind = mk.solve(mk.Perceptron(X[:, :1], alternating))
    model = mk.Perceptron(STAMPED, alternating, kernel=kernel)
    assert judge(model, np.zeros(40), 0, blind.beta).bound <= 1e-9


def test_a_matrix_whose_eigenvalues_fade_has_every_direction():
    points = np.c_[X[:, 0], 1e-6 * X[:, 1], 1e-12 * alternating]
    blind = mk.solve(mk.Perceptron(X, alternating))
    model = mk.Perceptron(points @ points.T, alternating, kernel="precomputed")
    assert judge(model, np.zeros(40), 0, blind.beta).bound <= 1e-9


def test_a_basis_too_large_to_hold_proves_nothing(monkeypatch):
    model = mk.Perceptron(sp.csr_array(X), y)
    best = mk.solve(model)
    monkeypatch.setattr(feasible, "MOST_DENSE_ENTRIES", 10)
    assert judge(model, best.w, best.b, best.beta).bound == pytest.approx(0)


def test_a_separation_by_rounding_errors_is_no_proof():
    model = mk.Perceptron((X @ X.T).round(6), y, kernel="precomputed")
    certificate = judge(model, np.linalg.solve(model.X, 2.0 * y), 0, np.zeros(40))
    assert certificate.is_zero
    assert not certificate.broken
    assert not certificate.ok


def test_a_polynomial_perceptron_on_timestamps():
    solution = mk.solve(mk.Perceptron(STAMPED, alternating, kernel="poly"))
    assert solution.objective == pytest.approx(0, abs=1e-9)
    assert (solution.predict(STAMPED) == alternating).all()


def test_timestamps_are_not_called_inseparable():
    with pytest.raises(mk.NotCertifiedError):
        mk.solve(mk.HardMargin(STAMPED, alternating, kernel=2 * mk.Polynomial(1, 1.0)))


@pytest.mark.parametrize(("kernel", "notes"), [(mk.Polynomial(1, 1.0), 0), (linear_kernel, 1)])
def test_ordinary_kernel_perceptrons(kernel, notes):
    solution = mk.solve(mk.Perceptron(X, y, kernel=kernel))
    assert solution.objective == pytest.approx(mk.solve(mk.Perceptron(X, y)).objective, rel=2e-6)
    assert sum("rank" in note for note in solution.certificate.notes) == notes


# Rounding.


def test_rounding_at_a_kink_counts_against_the_gap():
    certificate = judge(mk.SoftMargin(P, q, C=1e12), [0.5, 0.5], -2, [0.25, 0, -0.25])
    assert certificate.gap == 0
    assert not certificate.broken
    assert not certificate.ok


def test_rounding_in_the_objective_counts_where_the_gap_is_exact():
    targets = 2.0**45 + np.array([-1, 1])
    model = mk.Regression([0, 0], targets, loss="quantile")
    certificate = judge(model, 0, 2.0**45, [-0.5, 0.5])
    assert certificate.gap == 0
    assert certificate.rounding > 1e-3


def test_rounding_in_the_combination_counts():
    points = np.array([1e17, 3, 1e17, 0])  # Σβx is 3, and rounds to 0
    model = mk.SoftMargin(points, [1, 1, 0, 0], intercept=False)
    assert not judge(model, 0, [], [1, 1, -1, -1]).ok


def test_rounding_in_a_kernels_norm_counts():
    model = mk.SoftMargin([2.0**30, 2.0**30 + 1], [0, 1], kernel=mk.Polynomial(1, 1.0))
    certificate = judge(model, [0, 0], 0, [-1, 1])  # βᵀKβ is 1, and rounds to 0
    assert certificate.gap == 0
    assert not certificate.ok


def test_what_is_left_of_the_balance_counts():
    model = mk.Regression([0, 0], 1e6 + np.array([-1, 1]), loss="quantile")
    exact, nearly = (judge(model, 0, 1e6, [-0.5 + left, 0.5]).rounding for left in (0, 4e-15))
    assert nearly - exact == pytest.approx(4e-15 * 1e6, rel=0.1)


def test_what_is_left_of_the_combination_counts():
    model = mk.Perceptron([0, 0, 1, 1], [0, 1, 0, 1])
    exact, nearly = (
        judge(model, 2, -1, [-0.5 + left, 0.5 - left / 2, -0.5, 0.5 - left / 2]).rounding
        for left in (0, 2e-14)
    )
    assert nearly - exact == pytest.approx(1e-14, rel=0.1, abs=0)


def test_no_gap_is_finer_than_the_objectives_last_digit():
    labels = np.tile([-1, 1], 200)
    certificate = judge(mk.SoftMargin(np.zeros(400), labels), 0, 0, labels, tol=1e-16)
    assert certificate.gap == 0
    assert not certificate.ok


def test_an_offset_costs_the_dual_no_digits():
    model = mk.SoftMargin(X + np.array([0, 1e8]), y, C=100, loss="squared_hinge")
    centred = mk.solve(model.replace(X=model.X - [0, 1e8]))
    certificate = judge(model, centred.w, centred.b - 1e8 * centred.w[1], centred.beta)
    assert certificate.conditions["stationarity"].residual < 1e-9


@pytest.mark.parametrize("part", ["w", "b", "beta"])
def test_nan_is_named(part):
    answer = {"w": [0.5, 0.5], "b": -2, "beta": [0.25, 0, -0.25]}
    certificate = judge(mk.HardMargin(P, q), **answer | {part: np.nan * np.array(answer[part])})
    assert "NaN" in certificate.notes[0]


# Nothing of a solver's.


def test_an_error_in_the_engines_cache_is_not_certified(monkeypatch):
    points = random.normal(size=(700, 2))
    labels = np.where(points[:, 0] > 0, 1, -1)
    model, cache = mk.SoftMargin(points, labels, kernel=mk.RBF(0.5)), Stored.cache

    def spoiled(source, memory):
        stored = cache(source, memory)
        stored.slots(np.arange(source.shape[0]))
        stored.store.table[:] *= 1.05
        return stored

    monkeypatch.setattr(Stored, "cache", spoiled)
    try:
        solution = mk.solve(model, mk.Native(max_iter=3000))
    except mk.NotCertifiedError as error:
        solution = error.solution
    assert not solution.attempts[0].certified
    f = reference.kernel_matrix(("rbf", 0.5), points, points) @ solution.beta
    problem = reference.Problem("SoftMargin", labels, np.ones(700))
    expected = problem.objective(f + solution.b, f @ solution.beta)
    assert solution.objective == pytest.approx(float(expected), rel=1e-9)


def test_the_checker_reads_no_remembered_product_and_makes_one_pass(monkeypatch):
    model = mk.SoftMargin(X, y, kernel="rbf")
    best, problem = mk.solve(model), adapt(model).problem
    features, passes, product = problem.rows.features, [], Implicit.product
    features._last = best.beta, 1.05 * features.product(best.beta)

    monkeypatch.setattr(Implicit, "product", lambda *given: passes.append(1) or product(*given))
    assert certify(problem, Point(best.beta, np.array([best.b]), best.beta), 1e-6).certificate.ok
    assert features.values(best.beta) + best.b == pytest.approx(best.f)
    assert len(passes) == 1
