"""Bases for the functions that a kernel can form on some points.

With no penalty on w, a direction counts in full however weakly K holds it. So these bases are
well conditioned, and where one cannot be exact it is too large rather than too small.
"""

from __future__ import annotations

import numpy as np

from formulations.data import matrices
from formulations.types import EPS, Array, Matrix

CLEAR_GAP = 1e6  # between the eigenvalues that are rounding and those that are not
PRODUCT_NOISE = 1e-12  # in products of basis vectors, which carry their factors' errors
MOST_ENTRIES = 25_000_000


def orthonormal(Z: Array, noise: float = 32 * EPS) -> Array:
    """A basis for the columns of Z, each of which is known to `noise` of its own size."""
    Z = Z[:, Z.any(axis=0)]
    if Z.size == 0:
        return Z
    Z = Z / np.abs(Z).max(axis=0)
    U, values, _ = np.linalg.svd(Z / np.linalg.norm(Z, axis=0), full_matrices=False)
    return U[:, values > noise * values[0]]


def indicators(X: Matrix) -> Array:
    """A column for each distinct row. They give every function on these rows."""
    first = matrices.equal_rows(X)
    return np.asarray(first[:, None] == np.unique(first), dtype=float)


def visible_range(K: Array) -> Array:
    """The range of K, if its rank is clear. If its eigenvalues fade into rounding, everything."""
    lengths = np.sqrt(np.abs(K.diagonal()))
    divisors = np.where(lengths > 0, lengths, 1.0)
    values, vectors = np.linalg.eigh(K / divisors / divisors[:, None])
    sizes = np.abs(values)
    kept = sizes > (noise := 32 * EPS * sizes.max())
    if (sizes[kept] < CLEAR_GAP * noise).any():
        return indicators(K)
    return np.asarray(vectors[:, kept] * lengths[:, None])


def used_columns(X: Matrix) -> Array:
    """X as a dense matrix, without the columns that a sparse one leaves empty."""
    return matrices.dense(X if matrices.is_dense(X) else X[:, np.unique(X.indices)])
