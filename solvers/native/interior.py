"""A primal-dual interior-point method, for losses that are piecewise linear or quadratic.

Each βᵢ is one or two pieces x, with lower ≤ x ≤ upper and a quadratic cost. With s the distances
to the bounds and z their multipliers, the method follows the central path

    ridge·w = Φᵀβ,    Aβ = totals,    u + quadratic·x − target = z_lower − z_upper,    s·z = μ

down to μ = 0. Eliminating x and z leaves the system of `systems.py`, with every row in it. So a
step is dear, but their number hardly depends on C or on the scale of the features. Steps are
Mehrotra's predictor and corrector, with Gondzio's corrections for centrality.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from formulations.types import Array
from solvers.clock import Clock, OutOfTimeError
from solvers.family.problem import Point, Problem
from solvers.family.terms import Terms
from solvers.native.systems import System, Systems

MOST_STEPS = 80
PATIENCE = 6  # steps in which μ must fall by a fifth
TO_BOUNDARY = 0.995  # the share of the way that a step may go
MOST_CORRECTIONS = 2


class Pieces(NamedTuple):
    """The dual's variables. A row with a kink at β = 0 has one on each side of it."""

    row: Array
    lower: Array
    upper: Array
    target: Array
    quadratic: Array
    sign: Array  # ∂s/∂x: a line for the lower bounds and one for the upper, 0 where there is none

    @classmethod
    def of(cls, terms: Terms) -> Pieces:
        lower, upper, kinked = terms.lower, terms.upper, terms.absolute > 0
        whole = np.flatnonzero(~kinked & (lower < upper))
        below, above = np.flatnonzero(kinked & (lower < 0)), np.flatnonzero(kinked & (upper > 0))
        row = np.concatenate([whole, below, above])
        side = np.repeat([0, -1, 1], [len(whole), len(below), len(above)])
        lower, upper = np.where(side > 0, 0, lower[row]), np.where(side < 0, 0, upper[row])
        target = terms.target[row] - side * terms.absolute[row]
        sign = np.isfinite([lower, upper]) * [[1.0], [-1.0]]
        return cls(row, lower, upper, target, terms.quadratic[row], sign)


class Iterate(NamedTuple):
    """A point, or a step from one. Where there is no bound, s stays 1 and z stays 0."""

    w: Array
    b: Array
    x: Array
    s: Array
    z: Array

    def plus(self, length: float, step: Iterate) -> Iterate:
        return Iterate(*(value + length * change for value, change in zip(self, step, strict=True)))


class Linearised(NamedTuple):
    """The conditions at an iterate, with their system factored."""

    system: System
    g_w: Array
    g_b: Array
    slope: Array  # target − u − quadratic·x
    rate: Array  # −∂x/∂u
    row_rate: Array  # −∂β/∂u


def approach(problem: Problem, aim: float, clock: Clock, memory: float) -> tuple[Point, float]:
    """The best point on the way to a relative gap of `aim`, and its gap. No β is on a bound."""
    rows, systems = problem.rows, Systems(problem, memory, clock)
    pieces = Pieces.of(rows.terms)
    now, products = _start(problem, pieces), []
    best, least = Point(now.w, now.b, np.zeros(rows.features.n)), math.inf
    for _ in range(MOST_STEPS):
        point = Point(now.w, now.b, np.bincount(pieces.row, now.x, rows.features.n))
        u = rows.values(now.w, now.b)
        products.append(float(np.vdot(now.s, now.z)))
        gap = _relative_gap(problem, point, u, products[-1])
        if gap < least:
            best, least = point, gap
        clock.show_gap(gap, aim)
        stuck = len(products) > PATIENCE and not products[-1] < 0.8 * products[-1 - PATIENCE]
        if not gap > aim or stuck or clock.expired:
            break
        try:
            now = _stepped(pieces, now, _linearised(problem, pieces, systems, now, u, point.beta))
        except (OutOfTimeError, FloatingPointError):
            break
        clock.steps += 1
    return best, least


