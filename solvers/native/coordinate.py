"""Dual coordinate descent, for sparse features.

A step costs two reads of one row, so on well-scaled data nothing is quicker to get near the answer,
and on wide data it gets all the way. Intercepts enter through an augmented Lagrangian on Aβ. The
method stops as soon as its gap falls too slowly, and leaves the rest to Newton's.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator

import numpy as np

from formulations.family import Point, Problem
from formulations.terms import ABSOLUTE, ENTROPY, LOWER, QUADRATIC, TARGET, UPPER, WEIGHT
from formulations.types import Array
from solvers.clock import Clock
from solvers.linalg import matrices
from solvers.linalg.compiler import compiled_in_order, prefetch
from solvers.proof.feasible import balanced

PASSES_PER_STRETCH = 3
COUPLING = 0.02  # the weight of (Aβ − totals)², against a typical ‖φ‖²
MOST_WORK = 1e8  # entries read in one stretch, between two looks at the clock
NORM, BETA = ENTROPY, WEIGHT  # a row's record holds these in the places that it does not need


class CoordinateDescent:
    """One run of the method, in stretches of a few passes' work, with the gap taken after each."""

    name = "coordinate descent"
    work = 0.0  # it leaves no budget for a polish: Newton's method finishes more cheaply

    def __init__(self, problem: Problem, beta: Array | None, clock: Clock) -> None:
        self.problem, self.clock = problem, clock
        features, terms, _ = problem.rows
        self.records = terms.table.T.copy()  # rows come in random order: one cache line for each
        self.records[:, NORM] = features.diagonal
        self.records[:, BETA] = 0.0 if beta is None else terms.clip(beta)
        self.w = features.combine(self.records[:, BETA].copy())
        self.b = np.zeros(len(problem.totals))
        self.steps, self.gap, self.stalled = 0, math.inf, False

    def candidates(self, tol: float) -> Iterator[Point]:
        """Answers, each tighter than the last. The final one may be far off: see `stalled`."""
        problem, (features, terms, A) = self.problem, self.problem.rows
        X, aim, violation = features.matrix, 0.9 * tol, math.inf
        live = np.flatnonzero(terms.lower < terms.upper)
        rows, excess = live.copy(), A @ self.records[:, BETA] - problem.totals
        fixed = matrices.parts(X), self.records, A, COUPLING * problem.radius_squared
        stretch = min(PASSES_PER_STRETCH * (X.size + 4 * features.n), MOST_WORK)
        narrow = features.size**2 < X.size  # Newton's steps are then as cheap as a few passes
        for done in itertools.count(1):
            state = self.w, self.b, excess
            passes, violation = _descend(
                *fixed, rows, *state, violation, 0.01 * problem.unit, stretch, self.steps
            )
            self.steps, self.clock.steps = self.steps + passes, self.clock.steps + passes
            beta = self.records[:, BETA].copy()
            point = Point(self.w.copy(), self.b.copy(), balanced(problem, beta))
            u = problem.rows.values(point.w, point.b)
            previous, self.gap = min(self.gap, 1.0), self._gap(point, u, beta)
            self.clock.show_gap(self.gap, tol)
            # At a large C the gap stays near 1 until the violation is tiny, so that counts too.
            left = min(self.gap, max(violation / problem.unit, 1e-6 * self.gap))
            slow = self.gap > previous / 10 if narrow else left > 0.7**done and done > 3
            self.stalled = self.gap > aim and slow
            if self.gap <= aim or self.stalled or self.clock.expired:
                yield point
                if self.stalled or self.gap == 0:
                    return
                aim = min(aim, self.gap) / 10
            least, greatest = terms.slopes(u, beta)
            need = np.maximum(least, -greatest)
            rows = live[need[live] > -0.25 * min(need.max(), problem.unit) - violation]

    def _gap(self, point: Point, u: Array, unbalanced: Array) -> float:
        problem, (w, b, beta) = self.problem, point
        gap, loss = problem.rows.terms.estimate(u, beta)
        if beta is not unbalanced:
            gap += problem.squared_norm(problem.rows.features.combine(beta - unbalanced)) / 2
        return gap / problem.scale(w @ w / 2 + problem.totals @ b + loss)


@compiled_in_order
def _descend(
    X: tuple[Array, Array, Array],
    records: Array,
    A: Array,
    coupling: float,
    rows: Array,
    w: Array,
    b: Array,
    excess: Array,
    violation: float,
    calm: float,
    budget: float,
    seed: int,
) -> tuple[int, float]:
    """Shuffled passes over `rows`, dropping those that a bound holds by more than the violation.

    Once the violation is below `calm`, rows that hardly move are dropped too, which leaves the
    work to the few that converge slowly. `excess` is Aβ − totals. Returns the passes made, and
    the largest violation in the last.
    """
    (data, columns, starts), flat = X, records.reshape(-1)
    count, work, passes, random = len(rows), 0.0, 0, np.uint64(seed * 2 + 1)
    first_violation = 0.0
    while work < budget and count > 0:
        for k in range(count - 1, 0, -1):
            random = random * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            other = np.int64((random >> np.uint64(32)) * np.uint64(k + 1) >> np.uint64(32))
            rows[k], rows[other] = rows[other], rows[k]
        kept, held, violation = 0, violation, 0.0
        for position in range(count):
            later, soon = (
                rows[min(position + 8, count - 1)],
                starts[rows[min(position + 4, count - 1)]],
            )
            prefetch(starts, later)
            for end in (0, BETA):
                prefetch(flat, later * records.shape[1] + end)
            for ahead in (0, 8, 16):
                prefetch(data, np.int64(soon) + ahead)
            prefetch(columns, soon)

            i = rows[position]
            record, first, last = records[i], starts[i], starts[i + 1]
            u, curvature = 0.0, record[NORM] + 1e-300
            for k in range(first, last):
                u += data[k] * w[columns[k]]
            for m in range(len(b)):
                u += A[m, i] * (b[m] + coupling * excess[m])
                curvature += coupling * A[m, i] ** 2
            work += last - first + 4
            old, kink = record[BETA], record[ABSOLUTE]
            pull = record[TARGET] - u + curvature * old
            wanted = (pull - min(max(pull, -kink), kink)) / (curvature + record[QUADRATIC])
            new = min(max(wanted, record[LOWER]), record[UPPER])
            if new != old:
                record[BETA], violation = new, max(violation, abs(new - old) * curvature)
                for k in range(first, last):
                    w[columns[k]] += (new - old) * data[k]
                for m in range(len(b)):
                    excess[m] += (new - old) * A[m, i]
                if held < calm and abs(new - old) * curvature < held / 300:
                    continue
            elif (
                record[NORM] == 0 == len(b)
                or max(abs(wanted - new) * curvature, kink - abs(pull)) > 0.6 * held
            ):
                continue
            rows[kept] = i
            kept += 1
        for m in range(len(b)):
            b[m] += coupling * excess[m]
        count, passes = kept, passes + 1
        first_violation = violation if passes == 1 else first_violation
        if violation < first_violation / 100:
            break
    return passes, violation
