import cvxpy as cp
import numpy as np

import marginkit as mk
from checks import data
from marginkit.testing import assert_equal, assert_strong_duality

X, y = data.classes(1)
KERNEL, C = mk.RBF(0.5), 2.0
BETTER, WORSE = np.array([[9, 9, 10, 11, 12, 13, 13, 2, 4], [0, 1, 1, 5, 7, 8, 9, 10, 6]])


def ranking_primal(answer):
    primal = answer(X, KERNEL, BETTER, WORSE, C)
    assert_strong_duality(primal, _ranking().dual())


def ranking_dual(answer):
    dual = answer(mk.KernelMatrix(X, KERNEL), BETTER, WORSE, C)
    assert_strong_duality(_ranking(), dual)


def ranking_scores(answer):
    best, X_new = mk.solve(_ranking(), tol=1e-9), X[:5] + 0.3
    scores = answer(X, KERNEL, BETTER, WORSE, best.multipliers["ahead"].copy(), X_new)
    assert_equal("Stationarity in w", scores, best.functions["f"](X_new), tol=1e-3)


def worst_rows_dual(answer):
    f, k = mk.Function(X, KERNEL), 4
    dual = answer(mk.KernelMatrix(X, KERNEL), y, C, k)
    slacks = cp.pos(1 - cp.multiply(y, f.values))
    primal = mk.Program(cp.Minimize(f.squared_norm / 2 + C * cp.sum_largest(slacks, k)))
    assert_strong_duality(primal, dual)


def _ranking():
    f, xi = mk.Function(X, KERNEL, intercept=False), cp.Variable(len(BETTER))
    return mk.Program(
        cp.Minimize(f.squared_norm / 2 + C * cp.sum(xi)),
        {"ahead": f.values[BETTER] - f.values[WORSE] >= 1 - xi, "slack": xi >= 0},
    )
