"""Plain operations on a data matrix, which is dense or sparse."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import scipy.sparse as sp

from formulations.types import Array, Matrix

ENTRIES_PER_SLAB = 2**16


def is_dense(X: Matrix) -> bool:
    return isinstance(X, np.ndarray)


def dense(X: Matrix) -> Array:
    array: Array = X if is_dense(X) else X.toarray()
    return array


def stack(parts: Sequence[Matrix]) -> Matrix:
    """The parts one above another. Dense if the first is, unless sparse ones would dwarf it."""
    entries = sum(part.shape[0] for part in parts) * parts[0].shape[1]
    if is_dense(parts[0]) and entries <= 4 * max(sum(p.size for p in parts), ENTRIES_PER_SLAB):
        return np.vstack([dense(part) for part in parts])
    return sp.vstack([_by_rows(part) for part in parts], format="csr")


def _by_rows(X: Matrix) -> Matrix:
    """`sp.csr_array(X)`, without its slow search for the entries if none of them is 0."""
    if not (is_dense(X) and X.size < 2**31 and X.all()):
        return sp.csr_array(X)
    n, d = X.shape
    columns, starts = np.tile(np.arange(d, dtype=np.int32), n), d * np.arange(n + 1, dtype=np.int32)
    return sp.csr_array((X.ravel(), columns, starts), X.shape)


def slabs(n: int, width: int, fewest_rows: int = 1) -> Iterator[slice]:
    """`range(n)` in runs of rows that are short enough to stay in the processor's cache."""
    step = max(ENTRIES_PER_SLAB // max(width, 1), fewest_rows)
    return (slice(start, start + step) for start in range(0, n, step))


def squared_norms(X: Matrix) -> Array:
    """‖x‖² for each row."""
    return np.asarray(np.einsum("ij,ij->i", X, X) if is_dense(X) else X.power(2).sum(axis=1))


def inner_products(B: Matrix, A: Matrix) -> Array:
    """b·a for all pairs of rows."""
    if not is_dense(B) and B.shape[0] * B.shape[1] <= A.size:
        return np.asarray(A @ B.T.toarray()).T  # several times faster, and no larger than A
    return dense(B @ A.T)


def equal_rows(X: Matrix) -> Array:
    """For each row, the number of the first row that equals it."""
    direction = np.random.default_rng(0).standard_normal(X.shape[1])
    # BLAS may round equal rows differently.
    keys = np.einsum("ij,j->i", X, direction) if is_dense(X) else X @ direction
    _, firsts, inverse = np.unique(keys, return_index=True, return_inverse=True)
    first: Array = firsts[inverse]
    repeats = np.flatnonzero(first != np.arange(len(first)))
    if len(repeats):  # equal keys are only a hint
        differing = repeats[abs(X[repeats] - X[first[repeats]]).sum(axis=1) != 0]
        first[differing] = differing
    return first
