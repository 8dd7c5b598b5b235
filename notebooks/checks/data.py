"""Small problems. The classes differ in size and are off centre, so that no slip cancels."""

import numpy as np

import marginkit as mk

KERNEL = mk.Polynomial(degree=2, gamma=0.5, coef0=1)


def classes(distance):
    """Separable at a distance of 3, and overlapping at 1."""
    y = np.repeat([-1.0, 1.0], [9, 5])
    X = np.random.default_rng(4).normal(scale=0.8, size=(14, 2))
    return X + np.outer(y, [0.5, 0.4]) * distance + [0.6, 0.3], y


def curve():
    random = np.random.default_rng(0)
    X = random.uniform(-2, 2, size=(14, 1))
    return X, 1 + np.sin(2 * X[:, 0]) + random.normal(scale=0.2, size=14)
