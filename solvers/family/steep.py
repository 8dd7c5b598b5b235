"""Rows whose loss is so steep that they act as constraints.

Under a huge C or weight, or a tiny ν, a row that misses its kink by mere rounding costs more than
the whole objective. The optimum is that of the hard constraint, and an answer must clear it.
"""

from __future__ import annotations

import numpy as np

from formulations.types import Array
from solvers.family.problem import Point, Problem
from solvers.family.terms import LOWER, UPPER, Terms

STEEP = 10.0  # a bound on β, over Σ|β|: from 1 up, moving all of f is cheaper than the row's loss
CLEARANCE = 4.0  # roundings of u


def steep_rows(terms: Terms, spent: float) -> Array:
    """The rows with a finite slope that dwarfs `spent`, which is Σ|β|."""
    slope = np.maximum(terms.upper, -terms.lower)
    return np.asarray(terms.kinked & ~terms.hard & (slope > STEEP * spent))


def hardened(terms: Terms, spent: float) -> Terms:
    """The terms with the steep rows made constraints."""
    if not (steep := steep_rows(terms, spent)).any():
        return terms
    table = terms.table.copy()
    table[LOWER, steep & (terms.lower < 0)] = -np.inf
    table[UPPER, steep & (terms.upper > 0)] = np.inf
    return Terms(table)


def cleared(problem: Problem, point: Point, u: Array) -> Point | None:
    """The point with its steep rows just past their kinks, or None if no simple move does that.

    A ν form gives up a little of its margin, and any other classifier scales f up.
    """
    (w, b, beta), terms = point, problem.rows.terms
    side = np.sign(terms.upper) + np.sign(terms.lower)  # 0 if a row has a kink on either side
    steep = steep_rows(terms, float(np.abs(beta).sum())) & (side != 0)
    if not steep.any():
        return None
    short = steep * (side * (terms.target - u) + CLEARANCE * problem.rows.noise(w, b))
    if not short.max() > 0:
        return None
    if problem.totals.any():
        moves = [short.max(initial=0, where=group) for group in problem.rows.groups()]
        return Point(w, b + np.sign(problem.totals) * moves, beta)
    margin = (side * terms.target)[short > 0].min()
    if not short.max() < margin / 2:
        return None
    scale = margin / (margin - short.max())
    return Point(scale * w, scale * b, terms.clip(scale * beta))
