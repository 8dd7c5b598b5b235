"""A linear classifier drawn to scale: its normal, its margin, its slacks and its hulls."""

from __future__ import annotations

from itertools import product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import AxLine
from matplotlib.patches import FancyArrowPatch
from mpl_toolkits.mplot3d.art3d import Poly3DCollection  # type: ignore[import-untyped]

from formulations.data import checks
from formulations.errors import InputError
from formulations.losses import Hard, Hinge
from formulations.penalties import L2
from formulations.types import Array
from marginkit.plot import style
from marginkit.plot.fits import drawable_columns, mark_roles, short_title, trained
from marginkit.plot.style import BLUE, GREEN, GREY, ORANGE, RED
from solvers.family.report import edge_of
from solvers.linalg import matrices
from solvers.results.margins import margins
from solvers.results.solution import MarginSolution

DIRECTIONS = 720  # along which a hull's corners are looked for


def hyperplane(X: Any, y: Any, w: Any, b: Any = 0.0, *, ax: Axes | None = None) -> Axes:
    """Any line w·x + b = 0 among rows of two columns, with the distance to its worst row."""
    found, X = margins(X, y, w, b), matrices.dense(checks.matrix("X", X))
    if X.shape[1] != 2:
        raise InputError(f"X: plot.hyperplane needs two columns, and there are {X.shape[1]}.")
    gamma, w, b = found.geometric_margin, np.ravel(w).astype(float), float(np.ravel(b)[0])
    ax = style.labelled(ax, "x₁", "x₂", f"w = ({w[0]:.3g}, {w[1]:.3g}), b = {b:.3g}")
    labels = np.ravel(y)
    classes = np.unique(labels) if len(set(labels)) == 2 else np.array([-1, 1])
    for colour, label in zip((BLUE, ORANGE), classes, strict=True):
        style.marks(ax, X[labels == label, 0], X[labels == label, 1], colour, len(X))
    worst = X[[found.worst]]
    foot = worst - found.f[found.worst] * w / (w @ w)
    keys = [*style.class_keys(classes), _line(ax, X, w, b, [0], "f = 0", "-")]
    keys.append(_segments(ax, worst, foot, f"geometric margin {gamma:.3g}", RED, 2))
    _normal(ax, X, w, b)
    style.legend(ax, keys)
    return ax


def geometry(solution: MarginSolution, *, ax: Axes | None = None) -> Axes:
    """A linear classifier on two columns, with w's direction, the margin's width and the slacks.

    Row i's segment leads to its own side of the margin, and is ξᵢ / ‖w‖ long.
    """
    ax, X, w, keys = _classifier("geometry", solution, ax)
    model, b, edge = solution.model, solution.b, edge_of(solution.model, solution.values)
    present = X[model.data.weight > 0]
    keys.append(_line(ax, present, w, b, [-edge, edge], f"f = ±{edge:.3g}", "--"))
    if (short := (solution.role_numbers > 1) & (solution.slack > 0)).any():
        ends = X + np.outer(model.data.y * solution.slack, w) / (w @ w)
        keys.append(_segments(ax, X[short], ends[short], "slack ξ / ‖w‖", RED, 1.1))
    _normal(ax, present, w, b)
    middle, half = _on_boundary(present, w, b, 0.9), edge * w / (w @ w)
    _arrow(ax, middle - half, middle + half, "<|-|>", GREEN)
    width = f"width {2 * edge / solution.w_norm:.3g}"
    style.legend(ax, [*keys, style.key(width, GREEN, linestyle="-")])
    return ax


def hulls(solution: MarginSolution, *, ax: Axes | None = None) -> Axes:
    """The classes' convex hulls, and their nearest points, which the multipliers give.

    Under the hinge loss the hulls are reduced: no row has more than 2C / Σα of a point's weight.
    """
    model = trained("hulls", solution, MarginSolution)
    is_plain = isinstance(getattr(model, "loss", None), Hard | Hinge) and model.penalty == L2
    if not (is_plain and model.intercept and not model.constraints):
        raise InputError(
            "plot.hulls needs the hard margin or the hinge loss, with an intercept, the L2 penalty "
            "and no constraints. Only then is the dual a distance between hulls."
        )
    ax, X, _, keys = _classifier("hulls", solution, ax)
    total, points = solution.alpha.sum() / 2, []
    most = np.ones(len(X)) if solution.mu is None else (solution.alpha + solution.mu) / total
    for colour, sign in ((BLUE, -1), (ORANGE, 1)):
        rows = (model.data.y == sign) & (model.data.weight > 0)
        ax.fill(*_hull(X[rows], most[rows]).T, facecolor=(colour, 0.2), edgecolor=colour)
        points.append(solution.alpha[rows] @ X[rows] / total)
    label = f"nearest points, {np.linalg.norm(points[1] - points[0]):.3g} apart"
    look: dict[str, Any] = {"marker": "D", "markersize": 4, "linewidth": 1.8, "zorder": 5}
    style.legend(ax, keys + ax.plot(*np.transpose(points), color=RED, label=label, **look))
    return ax


