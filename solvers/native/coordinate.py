"""Dual coordinate descent, for sparse features.

Each step minimises the dual exactly in one βᵢ, and keeps w = Φᵀβ. That costs two reads of one row,
so on well-scaled data nothing is quicker to get near the answer, and on wide data it gets all the
way. Intercepts enter through an augmented Lagrangian on Aβ.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np

from formulations.types import Array
from solvers.clock import Clock
from solvers.family.problem import Point, Problem
from solvers.family.terms import ABSOLUTE, ENTROPY, LOWER, QUADRATIC, TARGET, UPPER, WEIGHT
from solvers.linalg import matrices
from solvers.linalg.compiler import compiled_in_order, prefetch
from solvers.native.progress import Progress, TooSlow
from solvers.proof.feasible import balanced

PASSES_PER_ROUND = 3
COUPLING = 0.02  # the weight of (Aβ − totals)², against a typical ‖φ‖²
MOST_WORK = 1e8  # entries read in one round, between two looks at the clock
NORM, BETA = ENTROPY, WEIGHT  # a row's record holds these in the places that it does not need


def answers(
    problem: Problem, start: Array | None, tol: float, clock: Clock, too_slow: TooSlow
) -> Iterator[tuple[Point, Progress]]:
    """Answers, each tighter than the last. A stalled one may be far off."""
    features, terms, A = problem.rows
    X, records = features.matrix, _records(problem, start)
    beta = records[:, BETA].copy()
    w, b, excess = features.combine(beta), np.zeros(len(A)), A @ beta - problem.totals
    fixed = matrices.parts(X), records, A, COUPLING * problem.radius_squared
    budget = min(PASSES_PER_ROUND * (X.size + 4 * features.n), MOST_WORK)
    active, aim, progress = np.flatnonzero(terms.lower < terms.upper), 0.9 * tol, Progress()
    for rounds in itertools.count(1):
        limits = progress.violation, 0.01 * problem.unit, budget
        passes, violation = _descend(*fixed, active, w, b, excess, *limits, progress.steps)
        clock.steps += passes
        beta = records[:, BETA].copy()
        point = Point(w.copy(), b.copy(), balanced(problem, beta))
        u = problem.rows.values(w, b)
        gap = _relative_gap(problem, point, u, beta)
        clock.show_gap(gap, tol)
        progress = Progress(gap, violation, progress.steps + passes, rounds)
        progress = progress._replace(stalled=gap > aim and too_slow(progress))
        if gap <= aim or progress.stalled or clock.expired:
            yield point, progress
            if progress.stalled or gap == 0:
                return
            aim = min(aim, gap) / 10
        active = _active_rows(problem, u, beta, violation)


def _records(problem: Problem, start: Array | None) -> Array:
    """All that a step needs of each row, side by side: rows come in random order."""
    features, terms, _ = problem.rows
    records = terms.table.T.copy()
    records[:, NORM] = features.diagonal
    records[:, BETA] = 0.0 if start is None else terms.clip(start)
    return records


def _relative_gap(problem: Problem, point: Point, u: Array, unbalanced: Array) -> float:
    w, b, beta = point
    gap, loss = problem.rows.terms.estimate(u, beta)
    if beta is not unbalanced:
        gap += problem.squared_norm(problem.rows.features.combine(beta - unbalanced)) / 2
    return float(gap / problem.scale(w @ w / 2 + problem.totals @ b + loss))


def _active_rows(problem: Problem, u: Array, beta: Array, violation: float) -> Array:
    """The rows that violate their conditions, or nearly do."""
    least, greatest = problem.rows.terms.slopes(u, beta)
    need = np.maximum(least, -greatest)
    return np.flatnonzero(need > -0.25 * min(need.max(), problem.unit) - violation)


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
    small_violation: float,
    budget: float,
    seed: int,
) -> tuple[int, float]:
    """Shuffled passes over `rows`, shrinking away those held at a bound by over the violation.

    Below `small_violation`, rows that hardly move go too, which leaves the work to the few that
    converge slowly. `excess` is Aβ − totals. It changes in place, as do β, w and b. Returns the
    passes made, and the largest violation in the last.
    """
    (data, columns, starts), flat = X, records.reshape(-1)
    count, work, passes, random = len(rows), 0.0, 0, np.uint64(seed * 2 + 1)
    first_violation = 0.0
    while work < budget and count > 0:
        for k in range(count - 1, 0, -1):
            random = random * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            other = np.int64((random >> np.uint64(32)) * np.uint64(k + 1) >> np.uint64(32))
            rows[k], rows[other] = rows[other], rows[k]
        kept, previous, violation = 0, violation, 0.0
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
                if previous < small_violation and abs(new - old) * curvature < previous / 300:
                    continue
            elif (
                record[NORM] == 0 == len(b)
                or max(abs(wanted - new) * curvature, kink - abs(pull)) > 0.6 * previous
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
