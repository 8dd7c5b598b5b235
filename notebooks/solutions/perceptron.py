import numpy as np


def three_points():
    """Row 0 has f = 0, which gives w = (1, 2), b = 1. Row 1 has f = 3, which gives w = (−1, 2),
    b = 0. Row 2 has f = 0, which counts as wrong, and gives b = −1. The second pass is clean.
    """
    return [-1, 2], -1, [1, 1, 1]


def dual_rule(K, y):
    """The 1 that is added to K is the intercept."""
    alpha, updated = np.zeros(len(y)), True
    while updated:
        updated = False
        for i in range(len(y)):
            if y[i] * (alpha * y) @ (K[i] + 1) <= 0:
                alpha[i] += 1
                updated = True
    return alpha


def worst_case(n):
    """The corners of a regular simplex, scaled so that xᵢ·xⱼ = −1 and ‖xᵢ‖² = n − 1.

    The zᵢ are then orthogonal, with R² = n. No update moves another row's f from 0, so each row
    needs one. The best u is along Σ yᵢzᵢ, and has γ = 1.
    """
    return np.sqrt(n) * (np.eye(n) - 1 / n), np.resize([1, -1], n)
