"""Nyström's approximation, which turns a kernel problem into a linear one."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from formulations.data import checks, hooks, matrices
from formulations.data.dataset import Dataset
from formulations.errors import InputError
from formulations.kernels.base import FeatureMap, Kernel
from formulations.kernels.standard import Precomputed, as_kernel
from formulations.types import EPS, Array, Matrix

CANDIDATES_PER_LANDMARK = 20
PROPOSALS = 64  # drawn at a time
NEGLIGIBLE = 1e-10  # a residual, against k(x, x)


@dataclass(frozen=True, init=False)
class LowRank(FeatureMap):
    """`kernel`, projected on the span of at most `rank` landmark rows.

    Landmarks come from randomly pivoted Cholesky on a sample of 20 rows for each.
    """

    kernel: Kernel
    rank: int
    seed: int

    def __init__(self, kernel: Any, rank: int = 200, seed: int = 0) -> None:
        inner = as_kernel(kernel)
        if isinstance(inner, Precomputed):
            raise InputError("kernel: LowRank needs a kernel with a formula, not Precomputed().")
        settings = inner, checks.whole("rank", rank), checks.whole("seed", seed, 0)
        vars(self).update(zip(("kernel", "rank", "seed"), settings, strict=True))

    @property
    def adapts(self) -> bool:
        return True

    def fitted(self, data: Dataset) -> Nystroem:
        kernel, random = self.kernel.fitted(data), np.random.default_rng(self.seed)
        X, weight = data.sample(CANDIDATES_PER_LANDMARK * self.rank, random)
        with hooks.serial_blas():
            pivots, L = _randomly_pivoted_cholesky(kernel, X, weight, self.rank, random)
            if len(pivots) == 0:
                raise InputError(
                    "X: every row has k(x, x) = 0, so there is nothing to approximate."
                )
            return Nystroem(kernel, X[pivots], solve_triangular(L, np.eye(len(L)), lower=True))

    def transform(self, X: Matrix) -> Matrix:
        raise InputError("kernel: LowRank has features only once a model has fitted it to data.")


@dataclass(frozen=True, eq=False, repr=False)
class Nystroem(FeatureMap):
    """φ(x) = L⁻¹·k(landmarks, x), where LLᵀ is the landmarks' kernel matrix."""

    kernel: Kernel
    landmarks: Matrix
    inverse_factor: Array

    def transform(self, X: Matrix) -> Matrix:
        features = np.empty((X.shape[0], len(self.inverse_factor)))
        for rows in matrices.slabs(len(features), features.shape[1], fewest_rows=256):
            features[rows] = self.kernel.evaluate(X[rows], self.landmarks) @ self.inverse_factor.T
        return features

    @property
    def feature_errors(self) -> Array:
        kernel, Z = self.kernel, self.landmarks
        sizes = np.sqrt(self.inverse_factor**2 @ kernel.diagonal(Z))
        return np.asarray(EPS * kernel.amplification(Z) * sizes)

    @property
    def caveats(self) -> tuple[str, ...]:
        return self.kernel.caveats

    def __repr__(self) -> str:
        return f"LowRank({self.kernel!r}, rank={len(self.inverse_factor)})"


def _randomly_pivoted_cholesky(
    kernel: Kernel, X: Matrix, weight: Array, rank: int, random: np.random.Generator
) -> tuple[Array, Array]:
    """Pivots drawn in proportion to what the earlier ones leave unexplained, and their factor.

    They are proposed in batches and thinned by rejection (Epperly, Tropp and Webber), which gives
    the distribution of drawing them one at a time, with matrix products.
    """
    diagonal = kernel.diagonal(X)
    residual, factor = diagonal.copy(), np.empty((min(rank, len(diagonal)), len(diagonal)))
    pivots: list[int] = []
    while len(pivots) < len(factor):
        chances = weight * residual * (residual > NEGLIGIBLE * diagonal.max())
        if not chances.any():
            break
        proposed, known = (
            random.choice(len(chances), PROPOSALS, p=chances / chances.sum()),
            factor[: len(pivots)],
        )
        block = kernel.matrix(X, proposed) - known[:, proposed].T @ known[:, proposed]
        bars = np.maximum(
            random.random(PROPOSALS) * residual[proposed], NEGLIGIBLE * diagonal.max()
        )
        kept, L = _thinned(block, bars, len(factor) - len(pivots))
        if kept:
            rows = kernel.evaluate(X[proposed[kept]], X) - known[:, proposed[kept]].T @ known
            new = solve_triangular(L, rows, lower=True, check_finite=False)
            factor[len(pivots) : len(pivots) + len(kept)] = new
            residual -= np.einsum("ij,ij->j", new, new)
            pivots += proposed[kept].tolist()
        residual[proposed] = block.diagonal()
    return np.array(pivots, dtype=int), np.tril(factor[: len(pivots), pivots].T)


def _thinned(block: Array, bars: Array, most: int) -> tuple[list[int], Array]:
    """Cholesky in place, pivoting only where the diagonal still clears its bar."""
    kept: list[int] = []
    columns = np.zeros((len(block), len(block)))
    for k in range(len(block)):
        if block[k, k] > bars[k] and len(kept) < most:
            column = columns[:, len(kept)] = block[:, k] / block[k, k] ** 0.5
            block -= np.outer(column, column)
            kept.append(k)
    return kept, columns[kept, : len(kept)]
