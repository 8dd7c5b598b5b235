"""Every way of reading a kernel matrix gives the entries of the formula."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

import marginkit as mk
from solvers.linalg.kernels import gram_of
from solvers.linalg.stored import Stored

rng = np.random.default_rng(0)
X = rng.normal(size=(700, 40)) * (rng.random((700, 40)) < 0.15)
X[3] = 0
KERNELS = {
    "rbf": (mk.RBF(0.3), np.exp(-0.3 * cdist(X, X, "sqeuclidean"))),
    "narrow rbf": (mk.RBF(1e4), np.exp(-1e4 * cdist(X, X, "sqeuclidean"))),
    "cubic": (mk.Polynomial(3, 0.1, 1), (0.1 * X @ X.T + 1) ** 3),
    "laplacian": (mk.Laplacian(0.2), np.exp(-0.2 * cdist(X, X, "cityblock"))),
}


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("memory", [None, 8 * 700 * 50, 1e9])
def test_lines_blocks_and_products(name, layout, memory):
    kernel, K = KERNELS[name]
    gram = gram_of(kernel, layout(X), layout(X))
    gram = Stored.cache(gram, memory) if memory else gram
    lines, weights = rng.permutation(700)[:301], rng.normal(size=(301, 2))
    assert_allclose(gram.block(lines), K[np.ix_(lines, lines)], atol=1e-13)
    assert_allclose(gram.combine(lines, weights), weights.T @ K[lines], atol=1e-11)
    for columns in (np.arange(700)[::-2], np.array([699, 3, 3])):
        expected = weights[:, 0] @ K[np.ix_(lines, columns)]
        assert_allclose(gram.narrowed(columns).combine(lines, weights[:, 0]), expected, atol=1e-11)
        rough = gram.rough().narrowed(columns).combine(lines, weights[:, 0])
        assert_allclose(rough, expected, atol=1e-3)


def test_the_compiled_exponential_is_right_to_the_last_digits():
    x = np.linspace(0, 24, 5001)
    entries = gram_of(mk.RBF(1.0), np.zeros((1, 1)), x[:, None]).lines(np.arange(1))[0]
    assert (np.abs(entries / np.exp(-(x**2)) - 1) <= 2**-51 * (1 + 2 * x**2)).all()


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize("left", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("right", [np.asarray, sp.csr_array])
def test_the_plain_formula_gives_the_same_entries(name, left, right):
    kernel, K = KERNELS[name]
    for count in (3, 200):  # few sparse rows are made dense
        assert_allclose(kernel.evaluate(left(X[:count]), right(X)), K[:count], atol=1e-13)


def test_the_engine_reads_a_subclass_through_its_own_formula():
    class Doubled(mk.Polynomial):
        def evaluate(self, B, A):
            return 2 * super().evaluate(B, A)

    rows = np.arange(5)
    entries = gram_of(Doubled(3, 0.1, 1), X, X).block(rows)
    assert_allclose(entries, 2 * KERNELS["cubic"][1][:5, :5])
