"""KLDA's checker, against rational arithmetic, and one safeguard at a time."""

from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose

import marginkit as mk
from solvers.clock import Clock
from solvers.discriminant.factorisation import directions, witnesses
from solvers.discriminant.solution import project
from solvers.linalg.embedding import features_of
from solvers.proof.eigen import Witness, certify_directions, spectra_apart

y = np.arange(12) % 3


def rows(far=0.0, seed=0):
    """Three classes. The first column sets the first far off, and the second splits the others."""
    return (
        np.random.default_rng(seed).normal(size=(12, 4))
        + np.outer(y == 0, [far, 0, 0, 0])
        + np.outer(y == 1, [0, 4, 0, 0])
    )


def exact_eigenvalues(X, ridge):
    """Both eigenvalues under the linear kernel, from the trace of N⁻¹M and of its square."""
    X = np.vectorize(Fraction, otypes=[object])(X)
    K = X @ X.T
    means = np.array([K[y == k].sum(axis=0) / 4 for k in range(3)])
    G, apart = K - means[y], means - K.sum(axis=0) / 12
    system = np.hstack([G.T @ G + np.diag([Fraction(ridge)] * 12), apart.T])
    for i in range(12):
        system[i] /= system[i, i]
        others = np.arange(12) != i
        system[others] -= np.outer(system[others, i], system[i])
    S = 4 * apart @ system[:, 12:]
    total, product = S.trace(), (S.trace() ** 2 - (S @ S).trace()) / 2
    largest = (total + float(total**2 - 4 * product) ** 0.5) / 2
    return np.array([largest, product / largest])


def check(model, witness=lambda own: own, projections=lambda own: own):
    """The certificate of the right directions, with one of the checker's inputs changed."""
    scatter = model.scatter()
    _, found = next(witnesses(scatter, model.ridge, Clock()))
    z = directions(scatter, model.ridge, found.X)
    values = projections(project(model, scatter.weights(z)))
    return certify_directions(scatter, model.ridge, z, values, witness(found), 1e-6)


@pytest.mark.parametrize("far", [10, 1e4, 1e8])
def test_a_small_eigenvalue_is_as_right_as_a_large_one(far):
    X = rows(far)
    solution = mk.solve(mk.KLDA(X, y, 2**-10))
    assert_allclose(solution.eigenvalues, exact_eigenvalues(X, 2**-10), rtol=1e-6)
    assert (solution.predict(X) == y).all()


@pytest.mark.parametrize("seed", range(8))
def test_whatever_is_certified_on_unscaled_data_is_right(seed):
    random = np.random.default_rng(seed)
    X = rows(10 ** random.uniform(0, 6), seed) * 10 ** random.uniform(-3, 3, 4)
    X[:, 3] += 10 ** random.uniform(0, 9)
    exact, certified = exact_eigenvalues(X, 2**-10), []
    for kernel in "linear", mk.Polynomial(1, 1.0, 0):
        try:
            certified.append(mk.solve(mk.KLDA(X, y, 2**-10, kernel=kernel)).eigenvalues)
        except mk.NotCertifiedError as error:
            assert error.reason == "rounding"  # noqa: PT017
    assert_allclose(certified, np.tile(exact, (len(certified), 1)), rtol=1e-6, atol=1e-6)
    assert certified


class TestBesideALargeEigenvalue:
    """The second is under 1e-6 of the first, so the sum cannot show what becomes of it."""

    @pytest.fixture
    def solution(self):
        return mk.solve(mk.KLDA(rows(1e4), y))

    def broken(self, solution, w):
        certificate = mk.check_kkt(solution.model, w=w)
        assert certificate.gap < 1e-6
        return certificate.broken

    def test_a_missing_direction_fails(self, solution):
        assert self.broken(solution, solution.w[:, 0]) == ("top_eigenvalues",)

    def test_a_direction_whose_quotient_is_borrowed_from_the_first_fails(self, solution):
        X, (first, second) = solution.model.X, solution.eigenvalues
        means = np.array([X[y == k].mean(axis=0) for k in range(3)])
        idle = np.linalg.svd(means - means[0])[2][-1]
        idle /= np.linalg.norm((X - means[y]) @ idle)
        fake = idle + (second / first) ** 0.5 * solution.w[:, 0]
        model, w = solution.model, np.c_[solution.w[:, 0], fake]
        assert "top_eigenvalues" in mk.check_kkt(model, w=w, tol=1e-3).broken

    def test_the_right_span_with_the_first_leaking_into_the_second_fails(self, solution):
        leaking = solution.w @ [[1, -1e-4], [1e-4, 1]]
        assert self.broken(solution, leaking) == ("top_eigenvalues",)

    def test_compare_sees_it_change(self, solution):
        X = rows(1e4)
        X[y == 1, 1] += 1e-3
        other = mk.solve(mk.KLDA(X, y))
        assert not mk.compare(solution, other).differences["eigenvalues"].ok


