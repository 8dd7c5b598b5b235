import cvxpy as cp
import numpy as np

import marginkit as mk


def three_points():
    """f(0) = ½ and f(2) = 2½ give w and b. The middle row is then 1 above the tube, so β₁ = C.

    From w = β₁ + 2β₂ and Σ βᵢ = 0 we get β = (−1½, 2, −½), which is within the bounds.
    """
    alpha, alpha_hat = [1.5, 0, 0.5], [0, 2, 0]
    return [1], 0.5, alpha, alpha_hat, [0, 0, 0], [0, 1, 0]


def flat_epsilon(y):
    """β = 0 makes f a constant, and needs every row in the tube. C and the kernel play no part."""
    return (y.max() - y.min()) / 2


def least_squares(K, y, C):
    """Stationarity in the residual is βᵢ = −C (f(xᵢ) − yᵢ), and in b it is Σ βᵢ = 0."""
    n = len(y)
    system = np.block([[K + np.eye(n) / C, np.ones((n, 1))], [np.ones(n), 0]])
    solved = np.linalg.solve(system, np.append(y, 0))
    return solved[:n], solved[n]


def quantile_dual(K, y, C, tau):
    """Each slack's price is its multiplier's ceiling, and with ε = 0 only β = α̂ − α matters.

    If m rows lie below f, they pull by mC(1 − τ), and the rest by at most (n − m)Cτ. So m ≤ τn.
    """
    beta = cp.Variable(K.n)
    bounds = [beta >= -C * (1 - tau), beta <= C * tau]
    objective = y @ beta - K.squared_norm(beta) / 2
    return mk.Program(cp.Maximize(objective), [*bounds, cp.sum(beta) == 0])
