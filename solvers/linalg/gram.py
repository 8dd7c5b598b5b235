"""Kernel matrices that are read a block or a product at a time, and need never exist whole."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from formulations.types import Array, Matrix
from solvers.linalg import matrices, tiles
from solvers.linalg.threads import parallel_map, pieces

ENTRIES_PER_BLOCK = 2**19


class Gram(ABC):
    """The matrix of k(a, b), with a line for each point b and a column for each point a.

    In training both sides are the data. `narrowed` keeps some columns, and pays for gathering
    them once; lines always keep their numbers.
    """

    shape: tuple[int, int]
    cost: float  # of one entry, in multiply-adds at BLAS speed
    amplification: float = 1.0  # the relative error of an entry, in units of rounding

    @abstractmethod
    def lines(self, which: Array) -> Array:
        """K[which]."""

    @abstractmethod
    def narrowed(self, columns: Array) -> Gram:
        """K[:, columns]."""

    def combine(self, which: Array, weights: Array) -> Array:
        """weightsᵀ K[which], for a vector or a matrix of weights."""
        step = max(1, min(len(which), 1024))
        width = ENTRIES_PER_BLOCK // step

        def on(start: int) -> Array:
            part = self.narrowed(np.arange(start, min(start + width, self.shape[1])))
            out = np.zeros((*weights.shape[1:], part.shape[1]))
            for line in range(0, len(which), step):
                out += weights[line : line + step].T @ part.lines(which[line : line + step])
            return out

        return np.concatenate(parallel_map(on, range(0, self.shape[1], width)), axis=-1)

    def write(self, which: Array, out: Array) -> None:
        """Put K[which] in `out`."""
        out[...] = self.lines(which)

    def block(self, which: Array) -> Array:
        """K[which][:, which]."""
        return self.narrowed(which).lines(which)

    def rough(self) -> Gram:
        """The same matrix in float32, if that is faster."""
        return self


class Evaluated(Gram):
    """Any kernel, through a function of two sets of points."""

    def __init__(self, function: Callable[[Matrix, Matrix], Array], B: Matrix, A: Matrix) -> None:
        self.function, self.B, self.A = function, B, A
        self.shape = (B.shape[0], A.shape[0])
        self.cost = 200 + 10 * A.size / A.shape[0]

    def lines(self, which: Array) -> Array:
        out = np.empty((len(which), self.shape[1]))
        step = max(16, ENTRIES_PER_BLOCK // self.shape[1])

        def on(start: int) -> None:
            out[start : start + step] = self.function(self.B[which[start : start + step]], self.A)

        parallel_map(on, range(0, len(which), step))
        return out

    def narrowed(self, columns: Array) -> Gram:
        return Evaluated(self.function, self.B, self.A[columns])


@dataclass(frozen=True)
class Side:
    """Points prepared for `tiles`: scaled, each with its offset."""

    points: Matrix
    offsets: Array

    def take(self, which: Array) -> Side:
        return Side(matrices.take(self.points, which), self.offsets[which])

    def single(self) -> Side:
        return Side(self.points.astype(np.float32), self.offsets.astype(np.float32))


@dataclass(frozen=True)
class Fused(Gram):
    """A function of the inner product: see `tiles`."""

    B: Side
    A: Side
    degree: int
    amplification: float = 1.0

    @property
    def shape(self) -> tuple[int, int]:  # type: ignore[override]
        return len(self.B.offsets), len(self.A.offsets)

    @cached_property
    def cost(self) -> float:  # type: ignore[override]
        X = self.B.points
        return float(25 + X.size / X.shape[0] * (1 if matrices.is_dense(X) else 3))

    def _run(self, which: Array, weights: Array, out: Array) -> Array:
        A, B = self.A, self.B.take(which)
        shared = B.offsets, self.degree, weights.astype(out.dtype), out

        def on(span: slice) -> None:
            if matrices.is_dense(A.points):
                tiles.dense_tiles(A.points, A.offsets, B.points, *shared, span.start, span.stop)
            else:
                a, b = matrices.parts(A.points), matrices.parts(B.points)
                width = A.points.shape[1]
                tiles.sparse_tiles(a, A.offsets, b, *shared, span.start, span.stop, width)

        parallel_map(on, pieces(self.shape[1], self.cost * len(which), multiple=64))
        return out

    def lines(self, which: Array) -> Array:
        out = np.empty((len(which), self.shape[1]), self.A.offsets.dtype)
        return self._run(which, np.empty(0), out)

    def write(self, which: Array, out: Array) -> None:
        self._run(which, np.empty(0), out)

    def combine(self, which: Array, weights: Array) -> Array:
        if weights.ndim > 1 or len(which) == 0:
            return super().combine(which, weights)
        out: Array = self._run(which, weights, np.zeros((1, self.shape[1]), self.A.offsets.dtype))
        return out.ravel()

    def narrowed(self, columns: Array) -> Gram:
        return Fused(self.B, self.A.take(columns), self.degree, self.amplification)

    def rough(self) -> Gram:
        B = self.B.single()
        return replace(self, B=B, A=B if self.A is self.B else self.A.single())
