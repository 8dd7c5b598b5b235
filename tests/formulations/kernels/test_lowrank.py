import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_moons
from sklearn.metrics.pairwise import rbf_kernel

import marginkit as mk

X, y = make_moons(300, noise=0.2, random_state=0)
MODELS = {
    "hinge": lambda **k: mk.SoftMargin(X, y, **k),
    "logistic": lambda **k: mk.SoftMargin(X, y, loss="logistic", **k),
    "hard": lambda **k: mk.HardMargin(X, X[:, 0] > X[:, 1] ** 2, **k),
    "svr": lambda **k: mk.EpsilonSVR(X, X[:, 0] * y, **k),
    "nu": lambda **k: mk.NuMargin(X, y, **k),
    "one class": lambda **k: mk.OneClass(X, **k),
    "klda": lambda **k: mk.KLDA(X, y, **k),
}


@pytest.mark.parametrize("name", MODELS)
def test_full_rank_gives_the_exact_problem(name):
    low = mk.solve(MODELS[name](kernel=mk.LowRank(mk.RBF(1), rank=1000)))
    assert low.objective == pytest.approx(mk.solve(MODELS[name](kernel=mk.RBF(1))).objective, 1e-5)
    assert low.certificate.trace_error < 1e-9


@pytest.mark.parametrize("name", MODELS)
def test_the_certificate_says_what_it_covers(name):
    model = MODELS[name](kernel=mk.LowRank(mk.RBF(1), rank=25))
    solution = mk.solve(model)
    assert "covers the low-rank problem" in repr(solution.certificate)
    assert "covers the low-rank problem" in repr(mk.check_kkt(solution))
    assert solution.certificate.trace_error == pytest.approx(1 - model.kernel(X).trace() / len(X))
    assert mk.compare(model).ok


def test_the_approximation_is_below_the_kernel_and_near_the_best():
    K = rbf_kernel(X, gamma=1)
    rest = K - mk.LowRank(mk.RBF(1), rank=30)(X)
    assert np.linalg.eigvalsh(rest).min() > -1e-9
    assert rest.trace() < np.linalg.eigvalsh(K)[:-15].sum()


def test_the_seed_decides_the_landmarks():
    first, again, other = (mk.LowRank("rbf", 10, seed)(X) for seed in (1, 1, 2))
    assert_array_equal(first, again)
    assert np.abs(first - other).max() > 1e-3


def test_sparse_rows_and_new_points():
    kernel = mk.LowRank("laplacian", 20)
    dense, sparse = (mk.solve(mk.SoftMargin(Z, y, kernel=kernel)) for Z in (X, sp.csr_array(X)))
    assert_allclose(sparse.decision_function(X[:9]), dense.f[:9], atol=1e-6)


def test_a_row_without_weight_is_no_landmark():
    model = mk.SoftMargin(X, y, kernel=mk.LowRank("rbf", 50), sample_weight=X[:, 0] > 0)
    assert model.fitted_kernel.landmarks[:, 0].min() > 0


def test_cvxpy_reaches_past_its_limit_for_kernels():
    big = make_moons(6000, noise=0.2, random_state=0)
    with pytest.raises(mk.InputError, match="LowRank"):
        mk.SoftMargin(*big, kernel="rbf").primal()
    primal = mk.SoftMargin(*big, kernel=mk.LowRank("rbf", 8)).primal()
    assert mk.solve(primal, "clarabel").certificate.ok


@pytest.mark.parametrize("arguments", [("rbf", 0), ("rbf", 2.5), ("precomputed", 5)])
def test_bad_arguments(arguments):
    with pytest.raises(mk.InputError, match=r"rank|Precomputed"):
        mk.LowRank(*arguments)
