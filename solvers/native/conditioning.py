"""Forms of a problem that have its optimum, and numbers that the methods' thresholds suit."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from solvers.family.problem import Point, Problem, Rows
from solvers.family.terms import TARGET, Terms

FAR = 100.0  # units from the median, beyond which a target is clipped
UNIT_ERROR = 1e3  # by which a ν form's unit may be too large


def about_median_target(problem: Problem) -> tuple[Problem, float]:
    """The problem with a far median taken from its targets, and that: b there is b − it here."""
    if not isinstance(problem.rows, Rows) or len(problem.totals) == 0:
        return problem, 0.0
    _, terms, A = problem.rows
    target = terms.target[problem.data_rows]
    middle = float(np.median(target[:: max(1, len(target) // 64)]))
    if not abs(middle) > FAR * problem.unit:
        return problem, 0.0
    table = terms.table.copy()
    table[TARGET] -= middle * A.sum(axis=0)
    return problem.with_terms(Terms(table)), middle


def with_targets_clipped(problem: Problem) -> Problem:
    """The problem with far targets clipped, where the loss is linear out there.

    That takes a constant from the objective, as long as f stays clear of them: see `reaches`.
    """
    if not isinstance(problem.rows, Rows):
        return problem
    terms, reach = problem.rows.terms, FAR * problem.unit
    target = terms.target[problem.data_rows]
    if not np.ptp(target) > 2 * reach:
        return problem
    data = terms.take(np.arange(len(target)))
    middle, reach = np.median(target[data.weight > 0]), reach + data.absolute
    linear = np.isfinite(data.upper - data.lower) & (data.entropy == 0)
    table = terms.table.copy()
    nearer = np.where(linear, np.clip(target, middle - reach, middle + reach), target)
    table[TARGET, problem.data_rows] = nearer
    return problem if np.array_equal(nearer, target) else problem.with_terms(Terms(table))


def reaches(clipped: Problem, problem: Problem, point: Point) -> bool:
    """Whether f has come to a target that was clipped, so that the two problems differ."""
    terms = problem.rows.terms
    beyond = terms.target - clipped.rows.terms.target
    bound = np.where(beyond > 0, terms.upper, terms.lower)
    return not np.allclose(point.beta[beyond != 0], bound[beyond != 0], rtol=1e-3, atol=0)


def in_found_unit(problem: Problem, point: Point) -> Problem | None:
    """A ν classifier in the unit of the margin that it has found, if that is far below its own.

    The margin is a variable. Where the classes nearly meet, the data's size says nothing of it.
    """
    if not problem.has_free_margin:
        return None
    margin = problem.squared_norm(point.w) / np.abs(problem.totals).sum()
    noise = float(np.median(problem.rows.noise(point.w, point.b)))
    if not 1e3 * noise < margin < problem.unit / UNIT_ERROR:
        return None
    return replace(problem, unit=max(margin, problem.unit / UNIT_ERROR**2))
