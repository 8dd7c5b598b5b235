"""A fitted function among its training rows."""

from __future__ import annotations

import inspect
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from formulations.data import checks
from formulations.data.dataset import Schema, read_labels, sorted_classes
from formulations.errors import InputError
from formulations.kernels.standard import Precomputed
from formulations.program.margin_model import MarginModel
from formulations.types import Array
from marginkit.plot import style
from marginkit.plot.style import BLUE, GREY, ORANGE
from solvers.discriminant.solution import DiscriminantSolution
from solvers.family.report import edge_of
from solvers.linalg import matrices
from solvers.results.function import FittedFunction
from solvers.results.solution import MarginSolution, Solution

GRID_WORK = 2e8  # kernel values spent on the boundary's grid
WANTED: dict[type, str] = {
    Solution: "a solution",
    MarginSolution: "the solution of a margin model",
    DiscriminantSolution: "the solution of a KLDA",
}


def boundary(solution: MarginSolution | DiscriminantSolution, *, ax: Axes | None = None) -> Axes:
    """A classifier's boundary f = 0 and its margins, with each row marked by its role.

    On two columns this is the plane. Otherwise f is the vertical axis, against the one column or
    the row number, so that the boundary and the margins are exact in any dimension. For KLDA,
    on two columns, it is the region of each class.
    """
    if isinstance(solution, DiscriminantSolution):
        return _discriminant(solution, ax)
    model = trained("boundary", solution, MarginSolution)
    if solution.task == "regression":
        raise InputError("plot.boundary takes a classifier. For a regression, use plot.tube.")
    edge = edge_of(model, solution.values) if isinstance(model, MarginModel) else 1.0
    margins = [-edge, edge] if edge > 0 else []
    X, names = drawable_columns(model)
    if len(names) == 2:
        ax = style.labelled(ax, names[0], names[1], short_title(model))
        x, y = X.T
        plane = Plane(solution.predictor, X[model.data.weight > 0])
        plane.shade(ax)
        plane.trace(ax, [0], style.ink(), 1.4, "-")
        plane.trace(ax, margins, style.ink(), 0.9, "--")
    else:
        x, y = X[:, 0] if names else np.arange(model.data.n), np.asarray(solution.f)
        ax = style.labelled(ax, names[0] if names else "row", "f(x)", short_title(model))
        ax.axhline(0, color=style.ink(), linewidth=1.4)
        for level in margins:
            ax.axhline(level, color=style.ink(), linewidth=0.9, linestyle="--")
    lines = [style.key("f = 0", style.ink(), linestyle="-")]
    lines += [style.key(f"f = ±{edge:.3g}", style.ink(), linestyle="--")] * bool(margins)
    style.legend(ax, [*mark_roles(ax, solution, x, y), *lines])
    return ax


def _discriminant(solution: DiscriminantSolution, ax: Axes | None) -> Axes:
    model = trained("boundary", solution, DiscriminantSolution)
    X, names = drawable_columns(model)
    if len(names) != 2:
        raise InputError("KLDA's boundary needs an X of two columns. Use plot.projection.")
    present = model.data.weight > 0
    ax = style.labelled(ax, names[0], names[1], short_title(model))
    Plane(solution.predictor, X[present], values=solution.decision_function).divide(ax)
    style.legend(ax, _mark_classes(ax, X[present], model.data.labels[present], model.classes))
    return ax


