"""The test that a user's kernel matrix is symmetric and positive semidefinite."""

from __future__ import annotations

import numpy as np
from scipy.linalg import eigh

from formulations.compute.cholesky import cholesky
from formulations.errors import InputError
from formulations.types import Array


def require_psd(K: Array, precision: float, name: str) -> None:
    """Refuse K unless it is within the rounding of its entries of a PSD matrix. Symmetrises K."""
    n = len(K)
    if K.shape != (n, n):
        raise InputError(
            f"{name}: a precomputed kernel matrix must be square, but it has shape {K.shape}. "
            "Give k(a, b) for every pair of training rows."
        )
    # Kernels built from ‖a‖² + ‖b‖² − 2a·b lose a few digits in float64 too.
    noise = max(4 * precision, 1e-12) * max(K.max(), -K.min())
    skew = K - K.T
    i, j = np.unravel_index(skew.argmax(), K.shape)
    if skew[i, j] > 4 * noise:
        raise InputError(
            f"{name}: the kernel matrix is not symmetric: row {i}, column {j} is {K[i, j]:g} but "
            f"row {j}, column {i} is {K[j, i]:g}. Give k(a, b) with the same rows on both sides."
        )
    if skew[i, j] > 0:
        K[:] = (K + K.T) / 2
    shifted = skew
    shifted[:] = K
    shifted.flat[:: n + 1] += noise * n**0.5 + np.finfo(float).tiny
    if cholesky(shifted) is None:
        smallest = eigh(K, eigvals_only=True, subset_by_index=(0, 0))[0]
        raise InputError(
            f"{name}: the kernel matrix is not positive semidefinite: it has the eigenvalue "
            f"{smallest:.6g}, so the problem is not convex. Use a valid kernel, or clip the "
            "negative eigenvalues to zero."
        )
