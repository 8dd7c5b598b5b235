import numpy as np

import marginkit as mk
from checks import data
from marginkit.testing import assert_equal, assert_kkt


def quadratic_features(answer):
    X, _ = data.classes(1)
    Phi = np.asarray(answer(X))
    assert_equal("φ(a)·φ(b) = (a·b + 1)²", Phi @ Phi.T, (X @ X.T + 1) ** 2)


def xor(answer):
    alpha, b = answer()
    X, y = [[1, 1], [-1, -1], [1, -1], [-1, 1]], [1, 1, -1, -1]
    assert_kkt(mk.HardMargin(X, y, kernel=mk.Polynomial(2, gamma=1, coef0=1)), alpha=alpha, b=b)


def counterexample(answer):
    x, c = map(np.ravel, answer())
    value = c @ (np.abs(x[:, None] - x) <= 1) @ c
    assert value < -1e-9 * (c @ c), f"Mercer's condition holds here: ΣΣ cᵢcⱼKᵢⱼ = {value:g}."


def parallel_part(answer):
    random = np.random.default_rng(0)
    Phi, w = random.normal(size=(4, 9)), random.normal(size=9)
    rest = w - answer(Phi, w) @ Phi
    assert_equal("w − Σ βᵢφ(xᵢ) is orthogonal to each φ(xᵢ)", Phi @ rest, 0)
