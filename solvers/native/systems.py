"""The linear system behind every Newton and active-set step.

With D the rate of each row's response (zero for rows at a bound), find the steps with

    ridge·δw − Φᵀδβ = −g_w,      δβ = D (r − Φδw − Aᵀδb),      A δβ = g_b

It can be solved over the features, or over the rows that have a rate: by Cholesky, or by
conjugate gradients while they cost less. Costs are in multiply-adds at BLAS speed.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple, Protocol

import numpy as np
from scipy.linalg import solve_triangular

from formulations.kernels.factor import Factor
from formulations.types import EPS, Array, Matrix
from solvers.clock import Clock
from solvers.family.problem import Problem, Rows
from solvers.linalg import matrices
from solvers.linalg.blocks import total
from solvers.linalg.cholesky import cholesky, cholesky_solve
from solvers.linalg.features import Explicit, Features

MOST_FEATURES = 6_000  # for a d x d factor
NARROW = 50  # features, up to which their factor is the cheapest form, whatever the rows
CALL_COST = 1e6  # of the Python around one product
FEWEST_ITERATIONS = 30  # that make conjugate gradients worth a try
MOST_ITERATIONS = 2_000
PRECONDITIONER_RANK = 400
LIFTS = (0.0, *np.logspace(-14, 0, 8))


class Step(NamedTuple):
    w: Array
    b: Array
    beta: Array | None = None  # given only when r is


class System(Protocol):
    def solve(self, g_w: Array, g_b: Array, r: Array | None = None) -> Step: ...


def costs(problem: Problem, rows: Rows, count: int, memory: float) -> tuple[float, float, float]:
    """Of a factor over the features, of one over `count` rows, and of one iteration."""
    features, over_features = rows.features, math.inf
    fits = 8 * count**2 <= memory and problem.ridge > 0
    if not features.is_explicit:
        entry = features.implicit().gram.cost
        iteration = count**2 * (6 if 16 * count**2 <= memory else entry)
    else:
        d, per_row = features.size, features.matrix.size / features.n
        slowness = 1 if matrices.is_dense(features.matrix) else 12
        entry, iteration = 3 * per_row * min(slowness, 2) + 10, 8 * count * per_row * 3 + 4 * d
        if d <= MOST_FEATURES:
            over_features = slowness * count * per_row**2 / 2 + d**3 / 4 + 30 * d**2
    over_rows = 2 * CALL_COST + count**2 * (entry + 30) + count**3 / 4 if fits else math.inf
    return over_features, over_rows, iteration + CALL_COST


class Systems:
    """Builds each step's system in the cheapest form, within `memory` bytes."""

    def __init__(self, problem: Problem, memory: float, clock: Clock) -> None:
        self.problem, self.ridge, self.memory, self.clock = problem, problem.ridge, memory, clock
        self.idle_rate = problem.beta_unit / problem.unit  # for an intercept that no row holds
        self.work = 0.0  # of all the systems so far
        self.iterations = 0.0  # that conjugate gradients last needed
        self.most_iterations = 0  # in any solve so far: the preconditioner grows with this

    def costs(self, rows: Rows, count: int) -> tuple[float, float, float]:
        return costs(self.problem, rows, count, self.memory)

    def build(self, rows: Rows, rate: Array, floor: float, *, exact: bool = False) -> System:
        """`floor` is a rate too small to matter, which stands in for a missing ridge."""
        if not isinstance(rows, Rows) or _is_narrow(rows):  # between blocks only sums travel
            return OverFeatures(rows, rate, self, floor)
        if not self.ridge:
            return self.factored(rows, rate, floor)
        over_features, over_rows, iteration = self.costs(rows, int(np.count_nonzero(rate)))
        if (allowed := min(over_features, over_rows) / iteration) == math.inf:
            return Iterative(rows, rate, self, MOST_ITERATIONS, None)
        factored = partial(self.factored, rows, rate, floor)
        if allowed < max(MOST_ITERATIONS if exact else FEWEST_ITERATIONS, self.iterations):
            self.iterations *= 0.9
            return factored()
        return Iterative(rows, rate, self, int(allowed), factored)

    def factored(self, rows: Rows, rate: Array, floor: float) -> System:
        """The cheaper of the two factors."""
        over_features, over_rows, _ = self.costs(rows, int(np.count_nonzero(rate)))
        self.work += min(over_features, over_rows)
        if over_features <= over_rows:
            return OverFeatures(rows, rate, self, floor)
        return OverRows(rows, rate, self)


def _is_narrow(rows: Rows) -> bool:
    return rows.features.is_explicit and rows.features.size <= NARROW


def _factor(build: Callable[[], Array], clock: Clock) -> Array:
    """A Cholesky factor, with the diagonal raised as far as rounding makes necessary."""
    for lift in LIFTS:
        H = build()
        H.flat[:: len(H) + 1] *= 1 + lift
        if (L := cholesky(H, clock.stop_if_expired)) is not None:
            return L
    raise FloatingPointError("the Newton system overflowed")


