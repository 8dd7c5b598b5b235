"""The best intercepts for a given w. They need not be unique."""

from __future__ import annotations

import math

import numpy as np

from formulations.types import Array
from solvers.family.problem import Problem, Rows
from solvers.linalg.blocks import total


def shift_intervals(rows: Rows, u: Array, beta: Array) -> Array:
    """For each intercept, the least and the greatest shift under which β stays optimal.

    Where β is not quite optimal the two cross.
    """
    least, greatest = rows.terms.slopes(u, beta)
    intervals = np.zeros((len(rows.A), 2))
    if not rows.terms.has_entropy:
        for k, line in enumerate(rows.A):
            used = slice(None) if line.all() else line > 0
            share = line[used]
            intervals[k] = (least[used] / share).max(), (greatest[used] / share).min()
    return intervals


def b_interval(rows: Rows, u: Array, beta: Array, b: float) -> tuple[float, float]:
    """The values of the model's b that are as good as this one. The rows may be in blocks."""
    by_block = np.array(total(_listed_intervals, rows, u, beta))
    if by_block.size == 0:
        return b, b
    low, high = by_block[..., 0].max(axis=0), by_block[..., 1].min(axis=0)
    low, high = np.where(low < high, [low, high], 0).mean(axis=1)
    return b + min(float(low), 0.0), b + max(float(high), 0.0)


def _listed_intervals(rows: Rows, u: Array, beta: Array) -> list[Array]:
    return [shift_intervals(rows, u, beta)]


def central_intercepts(rows: Rows, u: Array, beta: Array) -> Array:
    """The middle of each interval, so that equal problems get equal answers."""
    ends = [[end for end in pair if math.isfinite(end)] for pair in shift_intervals(rows, u, beta)]
    return np.array([sum(finite) / max(len(finite), 1) for finite in ends], dtype=float)


def best_intercepts(problem: Problem, w: Array) -> Array:
    """The b that minimises the primal at w, by bisection on its slope, totals − Aβ(u).

    Where no b meets the hard constraints, this one balances their violations.
    """
    features, terms, A = problem.rows
    u, b = features.values(w), np.zeros(len(A))
    if not np.isfinite(u).all():
        return b
    strongest = problem.capacity if problem.capacity < math.inf else problem.beta_unit
    anchor, stiffness = np.zeros(len(u)), min(1e18 * float(strongest) / problem.unit, 1e200)
    reach = 2 * np.abs(terms.target - u).max() + terms.absolute.max() + 50 * problem.unit
    for k, line in enumerate(A):
        ends = []
        for tie in (-1, 1):  # the two ends of a flat stretch
            low, high = -reach, reach
            while low < (middle := (low + high) / 2) < high and high - low > 1e-17 * problem.unit:
                beta = terms.respond(u + middle * line, anchor, stiffness)[0]
                excess = line @ beta - problem.totals[k] + tie * 1e-13 * (line @ np.abs(beta))
                low, high = (middle, high) if excess > 0 or excess == 0 < tie else (low, middle)
            ends += [low] if abs(low) < 0.999 * reach else []
        b[k] = sum(ends) / max(len(ends), 1)
    return b
