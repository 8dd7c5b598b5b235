"""The subproblem of a proximal Newton step: a lasso with bounds, on a few columns Z.

    min  ½ δᵀHδ − pull·δ + Σ l1ⱼ·|wⱼ + δⱼ|       H = ZᵀDZ + diag(extra),  lower ≤ w + δ ≤ upper

Coordinate descent finds which weights are 0, but crawls where columns are alike. So it takes turns
with a Newton step on the weights that are free.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from formulations.types import EPS, Array, Matrix
from solvers.clock import Clock
from solvers.linalg import matrices
from solvers.linalg.cholesky import cholesky, cholesky_solve
from solvers.linalg.compiler import compiled, inlined

SWEEPS = 12  # in one turn of coordinate descent
MOST_STEPS, MOST_IN_A_ROW = 8, 4  # of Newton's
MOST_CONJUGATE_STEPS = 100
CHEAP_PASSES = 5  # over sparse columns: an H that costs fewer is formed at once
MOST_STORED, MOST_STORED_DENSE = 1_000, 4_000  # columns for which H is formed


class Limits(NamedTuple):
    """For each column, the weight of |wⱼ| and the bounds on wⱼ."""

    l1: Array
    lower: Array
    upper: Array


class Lasso(NamedTuple):
    """`columns` is Zᵀ, and `rate` the diagonal of D."""

    columns: Matrix
    rate: Array
    extra: Array
    pull: Array
    limits: Limits


class Hessian(ABC):
    @abstractmethod
    def times(self, step: Array) -> Array:
        """H·step."""

    @abstractmethod
    def sweep(self, w: Array, pull: Array, limits: Limits, aim: float) -> bool:
        """Coordinate descent, on w and the pull at w in place. True if it reached `aim`."""

    @abstractmethod
    def solve(self, free: Array, right: Array, aim: float) -> Array | None:
        """The step in the `free` columns that H takes to `right`, or None if H is singular."""


class Stored(Hessian):
    """H as a matrix. A sweep then costs nothing for each row."""

    def __init__(self, columns: Matrix, rate: Array, extra: Array) -> None:
        if matrices.is_dense(columns):
            scaled = columns * np.sqrt(rate)
            self.H = scaled @ scaled.T
        else:
            self.H = matrices.weighted_gram(columns.T.tocsr(), rate)
        self.H.flat[:: len(extra) + 1] += extra

    def times(self, step: Array) -> Array:
        return matrices.combine(self.H, step)

    def sweep(self, w: Array, pull: Array, limits: Limits, aim: float) -> bool:
        return _sweep_stored(self.H, w, pull, *limits, aim)

    def solve(self, free: Array, right: Array, aim: float) -> Array | None:
        L = cholesky(self.H.take(free, axis=0).take(free, axis=1))
        return None if L is None else cholesky_solve(L, right)


class ByColumns(Hessian):
    """H through the columns of Z, as the rows of a sparse matrix. It costs nothing to form."""

    def __init__(self, columns: Matrix, rate: Array, extra: Array) -> None:
        self.columns, self.rate, self.extra = columns, rate, extra
        self.diagonal = matrices.squares_times(columns, rate) + extra

    def times(self, step: Array) -> Array:
        du = matrices.combine(self.columns, step)
        return np.asarray(matrices.times(self.columns, self.rate * du) + self.extra * step)

    def sweep(self, w: Array, pull: Array, limits: Limits, aim: float) -> bool:
        before, H = w.copy(), (matrices.parts(self.columns), self.rate, self.extra, self.diagonal)
        reached = _sweep_columns(*H, w, pull, *limits, aim)
        pull -= self.times(w - before)
        return reached

    def solve(self, free: Array, right: Array, aim: float) -> Array | None:
        part, shape = ByColumns(self.columns[free], self.rate, self.extra[free]), (len(free),) * 2
        H = LinearOperator(shape, part.times, dtype=float)
        jacobi = LinearOperator(shape, lambda residual: residual / part.diagonal, dtype=float)
        step: Array = cg(H, right, rtol=0, atol=aim, maxiter=MOST_CONJUGATE_STEPS, M=jacobi)[0]
        return step


def hessian(columns: Matrix, rate: Array, extra: Array) -> Hessian:
    if len(extra) <= (MOST_STORED_DENSE if matrices.is_dense(columns) else MOST_STORED):
        return Stored(columns, rate, extra)
    return ByColumns(matrices.compressed(columns), rate, extra)


def minimise(lasso: Lasso, w: Array, aim: float, clock: Clock) -> tuple[Array, int]:
    """w + δ, with no violation above `aim` if a few turns do that; and the Newton steps taken."""
    columns, rate, extra, pull, limits = lasso
    w, pull, (k, n), steps = w.copy(), pull.copy(), columns.shape, 0
    storing = columns.size**2 / n + 4 * k**2  # entries touched, if H is formed from sparse columns
    dear = not matrices.is_dense(columns) and storing > CHEAP_PASSES * columns.size
    if dear and ByColumns(columns, rate, extra).sweep(w, pull, limits, aim):
        return w, steps
    H = hessian(columns, rate, extra)
    while not H.sweep(w, pull, limits, aim) and steps < MOST_STEPS and not clock.expired:
        steps += 1
        while _step_on_free(H, w, pull, limits, aim) and steps % MOST_IN_A_ROW:
            steps += 1
    return w, steps


def _step_on_free(H: Hessian, w: Array, pull: Array, limits: Limits, aim: float) -> bool:
    """Newton's step, in place. True if it fell short because a weight met 0 or a bound."""
    l1, lower, upper = limits
    free = np.flatnonzero(((w != 0) | (l1 == 0)) & (lower < w) & (w < upper))
    slope, direction = pull - l1 * np.sign(w), np.zeros(len(w))
    if len(free) == 0 or (solved := H.solve(free, slope[free], aim)) is None:
        return False
    direction[free] = solved

    def moved_to(target: Array, least_gain: float) -> bool:
        change = H.times(step := target - w)
        gains = step @ (pull - change / 2) - l1 @ (np.abs(target) - np.abs(w)) > least_gain
        if gains:
            w[:], pull[:] = target, pull - change
        return bool(gains)

    if moved_to(np.clip(w + direction, lower, upper), 0.45 * float(slope @ direction)):
        return False
    low = np.where((l1 > 0) & (w > 0), np.maximum(lower, 0), lower)
    high = np.where((l1 > 0) & (w < 0), np.minimum(upper, 0), upper)
    stops = np.where(solved > 0, high[free] - w[free], w[free] - low[free]) / np.abs(solved)
    first_stop = min(float(stops.min()) * (1 + 4 * EPS), 1.0)
    lengths = [length for length in 3.0 ** -np.arange(7) if length > first_stop] + [first_stop]
    return any(moved_to(np.clip(w + t * direction, low, high), 0) for t in lengths)


