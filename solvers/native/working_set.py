"""The working-set (decomposition) method on the dual, with no n x n matrix.

Each round improves β by SMO on a few hundred rows at a time, shrinks away the rows that are safely
at a bound, and may compute K in float32. Between rounds u = Kβ is computed in float64 on all rows,
which corrects both shortcuts. After a last small round, the checker's own pass does that.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from formulations.types import Array
from solvers.family.problem import Point
from solvers.linalg.stored import Stored
from solvers.native import shrinking
from solvers.native.blocks import solve_block
from solvers.native.dual import Dual
from solvers.native.progress import Progress
from solvers.native.smo import STEP_COST
from solvers.proof.feasible import balanced

FIRST_GAP = 3e-3  # at which a cold start first looks at all rows again
NEAR_GAP = 1e-3  # from within which a round seldom moves u enough to upset a row that it shrank
FLOAT32_ROUNDS = 3
MOST_ROUNDS = 30


def answers(
    dual: Dual, beta: Array, progress: Progress, *, warm: bool
) -> Iterator[tuple[Point, Progress]]:
    """Answers from a feasible β, each tighter than the last. A stalled one may be far off."""
    problem, aim = dual.problem, 0.9 * dual.tol
    exact, single = shrinking.Kernel(dual.features.gram, dual.features.points), None
    checker_is_as_quick = not isinstance(exact.gram, Stored)  # it reads no cache
    for done in range(MOST_ROUNDS + 1):
        u = dual.features.values(beta)
        b, objective = dual.intercepts(beta, u), dual.objective(beta, u)
        gap = dual.terms.estimate(u + b @ problem.rows.A, beta)[0] / problem.scale(objective)
        progress = progress._replace(gap=gap, stalled=progress.stalled or done == MOST_ROUNDS)
        if gap <= aim or progress.stalled or dual.clock.expired:
            yield Point(beta, b, beta), progress
            if progress.stalled or gap == 0:
                return
            aim = min(aim, gap) / 10
        target = 0.7 * aim if done or warm else max(aim, FIRST_GAP)
        if done < FLOAT32_ROUNDS:
            single = single or shrinking.in_float32(dual) or exact
            beta, b, progress, single = shrinking.improved(dual, single, beta, u, progress, target)
        else:
            beta, b, progress, _ = shrinking.improved(dual, exact, beta, u, progress, target)
        beta = balanced(problem, beta)
        if checker_is_as_quick and gap < NEAR_GAP and progress.gap <= aim:
            yield Point(beta, b, beta), progress
            aim = min(aim, progress.gap) / 2  # it was refused, or a sharper one is wanted


def in_one_block(dual: Dual, beta: Array, budget: float) -> tuple[Point, Progress]:
    """SMO on all of K at once, to rounding, or until it has cost `budget`."""
    features, n, beta = dual.features, dual.features.n, beta.copy()
    order, u = np.argsort(dual.group, kind="stable"), np.empty(n)
    K = features.take(order).kernel_matrix()
    u[order] = K @ beta[order]
    most_steps = int(budget / STEP_COST / n)
    limits = 1e-12 * dual.problem.unit, 0.0, dual.clock.allowed(most_steps)
    steps = solve_block(K, dual.terms.table, dual.group, u, beta, order, *limits)[0]
    dual.clock.steps += steps
    point = Point(beta, dual.intercepts(beta, features.values(beta)), beta)
    return point, Progress(steps=steps, work=steps * n * STEP_COST, stalled=steps == most_steps)
