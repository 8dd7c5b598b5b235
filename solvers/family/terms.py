"""The dual term of every row, as data, and the arithmetic that follows from it.

Row i contributes, for lower ≤ β ≤ upper,

    h(β) = −target·β + absolute·|β| + ½ quadratic·β² + |entropy|·E(β / entropy)

where E(p) is p log p, plus (1 − p) log(1 − p) if the range is bounded. Its loss is the conjugate,
L(u) = max −βu − h(β), and the β that attains it is the row's response to u. Solvers and checker
know a loss only through these.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from formulations.types import EPS, Array
from solvers.linalg.compiler import compiled, compiled_in_order
from solvers.linalg.exponential import LOG2_E, exp2

LOWER, UPPER, TARGET, ABSOLUTE, QUADRATIC, ENTROPY, WEIGHT = range(7)


class Terms:
    """One column of `table` for each row. `weight` is a row's stiffness beside the others."""

    def __init__(self, table: Array) -> None:
        self.table = table
        self.lower, self.upper, self.target, self.absolute = table[:4]
        self.quadratic, self.entropy, self.weight = table[4:]

    def __sizeof__(self) -> int:
        return int(self.table.nbytes)

    def __reduce__(self) -> tuple[Any, ...]:
        return Terms, (self.table,)

    @classmethod
    def of(
        cls,
        n: int,
        lower: Any,
        upper: Any,
        target: Any = 0.0,
        absolute: Any = 0.0,
        quadratic: Any = 0.0,
        entropy: Any = 0.0,
        weight: Any = 1.0,
    ) -> Terms:
        table = np.empty((7, n))
        for k, values in enumerate((lower, upper, target, absolute, quadratic, entropy, weight)):
            table[k] = values
        return cls(table)

    @classmethod
    def stack(cls, parts: Sequence[Terms]) -> Terms:
        return cls(np.hstack([part.table for part in parts]))

    def take(self, rows: Array) -> Terms:
        return Terms(self.table.take(rows, axis=1))

    def scaled(self, factor: Any) -> Terms:
        """The terms of the same losses, times `factor`."""
        table = self.table.copy()
        table[[LOWER, UPPER, ENTROPY]] *= factor
        table[QUADRATIC] /= factor
        return Terms(table)

    def split(self) -> Terms:
        """Each row twice: first with β ≤ 0, then with β ≥ 0. The losses add up to the same."""
        rest = 0.0, self.quadratic, self.entropy, self.weight
        negative = Terms.of(len(self.lower), self.lower, 0.0, self.target + self.absolute, *rest)
        positive = Terms.of(len(self.lower), 0.0, self.upper, self.target - self.absolute, *rest)
        return Terms.stack([negative, positive])

    @cached_property
    def has_entropy(self) -> bool:
        return bool(self.entropy.any())

    @cached_property
    def kinked(self) -> Array:
        """The rows whose loss is piecewise linear, or an indicator."""
        return np.asarray((self.quadratic == 0) & (self.entropy == 0) & (self.lower < self.upper))

    @cached_property
    def hard(self) -> Array:
        """The rows whose loss is an indicator: they are constraints on u."""
        return np.asarray(self.kinked & np.isinf(self.upper - self.lower))

    @cached_property
    def softness(self) -> Array:
        """1 / weight on the rows that `respond` smooths, and 0 on the others."""
        smoothed = (self.weight > 0) & (self.entropy == 0)
        return np.asarray(np.divide(1, self.weight, out=np.zeros(len(smoothed)), where=smoothed))

    def clip(self, beta: Array) -> Array:
        return np.asarray(np.minimum(np.maximum(beta, self.lower), self.upper))

    def is_free(self, beta: Array) -> Array:
        """The rows where h is smooth at β, so that β fixes u."""
        inside = (self.lower < beta) & (beta < self.upper)
        return np.asarray(inside & ((beta != 0) | (self.absolute == 0)))

    def respond(self, u: Array, anchor: Array, stiffness: float) -> tuple[Array, Array]:
        """The response to u, and its rate −∂β/∂u.

        Kinks are smoothed by charging (β − anchor)² / (2 · stiffness · weight).
        """
        beta, rate = np.empty(len(u)), np.empty(len(u))
        _respond(self.table, u, anchor, stiffness, self.has_entropy, beta, rate)
        return beta, rate

    def measure(self, u: Array, beta: Array, error: Array) -> tuple[Array, Array, float, float]:
        """How far each (u, β) is from optimal, for β within its range.

        Returns each row's Fenchel–Young gap L(u) + h(β) + βu, each row's distance outside its
        indicator, the total loss, and how much the gaps could grow if u is off by `error`.
        """
        gaps, outside = np.empty_like(u, float), np.zeros_like(u, float)
        if u.ndim == 1:
            loss, rounding = _measure(self.table, u, beta, error, gaps, outside)
        else:
            tables, columns = self.table.transpose(2, 0, 1), (u.T, beta.T, error.T)
            loss, rounding = _measure_each(tables, *columns, gaps.T, outside.T)
        return gaps, outside, loss, rounding

    def estimate(self, u: Array, beta: Array) -> tuple[float, float]:
        """About what these rows add to the duality gap, and their total loss.

        An entropy row is taken to be at its response, with the loss |β|, which saves three logs.
        """
        return estimate_gap(self.table, u, beta)

    def slopes(self, u: Array, beta: Array) -> tuple[Array, Array]:
        """The least and the greatest shift of u that leaves each β optimal. Not for entropy."""
        least, greatest = np.empty(len(u)), np.empty(len(u))
        fill_slopes(self.table, u, beta, least, greatest)
        return least, greatest