def _relative_gap(problem: Problem, point: Point, u: Array, products: float) -> float:
    gap, loss = problem.rows.terms.estimate(u, point.beta)
    penalty = problem.ridge * problem.squared_norm(point.w) / 2
    return max(gap, products) / problem.scale(penalty + float(problem.totals @ point.b) + loss)


def _start(problem: Problem, pieces: Pieces) -> Iterate:
    """w = 0, with x well inside its bounds and all the products s·z alike."""
    size = problem.capacity if problem.capacity < math.inf else 100 * problem.beta_unit
    inset = np.minimum(
        (pieces.upper - pieces.lower) / 2, size * problem.rows.terms.weight[pieces.row]
    )
    x = np.clip(0.0, pieces.lower + inset, pieces.upper - inset)
    s = np.where(pieces.sign != 0, [x - pieces.lower, pieces.upper - x], 1.0)
    z = np.abs(pieces.sign) * (problem.unit + np.abs(pieces.target)) * inset / s
    return Iterate(np.zeros(problem.size), np.zeros(len(problem.totals)), x, s, z)


def _linearised(
    problem: Problem, pieces: Pieces, systems: Systems, now: Iterate, u: Array, beta: Array
) -> Linearised:
    features, _, A = problem.rows
    typical = max(np.abs(beta).max(), problem.beta_unit) / problem.unit
    # The last term is a proximal one, which keeps an equality's rate finite.
    rate = 1 / (pieces.quadratic + (now.z / now.s).sum(axis=0) + 1e-10 / typical)
    row_rate = np.bincount(pieces.row, rate, len(u))
    system = systems.factored(problem.rows, row_rate, 1e-12 * typical)
    g_w, g_b = problem.ridge * now.w - features.combine(beta), problem.totals - A @ beta
    slope = pieces.target - u[pieces.row] - pieces.quadratic * now.x
    return Linearised(system, g_w, g_b, slope, rate, row_rate)


def _stepped(pieces: Pieces, now: Iterate, at: Linearised) -> Iterate:
    """Predict how far μ can fall, and correct the step for that μ and for its own curvature."""
    bounded, products = np.abs(pieces.sign), np.vdot(now.s, now.z)
    step = _direction(pieces, now, at, np.zeros_like(now.s))
    reached = now.plus(_longest(now, step), step)
    mu = (np.vdot(reached.s, reached.z) / products) ** 3 * products / bounded.sum()
    wanted = mu * bounded - step.s * step.z
    step = _direction(pieces, now, at, wanted)
    length = _longest(now, step)
    for _ in range(MOST_CORRECTIONS):
        wanted = wanted + bounded * _centring(now.plus(min(1.0, 1.5 * length + 0.1), step), mu)
        corrected = _direction(pieces, now, at, wanted)
        if not (longer := _longest(now, corrected)) > 1.01 * length:
            break
        step, length = corrected, longer
    return now.plus(TO_BOUNDARY * length, step)


def _centring(trial: Iterate, mu: float) -> Array:
    """The changes that would bring the products s·z within a factor of 10 of μ."""
    products = trial.s * trial.z
    return np.asarray(np.maximum(np.clip(products, mu / 10, 10 * mu) - products, -10 * mu))


def _direction(pieces: Pieces, now: Iterate, at: Linearised, products: Array) -> Iterate:
    """Newton's step towards s·z = `products`."""
    r = at.slope + (pieces.sign * products / now.s).sum(axis=0)
    share = at.rate / at.row_rate[pieces.row]
    row_r = np.bincount(pieces.row, share * r, len(at.row_rate))
    dw, db, d_beta = at.system.solve(at.g_w, at.g_b, row_r)
    assert d_beta is not None
    dx = share * d_beta[pieces.row] + at.rate * (r - row_r[pieces.row])
    ds = pieces.sign * dx
    return Iterate(dw, db, dx, ds, (products - now.z * ds) / now.s - now.z)


def _longest(now: Iterate, step: Iterate) -> float:
    """The length, up to 1, at which some s or z reaches 0."""
    return 1 / max(1.0, -(step.s / now.s).min(), -(step.z / (now.z + 1e-300)).min())
