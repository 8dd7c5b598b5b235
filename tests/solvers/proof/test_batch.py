"""The check of a batch, against plain NumPy and against the check of each problem alone."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import marginkit as mk
from solvers.family.adapters import adapt
from solvers.family.problem import Point, Problem, Rows
from solvers.family.terms import Terms
from solvers.linalg.batch import BatchFeatures
from solvers.linalg.embedding import features_of
from solvers.linalg.stored import Stored
from solvers.proof.batch import Figures, certify_batch
from solvers.proof.duality import certify

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(40, 3)) * [300, 50, 0.1] + [1e4, 0, -7]
Y = np.resize([-1.0, 1.0], 40)
GAMMA, CS, TOL = 2e-5, [0.3, 5, 200], 1e-6
K = np.exp(-GAMMA * cdist(X, X, "sqeuclidean"))
APART = np.array([np.arange(20), np.arange(10, 30), np.arange(39, 19, -1)])
SHARED = np.tile(np.arange(5, 25), (3, 1))


def batch_on(points, gram=None):
    """A batch, its problems one by one, and their optimal b and β."""
    models = [
        mk.SoftMargin(X[rows], Y[rows], C, kernel=mk.RBF(GAMMA))
        for rows, C in zip(points, CS, strict=True)
    ]
    each, solutions = [adapt(model).problem for model in models], list(map(mk.solve, models))
    features = features_of(mk.SoftMargin(X, Y, kernel=mk.RBF(GAMMA))).fresh(gram)
    terms = Terms(np.array([one.rows.terms.table for one in each]).transpose(1, 2, 0))
    rows = Rows(BatchFeatures.on(features, points.T), terms, np.ones((1, 20, 1)))
    b, beta = np.array([[s.b] for s in solutions]).T, np.array([s.beta for s in solutions]).T
    return Problem(rows, 20, np.zeros(1)), each, b, beta


@pytest.mark.parametrize("points", [APART, SHARED])
def test_each_problem_has_its_own_objective_and_bound(points):
    batch, each, b, beta = batch_on(points)
    beta[:, 1] *= 0.99
    verdicts = certify_batch(batch, b, beta, TOL)
    assert verdicts.ok.tolist() == [True, False, True]
    for k, (rows, C) in enumerate(zip(points, CS, strict=True)):
        v = K[np.ix_(rows, rows)] @ beta[:, k]
        primal = beta[:, k] @ v / 2 + C * np.maximum(1 - Y[rows] * (v + b[0, k]), 0).sum()
        dual = Y[rows] @ beta[:, k] - beta[:, k] @ v / 2
        figures = Figures(*(part[k] for part in verdicts.figures))
        assert (figures.objective, figures.bound) == pytest.approx((primal, dual), rel=1e-10)
        assert figures.gap == pytest.approx(1 - dual / primal, abs=1e-10)

        own = beta[:, k].copy()
        alone = certify(each[k], Point(own, b[:, k], own), TOL).certificate
        full = figures.certificate(TOL, each[k].rows.terms, v + b[0, k], own)
        assert (full.ok, full.broken, *full.conditions) == (
            alone.ok,
            alone.broken,
            *alone.conditions,
        )
        assert full.row_gaps == pytest.approx(alone.row_gaps, abs=1e-10)
        assert alone.rounding / 2 < full.rounding < 2 * alone.rounding


@pytest.mark.parametrize("fault", ["b", "unbalanced", "past C", "NaN"])
def test_a_fault_fails_its_own_problem_only(fault):
    batch, _, b, beta = batch_on(APART)
    if fault == "b":
        b[0, 0] += 1.0
    elif fault == "unbalanced":
        beta[beta[:, 0].argmax(), 0] -= 1e-9
    elif fault == "past C":
        beta[:, 0] *= 1 + 1e-9
    else:
        beta[0, 0] = np.nan
    assert certify_batch(batch, b, beta, TOL).ok.tolist() == [False, True, True]


@pytest.mark.parametrize("points", [APART, SHARED])
def test_the_solvers_matrix_is_not_read(points):
    batch, _, b, beta = batch_on(points, Stored.given(np.eye(40)))
    assert certify_batch(batch, b, beta, TOL).ok.all()