@compiled_in_order
def snap(table: Array, beta: Array) -> None:
    """Put on its bound or kink each β that only rounding keeps off it, and that would pin b."""
    largest = 0.0
    for value in beta:
        largest = max(largest, abs(value))
    for i in range(len(beta)):
        near = 32 * EPS * min(largest, table[UPPER, i] - table[LOWER, i])
        for stop in (table[LOWER, i], table[UPPER, i], 0.0):
            beta[i] = stop if abs(beta[i] - stop) < near else beta[i]


@compiled_in_order
def fill_slopes(table: Array, u: Array, beta: Array, least: Array, greatest: Array) -> None:
    for i in range(len(u)):
        pull, kink = table[TARGET, i] - table[QUADRATIC, i] * beta[i] - u[i], table[ABSOLUTE, i]
        rising, falling = (
            pull - (kink if beta[i] >= 0 else -kink),
            pull - (kink if beta[i] > 0 else -kink),
        )
        least[i] = rising if beta[i] < table[UPPER, i] else -np.inf
        greatest[i] = falling if beta[i] > table[LOWER, i] else np.inf


@compiled_in_order
def _respond(
    table: Array,
    u: Array,
    anchor: Array,
    stiffness: float,
    has_entropy: bool,
    beta: Array,
    rate: Array,
) -> None:
    lower, upper, target, weight = table[LOWER], table[UPPER], table[TARGET], table[WEIGHT]
    absolute, quadratic, entropy = table[ABSOLUTE], table[QUADRATIC], table[ENTROPY]
    if not (has_entropy and _all_smooth(table)):
        for i in range(len(u)):
            sigma = stiffness * weight[i]
            pull, dead_zone = anchor[i] + sigma * (target[i] - u[i]), sigma * absolute[i]
            damping = 1 / (1 + sigma * quadratic[i])
            wanted = (pull - min(max(pull, -dead_zone), dead_zone)) * damping
            beta[i] = min(max(wanted, lower[i]), upper[i])
            free = (lower[i] < wanted) & (wanted < upper[i]) & (abs(pull) >= dead_zone)
            rate[i] = sigma * damping if free else 0.0
    if has_entropy:
        for i in range(len(u)):
            scale, bounded = entropy[i], upper[i] - lower[i] < np.inf
            x = target[i] - u[i] if scale > 0 else u[i] - target[i]
            power = exp2(min(x if bounded else x - 1, 300.0) * LOG2_E)
            rest = 1 / (1 + power) if bounded else 1.0
            beta[i] = scale * min(power * rest, 1.0 if bounded else np.inf) if scale else beta[i]
            rate[i] = abs(scale) * power * rest * rest if scale else rate[i]