@inlined
def _best(w: float, pull: float, curvature: float, l1: float, lower: float, upper: float) -> float:
    wanted = curvature * w + pull
    return min(max((wanted - min(max(wanted, -l1), l1)) / curvature, lower), upper)


@compiled
def _sweep_stored(
    H: Array, w: Array, pull: Array, l1: Array, lower: Array, upper: Array, aim: float
) -> bool:
    for _ in range(SWEEPS):
        violation = 0.0
        for j in range(len(w)):
            new = _best(w[j], pull[j], H[j, j], l1[j], lower[j], upper[j])
            if new != w[j]:
                step, w[j] = new - w[j], new
                violation = max(violation, abs(step) * H[j, j])
                for m in range(len(w)):
                    pull[m] -= step * H[j, m]
        if violation <= aim:
            return True
    return False


@compiled
def _sweep_columns(
    columns: tuple[Array, Array, Array],
    rate: Array,
    extra: Array,
    diagonal: Array,
    w: Array,
    pull: Array,
    l1: Array,
    lower: Array,
    upper: Array,
    aim: float,
) -> bool:
    """`pull` is that at the w given, and stays so. `pushed` is DZδ."""
    (data, rows, starts), first, pushed = columns, w.copy(), np.zeros(len(rate))
    for _ in range(SWEEPS):
        violation = 0.0
        for j in range(len(w)):
            left = pull[j] - extra[j] * (w[j] - first[j])
            for k in range(starts[j], starts[j + 1]):
                left -= data[k] * pushed[rows[k]]
            new = _best(w[j], left, diagonal[j], l1[j], lower[j], upper[j])
            if new != w[j]:
                step, w[j] = new - w[j], new
                violation = max(violation, abs(step) * diagonal[j])
                for k in range(starts[j], starts[j + 1]):
                    pushed[rows[k]] += step * data[k] * rate[rows[k]]
        if violation <= aim:
            return True
    return False