def function(
    f: FittedFunction, X: Any, y: Any = None, levels: Any = (), *, ax: Axes | None = None
) -> Axes:
    """A `Function` of your own, as `solution.functions` holds it, among the rows X.

    On one column it is a curve for each output, and y holds targets. On two, y holds classes, and
    the plane is divided by f's sign or its largest output. `levels` are values of f to mark.
    """
    style.require("function", f, FittedFunction, "one of a solution's .functions")
    if f.schema.width > 2 or isinstance(f.kernel, Precomputed):
        raise InputError("plot.function takes a function of one column or two.")
    X, names = matrices.dense(f.schema.conform(X)), column_names(f.schema)
    levels = np.unique(checks.vector("levels", np.ravel(levels), None)).tolist()
    title, keys = f"{type(f.kernel).__name__} kernel", []
    if len(names) == 1:
        ax = style.labelled(ax, names[0], "f(x)", title)
        if y is not None:
            style.marks(ax, X[:, 0], checks.vector("y", y, len(X)), GREY, len(X))
        grid = np.linspace(*style.padded(X[:, 0], 0.03), 400)
        curves = f.evaluate(grid[:, None]).reshape(len(grid), -1).T
        named = [(f"f[{k}]" if len(curves) > 1 else "f", curve) for k, curve in enumerate(curves)]
        keys += style.curves(ax, grid, named)
        for level in levels:
            ax.axhline(level, color=style.ink(), linewidth=0.9, linestyle="--")
    else:
        plane = Plane(f, X, values=f.evaluate)
        if levels and plane.f.ndim > 2:
            raise InputError("levels: on two columns, they need a function with one output.")
        ax = style.labelled(ax, names[0], names[1], title)
        plane.divide(ax)
        plane.trace(ax, levels, style.ink(), 0.9, "--")
        if y is None:
            style.marks(ax, X[:, 0], X[:, 1], GREY, len(X))
        else:
            labels = read_labels(y, len(X))
            keys += _mark_classes(ax, X, labels, sorted_classes(labels, "classes"))
        keys += [style.key("f = 0", style.ink(), linestyle="-")] * (plane.f.ndim == 2)
    if levels:
        label = "f = " + ", ".join(f"{level:.3g}" for level in levels)
        keys.append(style.key(label, style.ink(), linestyle="--"))
    if keys:
        style.legend(ax, keys)
    return ax


def _mark_classes(ax: Axes, X: Array, labels: Array, classes: Array) -> list[Line2D]:
    keys = []
    for k, label in enumerate(classes.tolist()):
        (colour, shape), rows = style.class_look(k), labels == label
        style.marks(ax, X[rows, 0], X[rows, 1], colour, len(X), marker=shape)
        keys.append(style.key(style.brief(label), colour, marker=shape))
    return keys


def tube(solution: MarginSolution, *, ax: Axes | None = None) -> Axes:
    """A regression's f and its tube f ± ε, with each row marked by its role.

    On one column this is the curve. Otherwise it is y against f, where the tube is a straight band.
    """
    model = trained("tube", solution, MarginSolution)
    if solution.task != "regression":
        raise InputError("plot.tube takes a regression. For a classifier, use plot.boundary.")
    epsilon = edge_of(model, solution.values)
    X, names = drawable_columns(model)
    curved = len(names) == 1
    x = X[:, 0] if curved else np.asarray(solution.f)
    grid = np.linspace(*style.padded(x[model.data.weight > 0], 0.03), 400)
    f = solution.decision_function(grid[:, None]) if curved else grid

    ax = style.labelled(ax, names[0] if curved else "f(x)", "y", short_title(model))
    keys: list[Any] = ax.plot(grid, f, color=style.ink(), linewidth=1.4, label="f", zorder=3)
    if epsilon > 0:
        look: dict[str, Any] = {"color": ORANGE, "alpha": 0.3, "linewidth": 0}
        band = ax.fill_between(grid, f - epsilon, f + epsilon, label=f"f ± {epsilon:.3g}", **look)
        keys.append(band)
        for wall in (f - epsilon, f + epsilon):  # on top, since many rows would hide the band
            ax.plot(grid, wall, color=style.ink(), linewidth=0.7, linestyle="--", zorder=3)
    style.legend(ax, [*mark_roles(ax, solution, x, model.data.y), *keys])
    return ax


def projection(solution: DiscriminantSolution, *, ax: Axes | None = None) -> Axes:
    """The training rows along KLDA's first two directions, or a histogram if it has only one."""
    model = trained("projection", solution, DiscriminantSolution)
    Z, weight = solution.transform(model.X), model.data.weight
    names = [f"direction {k + 1} (λ = {v:.3g})" for k, v in enumerate(solution.eigenvalues[:2])]
    ax = style.labelled(ax, names[0], names[1] if names[1:] else "rows", short_title(model))
    bins, keys = np.linspace(*style.padded(Z[weight > 0, 0], 0.02), 61), []
    for k, label in enumerate(model.classes.tolist()):
        rows = (model.data.y == k) & (weight > 0)
        colour, shape = style.class_look(k)
        if names[1:]:
            style.marks(ax, Z[rows, 0], Z[rows, 1], colour, len(Z), marker=shape, alpha=0.8)
        else:
            counts = np.histogram(Z[rows, 0], bins, weights=weight[rows])[0]
            ax.stairs(counts, bins, fill=True, color=colour, alpha=0.7)
        keys.append(style.key(style.brief(label), colour, marker=shape if names[1:] else "s"))
    style.legend(ax, keys)
    return ax