class OverFeatures:
    """(ridge + ZᵀDZ)·(δw, δb) = ZᵀDr − g, where Z = [Φ Aᵀ]."""

    def __init__(self, rows: Rows, rate: Array, systems: Systems, floor: float) -> None:
        self.rows, self.rate = rows, rate
        gram, cross, corner = total(_normal_sums, rows, rate)
        d, m = len(gram), len(corner)
        ridge = systems.ridge or floor * total(_mean_squares, rows)

        def matrix() -> Array:
            H = np.empty((d + m, d + m))
            H[:d, :d], H[d:, :d], H[:d, d:], H[d:, d:] = gram, cross, cross.T, corner
            diagonal = H.reshape(-1)[:: d + m + 1]
            diagonal[:d] += ridge
            held = diagonal[d:] > 0
            diagonal[d:] += np.where(held, floor * (not systems.ridge), systems.idle_rate)
            return H

        self.factor = _factor(matrix, systems.clock)

    def solve(self, g_w: Array, g_b: Array, r: Array | None = None) -> Step:
        if r is not None:
            pulled = self.rate * r
            g_w, g_b = g_w - self.rows.features.combine(pulled), g_b - self.rows.A @ pulled
        step = cholesky_solve(self.factor, -np.concatenate([g_w, g_b]))
        dw, db = step[: len(g_w)], step[len(g_w) :]
        return Step(dw, db, None if r is None else self.rate * (r - self.rows.values(dw, db)))


def _normal_sums(rows: Rows, rate: Array) -> tuple[Array, Array, Array]:
    features, _, A = rows
    weighted, cross = A * rate, np.empty((len(A), features.size))
    for k, line in enumerate(weighted):
        cross[k] = features.combine(line)
    return matrices.weighted_gram(features.matrix, rate), cross, weighted @ A.T


def _mean_squares(rows: Rows) -> Array:
    squares = matrices.combine_squares(rows.features.matrix, rows.terms.weight) / rows.features.n
    return np.where(squares > 0, squares, 1.0)


class OverRows:
    """(I + SKS / ridge)·x + Bᵀδb = S·(r + Φg_w / ridge) and Bx = g_b, where δβ = Sx.

    S is √D on the rows that have a rate, and B = AS.
    """

    def __init__(self, rows: Rows, rate: Array, systems: Systems) -> None:
        self.rows, self.systems, self.ridge = rows, systems, systems.ridge
        self.used = np.flatnonzero(rate)
        self.root = np.sqrt(rate[self.used])
        self.border = rows.A[:, self.used] * self.root
        self.features: Features | None = rows.features
        if len(self.used) < len(rate):
            self.features = rows.features.take(self.used) if len(self.used) else None

    def kernel(self) -> Array:
        assert self.features is not None
        return self.features.kernel_matrix()

    def _matrix(self) -> Array:
        M = self.kernel()
        M *= self.root / self.ridge
        M *= self.root[:, None]
        M.flat[:: len(M) + 1] += 1
        return M

    @cached_property
    def inverse(self) -> Callable[[Array], Array]:
        factor = _factor(self._matrix, self.systems.clock)
        return lambda right: cholesky_solve(factor, right)

    @cached_property
    def _schur(self) -> tuple[Array, Array]:
        solved = np.array([self.inverse(line) for line in self.border]).reshape(self.border.shape)
        schur = solved @ self.border.T
        schur.flat[:: len(schur) + 1] += np.where(schur.diagonal() > 0, 0.0, self.systems.idle_rate)
        return solved, np.linalg.pinv(schur, rcond=0) if len(schur) > 1 else 1 / schur

    def bordered(self, right: Array, g_b: Array) -> tuple[Array, Array]:
        """x and δb, with `inverse` standing for the inverse of the matrix."""
        solved, schur_inverse = self._schur
        db = schur_inverse @ (solved @ right - g_b)
        return self.inverse(right) - db @ solved, db

    def find(self, right: Array, g_b: Array, squared_gradient: float) -> tuple[Array, Array]:
        return self.bordered(right, g_b)

    def solve(self, g_w: Array, g_b: Array, r: Array | None = None) -> Step:
        d_beta = np.zeros(self.rows.features.n)
        if self.features is None:
            return Step(-g_w / self.ridge, -g_b / self.systems.idle_rate, d_beta)
        whole = self.rows.features
        if not whole.is_explicit:
            values = whole.product(g_w)
            pushed, squared = values[self.used], float(g_w @ values)
        else:
            pushed, squared = self.features.values(g_w), float(g_w @ g_w)
        right = self.root * (pushed / self.ridge + (0 if r is None else r[self.used]))
        x, db = self.find(right, g_b, squared / self.ridge if r is None else 0.0)
        d_beta[self.used] = self.root * x
        return Step((whole.combine(d_beta) - g_w) / self.ridge, db, d_beta)


