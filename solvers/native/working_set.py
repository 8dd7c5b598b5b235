"""Decomposition of the dual under a kernel, with no n x n matrix.

A sweep drops rows as it goes, and may compute K in float32. Between sweeps u is computed in
float64 on all rows, which corrects both shortcuts, and is the pass that the checker needs anyway.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from formulations.family import Point, Problem
from formulations.terms import Terms
from formulations.types import Array
from solvers.clock import Clock
from solvers.linalg.gram import Gram
from solvers.native.blocks import needs, solve_block
from solvers.native.growing import GROWING_ROWS, grown
from solvers.native.smo import STEP_COST
from solvers.native.sweep import Sweep
from solvers.native.systems import CALL_COST
from solvers.proof.feasible import balanced

FIRST_GAP = 3e-3  # at which a cold start first looks at all rows again
ONE_BLOCK = 640  # problems up to this size are one block, and are solved to rounding


class WorkingSet:
    """One run of the method. It gives up once Newton's method would have been cheaper."""

    name = "SMO"

    def __init__(self, problem: Problem, beta: Array | None, clock: Clock, memory: float) -> None:
        _, self.terms, A = problem.rows
        features = problem.rows.features.implicit()
        self.problem, self.features, self.clock, self.memory = problem, features, clock, memory
        self.group = np.full(features.n, -1)  # the equality that each row is in
        for k, line in enumerate(A):
            self.group[line != 0] = k
        self.rough_kernel: tuple[Gram, Array] | None = None  # with its points, kept between sweeps
        self.gap = math.inf
        self.lines, self.warm, self.pooled = len(A), beta is not None, problem.capacity < math.inf
        self.beta = self._filled() if beta is None else balanced(problem, self.terms.clip(beta))
        self.steps, self.work, self.dual, self.stalled = 0, 0.0, 0.0, False

    def _filled(self) -> Array:
        """A feasible start with few non-zeros."""
        beta = np.zeros(self.features.n)
        for k in np.flatnonzero(self.problem.totals):
            wanted = self.problem.totals[k]
            rows = np.random.default_rng(0).permutation(np.flatnonzero(self.group == k))
            room = np.abs(self.terms.upper if wanted > 0 else self.terms.lower)[rows]
            rows, room = rows[room < np.inf], room[room < np.inf]
            beta[rows] = np.sign(wanted) * np.clip(abs(wanted) - (room.cumsum() - room), 0, room)
        return balanced(self.problem, beta) if beta.any() else beta

    def candidates(self, tol: float) -> Iterator[Point]:
        """Answers, each tighter than the last. The final one may be far off: see `stalled`."""
        aim, terms = 0.9 * tol, self.terms
        if self.features.n <= ONE_BLOCK:
            point = self._solve_whole()
            if not self.stalled:
                yield point
                self.stalled = True
        elif self.features.n <= GROWING_ROWS and not self.beta.any():
            violation = 0.1 * tol * self.problem.unit
            beta, self.steps = grown(self.features, terms, self.group, violation, self.clock)
            self.beta = balanced(self.problem, beta)
        for sweep in range(30):
            u = self.features.values(self.beta)
            b = self._intercepts(u)
            beta = self.beta
            penalties = terms.absolute @ np.abs(beta) + (terms.quadratic * beta) @ beta / 2
            self.dual = float((terms.target - u / 2) @ beta - penalties)
            gap = self.gap = self.relative_gap(terms, u + b @ self.problem.rows.A, beta)
            if gap <= aim or self.stalled or self.clock.expired:
                yield Point(beta, b, beta)
                if self.stalled or gap == 0:
                    return
                aim = min(aim, gap) / 10
            target = 0.7 * aim if sweep or self.warm else max(aim, FIRST_GAP)
            Sweep(self, u, rough=sweep < 3).run(target, tol)
            self.beta = balanced(self.problem, self.beta)
        self.stalled = True

    def _solve_whole(self) -> Point:
        features, n, beta = self.features, self.features.n, self.beta.copy()
        order, u = np.argsort(self.group, kind="stable"), np.empty(n)
        K = features.take(order).kernel_matrix()
        u[order] = K @ beta[order]
        cap = int(160 * CALL_COST / STEP_COST / n)
        limits = 1e-12 * self.problem.unit, 0.0, self.clock.allowed(cap)
        self.steps = solve_block(K, self.terms.table, self.group, u, beta, order, *limits)[0]
        self.clock.steps += self.steps
        self.beta, self.stalled, self.work = beta, self.steps == cap, self.steps * n * STEP_COST
        return Point(beta, self._intercepts(features.values(beta)), beta)

    def _intercepts(self, u: Array) -> Array:
        b = np.empty(self.lines)
        needs(self.terms.table, self.group, u, self.beta, b, self.pooled)
        return b

    def relative_gap(self, terms: Terms, u: Array, beta: Array) -> float:
        return terms.estimate(u, beta)[0] / self.problem.scale(self.dual)

    def judge_progress(self, free: int, in_play: int, gap: float, tol: float) -> None:
        """Stall if the work so far, or at this pace all of it, would have paid for Newton's."""
        cost, done = self._newton_cost(free), math.log(min(gap + tol, 0.5)) / math.log(tol)
        crawling = self.steps > 30 * in_play and self.work > cost * done
        self.stalled = crawling or self.work > cost

    def _newton_cost(self, free: int) -> float:
        n, size = self.features.n, max(1.5 * free, 100)
        support = np.count_nonzero(self.beta)
        one_pass = n * support * self.features.gram.cost
        return 60 * (8 * CALL_COST + size**3 / 4 + 30 * n * size) + 12 * one_pass
