import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from formulations.kernels.factor import Factor
from solvers.linalg import matrices
from solvers.linalg.cholesky import cholesky, cholesky_solve
from solvers.linalg.threads import pieces


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("n", [1, 30_000])
def test_products_match_numpy(layout, n):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 30)) * (rng.random((n, 30)) < 0.5)
    w, weight = rng.normal(size=30), np.maximum(rng.normal(size=n), 0)
    assert_allclose(matrices.times(layout(X), w), X @ w, atol=1e-12)
    assert_allclose(matrices.squares_times(layout(X), w), X**2 @ w, atol=1e-12)
    assert_allclose(matrices.combine(layout(X), weight), weight @ X, atol=1e-10)
    assert_allclose(matrices.combine_squares(layout(X), weight), weight @ X**2)
    assert_allclose(matrices.weighted_gram(layout(X), weight), X.T * weight @ X, atol=1e-10)


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_equal_rows(layout):
    X = np.array([[1.0, 0], [0, 1], [1, 0], [1, 1e-30], [0, 1]])
    assert_array_equal(matrices.equal_rows(layout(X)), [0, 1, 0, 3, 1])


@pytest.mark.parametrize("n", [5, 900])
def test_cholesky_whole_and_in_blocks(n):
    A = np.random.default_rng(0).normal(size=(n, n))
    H = A @ A.T + np.eye(n)
    assert_allclose(H @ cholesky_solve(cholesky(H.copy()), A[0]), A[0], atol=1e-10)
    H[-1, -1] = -1
    assert cholesky(H) is None


def test_a_pivoted_factor_finds_the_rank():
    A = np.random.default_rng(0).normal(size=(50, 4))
    factor = Factor.of(A @ A.T)
    assert factor.L.shape == (50, 4)
    assert_allclose(factor.L @ factor.L.T, A @ A.T, atol=1e-12)
    assert_allclose(factor.L.T @ factor.coefficients(np.arange(4.0)), np.arange(4), atol=1e-12)


@pytest.mark.parametrize(("length", "cost"), [(0, 1), (3, 1e12), (1000, 1), (100_003, 1e4)])
def test_pieces_cover_each_row_once(length, cost):
    covered = [row for part in pieces(length, cost, 64) for row in range(length)[part]]
    assert covered == list(range(length))
