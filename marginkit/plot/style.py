"""What all the pictures share. The colours are Okabe and Ito's, safe for colour blindness."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from formulations.errors import InputError
from formulations.types import Array

BLUE, ORANGE, GREEN, RED, PINK = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7"
COLOURS = (BLUE, ORANGE, GREEN, PINK, "#56B4E9", RED)
SHAPES = ("o", "s", "^", "D", "v")
DASHES = ("-", "--", "-.", ":")
GREY = "#888888"
CROWD = 1_000  # beyond this many rows, marks shrink, and a PDF or SVG holds them as one image
LONGEST_NAME = 24
WIDTH, HEIGHT = 5.2, 4.4  # of one panel, in inches


def ink() -> Any:
    """The colour of text, so that lines show on a dark style too."""
    return mpl.rcParams["text.color"]


def literal(text: Any) -> str:
    """A user's label, which Matplotlib must not read as mathematics."""
    return str(text).replace("$", r"\$")


def brief(name: Any) -> str:
    """A user's name, cut so that a legend cannot crowd out the picture."""
    text = str(name)
    return text if len(text) <= LONGEST_NAME else text[: LONGEST_NAME - 1] + "…"


def require(name: str, value: Any, kind: type, wanted: str) -> None:
    if not isinstance(value, kind):
        raise InputError(f"plot.{name} takes {wanted}, not {type(value).__name__}.")


def labelled(ax: Axes | None, x: str, y: str, title: str, projection: str | None = None) -> Axes:
    """The axes to draw on: the user's, or a new pyplot figure's."""
    if ax is None:
        import matplotlib.pyplot as plt

        figure = plt.figure(figsize=(WIDTH, HEIGHT), layout="constrained")
        ax = figure.add_subplot(projection=projection)
    ax.set(xlabel=literal(x), ylabel=literal(y))
    ax.set_title(literal(title), fontsize="medium")
    return ax


def legend(ax: Axes, handles: Sequence[Any]) -> None:
    """Below the axes, where it hides no row."""
    ax.legend(
        handles=handles,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        borderaxespad=4.2,
        ncols=2 if len(handles) == 4 else 3,
        fontsize="small",
        frameon=False,
        columnspacing=1.0,
        handletextpad=0.4,
        handlelength=1.6,
    )


def key(label: str, colour: Any, **look: Any) -> Line2D:
    """A legend entry. Without a `linestyle` it is a mark."""
    return Line2D([], [], label=literal(label), color=colour, **{"linestyle": "", **look})


def marks(ax: Axes, x: Array, y: Array, colour: Any, among: int, **look: Any) -> Line2D:
    """Some of `among` rows. A line's markers draw many times faster than a scatter's."""
    look = {"marker": "o", "markersize": 4.5, "markeredgewidth": 0, **look}
    shrink = float(np.clip((CROWD / among) ** 0.5, 0.35, 1))
    look["markersize"] *= shrink
    look["markeredgewidth"] *= shrink
    return ax.plot(x, y, linestyle="", color=colour, rasterized=among > CROWD, **look)[0]


def curves(
    ax: Axes, x: Array, named: Sequence[tuple[str, Array]], marked: bool = False
) -> list[Line2D]:
    """Lines that differ in more than colour."""
    lines = []
    for k, (name, y) in enumerate(named):
        shape = {"marker": SHAPES[k % len(SHAPES)], "markersize": 4}
        look: dict[str, Any] = shape if marked else {"linestyle": DASHES[k % len(DASHES)]}
        lines += ax.plot(x, y, color=COLOURS[k % len(COLOURS)], label=literal(brief(name)), **look)
    return lines


def role_looks() -> tuple[dict[str, Any], ...]:
    """The mark for each of `role_names`. Shape tells the role, and colour the class."""
    ringed = {"markeredgecolor": ink(), "markeredgewidth": 1.1}
    return (
        {"marker": "o", "markersize": 3.5, "alpha": 0.55},
        {"marker": "o", "markersize": 7, "zorder": 4, **ringed},
        {"marker": "^", "markersize": 6},
        {"marker": "X", "markersize": 7.5, "zorder": 3},
    )


def class_keys(classes: Array) -> list[Line2D]:
    """Which colour is which of two classes."""
    names = [f"y = {sign}" for sign in ("−1", "+1")]
    if classes.tolist() != [-1, 1]:
        names = [f"{brief(c)} ({name})" for c, name in zip(classes.tolist(), names, strict=True)]
    return [key(names[0], BLUE, marker="s"), key(names[1], ORANGE, marker="s")]


def class_look(number: int) -> tuple[str, str]:
    """The colour and the shape for one of any number of classes."""
    return COLOURS[number % len(COLOURS)], SHAPES[number % len(SHAPES)]


def padded(values: Array, share: float = 0.08) -> tuple[float, float]:
    """A range that holds the values with room to spare."""
    low, high = float(np.min(values)), float(np.max(values))
    room = share * (high - low) or abs(high) / 2 or 1.0
    return low - room, high + room
