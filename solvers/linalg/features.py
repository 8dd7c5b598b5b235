"""The feature matrix Φ, written down or known only through a kernel.

A weight vector w is a vector of features for `Explicit`. For `Implicit` it is held as
coefficients over the rows, c, standing for Φᵀc.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import scipy.sparse as sp

from formulations.kernels import span
from formulations.kernels.base import Kernel
from formulations.kernels.definite import spectral_factor
from formulations.kernels.factor import Factor
from formulations.kernels.standard import Linear
from formulations.types import EPS, Array, Matrix
from solvers.linalg import matrices
from solvers.linalg.gram import Gram
from solvers.linalg.kernels import gram_of
from solvers.linalg.stored import Stored


class Features(ABC):
    n: int  # rows
    size: int  # of a weight vector
    is_explicit: ClassVar[bool]

    @property
    @abstractmethod
    def matrix(self) -> Matrix:
        """Φ itself, which only explicit features have."""

    @property
    @abstractmethod
    def entries(self) -> int:
        """The stored entries of Φ, or those of K."""

    @property
    def amplification(self) -> float:
        """The relative error of an entry, in units of rounding."""
        return 1.0

    @abstractmethod
    def lines(self, rows: Array) -> Array:
        """K[rows]."""

    @abstractmethod
    def kernel_matrix(self) -> Array:
        """All of K, as a new array."""

    @abstractmethod
    def implicit(self) -> Implicit:
        """The same rows, read through K."""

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

    def norm(self, w: Array) -> float:
        """‖w‖, or where K's rounding hides it, the least that |wᵀφ| ≤ ‖w‖‖φ‖ allows."""
        if (squared := self.squared_norm(w)) > 0 or not self.diagonal.any():
            return float(squared**0.5)
        return float(np.abs(self.product(w)).max() / self.diagonal.max() ** 0.5)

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

    @abstractmethod
    def span(self) -> Array:
        """Dense columns whose combinations include every Φw. See `kernels.span`."""

    def matrix_rounding(self, beta: Array) -> float:
        """How far the rounding of a kernel matrix that the user gave can move βᵀKβ."""
        return 0.0

    def original(self) -> Features:
        """The same rows read from the user's data and kernel, with nothing that a solver kept."""
        return self

    def fresh(self) -> Features:
        """The same rows, for another solve."""
        return self

    def cached(self, memory: float) -> Features:
        """The same features, keeping up to `memory` bytes of K if they are read through it."""
        return self

    def stored(self, memory: float) -> Features:
        """The same features, with K for just these rows in memory if it is read and fits."""
        return self

    def compressed(self) -> Features:
        """The same features, as a sparse matrix if that is much faster to read."""
        return self


class Explicit(Features):
    """Φ as a dense or sparse matrix. `errors` are a `FeatureMap`'s, if one computed it."""

    is_explicit = True

    def __init__(self, matrix: Matrix, errors: Array | None = None) -> None:
        self._matrix, self.errors = matrix, errors
        self.n, self.size = matrix.shape

    @property
    def matrix(self) -> Matrix:
        return self._matrix

    @property
    def entries(self) -> int:
        return int(self.matrix.size)

    def lines(self, rows: Array) -> Array:
        X = self.matrix
        if matrices.is_dense(X):
            return np.asarray(X[rows] @ X.T)
        return np.array([self.values(X[[row]].toarray()[0]) for row in rows])

    def kernel_matrix(self) -> Array:
        X = self.matrix
        return X @ X.T if matrices.is_dense(X) else self.implicit().kernel_matrix()

    def implicit(self) -> Implicit:
        return Implicit(gram_of(Linear(), self.matrix, self.matrix), self.diagonal)

    def compressed(self) -> Explicit:
        mostly_zero = matrices.is_mostly_zero(self.matrix)
        return Explicit(matrices.compressed(self.matrix)) if mostly_zero else self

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
        rounding = 2 * EPS * np.sqrt(matrices.squares_times(self.matrix, w * w))
        if self.errors is not None:
            rounding += np.sqrt(self.diagonal) * np.linalg.norm(self.errors * w)
        return rounding

    @cached_property
    def diagonal(self) -> Array:
        return matrices.squares_times(self.matrix, np.ones(self.size))

    def take(self, rows: Array) -> Explicit:
        return Explicit(matrices.take(self.matrix, rows), self.errors)

    def span(self) -> Array:
        return span.used_columns(self.matrix)

    def shifted(self, centre: Array, share: Array) -> Explicit:
        """Subtract `share[i] · centre` from each row i."""
        if matrices.is_dense(self.matrix):
            moved = np.outer(share, -centre)
            moved += self.matrix
            return Explicit(moved)
        moved = self.matrix - sp.csr_array(share[:, None]) @ sp.csr_array(centre[None, :])
        moved.sort_indices()
        return Explicit(moved)


