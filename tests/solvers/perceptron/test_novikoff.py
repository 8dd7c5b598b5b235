"""The separator behind Novikoff's bound, and runs in a given order."""

import numpy as np
import pytest

import marginkit as mk

X, y = np.array([[3, 3], [4, 3], [1, 1.0], [0, 2], [2, 5]]), np.array([1, 1, -1, -1, 1])


def test_the_separator_has_length_one_and_attains_the_margin():
    found = mk.novikoff_bound(X, y)
    assert found.w @ found.w + found.b**2 == pytest.approx(1)
    assert (y * (X @ found.w + found.b)).min() == pytest.approx(found.margin)
    assert found.beta @ X == pytest.approx(found.w, abs=1e-3)


def test_under_a_kernel_the_separator_is_over_the_rows():
    found, K = mk.novikoff_bound(X, y, kernel=mk.RBF(0.1)), mk.RBF(0.1)(X)
    assert found.w is None
    assert found.beta @ K @ found.beta + found.b**2 == pytest.approx(1)
    assert (y * (K @ found.beta + found.b)).min() == pytest.approx(found.margin)


@pytest.mark.parametrize("form", ["primal", "dual"])
def test_a_given_order_is_a_cyclic_run_on_the_rows_in_that_order(form):
    order = np.array([3, 1, 4, 2, 0])
    given = mk.train_perceptron(X, y, form, order=order)
    moved = mk.train_perceptron(X[order], y[order], form, order="cyclic")
    assert given.updates.tolist() == order[moved.updates].tolist()


@pytest.mark.parametrize("order", [[0, 1], [0, 1, 2, 3, 3], [1, 2, 3, 4, 5], [0, 1, 2, 3, 4.5]])
def test_an_order_that_leaves_a_row_out_is_refused(order):
    with pytest.raises(mk.InputError, match=r"^order"):
        mk.train_perceptron(X, y, order=order)
