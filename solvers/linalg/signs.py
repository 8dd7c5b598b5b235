"""The sign of a kernel expansion, which is all that a label needs, at float32's speed.

The sum is taken in float32, with a worst-case bound on its error. Rows that are within the bound of
zero are summed again in float64, so every sign is the one that float64 gives.
"""

from __future__ import annotations

import numpy as np

from formulations.types import Array
from solvers.linalg import matrices
from solvers.linalg.gram import Fused, Gram

ROUNDOFF = 2.0**-24
NEGLIGIBLE = 2.0**-40  # a weight, against the largest: less would leave float32's range
LINES_AT_ONCE = 2048  # summed in float32
ROUNDINGS = 256  # more than `tiles` makes in one such sum and in 2ˣ, beyond one for each feature
FEWEST_ENTRIES = 1e6  # that repay the conversion


def sums_for_signs(gram: Gram, weights: Array, b: float) -> Array:
    """weightsᵀK + b, with the right signs. Far from zero it has only a few right digits."""
    lines = np.arange(len(weights))
    large = min(gram.shape) >= 128 and gram.shape[0] * gram.shape[1] >= FEWEST_ENTRIES
    if large and isinstance(gram, Fused) and gram.degree == 0:
        rate = _error_rate(gram)
        if np.median(rate) < 1e-3:
            sums, error = _rough_sums(gram, weights, rate)
            f = sums + b
            unsure = np.flatnonzero(~(np.abs(f) > error) | (rate > 0.1))
            if len(unsure):
                f[unsure] = gram.narrowed(unsure).combine(lines, weights) + b
            # A tie to float64's own rounding is settled by the same sum as decision_function's.
            if not (np.abs(f) <= 2.0**-28 * error).any():
                return f
    return gram.combine(lines, weights) + b


def _error_rate(gram: Fused) -> Array:
    """For each column, the error of its float32 sum against the sum of the terms' sizes."""
    B = gram.B.points
    products = B.shape[1] if matrices.is_dense(B) else np.diff(B.indptr).max()
    reach = -gram.A.offsets - gram.B.offsets.min()  # bounds Σ|aₖbₖ|, and both offsets
    return np.asarray(ROUNDOFF * ((products + 8) * reach + products + ROUNDINGS))


def _rough_sums(gram: Fused, weights: Array, rate: Array) -> tuple[Array, Array]:
    """The sums and their errors. K > 0, so summing each sign apart gives the terms' sizes too."""
    largest, halves = np.abs(weights).max(), np.zeros((2, gram.shape[1]))
    with np.errstate(over="ignore", invalid="ignore"):  # only on rows whose rate rules them out
        rough = gram.rough()
        for half, scaled in zip(halves, (weights / largest, -weights / largest), strict=True):
            lines = np.flatnonzero(scaled > NEGLIGIBLE)
            for start in range(0, len(lines), LINES_AT_ONCE):
                some = lines[start : start + LINES_AT_ONCE]
                half += rough.combine(some, scaled[some])
        error = 1.2 * rate * halves.sum(axis=0) + len(weights) * NEGLIGIBLE
        return largest * (halves[0] - halves[1]), largest * error
