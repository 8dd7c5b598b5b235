import numpy as np

import marginkit as mk
from checks import data
from marginkit.testing import assert_equal


def three_points(answer):
    X, y = np.array([[1, 2], [2, 0], [0, 0]]), np.array([1, -1, -1])
    w, b, alpha = answer()
    assert_equal("w = Σ αᵢyᵢxᵢ", w, (y * alpha) @ X)
    assert_equal("b = Σ αᵢyᵢ", b, y @ alpha)
    margins = mk.margins(X, y, w, b)
    assert margins.functional_margin > 0, f"The rule goes on: row {margins.worst} has y·f ≤ 0."
    assert_equal("α counts the updates", alpha, mk.train_perceptron(X, y, order="cyclic").counts)


def dual_rule(answer):
    X, y = data.classes(1)
    for gamma in 0.5, 2:
        K = mk.RBF(gamma)(X)
        run = mk.train_perceptron(K, y, kernel="precomputed", order="cyclic")
        assert_equal("α counts the updates", answer(K, y), run.counts)


def worst_case(answer):
    for n in 2, 7:
        X, y = answer(n)
        assert_equal("There are n rows", len(y), n)
        assert_equal("The rule makes n updates", len(mk.train_perceptron(X, y).updates), n)
        assert_equal("(R/γ)² = n", mk.novikoff_bound(X, y).bound, n, tol=1e-4)
