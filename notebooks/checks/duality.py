import cvxpy as cp
import numpy as np
from scipy.optimize import minimize

import marginkit as mk
from checks import data
from marginkit.testing import assert_at_most, assert_equal, assert_strong_duality


def half_space(answer):
    a = np.array([3.0, -1.0])

    def lagrangian(x, alpha, c):
        return x @ x / 2 + alpha * (c - a @ x)

    for c in 2.0, -1.0:
        D, best = answer(a, c)
        for alpha in 0.1, 1.5:
            least = minimize(lagrangian, np.zeros(2), (alpha, c)).fun
            assert_equal("D(α) is the least value of L", D(alpha), least)
        assert_at_most("Dual feasibility, α ≥ 0,", 0, best)
        x = best * a
        assert_at_most("Primal feasibility, at the x that minimises L,", c, a @ x)
        assert_equal("Complementary slackness", best * (c - a @ x), 0)


def repaired(answer):
    X, y = data.classes(3)
    guess = np.linspace(1, 2, len(y))
    alpha = np.asarray(answer(X, y, guess.copy()))
    assert_at_most("α ≥ 0", 0, alpha)
    assert_equal("Σ αᵢyᵢ = 0", alpha @ y, 0)
    assert alpha.any(), "α = 0 is feasible, but its bound is only 0."
    for factors in (alpha / guess)[y > 0], (alpha / guess)[y < 0]:
        assert_equal("Each class has one factor", factors, factors[0])
    w = (alpha * y) @ X
    assert_equal("Stationarity of D in the scale of α", w @ w / alpha.sum(), 1)


def linear_dual(answer):
    random, x = np.random.default_rng(1), cp.Variable(4)
    A, b, c = random.uniform(size=(6, 4)), random.normal(size=6), random.uniform(1, 2, size=4)
    dual = answer(A, b, c)
    assert_strong_duality(mk.Program(cp.Minimize(c @ x), [A @ x >= b, x >= 0]), dual)


def through_origin_dual(answer):
    X, y = data.classes(3)
    dual = answer(mk.KernelMatrix(X), y)
    assert_strong_duality(mk.HardMargin(X, y, intercept=False).primal(), dual)
