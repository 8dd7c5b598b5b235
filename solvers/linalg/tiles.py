"""Compiled loops for kernels that are functions of an inner product.

An entry is g(a·b + offset_a + offset_b), where g is 2ˣ (degree 0) or a power. Entries are made a
cache-sized tile at a time. Given `weights` they are summed into `out[0]` at once, so K is never
stored; given none, they are written to `out`, one line for each row of B.
"""

from __future__ import annotations

import numpy as np

from formulations.types import Array
from solvers.linalg.compiler import compiled_in_order
from solvers.linalg.exponential import exp2

TILE = 256  # rows of A
LINES = 96  # rows of B


@compiled_in_order
def _finish(
    products: Array,
    offsets_a: Array,
    offsets_b: Array,
    degree: int,
    weights: Array,
    out: Array,
    line: int,
    start: int,
) -> None:
    """Turn inner products into kernel entries, and deliver them to `out[line:, start:]`."""
    count, summing = len(offsets_a), len(weights) > 0
    sums = np.zeros(count, products.dtype)
    powers = np.empty(count, products.dtype)
    for j in range(len(products)):
        row, offset = products[j], offsets_b[line + j]
        if degree == 0 and summing:
            weight = weights[line + j]
            for i in range(count):
                sums[i] += weight * exp2(row[i] + offsets_a[i] + offset)
            continue
        entries = powers if summing else out[line + j, start : start + count]
        if degree == 0:
            for i in range(count):
                entries[i] = exp2(row[i] + offsets_a[i] + offset)
            continue
        for i in range(count):
            entries[i] = row[i] + offset
        for _ in range(degree - 1):
            for i in range(count):
                entries[i] *= row[i] + offset
        if summing:
            for i in range(count):
                sums[i] += weights[line + j] * entries[i]
    if summing:
        for i in range(count):
            out[0, start + i] += sums[i]


@compiled_in_order
def dense_tiles(
    A: Array,
    offsets_a: Array,
    B: Array,
    offsets_b: Array,
    degree: int,
    weights: Array,
    out: Array,
    first: int,
    last: int,
) -> None:
    """Rows `first` to `last` of A against all of B, with inner products from BLAS."""
    lines = max(LINES, min(A.shape[1], 512))  # long rows repay a larger tile
    for start in range(first, last, TILE):
        stop = min(start + TILE, last)
        for line in range(0, len(B), lines):
            products = np.dot(B[line : line + lines], A[start:stop].T)
            _finish(products, offsets_a[start:stop], offsets_b, degree, weights, out, line, start)


@compiled_in_order
def sparse_tiles(
    A: tuple[Array, Array, Array],
    offsets_a: Array,
    B: tuple[Array, Array, Array],
    offsets_b: Array,
    degree: int,
    weights: Array,
    out: Array,
    first: int,
    last: int,
    width: int,
) -> None:
    """As `dense_tiles`, for CSR matrices of `width` columns.

    The columns that a tile of A uses are unpacked into dense lines. Each non-zero of B then adds a
    multiple of one line, which vectorises, four at a time.
    """
    (data_a, columns_a, starts_a), (data_b, columns_b, starts_b) = A, B
    place = np.zeros(width, np.uint32)  # a column's line; line 0 stays zero
    lines, factors = np.empty(width + 4, np.uint32), np.empty(width + 4, data_a.dtype)
    products = np.empty((16, TILE), data_a.dtype)
    for start in range(first, last, TILE):
        stop, used = min(start + TILE, last), 0
        for k in range(starts_a[start], starts_a[stop]):
            if place[columns_a[k]] == 0:
                used += 1
                place[columns_a[k]] = used
        unpacked = np.zeros((used + 1, stop - start), data_a.dtype)
        for i in range(start, stop):
            for k in range(starts_a[i], starts_a[i + 1]):
                unpacked[place[columns_a[k]], i - start] = data_a[k]
        for line in range(0, len(offsets_b), len(products)):
            batch = products[: min(len(products), len(offsets_b) - line)]
            for j in range(len(batch)):
                count = 0
                for k in range(starts_b[line + j], starts_b[line + j + 1]):
                    lines[count], factors[count] = place[columns_b[k]], data_b[k]
                    count += lines[count] != 0
                for k in range(count, count + 3):
                    lines[k], factors[k] = 0, 0
                row = batch[j]
                for i in range(stop - start):
                    row[i] = 0
                for k in range(0, count, 4):
                    p, q, r, s = lines[k], lines[k + 1], lines[k + 2], lines[k + 3]
                    a, b, c, d = factors[k], factors[k + 1], factors[k + 2], factors[k + 3]
                    for i in range(stop - start):
                        partial = row[i] + a * unpacked[p, i] + b * unpacked[q, i]
                        row[i] = partial + c * unpacked[r, i] + d * unpacked[s, i]
            _finish(batch, offsets_a[start:stop], offsets_b, degree, weights, out, line, start)
        for k in range(starts_a[start], starts_a[stop]):
            place[columns_a[k]] = 0