@dataclass(frozen=True, eq=False)
class Source:
    """A kernel on the user's points. `gram` is their matrix, and never a cache of it."""

    kernel: Kernel
    X: Matrix
    gram: Gram

    @cached_property
    def errors(self) -> Array:
        return self.kernel.errors(self.X)


class Implicit(Features):
    """Φ through K = ΦΦᵀ: the rows `points` of a kernel matrix, which may repeat.

    `values` remembers its last product and updates it by the coefficients that changed. That makes
    an instance belong to one solve: `fresh` gives another. A solver may put a cache or a copy in
    place of `gram`, so a checker reads `original()`. A solver's own matrix has no `source`.
    """

    is_explicit = False

    def __init__(
        self, gram: Gram, norms: Array, points: Array | None = None, source: Source | None = None
    ) -> None:
        self.gram, self._norms, self._whole, self.source = gram, norms, points is None, source
        self.points = np.arange(len(norms)) if points is None else points
        self.n = self.size = len(self.points)
        self._last = np.zeros(self.n), np.zeros(self.n)
        self._summed = 0.0  # Σ|cⱼ|‖φⱼ‖ over all that went into the remembered product

    @property
    def matrix(self) -> Matrix:
        raise TypeError("These features are known only through their kernel.")

    @property
    def entries(self) -> int:
        return self.n**2

    @property
    def amplification(self) -> float:
        return self.gram.amplification

    def implicit(self) -> Implicit:
        return self

    def fresh(self, gram: Gram | None = None) -> Implicit:
        points = None if self._whole else self.points
        return Implicit(gram or self.gram, self._norms, points, self.source)

    def original(self) -> Implicit:
        assert self.source is not None
        return self.fresh(self.source.gram)

    def adopt(self, other: Implicit) -> None:
        """Remember the last product of another instance for the same rows."""
        self._last, self._summed = other._last, other._summed

    def remember(self, w: Array, product: Array) -> None:
        """Take this as Φw."""
        self._last, self._summed = (w, product), float(np.abs(w) @ self._lengths)

    def cached(self, memory: float) -> Implicit:
        if isinstance(self.gram, Stored):
            return self
        cached = self.fresh(Stored.cache(self.gram, memory))
        cached.adopt(self)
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
        in_entries = self.gram.amplification * np.sqrt(np.vecdot(terms.T, terms.T))
        return np.asarray(EPS * (terms.sum(axis=0) / 2 + in_entries) * self._lengths)

    def take(self, rows: Array) -> Implicit:
        return Implicit(self.gram, self._norms, self.points[rows], self.source)

    def span(self) -> Array:
        assert self.source is not None
        return self.source.kernel.span(self.source.X, self.points)

    @property
    def errors(self) -> Array:
        """e, where rounding by the user may have moved Kᵢⱼ by √(eᵢeⱼ)."""
        return np.zeros(self.n) if self.source is None else self.source.errors[self.points]

    def matrix_rounding(self, beta: Array) -> float:
        """The lesser of the worst case, and of what independent errors can do in any direction."""
        sizes = np.abs(beta) * np.sqrt(self.errors)
        independent = spectral_factor(len(np.flatnonzero(sizes))) * (sizes @ sizes)
        return float(min(sizes.sum() ** 2, independent))

    def lines(self, rows: Array) -> Array:
        return self._own_columns.lines(self.points[rows])

    def kernel_matrix(self) -> Array:
        return self._own_columns.lines(self.points)

    def stored(self, memory: float) -> Implicit:
        if 8 * self.n**2 > memory:
            return self
        gram = Stored.given(self.kernel_matrix(), self.gram.amplification)
        return Implicit(gram, self.diagonal)

    def factor(self) -> Factor:
        """K = LLᵀ. The rows of L are explicit features for these rows."""
        return Factor.of_rounded(self.kernel_matrix(), self.errors, self.amplification)
