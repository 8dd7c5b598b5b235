"""One sweep of the working-set method.

It picks the rows that break the optimality conditions most, solves their block by SMO, and updates
u on the rows still in play. Rows that are safely at a bound drop out.
"""

from __future__ import annotations

import itertools
import math
from typing import TYPE_CHECKING

import numpy as np

from formulations.types import Array
from solvers.linalg.gram import Gram
from solvers.linalg.stored import Stored
from solvers.native.blocks import neediest, needs, solve_block
from solvers.native.smo import STEP_COST
from solvers.native.systems import CALL_COST

if TYPE_CHECKING:
    from solvers.native.working_set import WorkingSet

BLOCK = 768
SHARE = 0.1  # of its violation that a block is left with
LAST_BLOCK = 1_000  # rows in play that are finished as one block
REREADS = 3  # of a free row's line of K, that are sure to come
SINGLE_EPS = float(np.finfo(np.float32).eps)


class Sweep:
    """Block steps on the rows in play."""

    def __init__(self, run: WorkingSet, u: Array, rough: bool) -> None:
        self.owner, features = run, run.features
        live = self.rows = np.flatnonzero(run.terms.lower < run.terms.upper)
        self.u, self.beta, self.group = u[live], run.beta[live], run.group[live]
        self.terms, self.random = run.terms.take(live), np.random.default_rng(run.steps)
        run.beta = run.beta.copy()
        if not self.beta.any():  # breaks the first ties fairly
            self.u += 1e-10 * run.problem.unit * self.random.random(len(live))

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
        owner, b = self.owner, np.empty(self.owner.lines)
        for iteration in itertools.count():
            state = self.terms.table, self.group, self.u, self.beta
            values, rising, falling, violation, free = needs(*state, b, owner.pooled)
            gap = owner.relative_gap(self.terms, values, self.beta)
            owner.clock.show_gap(gap, tol)
            noise = self.rough * self.error_rate * math.sqrt(self.squared_moves)
            if iteration and (gap <= aim or violation <= max(noise, 1e-13 * owner.problem.unit)):
                break
            if iteration % 4 == 3:
                owner.beta[self.rows] = self.beta
                owner.judge_progress(free, len(self.rows), gap, tol)
            if owner.stalled or owner.clock.expired:
                break
            if iteration % 3 == 1 and self._shrink(rising, falling, violation, free):
                continue
            self._store_if_reread(free)
            wanted = violation * min(0.5 * aim / gap, 0.5) if gap else 0.0
            if not self._step(self._block(rising, falling), max(wanted, noise / 2)):
                break
        owner.beta[self.rows] = self.beta

    def _shrink(self, rising: Array, falling: Array, violation: float, free: int) -> bool:
        """Drop the rows that are far from moving. u may yet move more than the violation says."""
        size, fewest = len(self.rows), int(max(2.5 * free, LAST_BLOCK, self.owner.features.n / 16))
        if fewest > 0.75 * size:
            return False
        need = np.where(rising == -falling, np.inf, np.maximum(rising, falling))
        in_play = need >= min(-0.15 * violation, np.partition(need, -fewest)[-fewest])
        if len(kept := np.flatnonzero(in_play)) > 0.75 * size:
            return False
        self.owner.beta[self.rows] = self.beta
        self.carried = (np.cumsum(in_play) - 1)[self.carried[in_play[self.carried]]]
        per_row = self.rows, self.u, self.beta, self.group, self.points
        self.rows, self.u, self.beta, self.group, self.points = (part[kept] for part in per_row)
        self.terms, self.columns, self.computed = self.terms.take(kept), None, 0.0
        return True

    def _store_if_reread(self, free: int) -> None:
        """Keep K for the rows in play, once computing it in parts costs more than that would."""
        owner, size = self.owner, len(self.rows)
        if isinstance(self.gram, Stored) or size**2 * (4 if self.rough else 8) > owner.memory:
            return
        if size**2 < self.computed + REREADS * free * size:
            self.gram = Stored.given(self.gram.block(self.points))
            self.points, self.columns = np.arange(size), None
            if self.rough and size == owner.features.n:
                owner.rough_kernel = self.gram, self.points

    def _block(self, rising: Array, falling: Array) -> Array:
        """The worst violators on both sides of each group, and free rows from the last block."""
        if len(self.rows) <= LAST_BLOCK:
            return np.argsort(self.group, kind="stable")
        carried = self.random.permutation(self.carried)[: BLOCK // 2]
        count = (BLOCK - len(carried)) // (2 * max(self.owner.lines, 1))
        return neediest(rising, falling, self.group, carried, count, -math.inf)

    def _step(self, block: Array, aim: float) -> bool:
        owner, points, whole = self.owner, self.points[block], len(block) == len(self.rows)
        K, state = self.gram.block(points), (self.terms.table, self.group, self.u, self.beta)
        share, cap = (0.0, 50_000) if whole else (SHARE, 10 * BLOCK)
        steps, gained, changed, change = solve_block(
            K, *state, block, aim, share, owner.clock.allowed(cap)
        )
        if whole:
            self.u[block] += np.bincount(changed, change, len(block)).astype(K.dtype) @ K
        else:
            self.columns = self.columns or self.gram.narrowed(self.points)
            self.u += self.columns.combine(points[changed], change)
        self.carried = block[self.terms.take(block).is_free(self.beta[block])]

        entries = len(block) ** 2 + (not whole) * len(changed) * len(self.rows)
        self.computed, self.squared_moves = (
            self.computed + entries,
            self.squared_moves + change @ change,
        )
        owner.work += entries * self.gram.cost / 2 + steps * len(block) * STEP_COST + 3 * CALL_COST
        owner.steps, owner.clock.steps = owner.steps + steps, owner.clock.steps + steps
        owner.dual += gained
        return len(changed) > 0
