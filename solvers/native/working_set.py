"""Decomposition of the dual under a kernel, with no n x n matrix.

A sweep picks the rows that break the optimality conditions most, solves their block by SMO, and
updates u on the rows still in play. Rows that are safely at a bound drop out as it goes. Sweeps
may compute K in float32; between them u is computed in float64 on all rows, which corrects both
shortcuts, and is the pass that the checker needs anyway.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from formulations.family import Point, Problem
from formulations.features import Implicit
from formulations.kernels.gram import Gram
from formulations.terms import Terms
from formulations.types import Array
from solvers.clock import Clock
from solvers.native.growing import GROWING_ROWS, grown
from solvers.native.smo import smo
from solvers.native.systems import CALL_COST
from solvers.proof.feasible import balanced

BLOCK = 512
FIRST_GAP = 3e-3  # at which a cold start first looks at all rows again
ONE_BLOCK = 640  # problems up to this size are one block, and are solved to rounding
LAST_BLOCK = 1_000  # rows in play that are finished as one block
STEP_COST = 25  # of one SMO step, for each row of its block
SINGLE_EPS = float(np.finfo(np.float32).eps)


class WorkingSet:
    """One run of the method. It gives up once Newton's method would have been cheaper."""

    name = "SMO"

    def __init__(self, problem: Problem, beta: Array | None, clock: Clock) -> None:
        features, self.terms, A = problem.rows
        assert isinstance(features, Implicit)
        self.problem, self.features, self.clock = problem, features, clock
        self.group = (
            np.where(A.any(axis=0), A.argmax(axis=0), -1) if len(A) else np.full(features.n, -1)
        )
        self.gap = math.inf
        self.lines, self.warm = len(A), beta is not None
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
            gap = self.gap = self._gap(terms, u + b @ self.problem.rows.A, beta)
            if gap <= aim or self.stalled or self.clock.expired:
                yield Point(beta, b, beta)
                if self.stalled or gap == 0:
                    return
                aim = min(aim, gap) / 10
            Sweep(self, u, rough=sweep < 3).run(
                0.7 * aim if sweep or self.warm else max(aim, FIRST_GAP), tol
            )
            self.beta = balanced(self.problem, self.beta)
        self.stalled = True

    def _solve_whole(self) -> Point:
        features = self.features
        order = np.argsort(self.group, kind="stable") if self.lines else np.arange(features.n)
        K, beta = features.take(order).matrix(), self.beta[order]
        table, ends = self.terms.table.take(order, axis=1), self.ends(self.group[order])
        aim, cap = 1e-12 * self.problem.unit, int(80 * CALL_COST / STEP_COST / features.n) * 2
        self.steps = smo(K, table, beta, K @ beta, ends, aim, 0.0, self.clock.allowed(cap))[0]
        self.clock.steps += self.steps
        self.stalled, self.work = self.steps == cap, self.steps * features.n * STEP_COST
        self.beta = np.empty(features.n)
        self.beta[order] = beta
        u = features.values(self.beta)
        return Point(self.beta, self._intercepts(u), self.beta)

    def _intercepts(self, u: Array) -> Array:
        least, greatest = self.terms.slopes(u, self.beta)
        groups = (self.group == k for k in range(self.lines))
        return np.array([self.intercept(least[group], greatest[group]) for group in groups])

    def intercept(self, least: Array, greatest: Array) -> float:
        """The free rows' mean, which makes the gap small, or else the middle of the range."""
        free = least[least == greatest]
        if len(free) and self.problem.capacity < math.inf:
            return float(free.sum() / len(free))
        ends = [end for end in (least.max(), greatest.min()) if math.isfinite(end)]
        return float(sum(ends) / max(len(ends), 1))

    def ends(self, sorted_groups: Array) -> Array:
        return np.searchsorted(sorted_groups, np.arange(self.lines + 1))

    def _gap(self, terms: Terms, u: Array, beta: Array) -> float:
        return terms.estimate(u, beta)[0] / self.problem.scale(self.dual)

    def newton_cost(self, free: int) -> float:
        n, size = self.features.n, max(1.5 * free, 100)
        support = np.count_nonzero(self.beta)
        one_pass = n * support * self.features.gram.cost
        return 60 * (8 * CALL_COST + size**3 / 4 + 30 * n * size) + 12 * one_pass


