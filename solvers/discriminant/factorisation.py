"""KLDA without an n x n eigenproblem.

M = BBᵀ has rank c − 1 at most, so N⁻¹B spans the eigenvectors. One triangular factor of N gives
that span, and a (c − 1)-dimensional eigenproblem finishes it.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from formulations.program.scatter import Scatter
from formulations.types import Array
from solvers.clock import Clock
from solvers.linalg.cholesky import cholesky, cholesky_solve
from solvers.linalg.qr import fold_rows
from solvers.linalg.threads import parallel_map
from solvers.proof.eigen import Witness

TILE = 512
MOST_REFINEMENTS = 12
SETTLED = 1e-11  # a correction this small, against the answer, ends the refinement
NEGLIGIBLE = 1e-7  # of the largest √λ, and of 1: such a direction sets nothing apart
DEPENDENT = 1e-14  # of the longest column: a part this short is rounding


class _OutOfTime(Exception):
    pass


def witnesses(scatter: Scatter, ridge: float, clock: Clock) -> Iterator[tuple[str, Witness]]:
    """N⁻¹B by Cholesky, if refinement shows that it is accurate, then by the slower QR."""
    try:
        if (L := cholesky(_formed(scatter.within, ridge, clock))) is not None:
            witness, converged = _refined(scatter, ridge, L)
            if converged:
                yield "Cholesky", witness
        del L
        yield "QR", _refined(scatter, ridge, _by_qr(scatter.within, ridge, clock))[0]
    except _OutOfTime:
        return


def _advance(clock: Clock, done: float, note: str) -> None:
    if clock.expired:
        raise _OutOfTime
    clock.show(done, note)


def _formed(G: Array, ridge: float, clock: Clock) -> Array:
    """The lower triangle of N."""
    size = G.shape[1]
    N = np.zeros((size, size))
    spans = [slice(start, start + TILE) for start in range(0, size, TILE)]
    tiles = [(rows, columns) for k, rows in enumerate(spans) for columns in spans[: k + 1]]

    def fill(tile: tuple[slice, slice]) -> None:
        np.matmul(G[:, tile[0]].T, G[:, tile[1]], out=N[tile])

    for first in range(0, len(tiles), 32):
        _advance(clock, 0.75 * first / len(tiles), "scatter")
        parallel_map(fill, tiles[first : first + 32])
    N[np.diag_indices(size)] += ridge
    return N


def _by_qr(G: Array, ridge: float, clock: Clock) -> Array:
    """N's triangular factor from G stacked on √ridge·I, which does not square the conditioning."""

    def rows(span: slice) -> Array:
        _advance(clock, span.start / len(G), "QR")
        return G[span]

    R = np.zeros((G.shape[1], G.shape[1]), order="F")
    np.fill_diagonal(R, math.sqrt(ridge))
    return fold_rows(R, rows, slice(0, len(G))).T


def _refined(scatter: Scatter, ridge: float, L: Array) -> tuple[Witness, bool]:
    """Solve NX = B with residuals taken through G. Says whether the corrections died away.

    T and the residual are updated, never recomputed. So T does not inherit the rounding of X,
    and fresh rounding in the residual is not amplified by 1/ridge at every step.
    """
    G, step, previous = scatter.within, cholesky_solve(L, scatter.between), math.inf
    witness = change = Witness(step, G @ step)
    residual = scatter.between
    for _ in range(MOST_REFINEMENTS):
        residual = residual - change.image(scatter, ridge)
        step = cholesky_solve(L, residual)
        change = Witness(step, G @ step)
        size = _length(change, ridge) / _length(witness, ridge)
        if not size < previous / 2:
            break
        witness, previous = Witness(witness.X + change.X, witness.T + change.T), size
        if size < SETTLED:
            break
    return witness, previous < 100 * SETTLED


def _length(witness: Witness, ridge: float) -> float:
    return math.hypot(np.linalg.norm(witness.T), math.sqrt(ridge) * np.linalg.norm(witness.X))


def directions(scatter: Scatter, ridge: float, span: Array) -> Array:
    """The best directions in the span of some columns (Rayleigh and Ritz), each with zᵀNz = 1."""
    if not span.any():
        return span
    basis = span
    for _ in range(2):  # the first pass leaves a short part's rounding in, much enlarged
        stacked = np.vstack([scatter.within @ basis, math.sqrt(ridge) * basis])
        _, lengths, turn = np.linalg.svd(stacked, full_matrices=False)
        kept = lengths > DEPENDENT * lengths[0]
        basis = basis @ (turn[kept].T / lengths[kept])
    _, roots, turn = np.linalg.svd(scatter.between.T @ basis, full_matrices=False)
    return np.asarray(basis @ turn[roots >= NEGLIGIBLE * min(roots[0], 1)].T)
