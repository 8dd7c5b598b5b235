"""Pictures of the proof."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from formulations.data import checks
from formulations.errors import InputError
from formulations.hard_margin import HardMargin
from formulations.program.margin_model import MarginModel
from formulations.types import Array
from marginkit.plot import style
from marginkit.plot.fits import mark_roles, trained
from marginkit.plot.style import BLUE, GREY, RED
from solvers.comparison import Comparison
from solvers.family.report import edge_of
from solvers.family.route import judged
from solvers.linalg.threads import using_threads
from solvers.proof.certificate import DUALITY_GAP
from solvers.results.solution import MarginSolution, Solution
from solvers.subject import ANSWER_PARTS, given_parts


def kkt(subject: Any, *, ax: Axes | None = None, tol: float = 1e-6, **answer: Any) -> Axes:
    """Each row's multiplier against its margin or residual, over the curve that KKT puts it on.

    Takes a solution, or like `check_kkt` a model with anybody's answer, judged at `tol`. Rows that
    keep the answer from its certificate are boxed in red.
    """
    solution = _as_solution(subject, answer, tol)
    model = trained("kkt", solution, MarginSolution)
    if not has_multipliers(solution):
        raise InputError(
            "The 0/1 problem is not convex, so it has no KKT picture. Use plot.boundary."
        )
    if not np.isfinite(solution.margins).all():
        raise InputError("The answer holds NaN or inf, so there is nothing to draw.")
    weight, z = model.row_weight, np.asarray(solution.margins)
    a = np.asarray(solution.alpha)
    a = np.asarray(solution.alpha_hat) - a if model.is_regression else a
    a = a / np.where(weight > 0, weight, 1.0)

    names = ("f(x) − y", "α̂ − α") if model.is_regression else ("y·f(x)", "α")
    per_weight = "" if np.isin(weight, (0, 1)).all() else ", per unit of weight"
    certificate = solution.certificate
    verdict = f"{'Certified' if certificate else 'NOT certified'}, gap {certificate.gap:.1e}"
    ax = style.labelled(ax, names[0], names[1] + per_weight, verdict)
    keys = mark_roles(ax, solution, z, a)
    if certificate.basis == DUALITY_GAP:  # a variant's rows follow another curve
        curve = _optimal_curve(solution, z[weight > 0], a)
        keys += ax.plot(*curve, color=GREY, linewidth=1.2, zorder=1, label="KKT")
    if len(rows := _violators(solution, z, a)):
        look = {"marker": "s", "markersize": 10, "markeredgewidth": 1.2, "fillstyle": "none"}
        label = f"breaks KKT ({len(rows):,})"
        style.marks(ax, z[rows], a[rows], RED, len(z), label=label, zorder=5, **look)
        keys.append(style.key(label, RED, **look))
    style.legend(ax, keys)
    return ax


def has_multipliers(solution: Solution) -> bool:
    return isinstance(solution.model, MarginModel)


def _as_solution(subject: Any, answer: dict[str, Any], tol: float) -> Any:
    for name in answer.keys() - set(ANSWER_PARTS):
        raise InputError(f"plot.kkt has no {name!r}. An answer has {', '.join(ANSWER_PARTS)}.")
    if isinstance(subject, MarginModel):
        if subject.loss.dual() is None:
            raise InputError("loss: it has no dual term to judge an answer by. Pass a solution.")
        with using_threads():
            return judged(
                subject, given_parts(**answer), checks.fraction("tol", tol, one_allowed=False)
            )
    if answer:
        raise InputError("An answer such as alpha= or w= goes with a model: pass the model.")
    return subject


def _optimal_curve(solution: MarginSolution, z: Array, a: Array) -> tuple[Array, Array]:
    """The graph of a = −C·loss′(z), which is upright where the loss has a kink."""
    model = solution.model
    term, edge = model.term, edge_of(model, solution.values)
    kinks = (-edge if model.is_regression else edge), edge
    first, last = style.padded(np.r_[z, kinks], 0.03)
    if term.is_smooth:
        grid = np.linspace(first, last, 800)
        slope = np.diff(model.loss(grid)) / np.diff(grid)
        return (grid[1:] + grid[:-1]) / 2, -model.C * slope
    bottom, top = style.padded(np.r_[a, 0])
    upper = model.C * term.upper if term.upper < np.inf else top
    lower = model.C * term.lower if term.lower > -np.inf else bottom
    start = first if term.upper < np.inf else kinks[0]
    return np.r_[start, np.repeat(kinks, 2), last], np.array([upper, upper, 0, 0, lower, lower])


def _violators(solution: MarginSolution, z: Array, a: Array) -> Array:
    """The rows that take more than an equal share of the gap allowed, or are not even feasible."""
    certificate, model = solution.certificate, solution.model
    at_fault, tol = np.zeros(len(z), dtype=bool), certificate.tol
    if not certificate.ok and certificate.row_gaps is not None:
        at_fault |= np.asarray(certificate.row_gaps) > tol / np.count_nonzero(model.data.weight)
    if certificate.basis == DUALITY_GAP and "dual_feasibility" in certificate.broken:
        allowed = np.clip(a, model.C * model.term.lower, model.C * model.term.upper)
        at_fault |= np.abs(a - allowed) > tol * np.abs(allowed).max()
    if isinstance(model, HardMargin) and "primal_feasibility" in certificate.broken:
        at_fault |= z < 1 - tol
    return np.flatnonzero(at_fault & (model.data.weight > 0))


def primal_dual(comparison: Comparison[Solution], of: str = "f", *, ax: Axes | None = None) -> Axes:
    """One side of a comparison against the other, row by row. Agreement is the diagonal.

    `of` is "f", "alpha" or "beta". Two right answers may differ in α, or in f by a constant.
    """
    style.require("primal_dual", comparison, Comparison, "what mk.compare returns")
    symbol = checks.choice("of", of, {"f": "f(x)", "alpha": "α", "beta": "β"})
    pair, (first, second) = (comparison.primal, comparison.dual), comparison.names
    x, y = (np.ravel(_by_row(solution, of)) for solution in pair)

    title = f"objective: {first} {pair[0].objective:.8g}, {second} {pair[1].objective:.8g}"
    ax = style.labelled(ax, f"{symbol}, {first}", f"{symbol}, {second}", title)
    ends = style.padded(np.r_[x, y], 0.03)
    keys = ax.plot(ends, ends, color=GREY, linewidth=1, zorder=1, label="equal")
    style.marks(ax, x, y, BLUE, len(x), alpha=0.7)
    largest = f"rows, at most {np.abs(x - y).max():.1e} apart"
    style.legend(ax, [style.key(largest, BLUE, marker="o"), *keys])
    return ax


def _by_row(solution: Solution, name: str) -> Array:
    values = getattr(solution, name, None)
    if values is None:
        raise InputError(f'of: these solutions have no {name}. Use of="f".')
    return np.asarray(values)
