import numpy as np


def four_points():
    """m₁ − m₀ = (3, −1) and S_w = [[4, 2], [2, 2]]. J is (m₁ − m₀)·w, for w = S_w⁻¹(m₁ − m₀)."""
    return [2, -2.5], 8.5


def discriminant(K, y, ridge):
    """Scale N⁻¹(μ₁ − μ₀) so that the means are 2 apart, and put 0 midway between them."""
    mu = np.array([K[y == c].mean(axis=0) for c in (0, 1)])
    N = (K - mu[y]).T @ (K - mu[y]) + ridge * np.eye(len(y))
    beta = np.linalg.solve(N, mu[1] - mu[0])
    beta *= 2 / (beta @ (mu[1] - mu[0]))
    return beta, -beta @ mu.mean(axis=0)


def by_regression(K, y, ridge):
    """The best b centres the columns. The normal equations are then (N + cM)β = c(μ₁ − μ₀), with
    c = n₀n₁/n. Mβ is a multiple of μ₁ − μ₀, and so Nβ is one too.
    """
    centred = K - K.mean(axis=0)
    return np.linalg.solve(centred.T @ centred + ridge * np.eye(len(y)), centred.T @ y)