def test_a_direction_that_sets_nothing_apart_may_be_left_out():
    X = np.c_[4.0 * y + np.arange(12) // 3, np.array([1, -1, -1, 1]).repeat(3) + 1e-6 * (y == 1)]
    solution = mk.solve(mk.KLDA(X, y))
    assert len(solution.eigenvalues) == 2
    assert mk.check_kkt(solution.model, w=solution.w[:, 0])


def test_a_repeated_direction_adds_nothing_to_the_objective():
    solution = mk.solve(mk.KLDA(rows(), y))
    certificate = mk.check_kkt(
        solution.model, w=np.outer(solution.w[:, 0], [1, 3, 0.7, -11, 0.013])
    )
    assert certificate.objective == pytest.approx(solution.eigenvalues[0])
    assert "orthogonality" in certificate.broken


def test_a_direction_of_zeros_or_nan_is_named():
    model = mk.KLDA(rows(), y)
    zeros, nan = (
        mk.check_kkt(model, w=np.zeros((4, 2))),
        check(model, projections=lambda own: own * np.nan),
    )
    for certificate in zeros, nan:
        assert not certificate.ok
        assert "A direction is 0" in str(certificate)


def test_eigenvalues_that_are_all_small_are_held_against_the_largest():
    assert spectra_apart(np.array([4e-9, 1e-9]), np.array([4e-9])) == pytest.approx(0.25)


@pytest.mark.parametrize("share", [0, 0.5, np.nan])
@pytest.mark.parametrize("kernel", ["linear", mk.Polynomial(1, 1.0, 0)])
def test_a_poor_witness_cannot_lower_the_bound(kernel, share):
    model = mk.KLDA(rows(), y, 2**-10, kernel=kernel)
    certificate = check(model, witness=lambda own: Witness(share * own.X, share * own.T))
    assert certificate.bound >= exact_eigenvalues(rows(), 2**-10).sum() * (1 - 1e-12)
    assert not certificate.ok


def test_a_tiny_ridge_does_not_loosen_the_bound():
    assert check(mk.KLDA(rows(), y, 1e-40)).ok


def test_a_singular_scatter_gives_no_floor():
    model = mk.KLDA(np.c_[rows()[:, :2], rows()[:, 0] + (y == 0)], y, 2**-70)
    certificate = check(model, witness=lambda own: Witness(0 * own.X, 0 * own.T))
    assert certificate.bound >= exact_eigenvalues(model.X, 2**-70).sum()


def test_an_objective_above_the_bound_is_no_proof():
    certificate = check(mk.KLDA(rows(), y), projections=lambda own: own + 1e-2 * y[:, None])
    assert certificate.gap == pytest.approx(1 - certificate.bound / certificate.objective)
    assert certificate.gap > 1e-3


def test_rounding_in_the_projections_counts_against_the_gap_and_each_eigenvalue(monkeypatch):
    model = mk.KLDA(rows(1e4), y)
    assert check(model).ok
    # Noise in the small direction alone, which has next to none of the first column.
    monkeypatch.setattr(
        type(features_of(model)), "rounding", lambda _, w: np.full(12, 1e-4 * (abs(w[0]) < 1e-2))
    )
    certificate = check(model)
    assert 1e-12 < certificate.rounding < 1e-6
    assert certificate.broken == ("top_eigenvalues",)


@pytest.mark.parametrize("apart", [1e-3, 1e3])
def test_the_rounding_estimate_is_about_what_such_noise_does(monkeypatch, apart):
    x, two = np.arange(12.0) // 2 + apart * (np.arange(12) % 2), np.arange(12) % 2
    model, noise = mk.KLDA(x, two), np.random.default_rng(0).normal(0, 1e-9, (20, 12, 1))
    monkeypatch.setattr(type(features_of(model)), "rounding", lambda _, w: np.full(12, 1e-9))
    moved = [check(model, projections=one.__add__).gap for one in noise]
    assert check(model).rounding == pytest.approx(np.sqrt(np.mean(np.square(moved))), rel=0.5)


def test_a_solver_cannot_write_to_what_the_checker_reads():
    scatter = mk.KLDA(rows(), y, kernel="rbf").scatter()
    assert not scatter.within.flags.writeable
    assert not scatter.between.flags.writeable


def test_a_given_matrixs_rounding_is_carried_and_too_much_is_refused():
    X = rows()
    K, exact = (X @ X.T).astype("f4"), exact_eigenvalues(X, 1.0).sum()
    certificate = mk.solve(mk.KLDA(K, y, 1.0, kernel="precomputed")).certificate
    assert abs(certificate.objective / exact - 1) <= certificate.matrix_rounding < 1e-4
    with pytest.raises(mk.NotCertifiedError, match="too few digits"):
        mk.solve(mk.KLDA(K * 1024, y, 1e-6, kernel="precomputed"))
