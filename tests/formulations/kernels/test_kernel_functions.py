"""A user's own kernel function."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.metrics.pairwise import chi2_kernel

import marginkit as mk

X, y = np.array([[3, 3], [4, 3], [1, 1.0]]), [1, 1, -1]


def test_a_function_that_needs_writable_arrays_is_taken():
    solution = mk.solve(mk.SoftMargin(X, y, kernel=chi2_kernel))
    given = mk.solve(mk.SoftMargin(chi2_kernel(X), y, kernel="precomputed"))
    assert solution.decision_function(X) == pytest.approx(given.decision_function(chi2_kernel(X)))


@pytest.mark.parametrize("form", [np.array, sp.csr_array])
def test_a_function_that_writes_to_its_arguments_changes_no_data(form):
    def doubling(B, A):
        B *= 2
        A *= 2
        return B @ A.T

    rows = form(X)
    model = mk.HardMargin(rows, y, kernel=doubling)
    assert mk.solve(model).decision_function(rows) == pytest.approx([1, 1.5, -1])
    for kept in model.X, rows:
        np.testing.assert_array_equal(sp.csr_array(kept).toarray(), X)
