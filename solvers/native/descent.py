"""Newton steps with a line search, on the smoothed primal of one round."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from formulations.family import Problem, Rows
from formulations.types import EPS, Array
from solvers.clock import Clock, OutOfTimeError
from solvers.linalg.blocks import each, total, view
from solvers.native import newton_rows as on_rows
from solvers.native.newton_rows import State
from solvers.native.systems import OverFeatures, System, Systems

MOST_STEPS = 200


@dataclass
class Setting:
    """What stays the same through a run. `kept` is a Hessian that smooth losses use again."""

    problem: Problem
    systems: Systems
    clock: Clock
    smooth: bool
    kept: System | None = None
    last_step: float = math.inf  # by the clock's count
    scale: float = math.inf  # of the objective

    @property
    def spent(self) -> bool:
        return self.clock.expired or self.clock.steps >= self.last_step


class Descent:
    """Minimises over (w, b) at a fixed anchor, on some rows. The others' β stays as it is.

    `dw` and `db` are the whole move, and `g_w` and `g_b` the gradient.
    """

    def __init__(
        self,
        setting: Setting,
        rows: Rows,
        bare: Rows,
        state: State,
        stiffness: float,
        g_w: Array,
        g_b: Array,
    ) -> None:
        self.setting, self.problem, self.rows, self.state = setting, setting.problem, rows, state
        self.bare = bare  # see `Problem.bare`
        self.stiffness, self.g_w, self.g_b = stiffness, g_w, g_b
        self.dw, self.db = np.zeros(len(g_w)), np.zeros(len(g_b))
        self.slack = 0.0  # the error that this round tolerates
        self.gain = 0.0  # about how far the objective has fallen
        self.strayed = False

    def run(self, negligible: float, exactly: bool, leash: float = math.inf) -> float:
        """Step until the gain is small beside the anchor's move, or u has moved by `leash`.

        `exactly` also asks for w = Φᵀβ, as the certificate does. Returns about what is left.
        """
        setting, decrement, least = self.setting, math.inf, math.inf
        self.slack = negligible
        for _ in range(MOST_STEPS):
            if (residual := self._residual()) <= negligible:
                return residual
            try:
                setting.clock.stop_if_expired()
                system = setting.kept or setting.systems.build(
                    self.rows, view(on_rows.rate, self.state), 1e-7 * self.stiffness
                )
                dw, db, _ = system.solve(self.g_w, self.g_b)
            except OutOfTimeError:
                break
            previous, (decrement, length, moved) = decrement, self.step(dw, db, leash)
            if not decrement > 0:
                return 0.0

            near = abs(length - 1) < 0.3
            reusable = setting.smooth and isinstance(system, OverFeatures)
            setting.kept = system if reusable and near and decrement < previous / 20 else None
            self.slack = max(negligible, 0.0 if exactly else 0.01 * moved / self.stiffness)
            if self.strayed or setting.spent:
                break
            if decrement <= (self.slack if near else 1e-14 * negligible):
                if not exactly or residual == math.inf:
                    return decrement / 10
                if residual > least / 2:  # with no ridge, the polish may yet remove it
                    return residual if self.problem.ridge else decrement / 10
                least = residual
        return decrement

    def step(self, dw: Array, db: Array, leash: float = math.inf) -> tuple[float, float, float]:
        """Go to the minimum along a direction. Gives its decrement, the length, and β's move."""
        du = each(on_rows.direction, self.rows, dw, db)
        seen = du - db @ self.rows.A if self.problem.has_kernel else dw  # δw, to pair with a w
        decrement = -float(self.g_w @ seen + self.g_b @ db)
        if not decrement > 0:
            return 0.0, 0.0, 0.0
        curvature = self.problem.ridge * max(float(dw @ seen), 0.0)
        length, trial = self._search(du, decrement, curvature, leash)
        self.gain += length * decrement / 2
        return decrement, length, self._accept(trial, length * dw, length * db)

    def _residual(self) -> float:
        """A bound on the gradient's part of the duality gap, where one is cheap."""
        problem = self.problem
        if problem.has_kernel or not (problem.ridge or problem.l1):
            return math.inf
        imbalance = np.abs(self.g_b).sum()
        balancing = imbalance * problem.radius_squared**0.5
        # Under a small C the rows that take up an imbalance hardly move w, but are off their kinks.
        off_kink = imbalance * (imbalance / problem.capacity) * problem.unit / 2
        if not problem.ridge:
            # The checker shrinks β until Φᵀβ is within the L1 weight, and the bound with it.
            shrunk = self.setting.scale * (np.abs(self.g_w).max() + balancing) / problem.l1
            return float(max(shrunk, off_kink))
        in_w = (math.sqrt(self.g_w @ self.g_w) + balancing) ** 2 / (2 * problem.ridge)
        return float(max(in_w, off_kink))

    def _search(
        self, du: Array, decrement: float, curvature: float, leash: float
    ) -> tuple[float, State]:
        """The minimum along the line, by Newton's method on its slope within a bracket."""
        longest = math.inf
        if leash < math.inf:
            squares, count = total(on_rows.squares, du)
            longest = leash / math.sqrt(squares / count or EPS)
        low, high, length, last = 0.0, math.inf, min(1.0, longest), math.inf
        for _ in range(60):
            trial = each(on_rows.advanced, self.bare, self.state, du, length, self.stiffness)
            pull, bend = total(on_rows.line_sums, self.state, trial, du)
            slope = length * curvature - pull - decrement
            self.strayed = length >= longest and slope < 0
            # Past the minimum, a gentle slope that no longer bends may have climbed a long way.
            close = abs(slope) <= 0.1 * decrement and slope <= length * (curvature + bend) / 4
            if close or self.strayed or high - low < 1e-3 * low:
                return length, trial
            low, high = (length, high) if slope < 0 else (low, length)
            guess = length - slope / (curvature + bend or EPS)
            if not (low < guess < high and abs(slope) < last / 3):
                guess = 4 * low if high == math.inf else math.sqrt(low * high) or high / 8
            length, last = min(guess, longest), abs(slope)
        return 0.0, self.state

    def _accept(self, trial: State, dw: Array, db: Array) -> float:
        combination, sums, moved = total(on_rows.changes, self.rows, self.state, trial)
        self.g_w, self.g_b = self.g_w + self.problem.ridge * dw - combination, self.g_b - sums
        self.dw, self.db, self.state = self.dw + dw, self.db + db, trial
        self.setting.clock.steps += 1
        return moved
