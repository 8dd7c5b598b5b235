"""Compiled, threaded operations on a data matrix, beside the plain ones that solvers use too."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

from formulations.data.matrices import dense as dense
from formulations.data.matrices import equal_rows as equal_rows
from formulations.data.matrices import is_dense as is_dense
from formulations.data.matrices import stack as stack
from formulations.types import Array, Matrix
from solvers.linalg.blocks import add
from solvers.linalg.compiler import compiled, compiled_in_order
from solvers.linalg.threads import parallel_map, pieces

DENSE_READ, SPARSE_READ = 6, 20  # the cost of reading an entry, in multiply-adds at BLAS speed
SMALLEST_COMPRESSED = 200_000  # entries


def density(X: Array) -> float:
    """The share of a dense X that is not zero, by a sample of its rows."""
    sample = X[:: max(1, len(X) // 256)]
    return float(np.count_nonzero(sample) / sample.size)


def is_mostly_zero(X: Matrix) -> bool:
    """Whether X is dense, but would be read much faster as sparse."""
    large = is_dense(X) and X.size >= SMALLEST_COMPRESSED
    return large and 2 * SPARSE_READ * density(X) < DENSE_READ


def compressed(X: Matrix) -> Matrix:
    """`sp.csr_array(X)`, which is several times slower on a dense X."""
    if not is_dense(X):
        return sp.csr_array(X)
    places, (n, d) = np.flatnonzero(X != 0), X.shape
    index = np.int32 if X.size < 2**31 else np.int64  # as SciPy chooses, so as not to compile twice
    starts = np.searchsorted(places, d * np.arange(n + 1)).astype(index)
    return sp.csr_array((X.ravel()[places], (places % d).astype(index), starts), X.shape)


def unsigned(indices: Array) -> Array:
    """Indices that compiled code need not test for a negative sign."""
    return indices.view(np.uint32 if indices.itemsize == 4 else np.uint64)


def parts(X: Matrix) -> tuple[Array, Array, Array]:
    """A CSR matrix as compiled code takes it."""
    return X.data, unsigned(X.indices), unsigned(X.indptr)


def _over_rows(
    X: Matrix,
    loops: tuple[Callable[..., Any], Callable[..., Any]],
    per_row: Array,
    *shared: Any,
) -> list[Any]:
    """Run the dense or the sparse loop on pieces of X, each with its piece of `per_row`."""
    n = len(per_row)
    if is_dense(X):
        work = pieces(n, DENSE_READ * X.shape[1])
        return parallel_map(lambda rows: loops[0](X[rows], per_row[rows], *shared), work)
    data, columns, starts = parts(X)

    def on(rows: slice) -> Any:
        return loops[1](data, columns, starts[rows.start : rows.stop + 1], per_row[rows], *shared)

    return parallel_map(on, pieces(n, SPARSE_READ * len(data) / max(n, 1)))


def times(X: Matrix, w: Array) -> Array:
    """X·w."""
    out = np.empty(X.shape[0])
    _over_rows(X, (_dense_times, _sparse_times), out, w, False)
    return out


def squares_times(X: Matrix, w: Array) -> Array:
    """(X ∘ X)·w."""
    out = np.empty(X.shape[0])
    _over_rows(X, (_dense_times, _sparse_times), out, w, True)
    return out


def combine(X: Matrix, beta: Array) -> Array:
    """Xᵀβ, reading only the rows where β is not zero."""
    result: Array = add(*_over_rows(X, (_dense_combine, _sparse_combine), beta, X.shape[1], False))
    return result


def combine_squares(X: Matrix, beta: Array) -> Array:
    """(X ∘ X)ᵀβ."""
    result: Array = add(*_over_rows(X, (_dense_combine, _sparse_combine), beta, X.shape[1], True))
    return result


def take(X: Matrix, rows: Array) -> Matrix:
    """X[rows], for row numbers that are known to be in range."""
    if not is_dense(X):
        return X[rows]
    out = np.empty((len(rows), X.shape[1]), X.dtype)
    work = pieces(len(rows), 2 * DENSE_READ * X.shape[1])
    parallel_map(lambda part: X.take(rows[part], 0, out[part], "wrap"), work)  # "raise" buffers
    return out


def moved(X: Array, centre: Array, scale: float) -> Array:
    """(X − centre)·scale, for a dense X."""
    out = np.empty(X.shape)

    def fill(rows: slice) -> None:
        np.subtract(X[rows], centre, out=out[rows])
        out[rows] *= scale

    parallel_map(fill, pieces(len(X), 4 * DENSE_READ * X.shape[1]))
    return out


def weighted_gram(X: Matrix, weight: Array) -> Array:
    """Xᵀ diag(weight) X, for weights ≥ 0, reading only the rows that have weight."""
    d = X.shape[1]
    if not is_dense(X):
        (data, columns, starts), per_row = parts(X), X.size / X.shape[0]
        work = np.count_nonzero(weight) * per_row**2 / (1e6 + 10 * d**2)
        shares = 1 if work < 1 else 2 * min(int(work**0.5), 8)  # each has its own d x d sum

        def on_share(k: int) -> Array:
            first, last = k * len(weight) // shares, (k + 1) * len(weight) // shares
            return _sparse_gram(data, columns, starts[first : last + 1], weight[first:last], d)

        return np.asarray(add(*parallel_map(on_share, range(shares))))
    rows = np.flatnonzero(weight)
    step = max(2**15 // d, 1024)  # the scaled copy stays in cache, or at least small

    def on(piece: slice) -> Array:
        gram = np.zeros((d, d))
        for start in range(piece.start, piece.stop, step):
            chosen = rows[start : min(start + step, piece.stop)]
            scaled = X.take(chosen, axis=0)
            scaled *= np.sqrt(weight[chosen])[:, None]
            gram += scaled.T @ scaled
        return gram

    work, result = pieces(len(rows), d * (d / 2 + 4 * DENSE_READ)), np.zeros((d, d))
    for first in range(0, len(work), 16):  # so that few d x d parts are alive at once
        result += add(*parallel_map(on, work[first : first + 16]))
    return result


@compiled
def _dense_times(X: Array, out: Array, w: Array, squared: bool) -> None:
    for i in range(X.shape[0]):
        total = 0.0
        for j in range(X.shape[1]):
            total += X[i, j] * (X[i, j] * w[j] if squared else w[j])
        out[i] = total


@compiled_in_order
def _sparse_times(
    data: Array, columns: Array, starts: Array, out: Array, w: Array, squared: bool
) -> None:
    for i in range(len(out)):
        total = 0.0
        for k in range(starts[i], starts[i + 1]):
            total += data[k] * (data[k] * w[columns[k]] if squared else w[columns[k]])
        out[i] = total


@compiled
def _dense_combine(X: Array, beta: Array, d: int, squared: bool) -> Array:
    out = np.zeros(d)
    for i in range(len(beta)):
        factor = beta[i]
        if factor != 0.0:
            for j in range(d):
                out[j] += X[i, j] * (X[i, j] * factor if squared else factor)
    return out


@compiled_in_order
def _sparse_combine(
    data: Array, columns: Array, starts: Array, beta: Array, d: int, squared: bool
) -> Array:
    out = np.zeros(d)
    for i in range(len(beta)):
        factor = beta[i]
        if factor != 0.0:
            for k in range(starts[i], starts[i + 1]):
                out[columns[k]] += data[k] * (data[k] * factor if squared else factor)
    return out


@compiled_in_order
def _sparse_gram(data: Array, columns: Array, starts: Array, weight: Array, d: int) -> Array:
    """Each row's columns must be sorted."""
    out = np.zeros((d, d))
    for i in range(len(weight)):
        if weight[i] != 0.0:
            for k in range(starts[i], starts[i + 1]):
                factor, line = weight[i] * data[k], out[columns[k]]
                for m in range(starts[i], k):
                    line[columns[m]] += factor * data[m]
                line[columns[k]] += factor * data[k]
    for j in range(d):
        for m in range(j):
            out[m, j] = out[j, m]
    return out
