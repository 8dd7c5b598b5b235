"""Kernel matrices in memory: given whole, or kept a line at a time as they are computed."""

from __future__ import annotations

import copy
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from formulations.types import Array
from solvers.linalg import matrices, tiles
from solvers.linalg.blocks import add
from solvers.linalg.compiler import compiled, compiled_in_order, inlined
from solvers.linalg.gram import ENTRIES_PER_BLOCK, Fused, Gram
from solvers.linalg.threads import parallel_map, pieces

CACHE_ABOVE = 120  # the cost of a kernel entry beyond which reading it back is cheaper
LONGEST_FILL = 4e6  # multiply-adds


class Store(NamedTuple):
    """The lines that are in memory, in a form that compiled code can read and add to.

    `points`, `offsets` and `degree` are as `tiles` takes them. With no points, `fill` cannot work.
    """

    table: Array
    slot: Array  # each line's place in the table, or -1
    used: Array  # one number: the places taken
    points: Array = np.empty((0, 0))
    offsets: Array = np.empty(0)
    degree: int = 0


@compiled_in_order
def _claim(slot: Array, used: Array, room: int, which: Array) -> Array:
    """Give the next places to the lines that have none, while there is room. Returns those."""
    new, count = np.empty(len(which), np.int64), 0
    for line in which:
        if slot[line] < 0 and used[0] < room:
            new[count], slot[line] = line, used[0]
            count, used[0] = count + 1, used[0] + 1
    return new[:count]


@inlined
def fill(store: Store, which: Array) -> bool:
    """Compute the missing lines, unless they need Python, or are enough work to share out."""
    table, slot, used, points, offsets, degree = store
    first, missing = used[0], 0
    for line in which:
        missing += slot[line] < 0
    if len(points) == 0 or first + missing > len(table) or missing * points.size > LONGEST_FILL:
        return False
    new = _claim(slot, used, len(table), which)
    B, offsets_b = np.empty((len(new), points.shape[1])), np.empty(len(new))
    for j, line in enumerate(new):
        offsets_b[j] = offsets[line]
        for k in range(points.shape[1]):
            B[j, k] = points[line, k]
    out, start = table[first : used[0]], first - first  # a literal 0 would compile tiles again
    tiles.dense_tiles(points, offsets, B, offsets_b, degree, offsets[:0], out, start, len(points))
    return True


class Stored(Gram):
    """A matrix in memory: given whole, or a cache over another `Gram`."""

    cost = 12.0
    _single: Stored | None = None

    def __init__(self, store: Store, source: Gram | None = None) -> None:
        self.store, self._source = store, source
        self._columns = np.empty(0, np.uint32)  # none chosen means all
        self.shape = (len(store.slot), store.table.shape[1])

    @classmethod
    def given(cls, K: Array, amplification: float = 1.0) -> Stored:
        stored = cls(Store(K, np.arange(len(K)), np.array([len(K)])))
        stored.amplification = amplification
        return stored

    @classmethod
    def cache(cls, source: Gram, memory: float) -> Stored:
        """Keep up to `memory` bytes of lines. For one thread at a time."""
        count, width = source.shape
        table = np.empty((min(count, int(memory / 8 / width)), width))
        store = Store(table, np.full(count, -1), np.array([0]))
        if isinstance(source, Fused) and source.A is source.B:
            points, offsets = source.A.points, source.A.offsets
            if matrices.is_dense(points):
                store = store._replace(points=points, offsets=offsets, degree=source.degree)
        stored = cls(store, source)
        stored.amplification = source.amplification
        return stored

    def slots(self, which: Array) -> Array:
        """Where each line is in the store, once computed, or -1 if it does not fit."""
        table, slot, used = self.store[:3]
        if self._source is not None and (first := used[0]) < len(table):
            new = _claim(slot, used, len(table), which)
            step = max(256, 16 * ENTRIES_PER_BLOCK // table.shape[1])
            for start in range(0, len(new), step):
                batch = new[start : start + step]
                self._source.write(batch, table[first + start :][: len(batch)])
        return slot[which]

    def with_single(self) -> Stored:
        """Keep a float32 copy too, for `rough`: reading lines is bound by memory."""
        self._single = Stored.given(self.store.table.astype(np.float32))
        return self

    def rough(self) -> Gram:
        source = self._source
        cheap = source is not None and source.cost <= CACHE_ABOVE and not len(self._columns)
        return source.rough() if source and cheap else self._single or self

    @cached_property
    def _overflow(self) -> Any:
        """Where the lines that did not fit come from."""
        source: Any = self._source
        return source.narrowed(self._columns) if len(self._columns) else source

    def lines(self, which: Array) -> Array:
        slots = self.slots(which)
        out = np.empty((len(which), self.shape[1]), self.store.table.dtype)
        _gather(self.store.table, slots, self._columns, out)
        if (missing := slots < 0).any():
            out[missing] = self._overflow.lines(which[missing])
        return out

    def combine(self, which: Array, weights: Array) -> Array:
        if weights.ndim > 1:
            return super().combine(which, weights)
        slots, table = self.slots(which), self.store.table
        # Summing whole lines vectorises, and reads no more cache lines unless few columns are kept.
        whole = 8 * self.shape[1] > table.shape[1]
        columns, factors = self._columns[: 0 if whole else None], weights.astype(table.dtype)

        def on(span: slice) -> Array:
            return sum_lines(table, slots[span], factors[span], columns)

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
def sum_lines(table: Array, slots: Array, weights: Array, columns: Array) -> Array:
    """weightsᵀ table[slots], on these columns, or on all if none is given."""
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
