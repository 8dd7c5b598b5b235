"""A primal-dual interior-point method, for losses that are piecewise linear or quadratic.

With the ranges of β under the barrier of `barrier.py`, the method follows the central path

    ridge·w = Φᵀβ,    Aβ = totals,    h′(β) + u = lower price − upper price,    slack · price = μ

down to μ = 0. Eliminating the slacks and prices leaves the system of `systems.py`, with every row
in it. So a step is dear, but their number hardly depends on C or on the scale of the features.
"""

from __future__ import annotations

import math

import numpy as np

from formulations.types import Array
from solvers.clock import Clock, OutOfTimeError
from solvers.family.problem import Point, Problem
from solvers.native.barrier import Barrier, take_step
from solvers.native.systems import Systems

MOST_STEPS = 80
PATIENCE = 6  # steps in which μ must fall by a fifth


def approach(problem: Problem, aim: float, clock: Clock, memory: float) -> tuple[Point, float]:
    """The best point on the way to a relative gap of `aim`, and its gap. No β is on a bound."""
    rows, systems = problem.rows, Systems(problem, memory, clock)
    barrier, products = _start(problem), []
    point = Point(
        np.zeros(problem.size), np.zeros(len(problem.totals)), barrier.values(barrier.now)
    )
    best, least = point, math.inf
    for _ in range(MOST_STEPS):
        u = rows.values(point.w, point.b)
        products.append(barrier.now.complementarity)
        gap = _relative_gap(problem, point, u, products[-1])
        if gap < least:
            best, least = point, gap
        clock.show_gap(gap, aim)
        stuck = len(products) > PATIENCE and not products[-1] < 0.8 * products[-1 - PATIENCE]
        at_rounding = products[-1] < 1e-20 * products[0]
        if not gap > aim or stuck or at_rounding or clock.expired:
            break
        try:
            point = _stepped(problem, systems, barrier, point, u)
        except (OutOfTimeError, FloatingPointError):
            break
        clock.steps += 1
    return best, least


def _relative_gap(problem: Problem, point: Point, u: Array, products: float) -> float:
    gap, loss = problem.rows.terms.estimate(u, point.beta)
    penalty = problem.ridge * problem.squared_norm(point.w) / 2
    return max(gap, products) / problem.scale(penalty + float(problem.totals @ point.b) + loss)


def _start(problem: Problem) -> Barrier:
    """β well inside its bounds, with prices about as large as each row's error at w = 0."""
    terms = problem.rows.terms
    size = problem.capacity if problem.capacity < math.inf else 100 * problem.beta_unit
    sizes = np.minimum((terms.upper - terms.lower) / 2, size * terms.weight)
    errors = problem.unit + np.abs(terms.target) + terms.absolute
    return Barrier(terms, sizes, errors * sizes, np.full(len(sizes), problem.unit))


def _stepped(problem: Problem, systems: Systems, barrier: Barrier, point: Point, u: Array) -> Point:
    (features, _, A), (w, b, beta) = problem.rows, point
    typical = max(np.abs(beta).max(), problem.beta_unit) / problem.unit
    system = systems.factored(problem.rows, barrier.linearise(), 1e-12 * typical)
    g_w, g_b = problem.ridge * w - features.combine(beta), problem.totals - A @ beta

    def solve(forces: list[Array]) -> tuple[list[Array], Array]:
        dw, db, d_beta = system.solve(g_w, g_b, forces[0])
        assert d_beta is not None
        return [d_beta], np.concatenate([dw, db])

    _, move = take_step([barrier], [barrier.gradient(barrier.now, u)], solve)
    return Point(w + move[: len(w)], b + move[len(w) :], barrier.values(barrier.now))
