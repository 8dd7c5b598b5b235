"""A start for mid-sized duals with few support vectors, such as the pairs of a multiclass fit.

The block is the support vectors so far, and a few of the worst violators. Only its lines of K are
ever computed, and they stay in the cache. The rounds are mostly
one compiled call, so that threads which each have a problem seldom wait for the GIL.
"""

from __future__ import annotations

import numpy as np

from formulations.types import Array
from solvers.family.terms import LOWER, UPPER
from solvers.linalg.compiler import compiled_in_order, inlined
from solvers.linalg.stored import Store, Stored, fill
from solvers.native.blocks import group_count, most_violating, solve_block, violations
from solvers.native.dual import Dual
from solvers.native.progress import Progress
from solvers.proof.feasible import balanced

LARGEST_BLOCK = 700  # beyond it, shrinking does better
MOST_BOUNDED = 250  # support vectors at a bound: more means noisy data, and many to come
FEWEST_NEW = 24  # violators taken on each side in a round
MOST_STEPS = 200_000
ROUND_WORK = 4_000_000  # SMO's steps times the block's rows: more means that it is crawling


def grown(dual: Dual) -> tuple[Array, Progress]:
    """β, from 0 until it is optimal or the block is too large."""
    features, terms, group, clock = dual.features, dual.terms, dual.group, dual.clock
    aim = 0.1 * dual.tol * dual.problem.unit
    gram, points = features.gram, features.points
    beta, u, total = np.zeros(features.n), np.zeros(features.n), 0
    block = _next_block(terms.table, group, beta, u, aim)[0]
    while isinstance(gram, Stored) and len(block) and not clock.expired:
        if gram.slots(points[block]).min() < 0:
            break
        cap = clock.allowed(MOST_STEPS)
        steps, block = _rounds(gram.store, points, terms.table, group, beta, u, block, aim, cap)
        clock.steps, total = clock.steps + steps, total + steps
    return balanced(dual.problem, beta), Progress(steps=total)


@compiled_in_order
def _rounds(
    store: Store,
    points: Array,
    table: Array,
    group: Array,
    beta: Array,
    u: Array,
    block: Array,
    aim: float,
    most: int,
) -> tuple[int, Array]:
    """Go on while the store can fill itself. Gives the next block, which is empty at the end."""
    total = 0
    while True:
        cap = min(ROUND_WORK // len(block), most - total)
        steps, block = _round(store, points, table, group, beta, u, block, aim, cap)
        total, bounded, wanted = total + steps, 0, np.empty(len(block), np.int64)
        for j, i in enumerate(block):
            bounded += beta[i] != 0 and not table[LOWER, i] < beta[i] < table[UPPER, i]
            wanted[j] = points[i]
        if not (0 < steps < cap and 0 < len(block) <= LARGEST_BLOCK and bounded <= MOST_BOUNDED):
            return total, block[:0]
        if not fill(store, wanted):
            return total, block


@inlined
def _round(
    store: Store,
    points: Array,
    table: Array,
    group: Array,
    beta: Array,
    u: Array,
    block: Array,
    aim: float,
    cap: int,
) -> tuple[int, Array]:
    """Solve the block roughly, then to `aim` if no other row wants in. Gives the next block."""
    size, lines, slot = len(block), store.table, store.slot
    K, columns, total = np.empty((size, size)), np.empty(size, np.uint32), 0
    for j in range(size):
        columns[j] = points[block[j]]
    for j in range(size):
        line = lines[slot[columns[j]]]
        for i in range(size):
            K[j, i] = line[columns[i]]
    for share in (0.02, 0.0):
        steps, _, changed, change = solve_block(
            K, table, group, u, beta, block, aim, share, cap - total
        )
        total, shift = total + steps, np.zeros(lines.shape[1])
        for k, step in enumerate(change):
            line = lines[slot[columns[changed[k]]]]
            for i in range(len(shift)):
                shift[i] += step * line[i]
        for i in range(len(u)):
            u[i] += shift[points[i]]
        following, newcomers = _next_block(table, group, beta, u, aim)
        if newcomers:
            break
    return total, following


@compiled_in_order
def _next_block(table: Array, group: Array, beta: Array, u: Array, aim: float) -> tuple[Array, int]:
    """The support and the worst violators, and how many of the latter there are.

    The block is empty if nothing is violated.
    """
    b = np.empty(group_count(group))
    _, rising, falling, violation, _ = violations(table, group, u, beta, b, len(b) > 0)
    support, count = np.empty(len(beta), np.int64), 0
    for i in range(len(beta)):
        support[count] = i
        count += beta[i] != 0
    block = most_violating(
        rising, falling, group, support[:count], max(FEWEST_NEW, count // 4), 0.0
    )
    return block if violation > aim else block[:0], len(block) - count
