import numpy as np
from scipy.optimize import minimize_scalar

import marginkit as mk
from checks import data
from marginkit.testing import assert_at_most, assert_equal, assert_kkt


def one_step(answer):
    x, y = np.array([1, 3, 4]), np.array([-1, 1, 1])
    alpha, g = answer()
    assert_equal("Only the pair moves", alpha[1], 0)
    assert_equal("Σ αᵢyᵢ = 0", y @ alpha, 0)
    assert_equal("g = y − Kβ", g, y - np.outer(x, x) @ (y * alpha))
    assert_equal("Stationarity in t, gᵢ = gⱼ,", g[2], g[0])


def partner(answer):
    X, _ = data.classes(1)
    K, random = data.KERNEL(X), np.random.default_rng(0)

    def gain(g, i, j):
        step = np.eye(len(g))[i] - np.eye(len(g))[j]
        return -minimize_scalar(lambda t: t**2 * (step @ K @ step) / 2 - t * (g @ step)).fun

    for _ in range(8):
        g, can_fall = random.normal(size=len(X)), random.uniform(size=len(X)) < 0.7
        i = np.argsort(g)[-4]
        allowed = np.flatnonzero(can_fall & (g < g[i]))
        j = answer(K.copy(), g.copy(), i, can_fall.copy())
        assert j in allowed, f"Row {j} cannot fall, or does not have gⱼ < gᵢ."
        best = max(gain(g, i, other) for other in allowed)
        assert_at_most("No other partner gains more", best, gain(g, i, j))


def coordinate_ascent(answer):
    X, y = data.classes(1)
    alpha = answer(data.KERNEL(X), y, 0.7)
    assert_kkt(mk.SoftMargin(X, y, C=0.7, kernel=data.KERNEL, intercept=False), alpha=alpha)


def squared_hinge_matrix(answer):
    X, y = data.classes(1)
    matrix = answer(data.KERNEL(X), 0.7)
    alpha = mk.solve(mk.HardMargin(matrix, y, kernel="precomputed"), tol=1e-10).alpha
    assert_kkt(mk.SoftMargin(X, y, 0.7, "squared_hinge", kernel=data.KERNEL), alpha=alpha)
