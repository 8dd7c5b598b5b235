"""The pivoted Cholesky factor of a kernel matrix, whose rows serve as features."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack, solve_triangular

from formulations.kernels.definite import nearest_psd
from formulations.types import EPS, Array


class Factor(NamedTuple):
    """K = LLᵀ with as many columns as K's numerical rank. L[pivots] is lower triangular."""

    L: Array
    pivots: Array

    @classmethod
    def of(cls, K: Array, precision: float = EPS) -> Factor:
        """Factor K, dropping what is below the precision of each row's own entries."""
        n, lengths = len(K), np.sqrt(np.maximum(K.diagonal(), 0))
        divisors = np.where(lengths > 0, lengths, np.inf)
        scaled = K / divisors
        scaled /= divisors[:, None]
        cutoff = 4 * n**0.5 * precision
        packed, order, rank, _ = lapack.dpstrf(scaled.T, tol=cutoff, lower=True, overwrite_a=True)
        L = np.zeros((n, max(rank, 1)))
        L[order - 1, :rank] = np.tril(packed[:, :rank])
        L *= lengths[:, None]
        return cls(L, order[:rank] - 1)

    @classmethod
    def of_rounded(cls, K: Array, errors: Array, amplification: float) -> Factor:
        """L lacks what is below float64's rounding, and the negative part of a rounded matrix.

        `errors` and `amplification` are as the `Kernel` gives them.
        """
        return cls.of(nearest_psd(K, errors) if errors.any() else K, EPS * amplification)

    def coefficients(self, w: Array) -> Array:
        """The c with Lᵀc = w, so that Kc = Lw."""
        c = np.zeros(len(self.L))
        if len(self.pivots):
            c[self.pivots] = solve_triangular(self.L[self.pivots], w, lower=True, trans="T")
        return c
