"""The engine's working-set steps, run over a batch in one compiled loop on a shared store of K.

A working set is the free rows and the worst violators. So after a warm start it is much the same
as the last problem's, and a start that is already optimal takes no step.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from formulations.types import Array
from solvers.clock import Clock
from solvers.family.terms import estimate_gap, snap
from solvers.linalg.compiler import compiled_in_order, inlined
from solvers.linalg.stored import Store, Stored, sum_lines
from solvers.native.blocks import most_violating, solve_block, violations
from solvers.search import SLACK

ONE_BLOCK = 64  # rows, up to which a problem is one working set
FEWEST_NEW = 24  # violators taken on each side
MOST_FREE = 768  # in one working set
SHARE = 0.03  # of its violation that a working set is left with
WORK_AT_ONCE = 2e7  # steps times rows, between looks at the clock


class State(NamedTuple):
    """A line for each problem. u is Kβ. All but the first two change in place."""

    points: Array
    tables: Array
    beta: Array
    u: Array
    b: Array
    steps: Array


@compiled_in_order
def most_steps(n: int) -> int:
    """On n rows, before a problem is left to the other methods. Starting those has a cost too."""
    return 60 * n + 2_000_000 // (n + 100)


def improve(gram: Stored, state: State, unit: float, aim: float, clock: Clock) -> None:
    """Take each feasible β to a relative gap of `aim`, or as far as it readily goes."""
    group, k = np.full(state.beta.shape[1], state.b.shape[1] - 1), 0
    while k < len(state.beta) and not clock.expired:
        k, wanted = _improve(gram.store, state, group, 1e-12 * unit, aim, SLACK, k)
        if 2 * np.count_nonzero(state.steps >= most_steps(len(group))) > max(k, 2):
            return  # most problems so far were too hard, so the rest will be
        gram.slots(wanted)


@compiled_in_order
def _improve(
    store: Store, state: State, group: Array, floor: float, aim: float, slack: float, k: int
) -> tuple[int, Array]:
    """Go on from problem k. Gives the one to resume at, and the lines of K that it needs."""
    n, work = len(group), 0
    while k < len(state.beta) and work < WORK_AT_ONCE:
        table, beta, u, done = state.tables[k], state.beta[k], state.u[k], state.steps[k]
        snap(table, beta)
        values, rising, falling, violation, _ = violations(table, group, u, beta, state.b[k], True)
        gap, loss = estimate_gap(table, values, beta)
        squared_norm = beta @ u
        allowed = aim * min(squared_norm / 2 + loss, slack * squared_norm)
        left = most_steps(n) - done
        if not (gap > allowed and violation > floor and left > 0):
            k += 1
            continue
        block = _working_set(rising, falling, group, done)
        lines, slots, missing = block.copy(), block.copy(), False
        for j, i in enumerate(block):
            lines[j] = state.points[k, i]
            slots[j] = store.slot[lines[j]]
            missing |= slots[j] < 0
        if missing:
            return k, lines
        share = max(SHARE if len(block) < n else SHARE**2, min(0.5 * allowed / gap, 0.5))
        K, cap = _gathered(store.table, slots, lines), min(left, most_steps(len(block)))
        steps, _, changed, change = solve_block(K, table, group, u, beta, block, floor, share, cap)
        for j, i in enumerate(changed):
            changed[j] = slots[i]
        _add_lines(store.table, changed, change, state.points[k], u)
        state.steps[k] += steps
        work, k = work + steps * n, k + (steps == 0)
    return k, group[:0]


@inlined
def _working_set(rising: Array, falling: Array, group: Array, seed: int) -> Array:
    free, count = np.empty(len(group), np.int64), 0
    for i in range(len(group)):
        free[count] = i
        count += (rising[i] == -falling[i]) | (len(group) <= ONE_BLOCK)
    first = seed % (count - MOST_FREE + 1) if count > MOST_FREE else 0
    kept = free[first : min(first + MOST_FREE, count)]
    if count == len(group) == len(kept):
        return kept
    return most_violating(rising, falling, group, kept, FEWEST_NEW + len(kept) // 4, -np.inf)


@inlined
def _gathered(table: Array, slots: Array, columns: Array) -> Array:
    K = np.empty((len(slots), len(slots)))
    for j in range(len(slots)):
        line = table[slots[j]]
        for i in range(len(slots)):
            K[j, i] = line[np.uint32(columns[i])]
    return K


@inlined
def _add_lines(table: Array, slots: Array, weights: Array, points: Array, u: Array) -> None:
    whole = 4 * len(points) > table.shape[1]  # summing whole lines vectorises
    columns = np.empty(0 if whole else len(points), np.uint32)
    for i in range(len(columns)):
        columns[i] = points[i]
    sums = sum_lines(table, slots, weights, columns)
    for i in range(len(u)):
        u[i] += sums[points[i] if whole else i]