def lift(solution: MarginSolution, *, ax: Any = None) -> Axes:
    """A linear classifier on three columns, such as the features φ(x), as a plane among its rows.

    `ax` must have been made with `projection="3d"`.
    """
    model, w = _linear("lift", solution, 3)
    if ax is not None and ax.name != "3d":
        raise InputError('ax: plot.lift needs axes that were made with projection="3d".')
    present = model.data.weight > 0
    X, y = matrices.dense(model.data.X)[present], model.data.y[present]
    names = model.data.schema.columns or ("φ₁", "φ₂", "φ₃")
    ax = style.labelled(ax, names[0], names[1], short_title(model), projection="3d")
    ax.set_zlabel(style.literal(names[2]))
    for colour, rows in ((BLUE, y < 0), (ORANGE, y > 0)):
        style.marks(ax, X[rows, 0], X[rows, 1], colour, len(X), zs=X[rows, 2], markersize=4)
    limits = [style.padded(column) for column in X.T]
    ax.set(xlim=limits[0], ylim=limits[1], zlim=limits[2])
    if len(corners := _section(limits, w, solution.b)):
        ax.add_collection3d(Poly3DCollection([corners], color=GREY, alpha=0.3))
    ax.locator_params(nbins=4)
    ax.view_init(elev=14)
    ax.set_box_aspect(None, zoom=0.88)
    style.legend(ax, [*style.class_keys(model.classes), style.key("f = 0", GREY, marker="s")])
    return ax  # type: ignore[no-any-return]


def _linear(name: str, solution: MarginSolution, columns: int) -> tuple[Any, Array]:
    model = trained(name, solution, MarginSolution)
    if solution.task != "two classes" or not model.is_linear or model.data.d != columns:
        raise InputError(
            f"plot.{name} takes a classifier with the linear kernel, on {columns} columns. "
            "For any other, use plot.boundary."
        )
    if solution.is_constant:
        raise InputError("w is 0, so there is no boundary to draw.")
    return model, np.asarray(solution.w)


def _classifier(
    name: str, solution: MarginSolution, ax: Axes | None
) -> tuple[Axes, Array, Array, list[Any]]:
    """Draw the rows and the boundary. Returns the axes, X, w and the legend's entries."""
    model, w = _linear(name, solution, 2)
    X, names = drawable_columns(model)
    ax = style.labelled(ax, names[0], names[1], short_title(model))
    keys = mark_roles(ax, solution, *X.T)
    keys.append(_line(ax, X[model.data.weight > 0], w, solution.b, [0], "f = 0", "-"))
    return ax, X, w, keys


def _line(
    ax: Axes, X: Array, w: Array, b: float, levels: list[float], label: str, dashes: str
) -> Any:
    """The lines f = level, on equal scales so that right angles and lengths are true."""
    ax.set_aspect("equal", adjustable="datalim")
    ax.margins(0.08)
    along = np.array([-w[1], w[0]]) / np.linalg.norm(w) * (np.ptp(X) or 1)
    for level in levels:
        point = _on_boundary(X, w, b - level, 0.5)
        width = 1.4 if level == 0 else 0.9
        look: dict[str, Any] = {"color": style.ink(), "linewidth": width, "linestyle": dashes}
        ax.add_artist(AxLine(tuple(point), tuple(point + along), None, **look))
        ax.update_datalim([point])
    return style.key(label, style.ink(), linestyle=dashes)


def _on_boundary(X: Array, w: Array, b: float, share: float) -> Array:
    """The point of f = 0 that is this share of the way along the rows."""
    along = np.array([-w[1], w[0]]) / np.linalg.norm(w)
    reach = X @ along
    return np.asarray((reach.min() + share * np.ptp(reach)) * along - b * w / (w @ w))


def _normal(ax: Axes, X: Array, w: Array, b: float) -> None:
    """Only w's direction is drawn: its length is in the units of 1 / x."""
    start = _on_boundary(X, w, b, 0.05)
    step = w / np.linalg.norm(w) * np.ptp(X, axis=0).max() / 5
    _arrow(ax, start, start + step, "-|>", style.ink())
    x, y = start + 1.15 * step
    ax.text(x, y, "w", ha="center", va="center", fontweight="bold")
    ax.update_datalim([start + 1.2 * step])


def _arrow(ax: Axes, start: Array, end: Array, heads: str, colour: Any) -> None:
    look: dict[str, Any] = {"shrinkA": 0, "shrinkB": 0, "mutation_scale": 11, "zorder": 5}
    ax.add_patch(FancyArrowPatch(tuple(start), tuple(end), arrowstyle=heads, color=colour, **look))


def _segments(ax: Axes, starts: Array, ends: Array, label: str, colour: str, width: float) -> Any:
    lines = list(np.stack([starts, ends], axis=1))
    ax.add_collection(LineCollection(lines, colors=colour, linewidths=width, zorder=1.5))
    return style.key(label, colour, linestyle="-", linewidth=width)


def _hull(X: Array, most: Array) -> Array:
    """Corners of {Σ λᵢxᵢ : Σ λᵢ = 1, 0 ≤ λᵢ ≤ mostᵢ}, in order.

    The farthest point in a direction gives the farthest rows all the weight that they may have.
    """
    corners = []
    for angle in np.linspace(0, 2 * np.pi, DIRECTIONS, endpoint=False):
        order = np.argsort(X @ [-np.cos(angle), -np.sin(angle)])
        corners.append(np.diff(np.minimum(most[order].cumsum(), 1), prepend=0) @ X[order])
    return np.array(corners)


def _section(limits: list[tuple[float, float]], w: Array, b: float) -> Array:
    """The corners, in order, of the polygon in which the plane f = 0 cuts a box."""
    box = np.array(list(product(*limits)))
    f = box @ w + b
    edges = [(i, i | bit) for i in range(8) for bit in (1, 2, 4) if not i & bit]
    crossed = [(i, j) for i, j in edges if (f[i] < 0) != (f[j] < 0)]
    corners = np.array([box[i] + (box[j] - box[i]) * f[i] / (f[i] - f[j]) for i, j in crossed])
    if not crossed:
        return corners
    u, v = np.delete(corners - corners.mean(axis=0), np.abs(w).argmax(), axis=1).T
    return corners[np.argsort(np.arctan2(v, u))]
