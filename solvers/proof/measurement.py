"""The family's objective and gap at one point. At feasible primal and dual points,

    P − D = ‖ridge·w − Φᵀβ‖² / (2 ridge)  +  Σ [Lᵢ(uᵢ) + hᵢ(βᵢ) + βᵢuᵢ]

The first term is the representer residual and each bracket is one row's complementarity. All are
non-negative, so their sum has none of the cancellation of P − D, and says where a gap comes from.

Every sum runs down the first axis. So for a batch, which has a column for each problem, each
number here is an array.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from formulations.types import EPS, Array
from solvers.family.problem import Point, Problem, Rows
from solvers.linalg.blocks import each, total
from solvers.proof import feasible
from solvers.proof.certificate import Gap


class RowState(NamedTuple):
    """Per row: u, its rounding error, the bracket, and the distance outside a hard constraint."""

    u: Array
    noise: Array
    gaps: Array
    outside: Array
    loss: float
    gap_rounding: float


class Tally(NamedTuple):
    """The sums over the rows that the verdict needs."""

    combination: Array
    combination_size: float  # Σ|βᵢ|‖φᵢ‖
    loss: float
    brackets: float
    gap_rounding: float
    variance: float  # of the loss, from independent errors in u
    broken: int  # hard rows that fail by more than rounding


class Measurement:
    """The objective and the parts of the gap at a point whose β is within its ranges.

    u comes from the rows as the user gave them. Φᵀβ comes from the centred rows, where it is the
    same for a balanced β, and an offset costs it no digits.
    """

    def __init__(
        self,
        problem: Problem,
        centred: tuple[Problem, Array | None],
        point: Point,
        u: Array | None = None,
    ) -> None:
        self.problem, self.point, (self.centred, self.centre) = problem, point, centred
        w, b, beta = point
        self.state = each(_measure, problem.rows, w, b, beta, u)
        self.tally = total(_tally, self.centred.rows, self.state, beta)
        self.residual = problem.ridge * w - self.tally.combination
        self.is_stationary = not problem.ridge  # whether Φᵀβ = 0 was shown
        if problem.ridge:
            self.penalty = problem.ridge * problem.squared_norm(w) / 2
            self.representer = problem.squared_norm(self.residual) / (2 * problem.ridge)
        else:
            self.penalty, self.representer = 0.0, 0.0
        self.objective = self.penalty + problem.totals @ b + self.tally.loss

    def at(self, point: Point, u: Array) -> Measurement:
        return Measurement(self.problem, (self.centred, self.centre), point, u)

    @property
    def excess(self) -> Any:
        """P − D, which is unbounded unless the point is feasible."""
        excess = self.representer + self.tally.brackets
        return np.where(np.isfinite(excess) & (self.tally.broken == 0), excess, np.inf)

    @property
    def bound(self) -> Any:
        return np.where((excess := self.excess) < np.inf, self.objective - excess, -np.inf)

    def gap(self, zero: float = 0.0) -> Gap:
        return Gap.of(*map(float, (self.objective, self.bound, self.excess, self.rounding, zero)))

    @cached_property
    def rounding(self) -> Any:
        """The error in P and in P − D, with what is left of Aβ ≠ totals and of Φᵀβ ≠ 0."""
        problem, tally, (w, b, beta) = self.problem, self.tally, self.point
        summed = self.penalty + np.abs(problem.totals) @ np.abs(b) + tally.loss
        in_objective = EPS * summed + tally.variance**0.5
        centred_b = b if self.centre is None else b + self.centre @ w
        unbalanced = np.abs(feasible.imbalance(problem, beta)[0] * centred_b).sum(axis=0)
        return in_objective + tally.gap_rounding + unbalanced + self._representer_rounding()

    def _representer_rounding(self) -> Any:
        problem, residual = self.problem, self.residual
        if not problem.ridge:
            return abs(float(self.point.beta @ self.centred.rows.features.values(self.point.w)))
        if self.is_stationary:
            return 0.0
        if problem.has_kernel:
            return np.vecdot(np.abs(residual).T, problem.rows.features.rounding(residual).T) / 2
        error = EPS * self.tally.combination_size
        return float(error * (np.linalg.norm(residual) + error / 2) / problem.ridge)


def _measure(rows: Rows, w: Array, b: Array, beta: Array, u: Array | None) -> RowState:
    u = rows.values(w, b) if u is None else u
    noise = rows.noise(w, b)
    return RowState(u, noise, *rows.terms.measure(u, beta, noise))


def _tally(rows: Rows, state: RowState, beta: Array) -> Tally:
    return Tally(
        combination=rows.features.combine(beta),
        combination_size=np.vecdot(np.abs(beta).T, np.sqrt(np.abs(rows.features.diagonal)).T),
        loss=state.loss,
        brackets=state.gaps.sum(axis=0),
        gap_rounding=state.gap_rounding,
        variance=np.square(beta * state.noise).sum(axis=0),
        broken=(state.outside > state.noise).sum(axis=0),
    )
