"""Sequential minimal optimisation on a small, stored block of the dual.

    minimise ½βᵀKβ + Σ hᵢ(βᵢ)   with each group's Σβ fixed

Each step moves the most violating row against the partner that gains most (Fan, Chen and Lin's
second-order rule). Rows in no group move alone. Loops have no branches, so that they vectorise.
"""

from __future__ import annotations

import numpy as np

from formulations.types import Array
from solvers.family.terms import ABSOLUTE, LOWER, QUADRATIC, TARGET, UPPER
from solvers.linalg.compiler import bits_of, compiled_in_order, float_from

INDEX_BITS = 2**12 - 1  # blocks have at most 4,096 rows
MAGNITUDE = 2**63 - 1
STEP_COST = 25  # of one step for each row of its block, in multiply-adds at BLAS speed


@compiled_in_order
def _ranked(bits: int) -> int:
    """Turns a float's bits into an integer of the same order, and back."""
    return bits ^ MAGNITUDE if bits < 0 else bits


@compiled_in_order
def _extremes(g: Array, up: Array, down: Array) -> tuple[int, float]:
    """The row that most wants to rise, and the least slope among those that can fall.

    LLVM vectorises a maximum of integers but no arg-max, so the row rides in the lowest bits.
    """
    best, least = -MAGNITUDE, MAGNITUDE
    for t in range(len(g)):
        best = max(best, _ranked(bits_of(g[t] + up[t])) & ~INDEX_BITS | t)
        least = min(least, _ranked(bits_of(g[t] + down[t])))
    return best & INDEX_BITS, float_from(_ranked(least))


@compiled_in_order
def _partner(slope: float, own: float, line: Array, g: Array, down: Array, diagonal: Array) -> int:
    best = 0
    for t in range(len(g)):
        difference = max(slope - g[t] - down[t], 0.0)
        gain = difference * difference / max(own + diagonal[t] - 2 * line[t], 1e-12 * own)
        best = max(best, bits_of(gain) & ~INDEX_BITS | t)
    return best & INDEX_BITS


@compiled_in_order
def _single(g: Array, up: Array, down: Array) -> tuple[int, float]:
    best = 0
    for t in range(len(g)):
        best = max(best, bits_of(max(g[t] + up[t], -g[t] - down[t], 0.0)) & ~INDEX_BITS | t)
    return best & INDEX_BITS, float_from(best & ~INDEX_BITS)


@compiled_in_order
def _set_offsets(table: Array, beta: Array, up: Array, down: Array, t: int) -> None:
    kink = table[ABSOLUTE, t]
    up[t] = -np.inf if beta[t] >= table[UPPER, t] else -kink if beta[t] >= 0 else kink
    down[t] = np.inf if beta[t] <= table[LOWER, t] else -kink if beta[t] > 0 else kink


@compiled_in_order
def _stop(table: Array, beta: Array, t: int, rising: bool) -> float:
    """Where β must halt: at its bound, or at the kink of |β|."""
    if table[ABSOLUTE, t] > 0 and (beta[t] < 0 if rising else beta[t] > 0):
        return 0.0
    return float(table[UPPER, t] if rising else table[LOWER, t])


@compiled_in_order
def smo(
    K: Array, table: Array, beta: Array, u: Array, ends: Array, aim: float, share: float, cap: int
) -> tuple[int, float]:
    """Improve β in place. Returns the steps taken and the dual objective's gain.

    u is Kβ over the whole problem. Group k is the rows from ends[k] to ends[k + 1], and rows
    before ends[0] are in none. It stops at a violation of `aim`, or at `share` of the first
    violation, or after `cap` steps.
    """
    size, gained = len(beta), 0.0
    g, up, down, diagonal = np.empty(size), np.empty(size), np.empty(size), np.empty(size)
    scale = 0.0
    for t in range(size):
        g[t] = table[TARGET, t] - table[QUADRATIC, t] * beta[t] - u[t]
        diagonal[t] = K[t, t] + table[QUADRATIC, t]
        scale = max(scale, diagonal[t])
        _set_offsets(table, beta, up, down, t)
    for t in range(size):
        diagonal[t] = max(diagonal[t], 1e-12 * scale, 1e-200)

    for steps in range(cap):
        i, violation = _single(g[: ends[0]], up, down)
        low = high = 0
        for k in range(len(ends) - 1):
            first, last = ends[k], ends[k + 1]
            if first < last:
                top, least = _extremes(g[first:last], up[first:], down[first:])
                found = g[first + top] + up[first + top] - least
                if found > violation:
                    i, violation, low, high = first + top, found, first, last
        aim = max(aim, share * violation) if steps == 0 else aim
        if violation <= aim:
            return steps, gained

        rising = high > 0 or g[i] + up[i] > 0
        slope, stop_i = g[i] + (up[i] if rising else down[i]), _stop(table, beta, i, rising)
        j, partnered, curvature, room = i, 0.0, diagonal[i], abs(stop_i - beta[i])
        if high:
            line = K[i, low:]
            j = low + _partner(slope, diagonal[i], line, g[low:high], down[low:], diagonal[low:])
            slope, partnered, stop_j = slope - g[j] - down[j], 1.0, _stop(table, beta, j, False)
            curvature = max(curvature + diagonal[j] - 2 * K[i, j], 1e-12 * curvature)
            room = min(room, beta[j] - stop_j)
            if not slope > 0:
                return steps, gained
        step = min(abs(slope) / curvature, room)
        gained += step * (abs(slope) - step * curvature / 2)
        reached = step == abs(stop_i - beta[i])
        step = step if rising else -step
        beta[i] = stop_i if reached else beta[i] + step
        if high:
            beta[j] = stop_j if step == beta[j] - stop_j else beta[j] - step
        _set_offsets(table, beta, up, down, i)
        _set_offsets(table, beta, up, down, j)

        g[i] -= step * table[QUADRATIC, i]
        g[j] += step * partnered * table[QUADRATIC, j]
        line_i, line_j = K[i], K[j]
        for t in range(size):
            g[t] -= step * (np.float64(line_i[t]) - partnered * line_j[t])
    return cap, gained
