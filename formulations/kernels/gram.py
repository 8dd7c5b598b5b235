"""Kernel matrices that are read a block or a product at a time, and need never exist whole."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from formulations.compute import matrices
from formulations.compute.blocks import add
from formulations.compute.compiler import compiled
from formulations.compute.threads import parallel_map, pieces
from formulations.kernels import tiles
from formulations.types import EPS, Array, Matrix

ENTRIES_PER_BLOCK = 2**19
CACHE_ABOVE = 120  # the cost of a kernel entry beyond which reading it back is cheaper


class Gram(ABC):
    """The matrix of k(a, b), with a line for each point b and a column for each point a.

    In training both sides are the data. `narrowed` keeps some columns, and pays for gathering
    them once; lines always keep their numbers.
    """

    shape: tuple[int, int]
    cost: float  # of one entry, in multiply-adds at BLAS speed
    amplification: float = 1.0  # the relative error of an entry, in units of rounding
    precision: float = EPS  # of the numbers that the user supplied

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
        X = self.points
        return Side(
            X.take(which, axis=0) if matrices.is_dense(X) else X[which], self.offsets[which]
        )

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


class _Store:
    """Lines of a matrix, computed on first use and kept while there is room."""

    def __init__(self, source: Gram | None, table: Array) -> None:
        self.source, self.table = source, table
        self.used = 0 if source else len(table)
        self.slot = np.full(source.shape[0], -1) if source else np.arange(len(table))

    def slots(self, which: Array) -> Array:
        """Where each line is, or -1 if it does not fit."""
        if self.source is not None and self.used < len(self.table):
            new = np.sort(which[self.slot[which] < 0])
            new = np.append(new[:1], new[1:][new[1:] != new[:-1]])[: len(self.table) - self.used]
            step = max(256, 16 * ENTRIES_PER_BLOCK // self.table.shape[1])
            for start in range(0, len(new), step):
                batch = new[start : start + step]
                self.source.write(batch, self.table[self.used : self.used + len(batch)])
                self.slot[batch] = np.arange(self.used, self.used + len(batch))
                self.used += len(batch)
        return self.slot[which]


class Stored(Gram):
    """A matrix in memory: given whole, or a cache over another `Gram`."""

    cost = 12.0
    _single: Stored | None = None

    def __init__(self, store: _Store) -> None:
        self._store = store
        self._columns = np.empty(0, np.uint32)  # none chosen means all
        self.shape = (len(store.slot), store.table.shape[1])

    @classmethod
    def given(cls, K: Array, precision: float = EPS, amplification: float = 1.0) -> Stored:
        stored = cls(_Store(None, K))
        stored.precision, stored.amplification = precision, amplification
        return stored

    @classmethod
    def cache(cls, source: Gram, memory: float) -> Stored:
        """Keep up to `memory` bytes of lines. For one thread at a time."""
        capacity = min(source.shape[0], int(memory / 8 / source.shape[1]))
        stored = cls(_Store(source, np.empty((capacity, source.shape[1]))))
        stored.precision, stored.amplification = source.precision, source.amplification
        return stored

    def with_single(self) -> Stored:
        """Keep a float32 copy too, for `rough`: reading lines is bound by memory."""
        self._single = Stored.given(self._store.table.astype(np.float32))
        return self

    def kept(self, which: Array) -> tuple[Array, Array]:
        """The whole lines in memory, and where these are among them: -1 if one does not fit."""
        return self._store.table, self._store.slots(which)

    def rough(self) -> Gram:
        source = self._store.source
        cheap = source is not None and source.cost <= CACHE_ABOVE and not len(self._columns)
        return source.rough() if source and cheap else self._single or self

    @cached_property
    def _overflow(self) -> Any:
        """Where the lines that did not fit come from."""
        source: Any = self._store.source
        return source.narrowed(self._columns) if len(self._columns) else source

    def lines(self, which: Array) -> Array:
        slots = self._store.slots(which)
        out = np.empty((len(which), self.shape[1]), self._store.table.dtype)
        _gather(self._store.table, slots, self._columns, out)
        if (missing := slots < 0).any():
            out[missing] = self._overflow.lines(which[missing])
        return out

    def combine(self, which: Array, weights: Array) -> Array:
        if weights.ndim > 1:
            return super().combine(which, weights)
        slots, table = self._store.slots(which), self._store.table
        # Summing whole lines vectorises, and reads no more cache lines unless few columns are kept.
        whole = 8 * self.shape[1] > table.shape[1]
        columns, factors = self._columns[: 0 if whole else None], weights.astype(table.dtype)

        def on(span: slice) -> Array:
            return _sum_lines(table, slots[span], factors[span], columns)

        out: Array = add(*parallel_map(on, pieces(len(which), self.cost * self.shape[1])))
        out = out[self._columns] if whole and len(self._columns) else out
        if (missing := slots < 0).any():
            out += self._overflow.combine(which[missing], weights[missing])
        return out

    def narrowed(self, columns: Array) -> Gram:
        part = copy.copy(self)
        part.__dict__.pop("_overflow", None)
        part._columns = self._columns[columns] if len(self._columns) else columns.astype(np.uint32)
        part.shape = (self.shape[0], len(columns))
        return part


@compiled
def _gather(table: Array, slots: Array, columns: Array, out: Array) -> None:
    for j in range(len(slots)):
        if slots[j] >= 0:
            line = table[slots[j]]
            for i in range(out.shape[1]):
                out[j, i] = line[columns[i]] if len(columns) else line[i]


@compiled
def _sum_lines(table: Array, slots: Array, weights: Array, columns: Array) -> Array:
    out = np.zeros(len(columns) or table.shape[1], table.dtype)
    stored = np.flatnonzero(slots >= 0)
    for k in range(0, len(stored), 2):  # two streams keep more of memory's bandwidth busy
        j, m = stored[k], stored[min(k + 1, len(stored) - 1)]
        first, second, a, b = table[slots[j]], table[slots[m]], weights[j], weights[m]
        b = b - b if j == m else b
        if len(columns):
            for i in range(len(out)):
                out[i] += a * first[columns[i]] + b * second[columns[i]]
        else:
            for i in range(len(out)):
                out[i] += a * first[i] + b * second[i]
    return out
