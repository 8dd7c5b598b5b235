import cvxpy as cp
import numpy as np

import marginkit as mk
from checks import data
from marginkit.testing import assert_equal, assert_kkt, assert_strong_duality


def three_points(answer):
    w, b, alpha, xi, mu = answer()
    assert_kkt(mk.SoftMargin([0, 1, 3], [-1, 1, 1], C=1), w=w, b=b, alpha=alpha, slack=xi, mu=mu)


def intercepts(answer):
    X, y = data.classes(1)
    for C in 0.02, 0.1, 5.0:
        best = mk.solve(mk.SoftMargin(X, y, C=C), tol=1e-10)
        ends = answer(X, y, best.alpha.copy(), C)
        for b in ends:
            assert_kkt(best.model, alpha=best.alpha, b=b)
        assert_equal("No optimal b is left out", ends, best.b_interval)


def two_prices_dual(answer):
    X, y = data.classes(1)
    dual = answer(mk.KernelMatrix(X), y, 2.0, 0.3)
    model = mk.SoftMargin(X, y, sample_weight=np.where(y > 0, 2.0, 0.3))
    assert_strong_duality(model.primal(), dual)


def mixed_loss_dual(answer):
    X, y = data.classes(1)
    f, xi, C = mk.Function(X), cp.Variable(len(y)), 3.0
    dual = answer(mk.KernelMatrix(X), y, C)
    primal = mk.Program(
        cp.Minimize(f.squared_norm / 2 + C * cp.sum(xi + xi**2 / 2)),
        [cp.multiply(y, f.values) >= 1 - xi, xi >= 0],
    )
    assert_strong_duality(primal, dual)
