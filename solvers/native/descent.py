"""Newton's method with an exact line search, on the smoothed primal of one round."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from formulations.types import EPS, Array
from solvers.clock import OutOfTimeError
from solvers.family.problem import Problem, Rows
from solvers.linalg.blocks import each, total, view
from solvers.native import newton_rows as on_rows
from solvers.native.newton_rows import State
from solvers.native.systems import OverFeatures, System, Systems

MOST_STEPS = 200


class Goal(NamedTuple):
    """When a minimisation may end."""

    tolerance: float  # in the objective
    scale: float  # of the objective
    stationary: bool = False  # w = Φᵀβ is wanted too, as the certificate needs
    most_work: float = math.inf  # by the count that `Systems` keeps
    last_step: float = math.inf  # by the clock's count

    def is_out_of_reach(self, systems: Systems) -> bool:
        clock = systems.clock
        return clock.expired or clock.steps >= self.last_step or systems.work > self.most_work


class Subproblem(NamedTuple):
    """The primal over (w, b), smoothed by `sigma`, on some rows. The others' β stays as it is."""

    problem: Problem
    systems: Systems
    rows: Rows
    bare: Rows  # see `Problem.featureless`
    sigma: float
    smooth: bool  # the loss has no kinks, so a Hessian stays useful for several steps
    trust_radius: float = math.inf  # the root mean square by which one step may move u


class Descent(NamedTuple):
    """Where a minimisation stands: the rows' state, the gradient, and the whole move so far."""

    state: State
    g_w: Array
    g_b: Array
    dw: Array
    db: Array
    hessian: System | None = None  # that the next step may use again
    gain: float = 0.0  # about how far the objective has fallen
    left: float = math.inf  # about how far it can still fall
    allowed: float = 0.0  # the error that this round tolerates
    at_boundary: bool = False  # of the trust region

    @classmethod
    def at(cls, state: State, g_w: Array, g_b: Array, hessian: System | None) -> Descent:
        return cls(state, g_w, g_b, np.zeros(len(g_w)), np.zeros(len(g_b)), hessian)


class Step(NamedTuple):
    decrement: float  # Newton's, squared: minus the slope at the start of the line
    length: float = 0.0
    multiplier_move: float = 0.0  # Σ(β − centre)² / weight


def minimised(sub: Subproblem, descent: Descent, goal: Goal) -> Descent:
    """Step until the gain is small beside the multipliers' move, or the trust region ends."""
    clock, decrement, least = sub.systems.clock, math.inf, math.inf
    descent = descent._replace(allowed=goal.tolerance)
    for _ in range(MOST_STEPS):
        if (residual := _residual(sub.problem, descent, goal.scale)) <= goal.tolerance:
            return descent._replace(left=residual)
        try:
            clock.stop_if_expired()
            system = descent.hessian or sub.systems.build(
                sub.rows, view(on_rows.rate, descent.state), 1e-7 * sub.sigma
            )
            dw, db, _ = system.solve(descent.g_w, descent.g_b)
        except OutOfTimeError:
            break
        descent, step = along(sub, descent, dw, db)
        if not step.decrement > 0:
            return descent._replace(left=0.0)

        full_step, fast = abs(step.length - 1) < 0.3, step.decrement < decrement / 20
        reusable = sub.smooth and isinstance(system, OverFeatures) and full_step and fast
        inexact = 0.0 if goal.stationary else 0.01 * step.multiplier_move / sub.sigma
        decrement, allowed = step.decrement, max(goal.tolerance, inexact)
        descent = descent._replace(hessian=system if reusable else None, allowed=allowed)
        if descent.at_boundary or goal.is_out_of_reach(sub.systems):
            break
        if decrement <= (allowed if full_step else 1e-14 * goal.tolerance):
            if not goal.stationary or residual == math.inf:
                return descent._replace(left=decrement / 10)
            if residual > least / 2:  # with no ridge, the polish may yet remove it
                return descent._replace(left=residual if sub.problem.ridge else decrement / 10)
            least = residual
    return descent._replace(left=decrement)


def along(sub: Subproblem, descent: Descent, dw: Array, db: Array) -> tuple[Descent, Step]:
    """Go to the minimum along a direction."""
    problem, (state, g_w, g_b) = sub.problem, descent[:3]
    du = each(on_rows.direction, sub.rows, dw, db)
    paired = du - db @ sub.rows.A if problem.has_kernel else dw  # K·δw, or δw itself
    decrement = -float(g_w @ paired + g_b @ db)
    if not decrement > 0:
        return descent, Step(0.0)
    curvature = problem.ridge * max(float(dw @ paired), 0.0)
    length, trial, at_boundary = _line_search(sub, state, du, decrement, curvature)
    combination, sums, multiplier_move = total(on_rows.changes, sub.rows, state, trial)
    dw, db = length * dw, length * db
    sub.systems.clock.steps += 1
    moved = descent._replace(
        state=trial,
        g_w=g_w + problem.ridge * dw - combination,
        g_b=g_b - sums,
        dw=descent.dw + dw,
        db=descent.db + db,
        gain=descent.gain + length * decrement / 2,
        at_boundary=at_boundary,
    )
    return moved, Step(decrement, length, multiplier_move)


def _line_search(
    sub: Subproblem, state: State, du: Array, decrement: float, curvature: float
) -> tuple[float, State, bool]:
    """Newton's method on the slope, within a bracket. Also says if the trust region ended it."""
    longest = math.inf
    if sub.trust_radius < math.inf:
        squares, count = total(on_rows.squares, du)
        longest = sub.trust_radius / math.sqrt(squares / count or EPS)
    low, high, length, last = 0.0, math.inf, min(1.0, longest), math.inf
    for _ in range(60):
        trial = each(on_rows.advanced, sub.bare, state, du, length, sub.sigma)
        loss_slope, loss_curvature = total(on_rows.line_sums, state, trial, du)
        slope, bend = length * curvature - loss_slope - decrement, curvature + loss_curvature
        at_boundary = length >= longest and slope < 0
        # Past the minimum, a gentle slope that no longer bends may have climbed a long way.
        close = abs(slope) <= 0.1 * decrement and slope <= length * bend / 4
        if close or at_boundary or high - low < 1e-3 * low:
            return length, trial, at_boundary
        low, high = (length, high) if slope < 0 else (low, length)
        guess = length - slope / (bend or EPS)
        if not (low < guess < high and abs(slope) < last / 3):
            guess = 4 * low if high == math.inf else math.sqrt(low * high) or high / 8
        length, last = min(guess, longest), abs(slope)
    return 0.0, state, False


def _residual(problem: Problem, descent: Descent, scale: float) -> float:
    """A bound on the gradient's part of the duality gap, where one is cheap."""
    if problem.has_kernel or not (problem.ridge or problem.l1):
        return math.inf
    g_w, imbalance = descent.g_w, np.abs(descent.g_b).sum()
    balancing = imbalance * problem.radius_squared**0.5
    # Under a small C the rows that take up an imbalance hardly move w, but are off their kinks.
    off_kink = imbalance * (imbalance / problem.capacity) * problem.unit / 2
    if not problem.ridge:
        # The checker shrinks β until Φᵀβ is within the L1 weight, and the bound with it.
        return float(max(scale * (np.abs(g_w).max() + balancing) / problem.l1, off_kink))
    in_w = (math.sqrt(g_w @ g_w) + balancing) ** 2 / (2 * problem.ridge)
    return float(max(in_w, off_kink))
