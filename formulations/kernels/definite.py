"""The test that a user's kernel matrix is positive semidefinite, up to its own rounding."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh, lapack

from formulations.errors import InputError
from formulations.types import EPS, Array

FLOAT64_ROUNDING = 8 * EPS
FLOAT64_NOISE = 1e-12  # kernels built from ‖a‖² + ‖b‖² − 2a·b lose a few digits in float64 too
FEWEST_DIGITS, MOST_DIGITS = 3, 12  # with fewer, rounding could explain any eigenvalue
SINGLE_EPS = float(np.finfo(np.float32).eps)


class Rounding(NamedTuple):
    """Entry (i, j) of a matrix is off by at most √(eᵢeⱼ), where eᵢ = relative·Kᵢᵢ + absolute."""

    relative: float = 0.0
    absolute: float = 0.0

    def errors(self, diagonal: Array) -> Array:
        return np.asarray(self.relative * np.abs(diagonal) + self.absolute)

    def times(self, factor: float) -> Rounding:
        return Rounding(factor * self.relative, factor * self.absolute)


EXACT = Rounding()


def spectral_factor(n: int) -> float:
    """The norm of an n x n matrix of independent errors, each at most 1."""
    return 2 * math.sqrt(n)


def require_psd(K: Array, precision: float, name: str) -> Rounding:
    """Refuse K unless it is a PSD matrix with its entries rounded. Symmetrises K.

    `precision` is that of the type that K came in. In float64, and in whole numbers, a PSD matrix
    is exact however short its entries are.
    """
    n = len(K)
    if K.shape != (n, n):
        raise InputError(
            f"{name}: a precomputed kernel matrix must be square, but it has shape {K.shape}. "
            "Give k(a, b) for every pair of training rows."
        )
    largest = max(K.max(), -K.min())
    noise = FLOAT64_NOISE * largest + np.finfo(float).tiny
    may_be_exact = precision <= EPS or (largest * precision < 1 and (K.round() == K).all())
    skew, i, j = _largest_skew(K)
    if may_be_exact and skew <= 4 * noise:
        _symmetrise(K, skew)
        if _is_definite(K, FLOAT64_ROUNDING / FLOAT64_NOISE * noise * n**0.5):
            return EXACT
        if _is_definite(K, noise * n**0.5):  # too little to show in its digits, but it counts
            smallest = eigh(K, eigvals_only=True, subset_by_index=(0, 0))[0]
            return Rounding(absolute=2 * abs(smallest))

    rounding, most_growth = _rounding_of(K, precision)
    if skew > 4 * noise + 32 * rounding.errors(K.diagonal()).max():
        raise InputError(
            f"{name}: the kernel matrix is not symmetric: row {i}, column {j} is {K[i, j]:g} but "
            f"row {j}, column {i} is {K[j, i]:g}. Give k(a, b) with the same rows on both sides."
        )
    _symmetrise(K, skew)
    # Repeated rows repeat their errors, which then add up to more than independent ones would.
    growth, reach = 1.0, spectral_factor(n) * rounding.errors(K.diagonal())
    while rounding != EXACT and growth <= max(most_growth, n**0.5 / 2):
        if _is_definite(K, growth * reach + noise * n**0.5):
            return rounding.times(growth)
        growth *= 2
        if growth * reach.max() > 0.1 * n**0.5 * largest:
            break
    smallest = eigh(K, eigvals_only=True, subset_by_index=(0, 0))[0]
    raise InputError(
        f"{name}: the kernel matrix is not positive semidefinite: it has the eigenvalue "
        f"{smallest:.6g}, so the problem is not convex. Use a valid kernel, or clip the "
        "negative eigenvalues to zero."
    )


def nearest_psd(K: Array, errors: Array) -> Array:
    """K less its negative part, which is measured against each row's own error."""
    scales = np.sqrt(np.where(errors > 0, errors, errors.max()))
    values, vectors = np.linalg.eigh(K / scales / scales[:, None])
    negative = vectors[:, values < 0] * np.sqrt(-values[values < 0]) * scales[:, None]
    return np.asarray(K + negative @ negative.T)


def _largest_skew(K: Array) -> tuple[float, int, int]:
    skew = K - K.T
    i, j = divmod(int(skew.argmax()), len(K))
    return float(skew[i, j]), i, j


def _symmetrise(K: Array, skew: float) -> None:
    if skew > 0:
        K[:] = (K + K.T) / 2


def _is_definite(K: Array, shift: float | Array) -> bool:
    shifted = K.copy()
    shifted.flat[:: len(K) + 1] += shift
    _, failed = lapack.dpotrf(shifted.T, overwrite_a=True, clean=False)
    return not failed


def _rounding_of(K: Array, precision: float) -> tuple[Rounding, float]:
    """What the entries' own digits show: a short type, fixed decimals, or significant digits.

    Also how many such roundings an entry may hold: in a short type, it was probably summed there.
    """
    sizes = np.abs(K[:: 1 + len(K) // 100]).ravel()
    sizes = sizes[sizes > 0]
    if len(sizes) == 0:
        return EXACT, 1
    with np.errstate(over="ignore"):
        if precision <= EPS and (sizes.astype(np.float32) == sizes).all():
            precision = SINGLE_EPS
    binary = precision / 2 if precision > EPS else 0.0
    leading = 10 ** np.floor(np.log10(sizes))

    def last_digit(first: Array | float) -> float:
        """The coarsest step, as a share of `first`, of which all the entries are multiples."""
        for digits in range(FEWEST_DIGITS, MOST_DIGITS + 1):
            steps = sizes / first * 10.0 ** (digits - 1)
            allowed = 4 * max(precision, EPS) * steps
            if allowed.max() < 0.1 and (np.abs(steps - steps.round()) <= allowed).all():
                return 10.0 ** (1 - digits)
        return 0.0

    # Fixed decimals also have few significant digits. The reverse fails on the small entries.
    fixed, significant = last_digit(leading.max()), last_digit(leading)
    if significant and not 0 < significant <= fixed:
        return Rounding(binary + significant / 2), 1
    return Rounding(binary, fixed * float(leading.max()) / 2), 1 if fixed else 16
