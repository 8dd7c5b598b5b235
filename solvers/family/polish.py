"""The active-set polish, which turns a nearly optimal point into an exact one.

It guesses which rows sit at a bound, fixes them there exactly, solves the optimality conditions of
the others as equations, and repeats until the guess stands. This is where exact zeros come from.
"""

from __future__ import annotations

import math

import numpy as np
import scipy.sparse as sp

from formulations.types import EPS, Array
from solvers.clock import Clock, OutOfTimeError
from solvers.family.intercept import central_intercepts
from solvers.family.problem import L1_ROWS, Point, Problem
from solvers.family.terms import snap
from solvers.native.systems import Systems
from solvers.proof.feasible import balanced

MOST_GUESSES = 12
MOST_REFINEMENTS = 6


def polish(
    problem: Problem,
    point: Point,
    memory: float,
    clock: Clock,
    budget: float = math.inf,
    guesses: int = MOST_GUESSES,
) -> Point | None:
    """The exact solution near `point`, or None if the guesses do not settle in time.

    `budget` bounds the cost of each factorisation.
    """
    rows, terms = problem.rows, problem.rows.terms
    systems = Systems(problem, memory, clock)
    w, b, beta = point._replace(beta=terms.clip(point.beta))
    size = _size(problem, beta)
    u, guess = rows.values(w, b), None
    for _ in range(guesses):
        response, rate = terms.respond(u, beta, size / problem.unit)
        free, previous = rate > 0, guess
        guess = np.where(free, np.inf * np.sign(response * terms.absolute + 1e-300), response)
        if previous is not None and np.array_equal(guess, previous) and not terms.has_entropy:
            break
        cost = min(systems.costs(rows, int(np.count_nonzero(free)))[:2])
        if cost > budget or cost == math.inf or clock.expired:
            return None
        before = u
        try:
            w, b, beta = _solve_guess(problem, systems, Point(w, b, beta), response, rate, size)
        except (OutOfTimeError, FloatingPointError):
            return None
        u = rows.values(w, b)
        if not np.isfinite(u).all():
            return None
        if terms.has_entropy and np.abs(u - before).max() < 1e-9 * problem.unit:
            break
    else:
        return None
    return Point(w, b, _snapped(problem, beta, size))


def snapped_to_bounds(problem: Problem, point: Point) -> Point:
    """The polish's first guess alone: exact zeros and bounds, with the free rows as they were."""
    terms, u = problem.rows.terms, problem.rows.values(point.w, point.b)
    beta = terms.clip(point.beta)
    response, rate = terms.respond(u, beta, _size(problem, beta) / problem.unit)
    return point._replace(beta=balanced(problem, np.where(rate > 0, beta, response)))


def _size(problem: Problem, beta: Array) -> float:
    return max(float((np.abs(beta) * problem.rows.terms.softness).max()), problem.beta_unit)


def _solve_guess(
    problem: Problem, systems: Systems, point: Point, response: Array, rate: Array, size: float
) -> Point:
    """Solve for the free rows by a slightly regularised factorisation, then refine.

    The regularisation makes redundant rows harmless: their β stays where it was.
    """
    rows, (features, terms, A) = problem.rows, problem.rows
    w, b, _ = point
    smooth, free = terms.entropy != 0, rate > 0
    beta = np.where(free & ~smooth, point.beta, response)
    sigma = 1e6 * max(size / problem.unit, problem.ridge / problem.radius_squared)
    steep = sigma * terms.weight / (1 + sigma * terms.weight * terms.quadratic)
    system = systems.build(rows, np.where(smooth, rate, steep * free), 1e-13 * sigma, exact=True)
    aim = terms.target - terms.absolute * np.sign(response) + _clearance(problem, point, response)
    last = math.inf
    for _ in range(1 if terms.has_entropy else MOST_REFINEMENTS):
        if problem.has_kernel and problem.ridge:
            w = beta / problem.ridge
        r = (aim - terms.quadratic * beta - rows.values(w, b)) * (free & ~smooth)
        if terms.has_entropy and problem.has_kernel:
            r += (rows.values(point.w, b) - rows.values(w, b)) * smooth
        g_b = problem.totals - A @ beta
        g_b[~(A * free).any(axis=1)] = 0  # no row can mend it: the next guess must
        dw, db, d_beta = system.solve(problem.ridge * w - features.combine(beta), g_b, r)
        assert d_beta is not None
        w, b, beta = w + dw, b + db, beta + d_beta
        moved = np.abs(d_beta).max() / size + np.abs(r).max() / problem.unit
        if moved < 1e-13 or moved > last / 2:
            break
        last = moved
    return Point(w, b, beta)


def _clearance(problem: Problem, point: Point, beta: Array) -> Array:
    """How far past its kink to aim a row whose loss is so steep that rounding would cost."""
    terms, noise = problem.rows.terms, problem.rows.noise(point.w, point.b)
    steepness = np.where(beta > 0, terms.upper, -terms.lower)
    objective_size = np.abs(beta).sum() * problem.unit
    with np.errstate(invalid="ignore"):
        costly = terms.kinked & ~terms.hard & (steepness * noise > 1e-11 * objective_size)
    return np.asarray(4 * noise * np.sign(beta) * (costly & (np.abs(beta) < steepness / 8)))


def _snapped(problem: Problem, beta: Array, size: float) -> Array:
    """β with the entries that are within rounding of a bound or a kink put on it."""
    terms = problem.rows.terms
    near = 1e3 * EPS * size * np.minimum(terms.weight, 1) * (terms.entropy == 0)
    beta = terms.clip(beta)
    for stop in (terms.lower, terms.upper, 0.0):
        beta = np.where(np.abs(beta - stop) <= near, stop, beta)
    return beta


def finalised(problem: Problem, point: Point) -> Point:
    """The point in its final form: w exactly within its bounds, and b central if it is free."""
    rows, terms = problem.rows, problem.rows.terms
    w, b, beta = point
    if problem.has_kernel and problem.ridge:
        beta = terms.clip(beta)
        w = beta / problem.ridge
    if (l1_rows := problem.sections.get(L1_ROWS)) is not None:
        inside = np.abs(beta[l1_rows]) < terms.upper[l1_rows]
        w = np.where(inside | (w * beta[l1_rows] > 0), 0.0, w)
    if problem.bounds is not None:
        w = np.clip(w, *problem.bounds)
        held = _held_by_a_bound(problem, beta)
        for bound in problem.bounds:
            apart = np.abs(w - bound)
            w = np.where(
                (apart <= 1e-13 * np.abs(w).max()) | np.isclose(held, bound, rtol=1e-12, atol=0),
                bound,
                w,
            )
    snap(terms.table, exact := beta.copy())
    pinned = rows.A @ terms.is_free(exact) > 0
    if not pinned.all():
        b = b + ~pinned * central_intercepts(rows, rows.values(w, b), exact)
    return Point(w, b, beta)


def _held_by_a_bound(problem: Problem, beta: Array) -> Array:
    """The value of each wⱼ that a bound with a non-zero multiplier fixes, and NaN elsewhere."""
    features, terms, A = problem.rows
    rows = np.flatnonzero(terms.hard & (beta != 0) & ~A.any(axis=0))
    rows = rows[rows >= problem.data_rows.stop]
    active, held = sp.csr_array(features.matrix[rows]), np.full(features.size, np.nan)
    single = np.flatnonzero(np.diff(active.indptr) == 1)
    rows, entries = rows[single], active.indptr[single]
    value = terms.target[rows] - terms.absolute[rows] * np.sign(beta[rows])
    held[active.indices[entries]] = value / active.data[entries]
    return held
