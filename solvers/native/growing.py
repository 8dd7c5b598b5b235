"""A start for mid-sized duals with few support vectors, such as the pairs of a multiclass fit.

The block is the support vectors so far, and a few of the worst violators. Only its lines of K are
ever computed, and they stay in the cache, where the checker finds them. The rounds are mostly
one compiled call, so that threads which each have a problem seldom wait for the GIL.
"""

from __future__ import annotations

import numpy as np

from formulations.compute.compiler import compiled_in_order
from formulations.features import Implicit
from formulations.kernels.stored import Store, Stored, fill
from formulations.terms import LOWER, UPPER, Terms, fill_slopes
from formulations.types import Array
from solvers.clock import Clock
from solvers.native.smo import smo

GROWING_ROWS = 3_000
LARGEST_BLOCK = 700  # beyond it, sweeps do better
MOST_BOUNDED = 250  # support vectors at a bound: more means noisy data, and many to come
FEWEST_NEW = 24  # violators taken on each side in a round
MOST_STEPS = 200_000
ROUND_WORK = 4_000_000  # SMO's steps times the block's rows: more means that it is crawling


def grown(
    features: Implicit, terms: Terms, group: Array, aim: float, clock: Clock
) -> tuple[Array, int]:
    """β, from 0 to a violation of `aim` or until the block is too large, and the steps taken."""
    gram, points = features.gram, features.points
    beta, u, total = np.zeros(features.n), np.zeros(features.n), 0
    block = _next_block(terms.table, group, beta, u, aim)[0]
    while isinstance(gram, Stored) and len(block) and not clock.expired:
        if gram.slots(points[block]).min() < 0:
            break
        cap = clock.allowed(MOST_STEPS)
        steps, block = _rounds(gram.store, points, terms.table, group, beta, u, block, aim, cap)
        clock.steps, total = clock.steps + steps, total + steps
    return beta, total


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


@compiled_in_order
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
    K, own = np.empty((size, size)), np.empty((len(table), size))
    columns, ends = np.empty(size, np.uint32), np.zeros(group.max() + 2, np.int64)
    for j in range(size):
        columns[j] = points[block[j]]
        for k in range(len(table)):
            own[k, j] = table[k, block[j]]
        for k in range(group[block[j]] + 1, len(ends)):
            ends[k] += 1
    for j in range(size):
        line = lines[slot[columns[j]]]
        for i in range(size):
            K[j, i] = line[columns[i]]

    total, following = 0, block
    moved, part, change = np.empty(size), np.empty(size), np.empty(lines.shape[1])
    for share in (0.02, 0.0):
        for j in range(size):
            moved[j], part[j] = beta[block[j]], u[block[j]]
        total += smo(K, own, moved, part, ends, aim, share, cap - total)[0]
        change[:] = 0.0
        for j in range(size):
            step, line = moved[j] - beta[block[j]], lines[slot[columns[j]]]
            beta[block[j]] = moved[j]
            if step != 0:
                for i in range(len(change)):
                    change[i] += step * line[i]
        for i in range(len(u)):
            u[i] += change[points[i]]
        following, newcomers = _next_block(table, group, beta, u, aim)
        if newcomers:
            break
    return total, following


@compiled_in_order
def _next_block(table: Array, group: Array, beta: Array, u: Array, aim: float) -> tuple[Array, int]:
    """The support and the worst violators, sorted by group, and how many of the latter there are.

    The block is empty if nothing is violated.
    """
    n = len(beta)
    least, greatest = np.empty(n), np.empty(n)
    fill_slopes(table, u, beta, least, greatest)
    chosen, support, violated = np.empty(n, np.bool_), 0, False
    for i in range(n):
        chosen[i] = beta[i] != 0
        support += chosen[i]
    block, size, count = np.empty(n, np.int64), 0, max(FEWEST_NEW, support // 4)
    for k in range(-1, group.max() + 1):
        top, bottom = -np.inf, np.inf
        for i in range(n):
            if group[i] == k:
                top, bottom = max(top, least[i]), min(bottom, greatest[i])
        if (max(top, -bottom) if k < 0 else top - bottom) > aim:  # rows in no group have no b
            violated, shift = True, 0.0 if k < 0 else _shift(least, greatest, group, k, top, bottom)
            _choose(least, 1.0, shift, group, k, count, chosen)
            _choose(greatest, -1.0, -shift, group, k, count, chosen)
        for i in range(n):
            if chosen[i] and group[i] == k:
                block[size], size = i, size + 1
    return block[: size * violated], size - support


@compiled_in_order
def _shift(least: Array, greatest: Array, group: Array, k: int, top: float, bottom: float) -> float:
    """The group's intercept: the free rows' mean, or else the middle of the violation."""
    total, count = 0.0, 0
    for i in range(len(least)):
        if least[i] == greatest[i] and group[i] == k:
            total, count = total + least[i], count + 1
    return total / count if count else (top + bottom) / 2


@compiled_in_order
def _choose(
    slopes: Array, sign: float, bar: float, group: Array, k: int, count: int, chosen: Array
) -> None:
    """Mark up to `count` more rows of group k: those whose sign·slope is furthest above `bar`."""
    scores, rows = np.full(count, np.float64(bar)), np.full(count, -1)
    for i in range(len(slopes)):
        score = sign * slopes[i]
        if score > scores[-1] and group[i] == k and not chosen[i]:
            place = count - 1
            while place and scores[place - 1] < score:
                scores[place], rows[place] = scores[place - 1], rows[place - 1]
                place -= 1
            scores[place], rows[place] = score, i
    for row in rows:
        if row >= 0:
            chosen[row] = True
