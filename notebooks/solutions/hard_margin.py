import cvxpy as cp

import marginkit as mk


def three_points():
    """With all three on the margin, b = −1, 2w₁ + b = 1 and w₂ + b = 1.

    Stationarity, w = α₁(2, 0) + α₂(0, 1), gives α₁ and α₂, and the balance makes α₀ their sum.
    None is negative, so the guess was right.
    """
    return [1, 2], -1, [2.5, 0.5, 2]


def from_multipliers(X, y, alpha):
    """Only a support vector has f(xᵢ) = yᵢ."""
    w, i = (alpha * y) @ X, alpha.argmax()
    return w, y[i] - w @ X[i]


def from_hulls(p, q):
    """p and q are averages of support vectors, so f(p) = 1 and f(q) = −1."""
    w = 2 * (p - q) / ((p - q) @ (p - q))
    return w, 1 - w @ p


def own_margins_dual(K, y, m):
    """In L = ½‖w‖² + Σ αᵢ(mᵢ − yᵢf(xᵢ)), only the term that is free of w and b has changed."""
    alpha = cp.Variable(K.n)
    objective = m @ alpha - K.squared_norm(cp.multiply(y, alpha)) / 2
    return mk.Program(cp.Maximize(objective), [alpha >= 0, y @ alpha == 0])
