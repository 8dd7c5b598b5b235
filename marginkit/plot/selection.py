"""Choosing parameters."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patches import Rectangle

from formulations.data import checks
from formulations.errors import InputError
from formulations.types import Array
from marginkit.plot import style
from marginkit.plot.fits import short_title, trained
from marginkit.plot.style import BLUE, GREY, ORANGE, RED
from marginkit.selection.paths import Path
from marginkit.selection.tuning import Tuning
from solvers.results.solution import MarginSolution

NAMED_WEIGHTS = len(style.COLOURS)
MOST_LINES = 2_000  # more lines than these show nothing new
MOST_PRINTED_CELLS = 80
MOST_TICKS = 10
MOST_MARKED = 25  # points on a curve
LOGARITHMIC = ("C", "gamma", "ridge")


def path(solutions: Path[Any], of: str | None = None, *, ax: Axes | None = None) -> Axes:
    """How the solution changes along a path.

    `of` is "roles" (the number of rows in each), "alpha" (each row's multiplier, or a regression's
    α̂ − α), "w" (each weight, with the largest named), "w_norm" or "objective". The default is the
    first, or for KLDA the last.
    """
    style.require("path", solutions, Path, "what mk.path returns")
    order, name = np.argsort(solutions.values), solutions.parameter
    values, along = solutions.values[order], [solutions[k] for k in order]
    first = along[0]
    labels = {"w_norm": "‖w‖", "objective": "objective"}
    if np.ndim(first.w) == 1 and name != "degree":
        labels["w"] = "weight"
    elif of == "w":
        raise InputError('of: here w is not one list of weights all along. Use of="w_norm".')
    if isinstance(first, MarginSolution):
        labels |= {"roles": "rows", "alpha": "α̂ − α" if first.task == "regression" else "α"}
    of = of or ("roles" if "roles" in labels else "objective")
    label = checks.choice("of", of, labels)
    if (of := of.lower()) in ("roles", "alpha"):
        trained("path", first, MarginSolution)

    ax = style.labelled(ax, name, label, short_title(first.model, with_c=name != "C"))
    _scale(ax, name)
    if of == "roles":
        names, present = first.role_names, first.model.data.weight > 0
        counts = [np.bincount(s.role_numbers[present], minlength=len(names)) for s in along]
        named = list(zip(names, np.transpose(counts), strict=True))
        style.legend(ax, style.curves(ax, values, named, marked=len(values) <= MOST_MARKED))
    elif of == "alpha":
        _multipliers(ax, values, along, name == "C")
    elif of == "w":
        _weights(ax, values, along)
    else:
        ax.plot(values, [getattr(solution, of) for solution in along], color=BLUE, marker="o")
    return ax


def _scale(ax: Axes, parameter: str) -> None:
    if parameter in LOGARITHMIC:
        ax.set_xscale("log")
    elif parameter == "degree":
        ax.locator_params(axis="x", integer=True)


def _multipliers(ax: Axes, values: Array, along: list[MarginSolution], along_c: bool) -> None:
    """A line for each row that is ever a support vector. C sets α's scale, so it is divided out."""
    first = along[0]
    A = np.array([s.beta if s.task == "regression" else s.alpha for s in along]).T
    if along_c:
        A = A / values
        ax.set_ylabel("(α̂ − α) / C" if first.task == "regression" else "α / C")
    rows = np.argsort(-np.abs(A).sum(axis=1), kind="stable")[: np.count_nonzero(A.any(axis=1))]
    rows = rows[:: -(-len(rows) // MOST_LINES) or 1]
    positive = first.model.data.y > 0 if first.classes is not None else np.zeros(len(A), bool)
    lines = [np.column_stack([values, A[row]]) for row in rows]
    colours = [ORANGE if positive[row] else BLUE for row in rows]
    ax.add_collection(LineCollection(lines, colors=colours, linewidths=1, alpha=0.8))
    ax.autoscale_view()
    if first.classes is not None:
        style.legend(ax, style.class_keys(first.classes))


def _weights(ax: Axes, values: Array, along: list[MarginSolution]) -> None:
    W, model = np.array([solution.w for solution in along]).T, along[0].model
    columns = model.data.schema.columns if model.is_linear else None
    largest = np.argsort(-np.abs(W).max(axis=1), kind="stable")
    rest = [np.column_stack([values, W[j]]) for j in largest[NAMED_WEIGHTS:MOST_LINES]]
    ax.add_collection(LineCollection(rest, colors=GREY, linewidths=0.6, alpha=0.5))
    named = [(columns[j] if columns else f"w[{j}]", W[j]) for j in largest[:NAMED_WEIGHTS]]
    style.legend(ax, style.curves(ax, values, named, marked=len(values) <= MOST_MARKED))


def tuning(tuned: Tuning, *, ax: Axes | None = None) -> Axes:
    """The cross-validated score over two parameters as a heat map, with the best cell boxed.

    Over one it is a curve, in a band of one standard deviation over the folds. Any further
    parameters stay at their best values.
    """
    style.require("tuning", tuned, Tuning, "what mk.tune returns")
    best = ", ".join(f"{name} = {value:.3g}" for name, value in tuned.best_params.items())
    title, scores = f"Best score {tuned.best_score:.4g}, at {best}", tuned.scores
    names = [name for name in tuned.best_params if scores[name].nunique() > 1]
    x, *others = names or tuned.best_params
    for name in others[1:]:
        scores = scores[scores[name] == tuned.best_params[name]]
    if names[1:]:
        return _heat_map(style.labelled(ax, x, names[1], title), tuned, scores, x, names[1])

    ax = style.labelled(ax, x, "mean score", title)
    _scale(ax, x)
    values, mean, spread = scores.sort_values(x)[[x, "mean_score", "std_score"]].to_numpy().T
    ax.fill_between(values, mean - spread, mean + spread, color=BLUE, alpha=0.2, linewidth=0)
    ax.plot(values, mean, color=BLUE, marker="o")
    look: dict[str, Any] = {"marker": "s", "markersize": 13, "fillstyle": "none", "color": RED}
    ax.plot(tuned.best_params[x], tuned.best_score, **look)
    return ax


def _heat_map(ax: Axes, tuned: Tuning, scores: Any, across: str, up: str) -> Axes:
    table = scores.groupby([up, across])["mean_score"].mean().unstack()
    image = ax.imshow(table.to_numpy(), origin="lower", aspect="auto", cmap="cividis")
    ax.figure.colorbar(image, ax=ax, label="mean score")
    for axis, values in ((ax.xaxis, table.columns), (ax.yaxis, table.index)):
        shown = range(0, len(values), -(-len(values) // MOST_TICKS))
        axis.set_ticks(shown, [f"{values[k]:.3g}" for k in shown])
    if table.size <= MOST_PRINTED_CELLS:
        for (row, column), score in np.ndenumerate(table.to_numpy()):
            colour = "white" if score < np.mean(image.get_clim()) else "black"
            text, colour = ("none", style.ink()) if np.isnan(score) else (f"{score:.3g}", colour)
            ax.text(column, row, text, color=colour, ha="center", va="center", fontsize="x-small")
    x = table.columns.get_loc(tuned.best_params[across])
    y = table.index.get_loc(tuned.best_params[up])
    ax.add_patch(Rectangle((x - 0.5, y - 0.5), 1, 1, fill=False, color=RED, linewidth=2.5))
    return ax
