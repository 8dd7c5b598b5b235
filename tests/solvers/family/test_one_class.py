"""Rows on a one-class boundary are inliers, however they are asked about."""

import numpy as np
import pytest

import marginkit as mk


@pytest.mark.parametrize(
    ("n", "nu", "kernel", "shift"),
    [
        (40, 0.1, "rbf", 0),
        (40, 1e-3, "rbf", 0),
        (900, 0.02, "rbf", 0),
        (3500, 0.01, mk.RBF(3.0), 0),
        (3500, 0.1, mk.LowRank("rbf", 30), 0),
        (300, 0.1, "linear", 1e3),
        (30_000, 0.1, "linear", 5),
    ],
    ids=repr,
)
def test_at_most_a_share_nu_are_outliers(n, nu, kernel, shift, tmp_path):
    X = np.random.default_rng(2).normal(size=(n, 2)) + shift
    solution = mk.solve(mk.OneClass(X, nu, kernel=kernel))
    outliers = solution.predict(X) == -1
    assert outliers.sum() <= nu * n <= (solution.f <= 0).sum()
    assert (solution.alpha[outliers] == 1).all()
    free = (solution.mu > 0) & (solution.alpha > 0)
    assert (solution.f[free] == 0).all()
    assert (solution.f[~free] == 0).mean() < 0.01

    solution.save(tmp_path / "one.mk")
    for each in solution, mk.load(tmp_path / "one.mk"):
        f = each.decision_function(X)
        assert np.array_equal(f < 0, outliers)
        assert np.array_equal(each.predict(X) == -1, outliers)
        assert np.array_equal(each.f < 0, outliers)
        assert np.array_equal(each.roles == "inside the margin", outliers)
        assert np.array_equal(each.roles == "on the margin", f == 0)
    on = np.flatnonzero(solution.f == 0)
    assert all(solution.predict(X[[row]]) == 1 for row in on[:20])


def test_a_point_just_past_the_boundary_is_an_outlier():
    solution = mk.solve(mk.OneClass([[0], [1], [3]], 1e-3, kernel=mk.RBF(1.0)))
    assert solution.predict([[-1e-9], [0], [1], [3], [3 + 1e-6]]).tolist() == [-1, 1, 1, 1, -1]


def test_rows_far_from_the_origin_keep_their_order():
    """f varies by 1e-7 of ρ, which is less than the gap allows."""
    X = np.random.default_rng(0).normal(size=(5000, 3)) + 1e7
    outliers = mk.solve(mk.OneClass(X, 0.1)).predict(X) == -1
    assert 490 <= outliers.sum() <= 500
    assert (X[outliers].sum(axis=1) < np.quantile(X.sum(axis=1), 0.101)).all()
