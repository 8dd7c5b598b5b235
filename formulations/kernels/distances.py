"""Distances between all pairs of points."""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp

from formulations.data import matrices
from formulations.types import Array, Matrix

WORST_AMPLIFICATION = 1e4  # of rounding, that is accepted for the speed of inner products


def squared_distances(B: Matrix, A: Matrix, unit: float) -> Array:
    """‖b − a‖², right to a small share of `unit`.

    ‖b‖² + ‖a‖² − 2b·a is much the fastest way, but cancels when points are far from their mean.
    """
    centre = A.mean(axis=0) if matrices.is_dense(A) and matrices.is_dense(B) else None
    left, right = (B, A) if centre is None else (B - centre, A - centre)
    norms = matrices.squared_norms(right)
    if norms.max() > WORST_AMPLIFICATION * unit:
        return by_subtraction(B, A, "sqeuclidean")
    squares = matrices.inner_products(-2 * left, right)
    squares += norms
    squares += matrices.squared_norms(left)[:, None]
    return np.maximum(squares, 0, out=squares)


def cancellation(X: Matrix, unit: float) -> float:
    """The typical error of `squared_distances` among these points, in roundings of `unit`."""
    norms = matrices.squared_norms(X - X.mean(axis=0) if matrices.is_dense(X) else X) / unit
    return 0.0 if norms.max() > WORST_AMPLIFICATION else float(3 * norms.mean())


def by_subtraction(B: Matrix, A: Matrix, metric: str) -> Array:
    """SciPy's `metric`. Sparse points go in slabs, over the columns that they use."""
    from scipy.spatial.distance import cdist

    if matrices.is_dense(B) and matrices.is_dense(A):
        return np.asarray(cdist(B, A, metric))
    B, A = sp.csr_array(B), sp.csr_array(A)
    sizes = abs(A) if metric == "cityblock" else A.power(2)
    out = np.empty((B.shape[0], A.shape[0]))
    for start in range(0, B.shape[0], 16):
        slab = B[start : start + 16]
        used, unused = np.unique(slab.indices), np.ones(B.shape[1])
        unused[used] = 0
        shared = cdist(slab[:, used].toarray(), A[:, used].toarray(), metric)
        out[start : start + 16] = shared + sizes @ unused
    return out