class Sweep:
    """Block steps on the rows in play, which are kept sorted by group."""

    def __init__(self, run: WorkingSet, u: Array, rough: bool) -> None:
        self.owner, features = run, run.features
        live = np.flatnonzero(run.terms.lower < run.terms.upper)
        self.rows = live[np.argsort(run.group[live], kind="stable")]
        self.u, self.beta, self.terms = u[self.rows], run.beta[self.rows], run.terms.take(self.rows)
        run.beta = run.beta.copy()
        if not self.beta.any():  # breaks the first ties fairly
            self.u += 1e-10 * run.problem.unit * np.random.default_rng(0).random(len(live))

        # Float32 serves while its error in u stays well below the violations that it removes.
        problem, self.gram = run.problem, features.gram
        self.error_rate = SINGLE_EPS * self.gram.amplification * problem.radius_squared
        reach = min(problem.capacity, 1e300) * self.error_rate * features.n**0.5
        self.rough = rough and reach < 0.05 * problem.unit and 1e-9 < problem.radius_squared < 1e9
        if self.rough:
            self.gram = features.gram.rough()
            self.rough = self.gram is not features.gram
        self.squared_moves, self.carried = 0.0, np.empty(0, dtype=int)
        self.columns: Gram | None = None

    def run(self, aim: float, tol: float) -> None:
        owner = self.owner
        for iteration in range(10**9):
            least, greatest = self.terms.slopes(self.u, self.beta)
            shift, violation = self._shifts(least, greatest)
            gap = owner._gap(self.terms, self.u + shift, self.beta)
            owner.clock.show_gap(gap, tol)
            noise = self.rough * self.error_rate * math.sqrt(self.squared_moves)
            if iteration and (gap <= aim or violation <= max(noise, 1e-13 * owner.problem.unit)):
                break
            if iteration % 4 == 3:
                owner.beta[self.rows] = self.beta
                count = np.count_nonzero(self.terms.is_free(self.beta))
                cost, done = (
                    owner.newton_cost(int(count)),
                    math.log(min(gap + tol, 0.5)) / math.log(tol),
                )
                crawling = owner.steps > 30 * len(self.rows) and owner.work > cost * done
                owner.stalled = crawling or owner.work > cost
            if owner.stalled or owner.clock.expired:
                break
            if iteration % 3 == 1 and self._shrink(least - shift, shift - greatest, violation):
                continue
            wanted = violation * min(0.5 * aim / gap, 0.5) if gap else 0.0
            if not self._step(least, greatest, max(wanted, noise / 2)):
                break
        owner.beta[self.rows] = self.beta

    def _shifts(self, least: Array, greatest: Array) -> tuple[Array, float]:
        """Each row's intercept as it stands, and the largest violation."""
        ends = self.ends = self.owner.ends(self.owner.group[self.rows])
        shift, violation = np.zeros(len(least)), 0.0
        if ends[0]:
            violation = max(least[: ends[0]].max(), -greatest[: ends[0]].min(), 0.0)
        for first, last in pairwise(ends):
            if first < last:
                high, low = least[first:last].max(), greatest[first:last].min()
                shift[first:last] = self.owner.intercept(least[first:last], greatest[first:last])
                violation = max(violation, high - low)
        return shift, float(violation)

    def _shrink(self, rising: Array, falling: Array, violation: float) -> bool:
        """Drop the rows that are far from moving. u may yet move more than the violation says."""
        free = self.terms.is_free(self.beta)
        fewest = int(max(2.5 * np.count_nonzero(free), LAST_BLOCK, self.owner.features.n / 16))
        if fewest > 0.75 * len(free):
            return False
        need = np.where(free, np.inf, np.maximum(rising, falling))
        in_play = need >= min(-0.15 * violation, np.partition(need, -fewest)[-fewest])
        if np.count_nonzero(in_play) > 0.75 * len(in_play):
            return False
        self.owner.beta[self.rows] = self.beta
        kept = np.flatnonzero(in_play)
        self.carried = (np.cumsum(in_play) - 1)[self.carried[in_play[self.carried]]]
        self.rows, self.u, self.beta = self.rows[kept], self.u[kept], self.beta[kept]
        self.terms, self.columns = self.terms.take(kept), None
        return True

    def _block(self, least: Array, greatest: Array) -> Array:
        """The worst violators on both sides of each group, and free rows from the last block."""
        if len(least) <= LAST_BLOCK:
            return np.arange(len(least))
        bounds = np.unique([0, *self.ends])
        count = (BLOCK - len(self.carried)) // (2 * (len(bounds) - 1))
        least[self.carried], greatest[self.carried] = -np.inf, np.inf
        chosen = [self.carried]
        for first, last in pairwise(bounds):
            for score in (-least[first:last], greatest[first:last]):
                best = np.argpartition(score, min(count, len(score) - 1))[:count]
                chosen.append(first + best[score[best] < np.inf])
        return np.unique(np.concatenate(chosen))

    def _step(self, least: Array, greatest: Array, aim: float) -> bool:
        owner, block = self.owner, self._block(least, greatest)
        points = owner.features.points[self.rows[block]]
        terms, beta, whole = self.terms.take(block), self.beta[block], len(block) == len(least)
        K, ends = self.gram.block(points), np.searchsorted(block, self.ends)
        share, cap = (0.0, 50_000) if whole else (0.1, 10 * BLOCK)
        steps, gained = smo(
            K, terms.table, beta, self.u[block], ends, aim, share, owner.clock.allowed(cap)
        )
        owner.clock.steps += steps
        change = beta - self.beta[block]
        changed = np.flatnonzero(change)
        self.beta[block] = beta
        if whole:
            self.u += change.astype(K.dtype) @ K
        else:
            if self.columns is None:
                self.columns = self.gram.narrowed(owner.features.points[self.rows])
            self.u += self.columns.combine(points[changed], change[changed])
        free = block[terms.is_free(beta)]
        self.carried = np.random.default_rng(owner.steps).permutation(free)[: BLOCK // 2]

        entries = len(block) ** 2 + (not whole) * len(changed) * len(self.rows)
        owner.work += entries * self.gram.cost / 2 + steps * len(block) * STEP_COST + 6 * CALL_COST
        owner.steps, owner.dual = owner.steps + steps, owner.dual + gained
        self.squared_moves += change @ change
        return len(changed) > 0
