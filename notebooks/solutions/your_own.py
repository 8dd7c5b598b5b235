import cvxpy as cp
import numpy as np

import marginkit as mk


def ranking_primal(X, kernel, better, worse, C):
    """An intercept would cancel in every difference."""
    f, xi = mk.Function(X, kernel, intercept=False), cp.Variable(len(better))
    return mk.Program(
        cp.Minimize(f.squared_norm / 2 + C * cp.sum(xi)),
        [f.values[better] - f.values[worse] >= 1 - xi, xi >= 0],
    )


def ranking_dual(K, better, worse, C):
    """Stationarity in w adds αₚ to the better row's β, and takes it from the worse row's.

    So Σ βᵢ = 0 holds by itself.
    """
    alpha, rows = cp.Variable(len(better)), np.eye(K.n)
    beta = (rows[better] - rows[worse]).T @ alpha
    objective = cp.sum(alpha) - K.squared_norm(beta) / 2
    return mk.Program(cp.Maximize(objective), [alpha >= 0, alpha <= C])


def ranking_scores(X, kernel, better, worse, alpha, X_new):
    """w = Σ αₚ (φ(better row) − φ(worse row))."""
    return (kernel(X_new, X[better]) - kernel(X_new, X[worse])) @ alpha


def worst_rows_dual(K, y, C, k):
    """By the hint, the primal is min ½‖w‖² + Ckt + C Σ sᵢ with yᵢf(xᵢ) ≥ 1 − t − sᵢ and s, t ≥ 0.

    That is the soft margin with one more variable, t, whose stationarity gives Σ αᵢ ≤ Ck.
    """
    alpha = cp.Variable(K.n)
    objective = cp.sum(alpha) - K.squared_norm(cp.multiply(y, alpha)) / 2
    usual = [alpha >= 0, alpha <= C, y @ alpha == 0]
    return mk.Program(cp.Maximize(objective), [*usual, cp.sum(alpha) <= C * k])
