import numpy as np


def one_step():
    """g starts as y, and η = (4 − 1)², so t = 2/9. Then w = 2/3, and g = y − wx.

    The next pair raises the row x = 3, whose g is now the largest, and lowers either of the others.
    """
    return [2 / 9, 0, 2 / 9], [-5 / 3, -1, -5 / 3]


def partner(K, g, i, can_fall):
    """The parabola's peak is (gᵢ − gⱼ)² / 2η high."""
    eta = np.maximum(K[i, i] + K.diagonal() - 2 * K[i], 1e-12)
    return np.where(can_fall & (g < g[i]), (g[i] - g) ** 2 / eta, -np.inf).argmax()


def coordinate_ascent(K, y, C):
    """In αᵢ alone, D is a parabola with the slope 1 − yᵢf(xᵢ) and the curvature Kᵢᵢ."""
    alpha, f = np.zeros(len(y)), np.zeros(len(y))
    while True:
        before = alpha.copy()
        for i in range(len(y)):
            new = np.clip(alpha[i] + (1 - y[i] * f[i]) / K[i, i], 0, C)
            f += (new - alpha[i]) * y[i] * K[i]
            alpha[i] = new
        if np.abs(alpha - before).max() < 1e-10:
            return alpha


def squared_hinge_matrix(K, C):
    """The dual's −Σ αᵢ² / 4C is −½ βᵀ(I / 2C)β."""
    return K + np.eye(len(K)) / (2 * C)
