"""Pictures of the ideas behind the models."""

from __future__ import annotations

from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes

from formulations.data import checks
from formulations.errors import InputError
from formulations.losses import REGRESSION_LOSSES, Logistic, MarginLoss, RegressionLoss, as_loss
from formulations.types import Array
from marginkit.plot import style
from marginkit.plot.fits import GRID_WORK, Plane, drawable_columns
from marginkit.plot.style import BLUE, ORANGE
from solvers.perceptron.run import PerceptronRun

SURROGATES = ("hinge", "exponential", "logistic")
OF_RESIDUALS = ("epsilon_insensitive", "squared", "huber", "quantile")
BOUNDARIES = 6
MOST_RINGS = 200  # more would hide the rows
EVERY_STEP_BELOW = 1e8  # rows times updates; beyond it, errors are counted at a few steps


def losses(*chosen: Any, of: str | None = None, ax: Axes | None = None) -> Axes:
    """Losses of the "margin", over the step that counts a mistake, or of the "residual".

    Each is anything that a model takes as its `loss`, and `of` is needed only where none of them
    tells its kind. The default is the three surrogates, or four regression losses. The logistic
    loss is also drawn divided by log 2, which it must be to lie above the step.
    """
    if of is None:
        of = "residual" if any(map(_is_of_residuals, chosen)) else "margin"
    kind: Any = checks.choice("of", of, {"margin": MarginLoss, "residual": RegressionLoss})
    z = np.linspace(-2, 3, 501) if kind is MarginLoss else np.linspace(-3, 3, 601)
    named = []
    for each in chosen or (SURROGATES if kind is MarginLoss else OF_RESIDUALS):
        loss = as_loss(each, kind)
        named.append((_name(each), loss(z)))
        if isinstance(loss, Logistic):
            named.append(("logistic / log 2", loss(z) / np.log(2)))
    if kind is MarginLoss:
        ax = style.labelled(ax, "margin y·f(x)", "loss", "Classification losses")
        step = ax.plot([z[0], 0, 0, z[-1]], [1, 1, 0, 0], color=style.ink(), label="0/1")
    else:
        ax, step = style.labelled(ax, "residual f(x) − y", "loss", "Regression losses"), []
    style.legend(ax, step + style.curves(ax, z, named))
    ax.set(xlim=(z[0], z[-1]), ylim=(-0.1, 4))
    return ax


def _is_of_residuals(loss: Any) -> bool:
    if isinstance(loss, str):
        return loss.lower() in REGRESSION_LOSSES
    return isinstance(loss, RegressionLoss) and not isinstance(loss, MarginLoss)


def _name(loss: Any) -> str:
    name = getattr(loss, "__name__", str(loss))
    return name if len(name) <= style.LONGEST_NAME else name.partition("(")[0]


def perceptron(run: PerceptronRun, of: str | None = None, *, ax: Axes | None = None) -> Axes:
    """The steps of the perceptron rule.

    `of` is "boundaries", for a few of the iterates among the rows, or "errors", for the number of
    misclassified rows after each update. The default is the first on two columns, else the second.
    """
    style.require("perceptron", run, PerceptronRun, "what mk.train_perceptron returns")
    X, names = drawable_columns(run.model)
    of = ("boundaries" if len(names) == 2 else "errors") if of is None else of
    verdict = "Converged after" if run.converged else "NOT converged after"
    title = f"{verdict} {len(run.updates):,} updates"
    if checks.choice("of", of, {"boundaries": False, "errors": True}):
        return _errors(style.labelled(ax, "updates", "misclassified rows", title), run)
    if len(names) != 2:
        raise InputError('of: boundaries need an X of two columns. Use of="errors".')
    return _boundaries(style.labelled(ax, names[0], names[1], title), run, X)


def _boundaries(ax: Axes, run: PerceptronRun, X: Array) -> Axes:
    y, last, keys = run.model.data.y, len(run.updates), style.class_keys(run.classes)
    for tint, rows in ((BLUE, y < 0), (ORANGE, y > 0)):
        style.marks(ax, X[rows, 0], X[rows, 1], tint, len(y))
    if len(used := X[run.counts > 0]) <= MOST_RINGS:
        ring = {"marker": "o", "markersize": 9, "fillstyle": "none", "markeredgewidth": 0.8}
        style.marks(ax, used[:, 0], used[:, 1], style.ink(), len(y), **ring)
        keys.append(style.key("updated on", style.ink(), **ring))

    earlier = np.unique(np.geomspace(1, max(last, 1), BOUNDARIES).round().astype(int))[:-1]
    shades = mpl.colormaps["viridis"](np.linspace(0.85, 0.15, len(earlier)))
    looks = [
        (int(step), tuple(shade), 1.1, "--") for step, shade in zip(earlier, shades, strict=True)
    ]
    for step, colour, width, dashes in [*looks, (last, style.ink(), 1.8, "-")]:
        plane = Plane(run.at(step).predictor, X, GRID_WORK / BOUNDARIES)
        plane.trace(ax, [0], colour, width, dashes)
        keys.append(style.key(f"step {step:,}", colour, linewidth=width, linestyle=dashes))
    plane.shade(ax)
    style.legend(ax, keys)
    return ax


def _errors(ax: Axes, run: PerceptronRun) -> Axes:
    y, last = run.model.data.y, len(run.updates)
    if last * len(y) <= EVERY_STEP_BELOW:
        steps, errors, shown = np.arange(last + 1), run.errors, "each iterate"
    else:
        steps, shown = np.unique(np.linspace(0, last, 40).astype(int)), "sampled iterates"
        errors = np.array([np.sum((run.at(int(k)).f >= 0) != (y > 0)) for k in steps])
    keys = ax.plot(steps, errors, color=BLUE, linewidth=0.8, label=shown)
    fewest = np.minimum.accumulate(errors)
    keys += ax.step(steps, fewest, color=ORANGE, linewidth=2, where="post", label="fewest so far")
    ax.set_ylim(bottom=0)
    ax.locator_params(integer=True)
    style.legend(ax, keys)
    return ax
