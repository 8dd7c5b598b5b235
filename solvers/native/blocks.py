"""Choosing a block of the dual and solving it: what the working-set methods share.

`group` is the equality that each row is in, or −1. Each step here is one compiled call, so that
threads which each have a problem seldom wait for the GIL.
"""

from __future__ import annotations

import numpy as np

from formulations.types import Array
from solvers.family.terms import fill_slopes
from solvers.linalg.compiler import compiled_in_order
from solvers.native.smo import smo


@compiled_in_order
def group_count(group: Array) -> int:
    count = 0
    for k in group:  # `group.max()` takes much longer to compile
        count = max(count, k + 1)
    return count


@compiled_in_order
def violations(
    table: Array, group: Array, u: Array, beta: Array, b: Array, from_free: bool
) -> tuple[Array, Array, Array, float, int]:
    """Put the groups' intercepts in `b`, and measure each row against its own.

    Gives u with the intercepts, how much each β needs to rise and to fall, the largest violation,
    and the number of free rows. An intercept is the middle of its group's violation, or if
    `from_free` the free rows' mean, which makes the gap smaller where β is bounded.
    """
    n, violation, free = len(u), 0.0, 0
    values, rising, falling = np.empty(n), np.empty(n), np.empty(n)
    fill_slopes(table, u, beta, rising, falling)
    for k in range(-1, len(b)):
        top, bottom, total, count = -np.inf, np.inf, 0.0, 0
        for i in range(n):
            if group[i] == k:
                top, bottom = max(top, rising[i]), min(bottom, falling[i])
                total += rising[i] if rising[i] == falling[i] else 0.0
                count += rising[i] == falling[i]
        violation, free = max(violation, max(top, -bottom) if k < 0 else top - bottom), free + count
        if k >= 0 and from_free and count:
            b[k] = total / count
        elif k >= 0 and top > -np.inf:
            b[k] = (top + bottom) / 2 if bottom < np.inf else top
        elif k >= 0:
            b[k] = bottom if bottom < np.inf else 0.0
    for i in range(n):
        shift = b[group[i]] if group[i] >= 0 else 0.0
        values[i], rising[i], falling[i] = u[i] + shift, rising[i] - shift, shift - falling[i]
    return values, rising, falling, violation, free


@compiled_in_order
def most_violating(
    rising: Array, falling: Array, group: Array, kept: Array, count: int, bar: float
) -> Array:
    """`kept`, and on each side of each group up to `count` more rows whose need is above `bar`.

    The rows come sorted by group, as `solve_block` takes them.
    """
    chosen, block, size = np.zeros(len(group), np.bool_), np.empty(len(group), np.int64), 0
    for i in kept:
        chosen[i] = True
    for k in range(-1, group_count(group)):
        _mark_largest(rising, group, k, count, bar, chosen)
        _mark_largest(falling, group, k, count, bar, chosen)
        for i in range(len(group)):
            if chosen[i] & (group[i] == k):
                block[size], size = i, size + 1
    return block[:size]


@compiled_in_order
def _mark_largest(need: Array, group: Array, k: int, count: int, bar: float, chosen: Array) -> None:
    heap, rows = np.full(count + 1, bar), np.full(count, -1)  # with the least on top
    heap[count] = np.inf
    for i in range(len(need)):
        if need[i] > heap[0] and group[i] == k and not chosen[i]:
            place = 0
            while 2 * place + 1 < count:
                child = 2 * place + 1 + (heap[2 * place + 2] < heap[2 * place + 1])
                if heap[child] >= need[i]:
                    break
                heap[place], rows[place], place = heap[child], rows[child], child
            heap[place], rows[place] = need[i], i
    for row in rows:
        if row >= 0:
            chosen[row] = True


@compiled_in_order
def solve_block(
    K: Array,
    table: Array,
    group: Array,
    u: Array,
    beta: Array,
    block: Array,
    aim: float,
    share: float,
    cap: int,
) -> tuple[int, float, Array, Array]:
    """`smo` on some rows, whose matrix is K. β changes in place, and u is left to the caller.

    Gives the steps, the dual's gain, the positions in the block that moved, and how far.
    """
    size = len(block)
    own, moved, part = np.empty((len(table), size)), np.empty(size), np.empty(size)
    ends = np.zeros(group[block[-1]] + 2, np.int64)
    for j, i in enumerate(block):
        moved[j], part[j] = beta[i], u[i]
        for k in range(len(table)):
            own[k, j] = table[k, i]
        for k in range(group[i] + 1, len(ends)):
            ends[k] += 1
    steps, gained = smo(K, own, moved, part, ends, aim, share, cap)
    changed, change, count = np.empty(size, np.int64), np.empty(size), 0
    for j, i in enumerate(block):
        if moved[j] != beta[i]:
            changed[count], change[count], beta[i] = j, moved[j] - beta[i], moved[j]
            count += 1
    return steps, gained, changed[:count], change[:count]
