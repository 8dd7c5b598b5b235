import numpy as np


def quadratic_features(X):
    """(a·b + 1)² = (a·b)² + 2a·b + 1. A term with the coefficient 2 gives √2 to each side."""
    first, second = X.T
    root = np.sqrt(2)
    return np.column_stack([X**2, root * first * second, root * X, np.ones(len(X))])


def xor():
    """K has 9 on its diagonal and 1 elsewhere. With equal multipliers, D = 4α − 16α².

    Then f(x) = x₁x₂.
    """
    return [1 / 8] * 4, 0


def counterexample():
    """The middle point is like both ends, which are unlike each other. The sum is 3 − 4."""
    return [0, 1, 2], [1, -1, 1]


def parallel_part(Phi, w):
    """w − Φᵀβ is orthogonal to every row of Φ when Kβ = Φw."""
    return np.linalg.lstsq(Phi @ Phi.T, Phi @ w)[0]
