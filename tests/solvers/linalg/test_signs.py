"""Labels come from float32 sums where a bound allows, and must equal float64's."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

import marginkit as mk
from marginkit.estimators import SVC
from solvers.linalg import signs
from solvers.linalg.kernels import gram_of


def expansion(d, gamma, scale, sparse=False):
    random = np.random.default_rng(d)
    points = random.normal(size=(3000, d)) * (random.random((3000, d)) < 0.1 if sparse else 1)
    B, A = (sp.csr_array(part) if sparse else part for part in np.split(points, [2500]))
    weights = scale * random.normal(size=2500) * 10 ** random.uniform(-15, 0, 2500)
    gram = gram_of(mk.RBF(gamma), B, A)
    return gram, weights, gram.combine(np.arange(2500), weights)


CASES = [(2, 3.0, 1.0), (20, 0.05, 1e60), (300, 0.003, 1e-60), (100, 0.1, 1.0, True)]


@pytest.mark.parametrize("case", CASES)
def test_the_bound_holds_and_is_small_enough_to_use(case):
    gram, weights, exact = expansion(*case)
    sums, error = signs._rough_sums(gram, weights, signs._error_rate(gram))
    assert (np.abs(sums - exact) <= error).all()
    assert np.median(error / np.abs(exact)) < 0.02


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("offset", [-1e-10, 0.0, 1e-10])
def test_a_row_next_to_the_boundary_keeps_its_side(case, offset):
    gram, weights, exact = expansion(*case)
    for row in range(3):
        b = -exact[row] * (1 + offset)
        assert_array_equal(signs.sums_for_signs(gram, weights, b) >= 0, exact + b >= 0)


def test_labels_follow_the_decision_function_even_far_from_the_data():
    random = np.random.default_rng(0)
    X, y, new = (
        random.normal(size=(600, 3)),
        random.integers(0, 2, 600),
        random.normal(size=(4000, 3)),
    )
    new[:4] *= np.array([[30], [1e6], [1e45], [1e90]])
    for fitted in (mk.solve(mk.SoftMargin(X, y, kernel="rbf")), SVC().fit(X, y)):
        assert_array_equal(fitted.predict(new), fitted.decision_function(new) >= 0)
