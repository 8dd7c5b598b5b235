"""One round of the working-set method: SMO on blocks of the active rows.

The working set is the rows that violate the optimality conditions most. After SMO on their block,
u = Kβ is updated on the active rows. Shrinking takes out those that are safely at a bound.
"""

from __future__ import annotations

import itertools
import math
from typing import NamedTuple

import numpy as np

from formulations.types import Array
from solvers.family.terms import Terms
from solvers.linalg.gram import Gram
from solvers.linalg.stored import Stored
from solvers.native.blocks import most_violating, solve_block, violations
from solvers.native.dual import Dual
from solvers.native.progress import Progress
from solvers.native.smo import STEP_COST
from solvers.native.systems import CALL_COST

BLOCK = 768  # rows in a working set: their K stays in the processor's cache
SHARE = 0.1  # of its violation that a block is left with
LAST_BLOCK = 1_000  # active rows that are finished as one block
SHRINK_AT_ONCE = 0.05  # a gap at which u already shows which rows are far from moving
STORED_FROM = 60  # the cost of an entry: a cheaper one is computed sooner than stored and read
REREADS = 3  # of a free row's line of K, that are sure to come
FLOAT32_EPS = float(np.finfo(np.float32).eps)


class Kernel(NamedTuple):
    """The rows `points` of a kernel matrix."""

    gram: Gram
    points: Array
    error: float = 0.0  # in u, for each unit that β moves, if the matrix is in float32


class Active(NamedTuple):
    """The rows that shrinking has left. `beta` and `u` change in place."""

    rows: Array
    terms: Terms
    group: Array
    beta: Array
    u: Array
    kernel: Kernel
    carried: Array  # the free rows of the last working set
    columns: Gram | None = None  # K[:, rows], once a step has needed it
    computed: float = 0.0  # entries of K, since the rows last changed


def in_float32(dual: Dual) -> Kernel | None:
    """K in float32, if its error in u would stay well below the violations that it removes."""
    problem, features = dual.problem, dual.features
    error = FLOAT32_EPS * features.gram.amplification * problem.radius_squared
    reach = min(problem.capacity, 1e300) * error * features.n**0.5
    if not (reach < 0.05 * problem.unit and 1e-9 < problem.radius_squared < 1e9):
        return None
    gram = features.gram.rough()
    return None if gram is features.gram else Kernel(gram, features.points, error)


def improved(
    dual: Dual, kernel: Kernel, beta: Array, u: Array, progress: Progress, aim: float
) -> tuple[Array, Array, Progress, Kernel]:
    """β and b, with the active rows' gap down to `aim`. The kernel may come back stored."""
    problem, clock, random = dual.problem, dual.clock, np.random.default_rng(progress.steps)
    active, objective = _all_active(dual, kernel, beta, u, random), dual.objective(beta, u)
    beta, b, squared_moves = beta.copy(), np.empty(len(problem.totals)), 0.0
    for iteration in itertools.count():
        beta[active.rows] = active.beta
        values, rising, falling, violation, free = violations(
            active.terms.table, active.group, active.u, active.beta, b, dual.is_bounded
        )
        gap = active.terms.estimate(values, active.beta)[0] / problem.scale(objective)
        progress = progress._replace(gap=gap)
        clock.show_gap(gap, dual.tol)
        noise = kernel.error * math.sqrt(squared_moves)
        if iteration and (gap <= aim or violation <= max(noise, 1e-13 * problem.unit)):
            break
        if iteration % 4 == 3:
            support = int(np.count_nonzero(beta))
            progress = progress._replace(active=len(values), free=free, support=support)
            progress = progress._replace(stalled=dual.too_slow(progress))
        if progress.stalled or clock.expired:
            break
        fewest = int(max(2.5 * free, LAST_BLOCK, len(beta) / 16))
        due = iteration % 3 == 1 or (iteration == 0 and gap < SHRINK_AT_ONCE)
        if due and (fewer := _shrunk(active, rising, falling, violation, fewest)):
            active = fewer
            continue
        active = _stored_if_reread(active, free, dual.memory)
        kernel = active.kernel if len(active.rows) == len(beta) else kernel

        block = _working_set(active, rising, falling, len(b), random)
        wanted = violation * min(0.5 * aim / gap, 0.5) if gap else 0.0
        active, progress, gain, change = _step(
            dual, active, progress, block, max(wanted, noise / 2)
        )
        objective, squared_moves = objective + gain, squared_moves + change @ change
        if len(change) == 0:
            break
    return beta, b, progress, kernel


