"""One sweep of the working-set method.

It picks the rows that break the optimality conditions most, solves their block by SMO, and updates
u on the rows still in play. Rows that are safely at a bound drop out.
"""

from __future__ import annotations

import itertools
import math
from typing import TYPE_CHECKING

import numpy as np

from formulations.kernels.gram import Gram
from formulations.kernels.stored import Stored
from formulations.types import Array
from solvers.native.smo import STEP_COST, smo
from solvers.native.systems import CALL_COST

if TYPE_CHECKING:
    from solvers.native.working_set import WorkingSet

BLOCK = 512
LAST_BLOCK = 1_000  # rows in play that are finished as one block
REREADS = 3  # of a free row's line of K, that are sure to come
SINGLE_EPS = float(np.finfo(np.float32).eps)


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
        problem, self.gram, self.points = run.problem, features.gram, features.points[self.rows]
        self.error_rate = SINGLE_EPS * self.gram.amplification * problem.radius_squared
        reach = min(problem.capacity, 1e300) * self.error_rate * features.n**0.5
        if rough and reach < 0.05 * problem.unit and 1e-9 < problem.radius_squared < 1e9:
            run.rough_kernel = run.rough_kernel or (features.gram.rough(), self.points)
            self.gram, self.points = run.rough_kernel
        self.rough = self.gram is not features.gram
        self.squared_moves = 0.0
        self.computed = 0.0  # entries of K, since the rows in play last changed
        self.carried = np.empty(0, dtype=int)  # free rows of the last block
        self.columns: Gram | None = None  # K for the rows in play

    def run(self, aim: float, tol: float) -> None:
        owner = self.owner
        for iteration in itertools.count():
            least, greatest = self.terms.slopes(self.u, self.beta)
            shift, violation = self._shifts(least, greatest)
            gap = owner.relative_gap(self.terms, self.u + shift, self.beta)
            owner.clock.show_gap(gap, tol)
            noise = self.rough * self.error_rate * math.sqrt(self.squared_moves)
            if iteration and (gap <= aim or violation <= max(noise, 1e-13 * owner.problem.unit)):
                break
            if iteration % 4 == 3:
                owner.beta[self.rows] = self.beta
                owner.judge_progress(self._free_count(), len(self.rows), gap, tol)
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
        for first, last in itertools.pairwise(ends):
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
        self.terms, self.points, self.columns = self.terms.take(kept), self.points[kept], None
        self.computed = 0.0
        return True

    def _free_count(self) -> int:
        return int(np.count_nonzero(self.terms.is_free(self.beta)))

    def _store_if_reread(self) -> None:
        """Keep K for the rows in play, once computing it in parts costs more than that would."""
        owner, size = self.owner, len(self.rows)
        if isinstance(self.gram, Stored) or size**2 * (4 if self.rough else 8) > owner.memory:
            return
        if size**2 < self.computed + REREADS * self._free_count() * size:
            self.gram = Stored.given(self.gram.block(self.points))
            self.points, self.columns = np.arange(size), None
            if self.rough and size == owner.features.n:
                owner.rough_kernel = self.gram, self.points

    def _block(self, least: Array, greatest: Array) -> Array:
        """The worst violators on both sides of each group, and free rows from the last block."""
        if len(least) <= LAST_BLOCK:
            return np.arange(len(least))
        bounds = sorted({0, *self.ends})
        count = (BLOCK - len(self.carried)) // (2 * (len(bounds) - 1))
        least[self.carried], greatest[self.carried] = -np.inf, np.inf
        chosen = np.zeros(len(least), dtype=bool)
        chosen[self.carried] = True
        for first, last in itertools.pairwise(bounds):
            for score in (-least[first:last], greatest[first:last]):
                best = np.argpartition(score, min(count, len(score) - 1))[:count]
                chosen[first + best[score[best] < np.inf]] = True
        return np.flatnonzero(chosen)

    def _step(self, least: Array, greatest: Array, aim: float) -> bool:
        self._store_if_reread()
        owner, block = self.owner, self._block(least, greatest)
        points = self.points[block]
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
                self.columns = self.gram.narrowed(self.points)
            self.u += self.columns.combine(points[changed], change[changed])
        free = block[terms.is_free(beta)]
        self.carried = np.random.default_rng(owner.steps).permutation(free)[: BLOCK // 2]

        entries = len(block) ** 2 + (not whole) * len(changed) * len(self.rows)
        self.computed += entries
        owner.work += entries * self.gram.cost / 2 + steps * len(block) * STEP_COST + 6 * CALL_COST
        owner.steps, owner.dual = owner.steps + steps, owner.dual + gained
        self.squared_moves += change @ change
        return len(changed) > 0
