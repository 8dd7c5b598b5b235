"""Choosing C and γ."""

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
from marginkit.plot.style import BLUE, GREY, RED
from marginkit.selection.paths import Path
from marginkit.selection.tuning import Tuning
from solvers.results.solution import MarginSolution

NAMED_WEIGHTS = len(style.COLOURS)
MOST_WEIGHTS = 2_000  # more grey lines than these show nothing new
MOST_PRINTED_CELLS = 80
MOST_TICKS = 10


def path(solutions: Path, of: str = "roles", *, ax: Axes | None = None) -> Axes:
    """How the solution changes with C.

    `of` is "roles" (the number of rows in each), "w" (each weight, with the largest named),
    "w_norm" or "objective".
    """
    style.require("path", solutions, Path, "what mk.path returns")
    labels = {"roles": "rows", "w": "weight", "w_norm": "‖w‖", "objective": "objective"}
    label = checks.choice("of", of, labels)
    order = np.argsort(solutions.C)
    C, along = solutions.C[order], [solutions[k] for k in order]
    if of == "w" and along[0].w is None:
        raise InputError('of: under this kernel w cannot be written down. Use of="w_norm".')
    if of == "roles":
        trained("path", along[0], MarginSolution)

    ax = style.labelled(ax, "C", label, short_title(along[0].model, with_c=False))
    ax.set_xscale("log")
    if of == "roles":
        names, present = along[0].role_names, along[0].model.data.weight > 0
        counts = [np.bincount(s.role_numbers[present], minlength=len(names)) for s in along]
        named = list(zip(names, np.transpose(counts), strict=True))
        style.legend(ax, style.curves(ax, C, named, marked=True))
    elif of == "w":
        _weights(ax, C, along)
    else:
        ax.plot(C, [getattr(solution, of) for solution in along], color=BLUE, marker="o")
    return ax


def _weights(ax: Axes, C: Array, along: list[MarginSolution]) -> None:
    W, model = np.array([solution.w for solution in along]).T, along[0].model
    columns = model.data.schema.columns if model.is_linear else None
    largest = np.argsort(-np.abs(W).max(axis=1), kind="stable")
    rest = [np.column_stack([C, W[j]]) for j in largest[NAMED_WEIGHTS:MOST_WEIGHTS]]
    ax.add_collection(LineCollection(rest, colors=GREY, linewidths=0.6, alpha=0.5))
    named = [(columns[j] if columns else f"w[{j}]", W[j]) for j in largest[:NAMED_WEIGHTS]]
    style.legend(ax, style.curves(ax, C, named, marked=True))


def tuning(tuned: Tuning, *, ax: Axes | None = None) -> Axes:
    """The cross-validated score over C and γ as a heat map, with the best cell boxed.

    If only C was tuned, it is a curve, in a band of one standard deviation over the folds.
    """
    style.require("tuning", tuned, Tuning, "what mk.tune returns")
    best = ", ".join(f"{name} = {value:.3g}" for name, value in tuned.best_params.items())
    title = f"Best score {tuned.best_score:.4g}, at {best}"
    if "gamma" in tuned.best_params:
        return _heat_map(style.labelled(ax, "C", "gamma", title), tuned)

    ax = style.labelled(ax, "C", "mean score", title)
    C, mean, spread = tuned.scores.sort_values("C")[["C", "mean_score", "std_score"]].to_numpy().T
    ax.fill_between(C, mean - spread, mean + spread, color=BLUE, alpha=0.2, linewidth=0)
    ax.semilogx(C, mean, color=BLUE, marker="o")
    look: dict[str, Any] = {"marker": "s", "markersize": 13, "fillstyle": "none", "color": RED}
    ax.plot(tuned.best_params["C"], tuned.best_score, **look)
    return ax


def _heat_map(ax: Axes, tuned: Tuning) -> Axes:
    table = tuned.scores.groupby(["gamma", "C"])["mean_score"].mean().unstack()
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
    x = table.columns.get_loc(tuned.best_params["C"])
    y = table.index.get_loc(tuned.best_params["gamma"])
    ax.add_patch(Rectangle((x - 0.5, y - 0.5), 1, 1, fill=False, color=RED, linewidth=2.5))
    return ax
