import cvxpy as cp
import numpy as np

import marginkit as mk
from checks import data
from marginkit.testing import assert_kkt, assert_strong_duality


def three_points(answer):
    w, b, alpha = answer()
    assert_kkt(mk.HardMargin([[0, 0], [2, 0], [0, 1]], [-1, 1, 1]), w=w, b=b, alpha=alpha)


def from_multipliers(answer):
    X, y = data.classes(3)
    best = mk.solve(mk.HardMargin(X, y), tol=1e-10)
    w, b = answer(X, y, best.alpha.copy())
    assert_kkt(best.model, w=w, b=b, alpha=best.alpha)


def from_hulls(answer):
    X, y = data.classes(3)
    best = mk.solve(mk.HardMargin(X, y), tol=1e-10)
    p, q = (np.average(X, axis=0, weights=best.alpha * (y == label)) for label in (1, -1))
    w, b = answer(p, q)
    assert_kkt(best.model, w=w, b=b, alpha=best.alpha)


def own_margins_dual(answer):
    X, y = data.classes(3)
    f, m = mk.Function(X), np.linspace(0.5, 3, len(y))
    dual = answer(mk.KernelMatrix(X), y, m)
    primal = mk.Program(cp.Minimize(f.squared_norm / 2), [cp.multiply(y, f.values) >= m])
    assert_strong_duality(primal, dual)
