import cvxpy as cp
import numpy as np

import marginkit as mk


def half_space(a, c):
    """L is least at x = αa. D peaks at c / ‖a‖², which is negative if the origin is feasible."""
    return lambda alpha: alpha * c - alpha**2 * (a @ a) / 2, max(c, 0) / (a @ a)


def repaired(X, y, alpha):
    """Give each class the sum s. Then D = 2s − ½s²‖p − q‖², for the weighted means p and q."""
    shares = alpha / np.where(y > 0, alpha[y > 0].sum(), alpha[y < 0].sum())
    difference = (shares * y) @ X
    return shares * 2 / (difference @ difference)


def linear_dual(A, b, c):
    """L = α·b + (c − Aᵀα − μ)·x is bounded below only if μ = c − Aᵀα, and μ must be ≥ 0."""
    alpha = cp.Variable(len(b))
    return mk.Program(cp.Maximize(b @ alpha), [A.T @ alpha <= c, alpha >= 0])


def through_origin_dual(K, y):
    """Σ αᵢyᵢ = 0 was stationarity in b, and goes with it."""
    alpha = cp.Variable(K.n)
    objective = cp.sum(alpha) - K.squared_norm(cp.multiply(y, alpha)) / 2
    return mk.Program(cp.Maximize(objective), [alpha >= 0])