@compiled
def _all_smooth(table: Array) -> bool:
    count = 0
    for i in range(table.shape[1]):
        count += table[ENTROPY, i] == 0
    return count == 0


@compiled_in_order
def _piecewise_gap(
    pull: float, beta: float, lower: float, upper: float, absolute: float, quadratic: float
) -> tuple[float, float, float]:
    """(gap, loss, distance outside) for a row with no entropy, where pull = target − u."""
    excess = pull - min(max(pull, -absolute), absolute)
    best = min(max(excess / quadratic, lower), upper) if excess != 0 else 0.0
    gained = beta * pull - absolute * abs(beta) - 0.5 * quadratic * beta * beta
    if abs(best) == np.inf:
        return abs(gained), 0.0, abs(excess)
    loss = best * pull - absolute * abs(best) - 0.5 * quadratic * best * best
    return max(loss - gained, 0.0), loss, 0.0


@compiled_in_order
def _entropy_gap(pull: float, beta: float, scale: float, bounded: bool) -> tuple[float, float]:
    x, p = pull if scale > 0 else -pull, beta / scale
    entropy = p * math.log(p) if p > 0 else 0.0
    if bounded:
        loss = max(x, 0.0) + math.log1p(math.exp(-abs(x)))
        entropy += (1 - p) * math.log1p(-p) if p < 1 else 0.0
    else:
        loss = math.exp(x - 1)
    return abs(scale) * max(loss + entropy - p * x, 0.0), abs(scale) * loss


@compiled_in_order
def _measure(
    table: Array, u: Array, beta: Array, error: Array, gaps: Array, outside: Array
) -> tuple[float, float]:
    total = rounding = 0.0
    for i in range(len(u)):
        lower, upper, pull = table[LOWER, i], table[UPPER, i], table[TARGET, i] - u[i]
        if table[ENTROPY, i] != 0 and len(error) == 0:
            gaps[i], loss = 0.0, abs(beta[i])
        elif table[ENTROPY, i] != 0:
            gaps[i], loss = _entropy_gap(pull, beta[i], table[ENTROPY, i], upper - lower < np.inf)
            # The gap grows like the square of the distance from the optimal u.
            growth = abs(beta[i]) * error[i] ** 2
            rounding += growth + 2 * math.sqrt(growth * gaps[i])
        else:
            shape = beta[i], lower, upper, table[ABSOLUTE, i], table[QUADRATIC, i]
            gaps[i], loss, outside[i] = _piecewise_gap(pull, *shape)
            if len(error):
                above = _piecewise_gap(pull + error[i], *shape)[0]
                rounding += (
                    max(above, _piecewise_gap(pull - error[i], *shape)[0], gaps[i]) - gaps[i]
                )
        total += loss
    return total, rounding


@compiled_in_order
def _measure_each(
    tables: Array, u: Array, beta: Array, error: Array, gaps: Array, outside: Array
) -> Any:
    loss, rounding = np.empty(len(u)), np.empty(len(u))
    for k in range(len(u)):
        loss[k], rounding[k] = _measure(tables[k], u[k], beta[k], error[k], gaps[k], outside[k])
    return loss, rounding


@compiled_in_order
def estimate_gap(table: Array, u: Array, beta: Array) -> tuple[float, float]:
    gaps, outside = np.empty(len(u)), np.zeros(len(u))
    loss, _ = _measure(table, u, beta, gaps[:0], gaps, outside)
    gap = worst = held = 0.0
    for i in range(len(u)):
        gap, worst = gap + gaps[i], max(worst, outside[i])
    if worst > 0:  # the cost of scaling w until the hard rows all hold
        for i in range(len(u)):
            flat = table[QUADRATIC, i] == 0 and table[ENTROPY, i] == 0
            held += abs(beta[i]) if flat and table[UPPER, i] - table[LOWER, i] == np.inf else 0.0
        gap += worst * held if held else np.inf
    return gap, loss
