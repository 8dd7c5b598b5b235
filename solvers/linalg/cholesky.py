"""The Cholesky factor of a definite matrix, a block at a time."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from scipy.linalg import lapack, solve_triangular

from formulations.types import Array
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
