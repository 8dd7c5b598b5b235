"""Lengths, hulls and regions are read back from the axes, and checked by plain arithmetic."""

from unittest.mock import Mock

import cvxpy as cp
import numpy as np
import pytest
from matplotlib.figure import Figure
from mpl_toolkits.mplot3d.art3d import Poly3DCollection
from scipy.spatial import ConvexHull
from sklearn.datasets import make_blobs

import marginkit as mk
from marginkit import plot

X, y = make_blobs(24, centers=[[0, 0], [2, 1]], random_state=0)
SIGN = 2 * y - 1
APART = X + np.outer(y, [4, 2])


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.fixture(scope="module")
def soft():
    return mk.solve(mk.SoftMargin(X, y), tol=1e-10)


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_a_hyperplane_shows_the_distance_to_its_worst_row(ax):
    plot.hyperplane([[0, 0], [3, 4], [9, 9]], ["a", "b", "b"], [3, 4], -15, ax=ax)
    assert ax.collections[0].get_segments()[0] == pytest.approx(np.array([[3, 4], [1.8, 2.4]]))
    assert legend(ax)[-1] == "geometric margin 2"


def test_each_slack_ends_on_its_own_side_of_the_margin(soft, ax):
    plot.geometry(soft, ax=ax)
    starts, ends = np.swapaxes(ax.collections[0].get_segments(), 0, 1)
    short = SIGN * (X @ soft.w + soft.b) < 1 - 1e-9
    assert starts == pytest.approx(X[short])
    assert ends @ soft.w + soft.b == pytest.approx(SIGN[short])
    assert np.linalg.norm(ends - starts, axis=1) == pytest.approx(soft.slack[short] / soft.w_norm)
    assert legend(ax)[-1].endswith(f"{2 / np.linalg.norm(soft.w):.3g}")


def test_the_hard_margins_hulls_are_the_convex_hulls(ax):
    solution = mk.solve(mk.HardMargin(APART, y))
    plot.hulls(solution, ax=ax)
    for label, patch in enumerate(ax.patches):
        area = ConvexHull(APART[y == label]).volume
        assert ConvexHull(patch.get_xy()).volume == pytest.approx(area)
    assert legend(ax)[-1] == f"nearest points, {2 / solution.w_norm:.3g} apart"


def test_reduced_hulls_come_no_nearer_than_their_nearest_points(soft, ax):
    plot.hulls(soft, ax=ax)
    negative, positive = (patch.get_xy() @ soft.w for patch in ax.patches)
    assert ax.lines[-1].get_xydata() @ soft.w == pytest.approx([negative.max(), positive.min()])


def test_the_lift_shows_the_rows_and_the_plane(monkeypatch):
    solution, ax = (
        mk.solve(mk.SoftMargin(np.c_[X, X[:, 0] ** 2], y)),
        Figure().add_subplot(projection="3d"),
    )
    polygons = Mock(wraps=Poly3DCollection)
    monkeypatch.setitem(plot.lift.__globals__, "Poly3DCollection", polygons)
    plot.lift(solution, ax=ax)
    drawn = np.hstack([line.get_data_3d() for line in ax.lines])
    assert sorted(drawn.T.tolist()) == sorted(solution.model.X.tolist())
    (corners,) = polygons.call_args.args[0]
    assert len(corners) >= 3
    assert corners @ solution.w + solution.b == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("classes", [2, 3])
def test_kldas_regions_hold_the_rows_that_it_predicts(classes, ax):
    X, y = make_blobs(30, centers=classes, random_state=1)
    solution = mk.solve(mk.KLDA(X, y))
    plot.boundary(solution, ax=ax)
    regions = [path for each in ax.collections if each.filled for path in each.get_paths()]
    inside = np.array([region.contains_points(X) for region in regions])
    assert inside.tolist() == [(solution.predict(X) == k).tolist() for k in range(classes)]


def fitted(X):
    f = mk.Function(X)
    program = mk.Program(cp.Minimize(f.squared_norm + cp.sum_squares(f.values - SIGN)))
    return mk.solve(program).functions["f"]


def test_a_function_of_ones_own(ax):
    f = fitted(X)
    plot.function(f, X, y, levels=[0.5], ax=ax)
    assert f(ax.collections[-1].get_paths()[0].vertices) == pytest.approx(0.5)
    f, ax = fitted(X[:, 0]), Figure().add_subplot()
    grid, curve = plot.function(f, X[:, 0], SIGN, ax=ax).lines[-1].get_data()
    assert curve == pytest.approx(f.w * grid + f.b)


def test_regression_losses(ax):
    z, loss = plot.losses(mk.EpsilonInsensitive(0.5), "huber", ax=ax).lines[0].get_data()
    assert loss == pytest.approx(np.maximum(np.abs(z) - 0.5, 0))
    assert ax.get_xlabel().startswith("residual")


def test_the_multipliers_along_c_are_shares_of_c(ax):
    path = mk.path(mk.SoftMargin(X, y), [10, 0.1])
    lines = np.array(plot.path(path, "alpha", ax=ax).collections[0].get_segments())
    assert lines[0, :, 0].tolist() == [0.1, 10]
    assert lines[:, :, 1].sum(axis=0) == pytest.approx(
        [s.alpha.sum() / s.model.C for s in path[::-1]]
    )


def test_other_parameters_label_their_axes(ax):
    assert plot.path(mk.path(mk.KLDA(X, y), ridge=[1, 2]), ax=ax).get_xlabel() == "ridge"
    tuned = mk.tune(mk.SoftMargin(X, y, kernel="poly"), gamma=[0.1, 1], degree=[1, 2], cv=2)
    ax = plot.tuning(tuned, ax=Figure().add_subplot())
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("degree", "gamma")


def test_a_row_off_the_curve_is_boxed_even_if_the_tolerance_could_bear_it(ax):
    model = mk.HardMargin([-1, 1, 1.01, 9], [-1, 1, 1, 1])
    plot.kkt(model, w=[1], b=0, alpha=[0.5, 0.2, 0.29, 0.01], tol=0.02, ax=ax)
    assert "breaks KKT (2)" in legend(ax)


@pytest.mark.parametrize(
    ("draw", "model", "message"),
    [
        (plot.geometry, mk.SoftMargin(X, y, kernel="rbf"), "linear kernel"),
        (plot.hulls, mk.SoftMargin(X, y, loss="logistic"), "hinge"),
        (plot.lift, mk.SoftMargin(X, y), "3 columns"),
        (plot.lift, mk.SoftMargin(np.c_[X, y], y), "3d"),
        (plot.boundary, mk.KLDA(X[:, 0], y), "two columns"),
    ],
)
def test_what_cannot_be_drawn_is_refused(draw, model, message, ax):
    with pytest.raises(mk.InputError, match=message):
        draw(mk.solve(model), ax=ax)
