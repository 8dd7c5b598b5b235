import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import marginkit as mk

T = [[3, 3], [4, 3], [1, 1]], [1, 1, -1]


@pytest.mark.parametrize("store", [np.array, sp.csr_array])
def test_margins_of_a_plane(store):
    found = mk.margins(store(T[0]), ["yes", "yes", "no"], [3, 4], -22)
    assert_allclose(found.functional, [-1, 2, 15])
    assert_allclose(found.geometric, [-0.2, 0.4, 3])
    assert_allclose(found.distances, [-0.2, 0.4, -3])
    assert (found.functional_margin, found.geometric_margin, found.worst) == (-1, -0.2, 0)


@given(st.floats(1e-6, 1e6))
def test_only_the_functional_margin_follows_the_scale(scale):
    found = mk.margins(*T, w=[scale / 2, scale / 2], b=-2 * scale)
    assert found.functional_margin == pytest.approx(scale)
    assert found.geometric_margin == pytest.approx(2**0.5)


def test_one_signed_row_is_enough():
    assert mk.margins([[3, 4]], [-1], [3, 4]).geometric_margin == -5


def test_a_solution_on_its_own_rows_and_on_others():
    solution = mk.solve(mk.HardMargin(T[0], ["b", "b", "a"]))
    assert_allclose(mk.margins(solution).functional, [1, 1.5, 1])
    assert mk.margins(solution, [[0, 0]], ["b"]).geometric_margin == pytest.approx(-(8**0.5))


def test_a_row_without_weight_does_not_set_the_margin():
    model = mk.HardMargin([0, 1, 3, 5, -4], [0, 0, 1, 1, 1], sample_weight=[1, 1, 1, 1, 0])
    assert mk.margins(mk.solve(model)).geometric_margin == pytest.approx(1)


@pytest.mark.parametrize(
    "fit",
    [
        lambda X, y, kernel: mk.solve(mk.SoftMargin(X, y, kernel=kernel), tol=1e-10),
        lambda X, y, kernel: mk.solve(mk.KLDA(X, y, kernel=kernel)),
        lambda X, y, kernel: mk.train_perceptron(X, y, kernel=kernel),
    ],
)
def test_a_kernel_measures_in_feature_space(fit):
    X = np.random.default_rng(0).normal(size=(30, 2))
    y, kernel = X[:, 0] * X[:, 1] > 0, mk.Polynomial(2, gamma=1.0)
    features = np.c_[X**2, 2**0.5 * X[:, 0] * X[:, 1]]
    written = fit(features, y, "linear")
    expected = mk.margins(features, y, written.w, written.b).geometric
    assert_allclose(mk.margins(fit(X, y, kernel)).geometric, expected, atol=1e-6)


def test_w_of_zero_has_only_functional_margins():
    found = mk.margins(*T, [0, 0], 1)
    assert found.functional_margin == -1
    assert "w is 0" in repr(found)
    with pytest.raises(mk.InputError, match="no boundary"):
        _ = found.geometric


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mk.margins(*T, [1, 2, 3]), "w has 3 values but X has 2 columns"),
        (lambda: mk.margins(mk.HardMargin(*T)), "mk.solve"),
        (lambda: mk.margins(mk.solve(mk.HardMargin(*T)), T[0]), "both X and y"),
        (lambda: mk.margins(mk.solve(mk.HardMargin(*T)), T[0], [1, 1, 0]), "row 2 is 0"),
        (lambda: mk.margins(mk.solve(mk.EpsilonSVR(*T))), "regression"),
        (lambda: mk.margins(mk.solve(mk.KLDA(T[0], [0, 1, 2]))), "3 classes"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(mk.InputError, match=message):
        call()
