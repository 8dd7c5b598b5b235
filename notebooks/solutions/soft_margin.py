import cvxpy as cp
import numpy as np

import marginkit as mk


def three_points():
    """The hard margin needs α = (2, 2, 0), so try the first two at the ceiling. Then w = 1.

    They must lie on or inside the margin, which allows any b in [−1, 0]. The third is outside it.
    """
    return [1], -0.5, [1, 1, 0], [0.5, 0.5, 0], [0, 0, 1]


def intercepts(X, y, alpha, C):
    """Row i is on its margin at b = yᵢ − w·xᵢ. If αᵢ < C it may not be inside the margin, and if
    αᵢ > 0 it may not be outside. Each of these bounds b from one side, which depends on yᵢ.
    """
    on_margin = y - X @ ((alpha * y) @ X)
    not_inside, not_outside = alpha < C - 1e-9, alpha > 1e-9
    floors = np.where(y > 0, not_inside, not_outside)
    ceilings = np.where(y > 0, not_outside, not_inside)
    return on_margin[floors].max(), on_margin[ceilings].min()


def two_prices_dual(K, y, C_positive, C_negative):
    """Stationarity in ξᵢ makes each row's price its ceiling."""
    alpha, ceiling = cp.Variable(K.n), np.where(y > 0, C_positive, C_negative)
    objective = cp.sum(alpha) - K.squared_norm(cp.multiply(y, alpha)) / 2
    return mk.Program(cp.Maximize(objective), [alpha >= 0, alpha <= ceiling, y @ alpha == 0])


def mixed_loss_dual(K, y, C):
    """A small negative slack would earn, so μ stays. Stationarity is Cξᵢ = αᵢ + μᵢ − C, which
    leaves −(αᵢ + μᵢ − C)² / 2C. The best μᵢ ≥ 0 cancels that wherever αᵢ ≤ C.
    """
    alpha = cp.Variable(K.n)
    excess = cp.sum_squares(cp.pos(alpha - C)) / (2 * C)
    objective = cp.sum(alpha) - excess - K.squared_norm(cp.multiply(y, alpha)) / 2
    return mk.Program(cp.Maximize(objective), [alpha >= 0, y @ alpha == 0])