def _all_active(
    dual: Dual, kernel: Kernel, beta: Array, u: Array, random: np.random.Generator
) -> Active:
    rows = np.flatnonzero(dual.terms.lower < dual.terms.upper)
    u, kernel = u[rows], kernel._replace(points=kernel.points[rows])
    if not beta.any():  # breaks the first ties fairly
        u += 1e-10 * dual.problem.unit * random.random(len(rows))
    return Active(rows, dual.terms.take(rows), dual.group[rows], beta[rows], u, kernel, rows[:0])


def _shrunk(
    active: Active, rising: Array, falling: Array, violation: float, fewest: int
) -> Active | None:
    """Without the rows that are far from moving, if they are many enough to repay the copy."""
    most = 0.75 * len(active.rows)
    if fewest > most:
        return None
    need = np.where(rising == -falling, np.inf, np.maximum(rising, falling))  # free rows stay
    stays = need >= min(-0.15 * violation, np.partition(need, -fewest)[-fewest])
    if len(kept := np.flatnonzero(stays)) > most:
        return None
    rows, terms, group, beta, u, kernel, carried = active[:7]
    carried = np.searchsorted(kept, carried[stays[carried]])
    kernel = kernel._replace(points=kernel.points[kept])
    return Active(rows[kept], terms.take(kept), group[kept], beta[kept], u[kept], kernel, carried)


def _stored_if_reread(active: Active, free: int, memory: float) -> Active:
    """With the active rows' K in memory, once computing it in parts costs more than that would."""
    (gram, points, error), size = active.kernel, len(active.rows)
    if isinstance(gram, Stored) or gram.cost < STORED_FROM:
        return active
    if size**2 * (4 if error else 8) > memory or size**2 >= active.computed + REREADS * free * size:
        return active
    stored = Kernel(Stored.given(gram.block(points)), np.arange(size), error)
    return active._replace(kernel=stored, columns=None)


def _working_set(
    active: Active, rising: Array, falling: Array, groups: int, random: np.random.Generator
) -> Array:
    """The worst violators on both sides of each group, and free rows from the last set."""
    if len(active.rows) <= LAST_BLOCK:
        return np.argsort(active.group, kind="stable")
    carried = random.permutation(active.carried)[: BLOCK // 2]
    count = (BLOCK - len(carried)) // (2 * max(groups, 1))
    return most_violating(rising, falling, active.group, carried, count, -math.inf)


def _step(
    dual: Dual, active: Active, progress: Progress, block: Array, aim: float
) -> tuple[Active, Progress, float, Array]:
    """SMO on one working set. Also gives the dual's gain, and the non-zero changes in β."""
    _, terms, group, beta, u, (gram, points, _), _, columns, computed = active
    K, whole = gram.block(points[block]), len(block) == len(beta)
    share, most_steps = (0.0, 50_000) if whole else (SHARE, 10 * BLOCK)
    steps, gain, changed, change = solve_block(
        K, terms.table, group, u, beta, block, aim, share, dual.clock.allowed(most_steps)
    )
    entries = K.size
    if whole:
        u[block] += np.bincount(changed, change, len(block)).astype(K.dtype) @ K
    else:
        columns = columns or gram.narrowed(points)
        u += columns.combine(points[block[changed]], change)
        entries += len(changed) * len(beta)
    carried = block[terms.take(block).is_free(beta[block])]
    active = active._replace(carried=carried, columns=columns, computed=computed + entries)

    dual.clock.steps += steps
    work = entries * gram.cost / 2 + steps * len(block) * STEP_COST + 3 * CALL_COST
    progress = progress._replace(steps=progress.steps + steps, work=progress.work + work)
    return active, progress, gain, change