def trained(name: str, solution: Any, kind: type) -> Any:
    """The model behind a solution, which holds the rows to draw."""
    style.require(name, solution, kind, f"{WANTED[kind]}, from mk.solve")
    if solution.model is None:
        raise InputError(
            f"plot.{name} draws the training rows, and a loaded solution has none. "
            "Draw the solution that mk.solve returned."
        )
    if solution.model.is_distributed:
        raise InputError(
            f"plot.{name} draws the training rows, and these are on a Dask cluster. "
            "Fit a sample that is in memory, and draw that."
        )
    return solution.model


def short_title(model: Any, with_c: bool = True) -> str:
    C = f", C = {model.C:g}" if with_c and "C" in inspect.signature(type(model)).parameters else ""
    return f"{type(model).__name__}{C}, {type(model.kernel).__name__} kernel"


def drawable_columns(model: Any) -> tuple[Array, tuple[str, ...]]:
    """X and its columns' names, if there are one or two. Otherwise no columns."""
    data = model.data
    if data.d > 2 or isinstance(model.kernel, Precomputed):
        return np.empty((data.n, 0)), ()
    return matrices.dense(data.X), column_names(data.schema)


def column_names(schema: Schema) -> tuple[str, ...]:
    return schema.columns or (("x",), ("x₁", "x₂"))[schema.width - 1]


class Plane:
    """A fitted function on a grid around the rows of a two-column X.

    `values` is what to draw, if that is not the predictor's own f.
    """

    def __init__(
        self, predictor: Any, X: Array, work: float = GRID_WORK, values: Any = None
    ) -> None:
        points = predictor.points
        cost = 1 if points is None else max(points.shape[0], 1)
        size = int(np.clip((work / cost) ** 0.5, 50, 200))
        self.grid = np.meshgrid(*(np.linspace(*style.padded(column), size) for column in X.T))
        flat = np.column_stack([axis.ravel() for axis in self.grid])
        self.f = np.squeeze((values or predictor)(flat).reshape(size, size, -1))

    def divide(self, ax: Axes) -> None:
        """Tint and outline the two sides of f = 0, or where each of several outputs is largest."""
        if self.f.ndim == 2:
            self.shade(ax)
            self.trace(ax, [0], style.ink(), 1.4, "-")
            return
        for k in range(self.f.shape[2]):
            lead = self.f[..., k] - np.delete(self.f, k, axis=2).max(axis=2)
            if lead.max() > 0:
                colours = [style.class_look(k)[0]]
                ax.contourf(*self.grid, lead, [0, lead.max() + 1], colors=colours, alpha=0.1)
            if lead.min() < 0 < lead.max():
                ax.contour(*self.grid, lead, [0], colors=[style.ink()], linewidths=1.2)

    def shade(self, ax: Axes) -> None:
        """Tint each side of f = 0 in its class's colour."""
        reach = np.abs(self.f).max() + 1
        levels = [-reach, -np.finfo(float).tiny, reach]
        ax.contourf(*self.grid, self.f, levels, colors=[BLUE, ORANGE], alpha=0.1)

    def trace(self, ax: Axes, levels: list[float], colour: Any, width: float, dashes: str) -> None:
        """Draw where f takes these values, if it does."""
        if crossed := [level for level in levels if self.f.min() < level < self.f.max()]:
            ax.contour(
                *self.grid,
                self.f,
                crossed,
                colors=[colour],
                linewidths=width,
                linestyles=dashes,
                zorder=3.5,
            )


def mark_roles(ax: Axes, solution: MarginSolution, x: Array, y: Array) -> list[Line2D]:
    """Draw the rows that have weight, and return the legend's entries."""
    data, roles = solution.model.data, np.asarray(solution.role_numbers)
    has_classes = solution.classes is not None
    groups = {BLUE: data.y < 0, ORANGE: data.y > 0} if has_classes else {BLUE: np.True_}
    keys = [] if solution.classes is None else style.class_keys(solution.classes)
    for number, (name, look) in enumerate(
        zip(solution.role_names, style.role_looks(), strict=False)
    ):
        in_role = (roles == number) & (data.weight > 0)
        for colour, in_group in groups.items():
            rows = in_role & in_group
            style.marks(ax, x[rows], y[rows], colour, data.n, **look)
        if number == 1 and not solution.certificate.ok:
            name = f"claimed {name}"  # by the multiplier, which only an optimum makes true
        if in_role.any():
            keys.append(style.key(name, GREY if has_classes else BLUE, **look))
    return keys
