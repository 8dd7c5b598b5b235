import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.metrics import pairwise
from sklearn.svm import SVC

import marginkit as mk

random = np.random.default_rng(0)
A, B = (random.normal(size=(n, 40)) * (random.random((n, 40)) < 0.15) for n in (30, 7))
y = A.sum(axis=1) > 0
SCALE = 1 / (40 * A.var())


def rbf(P, Q):
    return pairwise.rbf_kernel(P, Q, gamma=0.3)


def cubic(P, Q):
    return pairwise.polynomial_kernel(P, Q, degree=3, gamma=0.5, coef0=2)


KERNELS = {
    "linear": (mk.Linear(), pairwise.linear_kernel),
    "rbf": (mk.RBF(0.3), rbf),
    "rbf default": (mk.RBF(), lambda P, Q: pairwise.rbf_kernel(P, Q, gamma=SCALE)),
    "poly": (mk.Polynomial(3, 0.5, 2), cubic),
    "poly default": (mk.Polynomial(), lambda P, Q: (SCALE * P @ Q.T) ** 3),
    "laplacian": (mk.Laplacian(), pairwise.laplacian_kernel),
    "sum": (mk.RBF(0.3) + mk.Linear(), lambda P, Q: rbf(P, Q) + P @ Q.T),
    "product": (mk.RBF(0.3) * mk.Polynomial(3, 0.5, 2), lambda P, Q: rbf(P, Q) * cubic(P, Q)),
    "multiple": (np.float64(2) * mk.RBF(0.3) + cubic, lambda P, Q: 2 * rbf(P, Q) + cubic(P, Q)),
}


@pytest.mark.parametrize("left", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("right", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("name", KERNELS)
def test_formulas_are_scikit_learns(name, left, right):
    kernel, formula = KERNELS[name]
    assert_allclose(kernel(left(A), right(B)), formula(A, B), rtol=1e-12, atol=1e-13)


@pytest.mark.parametrize("name", KERNELS)
def test_a_kernel_its_function_and_its_matrix_give_libsvms_model(name):
    kernel, formula = KERNELS[name]
    K, K_new = formula(A, A), formula(B, A)
    expected = SVC(kernel="precomputed", tol=1e-10).fit(K, y).decision_function(K_new)
    for given, X, new in ((kernel, sp.csr_array(A), B), (formula, A, B), ("precomputed", K, K_new)):
        solution = mk.solve(mk.SoftMargin(X, y, kernel=given), tol=1e-10)
        assert_allclose(solution.decision_function(new), expected, atol=1e-5)


def test_rbf_far_from_the_origin():
    assert_allclose(mk.RBF(0.3)(A + 1e6, B + 1e6), rbf(A, B), rtol=1e-8)


def test_explicit_features_give_the_kernels_model():
    model = mk.SoftMargin(A[:, :3], y, kernel=mk.Polynomial(2, 1, 1))
    solution = mk.solve(model.primal(explicit=True))
    assert len(solution.w) == 10
    assert mk.compare(mk.solve(model), solution).ok
    assert mk.compare(solution, mk.solve(model)).ok


@pytest.mark.parametrize("scale", [1e-8, 1, 1e8])
def test_the_psd_test_is_relative_and_follows_the_dtype(scale):
    K = scale * A[:, :20] @ A[:, :20].T
    expected = mk.solve(mk.SoftMargin(A[:, :20], y)).objective / scale
    single = mk.SoftMargin(K.astype(np.float32), y, 1 / scale, kernel="precomputed")
    assert mk.solve(single.dual(), tol=1e-4).objective == pytest.approx(expected, rel=1e-4)
    with pytest.raises(mk.InputError, match="not positive semidefinite"):
        mk.SoftMargin(K - 1e-8 * scale * np.eye(30), y, kernel="precomputed")
