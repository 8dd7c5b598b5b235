"""The feature matrix Φ, written down or known only through a kernel.

A weight vector w is a vector of features for `Explicit`. For `Implicit` it is held as
coefficients over the rows, c, standing for Φᵀc.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from formulations.compute import matrices
from formulations.compute.cholesky import Factor
from formulations.kernels.gram import Gram
from formulations.kernels.stored import Stored
from formulations.types import EPS, Array, Matrix


class Features(ABC):
    n: int  # rows
    size: int  # of a weight vector

    @abstractmethod
    def values(self, w: Array) -> Array:
        """Φw."""

    def product(self, w: Array) -> Array:
        """Φw, for a w that is only a step on the way."""
        return self.values(w)

    @abstractmethod
    def combine(self, beta: Array) -> Array:
        """Φᵀβ."""

    @abstractmethod
    def squared_norm(self, w: Array) -> float:
        """‖w‖², in feature space."""

    @abstractmethod
    def rounding(self, w: Array) -> Array:
        """An estimate of the float64 error in each entry of Φw."""

    @property
    @abstractmethod
    def diagonal(self) -> Array:
        """‖φᵢ‖² for each row."""

    @abstractmethod
    def take(self, rows: Array) -> Features:
        """Some of the rows."""


class Explicit(Features):
    """Φ as a dense or sparse matrix."""

    def __init__(self, matrix: Matrix) -> None:
        self.matrix = matrix
        self.n, self.size = matrix.shape

    def __sizeof__(self) -> int:
        """Dask goes by this when it decides what to spill."""
        return int(self.matrix.size * (8 if matrices.is_dense(self.matrix) else 12))

    def values(self, w: Array) -> Array:
        return matrices.times(self.matrix, w)

    def combine(self, beta: Array) -> Array:
        return matrices.combine(self.matrix, beta)

    def squared_norm(self, w: Array) -> float:
        return float(w @ w)

    def rounding(self, w: Array) -> Array:
        return 2 * EPS * np.sqrt(matrices.squares_times(self.matrix, w * w))

    @cached_property
    def diagonal(self) -> Array:
        return matrices.squares_times(self.matrix, np.ones(self.size))

    def take(self, rows: Array) -> Explicit:
        return Explicit(matrices.take(self.matrix, rows))

    def shifted(self, centre: Array, share: Array) -> Explicit:
        """Subtract `share[i] · centre` from each row i."""
        if matrices.is_dense(self.matrix):
            moved = np.outer(share, -centre)
            moved += self.matrix
            return Explicit(moved)
        moved = self.matrix - sp.csr_array(share[:, None]) @ sp.csr_array(centre[None, :])
        moved.sort_indices()
        return Explicit(moved)


class Implicit(Features):
    """Φ through K = ΦΦᵀ: the rows `points` of a kernel matrix, which may repeat.

    `values` remembers its last product and updates it by the coefficients that changed. So the
    checker's pass over the data also serves the solver. That makes an instance belong to one
    solve: `fresh` gives another.
    """

    def __init__(self, gram: Gram, norms: Array, points: Array | None = None) -> None:
        self.gram, self._norms, self._whole = gram, norms, points is None
        self.points = np.arange(len(norms)) if points is None else points
        self.n = self.size = len(self.points)
        self._last = np.zeros(self.n), np.zeros(self.n)
        self._summed = 0.0  # Σ|cⱼ|‖φⱼ‖ over all that went into the remembered product

    def fresh(self, gram: Gram | None = None) -> Implicit:
        return Implicit(gram or self.gram, self._norms, None if self._whole else self.points)

    def cached(self, memory: float) -> Implicit:
        """The same features, keeping up to `memory` bytes of K."""
        if isinstance(self.gram, Stored):
            return self
        cached = self.fresh(Stored.cache(self.gram, memory))
        cached._last, cached._summed = self._last, self._summed
        return cached

    @cached_property
    def _own_columns(self) -> Gram:
        return self.gram if self._whole else self.gram.narrowed(self.points)

    @cached_property
    def diagonal(self) -> Array:
        return self._norms[self.points]

    @cached_property
    def _lengths(self) -> Array:
        return np.sqrt(np.abs(self.diagonal))

    def product(self, w: Array) -> Array:
        used = np.flatnonzero(w)
        return self._own_columns.combine(self.points[used], w[used])

    def values(self, w: Array) -> Array:
        previous, product = self._last
        change = w - previous
        if (changed := np.count_nonzero(change)) == 0:
            return product.copy()
        whole = float(np.abs(w) @ self._lengths)
        summed = self._summed + float(np.abs(change) @ self._lengths)
        if changed < np.count_nonzero(w) and summed < 2 * whole:  # else errors would pile up
            product, self._summed = product + self.product(change), summed
        else:
            product, self._summed = self.product(w), whole
        self._last = w.copy(), product
        return product.copy()

    def combine(self, beta: Array) -> Array:
        return beta

    def squared_norm(self, w: Array) -> float:
        used = np.flatnonzero(w)
        if len(used) == 0:
            return 0.0
        if np.array_equal(w, self._last[0]):
            return max(float(w @ self._last[1]), 0.0)
        return max(float(w[used] @ self.take(used).product(w[used])), 0.0)

    def rounding(self, w: Array) -> Array:
        terms = np.abs(w) * self._lengths
        in_entries = self.gram.amplification * np.sqrt(terms @ terms)
        return np.asarray(EPS * (terms.sum() / 2 + in_entries) * self._lengths)

    def take(self, rows: Array) -> Implicit:
        return Implicit(self.gram, self._norms, self.points[rows])

    def lines(self, rows: Array) -> Array:
        """K[rows]."""
        return self._own_columns.lines(self.points[rows])

    def matrix(self) -> Array:
        """All of K."""
        return self._own_columns.lines(self.points)

    def stored(self, memory: float) -> Implicit:
        """The same features with K for just these rows in memory, if it fits."""
        if 8 * self.n**2 > memory:
            return self
        gram = Stored.given(self.matrix(), self.gram.precision, self.gram.amplification)
        return Implicit(gram, self.diagonal)

    def factor(self) -> Factor:
        """K = LLᵀ. The rows of L are explicit features for these rows."""
        return Factor.of(self.matrix(), max(self.gram.precision, EPS * self.gram.amplification))
