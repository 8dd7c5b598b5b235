import numpy as np

import marginkit as mk
from checks import data
from marginkit.testing import assert_equal, assert_kkt

RIDGE = 0.3


def four_points(answer):
    X, y = np.array([[0, 0], [2, 2], [3, 0], [5, 0]]), [0, 0, 1, 1]
    w, J = answer()
    projected = (X @ w).reshape(2, 2)  # a line for each class
    assert projected.any(), "w = 0 is no direction."
    ratio = np.ptp(projected.mean(axis=1)) ** 2 / (2 * projected.var(axis=1).sum())
    assert_equal("w maximises the ratio", ratio, mk.solve(mk.KLDA(X, y, ridge=1e-9)).objective)
    assert_equal("J is the ratio at w", J, ratio)


def discriminant(answer):
    K, y, model = _problem()
    beta, b = answer(K.copy(), y, RIDGE)
    assert_kkt(model, beta=beta)
    f = K @ beta + b
    assert_equal("f has the class means −1 and +1", [f[y == 0].mean(), f[y == 1].mean()], [-1, 1])


def by_regression(answer):
    K, y, model = _problem()
    beta = answer(K.copy(), y, RIDGE)
    assert_kkt(model, beta=beta)
    residual = K @ beta - y
    gradient = K @ (residual - residual.mean()) + RIDGE * beta
    assert_equal("Stationarity of the regression", gradient, 0, tol=1e-4)


def _problem():
    X, signs = data.classes(1)
    y, kernel = (signs > 0).astype(int), mk.RBF(0.5)
    return kernel(X), y, mk.KLDA(X, y, RIDGE, kernel=kernel)
