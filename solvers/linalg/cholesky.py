"""Cholesky factors: blocked for definite matrices, pivoted for semidefinite ones."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack, solve_triangular

from formulations.types import EPS, Array
from solvers.linalg.threads import parallel_map

BLOCK = 256


def cholesky(H: Array, between_blocks: Callable[[], None] = lambda: None) -> Array | None:
    """Overwrite the lower triangle of H with L, where H = LLᵀ. None if H is not definite.

    Large matrices go a block of columns at a time, which uses our threads and sees Ctrl-C.
    `between_blocks` may raise, to give up.
    """
    n = len(H)
    if n <= 3 * BLOCK:
        upper, failed = lapack.dpotrf(H.T, lower=False, overwrite_a=True, clean=False)
        return None if failed else upper.T
    for start in range(0, n, BLOCK):
        between_blocks()
        stop = min(start + BLOCK, n)
        update = partial(_subtract_earlier_columns, H, start, stop)
        parallel_map(update, range(start, n, BLOCK))
        corner, failed = lapack.dpotrf(H[start:stop, start:stop], lower=True)
        if failed:
            return None
        H[start:stop, start:stop] = corner
        if stop < n:
            below = H[stop:, start:stop]
            below[:] = solve_triangular(corner, below.T, lower=True, check_finite=False).T
    return H


def _subtract_earlier_columns(H: Array, start: int, stop: int, first_row: int) -> None:
    rows = slice(first_row, first_row + BLOCK)
    H[rows, start:stop] -= H[rows, :start] @ H[start:stop, :start].T


def cholesky_solve(L: Array, right: Array) -> Array:
    """Solve LLᵀx = right, given what `cholesky` returned."""
    solution: Array = lapack.dpotrs(L.T, right, lower=False)[0]
    return solution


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

    def coefficients(self, w: Array) -> Array:
        """The c with Lᵀc = w, so that Kc = Lw."""
        c = np.zeros(len(self.L))
        if len(self.pivots):
            c[self.pivots] = solve_triangular(self.L[self.pivots], w, lower=True, trans="T")
        return c
