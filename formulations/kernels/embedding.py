"""Points in a kernel's feature space: the rows of Φ, and K = ΦΦᵀ, in plain NumPy."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from formulations.data import checks, matrices
from formulations.errors import InputError
from formulations.kernels.base import FeatureMap, Kernel
from formulations.kernels.factor import Factor
from formulations.kernels.standard import Linear, Precomputed
from formulations.types import Array, Matrix


@dataclass(frozen=True, eq=False)
class Embedding:
    """φ(x) for `n` rows of X under a fitted kernel. Nothing large is computed until it is read.

    `chosen` numbers the rows, which may repeat. None stands for all of them.
    """

    kernel: Kernel
    X: Matrix
    n: int
    chosen: Array | None = None

    @classmethod
    def of(cls, kernel: Kernel, X: Matrix) -> Embedding:
        embedding = cls(kernel, X, X.shape[0])
        if not (embedding.is_explicit or embedding.kernel_diagonal.max() < checks.LARGEST**2):
            row = embedding.kernel_diagonal.argmax()
            raise InputError(f"kernel: {kernel!r} overflows on row {row}. Standardise X.")
        return embedding

    def take(self, rows: Array) -> Embedding:
        return Embedding(self.kernel, self.X, len(rows), self.rows[rows])

    def extended(self, extra: Sequence[Matrix]) -> Embedding:
        """With more points below. Under `Precomputed()` they are given as row numbers."""
        if not extra:
            return self
        if isinstance(self.kernel, Precomputed):
            return self.take(np.concatenate([self.rows, *extra]))
        return Embedding.of(self.kernel, matrices.stack([self.points, *extra]))

    @property
    def rows(self) -> Array:
        return np.arange(self.n) if self.chosen is None else self.chosen

    @property
    def points(self) -> Matrix:
        return self.X if self.chosen is None else self.X[self.chosen]

    @cached_property
    def is_explicit(self) -> bool:
        """Whether the kernel's own features can be written down."""
        return isinstance(self.kernel, FeatureMap)

    @cached_property
    def size(self) -> int:
        """Of a weight vector: the features, or else the rows that it combines."""
        kernel = self.kernel
        return kernel.transform(self.X[:1]).shape[1] if isinstance(kernel, FeatureMap) else self.n

    @property
    def entries(self) -> int:
        """The stored entries of Φ, or those of K."""
        is_sparse = isinstance(self.kernel, Linear) and not matrices.is_dense(self.X)
        return int(self.points.size if is_sparse else self.n * self.size)

    @cached_property
    def Phi(self) -> Matrix:
        """The kernel's own features, or else the L of K = LLᵀ, which has their inner products."""
        kernel = self.kernel
        return kernel.transform(self.points) if isinstance(kernel, FeatureMap) else self.factor.L

    @cached_property
    def factor(self) -> Factor:
        """K = LLᵀ. Equal points get exactly equal rows."""
        firsts = matrices.equal_rows(self.points)
        _, distinct, copies = np.unique(firsts, return_index=True, return_inverse=True)
        some = self.take(distinct)
        errors = self.kernel.errors(self.X)[some.rows]
        L, pivots = Factor.of_rounded(some.kernel_matrix(), errors, some.amplification)
        return Factor(L[copies], distinct[pivots])

    def kernel_matrix(self) -> Array:
        """All of K, as a new array."""
        if self.is_explicit:
            return matrices.inner_products(self.Phi, self.Phi)
        return self.kernel.matrix(self.X, self.rows)

    @cached_property
    def kernel_diagonal(self) -> Array:
        """k(x, x) for every row of X, chosen or not."""
        return self.kernel.diagonal(self.X)

    @property
    def diagonal(self) -> Array:
        """‖φᵢ‖² for each row."""
        if self.is_explicit:
            return matrices.squared_norms(self.Phi)
        return self.kernel_diagonal[self.rows]

    @property
    def amplification(self) -> float:
        """The relative error of an entry of K, in units of rounding."""
        return self.kernel.amplification(self.points)