def nystrom(features: Features, landmarks: Array, factor: Factor) -> Array:
    """F with FFᵀ = K on the landmarks' lines, given the factor of their own block."""
    L, pivots = factor
    lines = features.lines(landmarks[pivots])
    return np.ascontiguousarray(
        solve_triangular(L[pivots], lines, lower=True, check_finite=False).T
    )


class _TooSlowError(Exception):
    pass


class Iterative(OverRows):
    """`OverRows` by projected conjugate gradients, with `inverse` as their preconditioner."""

    def __init__(
        self,
        rows: Rows,
        rate: Array,
        systems: Systems,
        allowed: int,
        fallback: Callable[[], System] | None,
    ) -> None:
        super().__init__(rows, rate, systems)
        self.allowed, self.fallback = allowed, fallback
        self.iteration_cost = systems.costs(rows, len(self.used))[2]
        if self.features and len(self.used) < rows.features.n / 2:
            self.features = self.features.stored(systems.memory / 2)

    @cached_property
    def inverse(self) -> Callable[[Array], Array]:
        """Of the matrix's large part, where it has one, and the diagonal of what is left."""
        assert self.features is not None
        scale = self.root**2 / self.ridge
        diagonal = scale * self.features.diagonal
        if (F := self._large_part(scale, diagonal)) is None:
            return lambda right: right / (1 + diagonal)
        rest = 1 + np.maximum(diagonal - scale * Explicit(F).diagonal, 0)
        gram, outer = matrices.weighted_gram(F, scale / rest), np.sqrt(scale) / rest
        core = _factor(lambda: np.eye(len(gram)) + gram, self.systems.clock)

        def woodbury(right: Array) -> Array:
            inner = cholesky_solve(core, matrices.combine(F, outer * right))
            return np.asarray(right / rest - outer * matrices.times(F, inner))

        return woodbury

    def _large_part(self, scale: Array, diagonal: Array) -> Matrix | None:
        """F with FFᵀ near K: the heaviest sparse columns, or a kernel's Nyström sketch."""
        features, slowness = self.features, self.systems.most_iterations
        assert features is not None
        if features.is_explicit:
            X = features.matrix
            if matrices.is_dense(X) or slowness < FEWEST_ITERATIONS:
                return None
            heaviest = np.argsort(-matrices.combine_squares(X, scale))[:PRECONDITIONER_RANK]
            return X[:, np.sort(heaviest)]
        if diagonal.sum() < 50:
            return None
        keys = np.random.default_rng(0).exponential(size=len(scale)) / (diagonal + EPS**2)
        share = min(max(slowness / 600, 0.025), 0.1)
        landmarks = np.argsort(keys)[: min(PRECONDITIONER_RANK, int(share * len(scale)) + 1)]
        factor = Factor.of(features.take(landmarks).kernel_matrix(), 1e-12)
        return nystrom(features, landmarks, factor)

    def _times(self, x: Array) -> Array:
        features, beta = self.features, self.root * x
        assert features is not None
        return np.asarray(x + self.root * features.product(features.combine(beta)) / self.ridge)

    def find(self, right: Array, g_b: Array, squared_gradient: float) -> tuple[Array, Array]:
        """Stops once the residual is small beside the Newton decrement, which it bounds."""
        x, _ = self.bordered(np.zeros(len(right)), g_b)
        residual = right - self._times(x) if x.any() else right.copy()
        direction, previous, db = np.zeros(len(x)), np.inf, np.zeros(len(g_b))
        for iteration in range(self.allowed):
            self.systems.clock.stop_if_expired()
            self.systems.work += self.iteration_cost
            self.systems.most_iterations = max(self.systems.most_iterations, iteration)
            z, shift = self.bordered(residual, g_b - self.border @ x)
            db = db + shift if iteration == 0 else db + shift * self.border.any(axis=1)
            residual -= shift @ self.border
            decrement = squared_gradient - right @ x - g_b @ db if squared_gradient else 0.0
            if residual @ residual <= max(0.003 * decrement, 1e-22 * (right @ right)):
                self.systems.iterations = iteration
                return x, db
            alignment = residual @ z
            direction = z + alignment / previous * direction
            product, previous = self._times(direction), alignment
            length = alignment / (direction @ product)
            x, residual = x + length * direction, residual - length * product
        self.systems.iterations = 2 * self.allowed
        if self.fallback:
            raise _TooSlowError
        return x, db

    def solve(self, g_w: Array, g_b: Array, r: Array | None = None) -> Step:
        try:
            return super().solve(g_w, g_b, r)
        except _TooSlowError:
            assert self.fallback is not None
            return self.fallback().solve(g_w, g_b, r)
