"""The standard kernels, with scikit-learn's formulas."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
import scipy.sparse as sp

from formulations.data import checks
from formulations.errors import InputError
from formulations.kernels import span
from formulations.kernels.base import Custom, FeatureMap, Kernel
from formulations.kernels.definite import EXACT, require_psd
from formulations.types import Array, Matrix
from solvers.linalg import matrices
from solvers.linalg.exponential import LOG2_E
from solvers.linalg.gram import Evaluated, Fused, Gram, Side
from solvers.linalg.stored import Stored

if TYPE_CHECKING:
    from formulations.data.dataset import Dataset

Gamma = float | Literal["scale", "auto"]

SPARSE_BELOW = 0.25  # the density under which sparse products beat BLAS
WORST_AMPLIFICATION = 1e4
MOST_MONOMIAL_ENTRIES = 25_000_000


@dataclass(frozen=True)
class Linear(FeatureMap):
    """a·b."""

    def transform(self, X: Matrix) -> Matrix:
        return X

    def gram(self, B: Matrix, A: Matrix) -> Gram:
        return Polynomial(1, 1.0).gram(B, A)


@dataclass(frozen=True)
class Precomputed(Kernel):
    """X is the kernel matrix. To predict, give k(new row, training row) for all pairs."""

    is_precomputed: ClassVar[bool] = True
    rounding = EXACT  # of the training matrix. Not a field, since prediction has no use for it.

    def fitted(self, data: Dataset) -> Kernel:
        fitted = Precomputed()
        vars(fitted)["rounding"] = require_psd(matrices.dense(data.X), data.precision, "X")
        return fitted

    def gram(self, B: Matrix, A: Matrix) -> Gram:
        return Stored.given(matrices.dense(B))

    def diagonal(self, X: Matrix) -> Array:
        return np.asarray(X.diagonal())

    def errors(self, X: Matrix) -> Array:
        return self.rounding.errors(self.diagonal(X))

    def evaluate(self, B: Matrix, A: Matrix) -> Array:
        raise InputError("kernel: Precomputed() has no formula to evaluate at new points.")


class _Scaled(Kernel):
    """A kernel with a γ: a number, "scale" for 1 / (d · variance), or "auto" for 1 / d."""

    gamma: Gamma

    def __post_init__(self) -> None:
        if not (isinstance(self.gamma, str) and self.gamma in ("scale", "auto")):
            object.__setattr__(self, "gamma", checks.positive("gamma", self.gamma))

    @property
    def adapts(self) -> bool:
        return self.gamma == "scale"

    def fitted(self, data: Dataset) -> Self:
        if not isinstance(self.gamma, str):
            return self
        variance = data.variance() if self.gamma == "scale" else 1.0
        gamma = 1 / (data.d * variance) if variance > 0 else 1.0
        return replace(self, gamma=gamma)  # type: ignore[type-var]

    def evaluate(self, B: Matrix, A: Matrix) -> Array:
        return self.gram(B, A).lines(np.arange(B.shape[0]))


def _stored_alike(B: Matrix, A: Matrix) -> tuple[Matrix, Matrix]:
    """Both sides sparse or both dense, whichever multiplies faster."""
    n, d = B.shape
    if matrices.is_dense(B):
        sparse = d >= 32 and n >= 1000 and matrices.density(B) < SPARSE_BELOW
        sparse |= not matrices.is_dense(A) and A.shape[0] * d > 8 * max(A.size, B.size)
    else:
        sparse = B.size < SPARSE_BELOW * n * d and d >= 32
    convert = matrices.compressed if sparse else matrices.dense
    converted = convert(B)
    return converted, converted if A is B else convert(A)


def _squared_norms(X: Matrix) -> Array:
    return matrices.squares_times(X, np.ones(X.shape[1]))


def _distances(B: Matrix, A: Matrix, metric: str) -> Array:
    """Distances by subtraction. Sparse points go in slabs, over the columns that they use."""
    from scipy.spatial.distance import cdist

    if matrices.is_dense(B) and matrices.is_dense(A):
        return np.asarray(cdist(B, A, metric))
    B, A = sp.csr_array(B), sp.csr_array(A)
    sizes = abs(A) if metric == "cityblock" else A.power(2)
    out = np.empty((B.shape[0], A.shape[0]))
    for start in range(0, B.shape[0], 16):
        slab = B[start : start + 16]
        used, unused = np.unique(slab.indices), np.ones(B.shape[1])
        unused[used] = 0
        shared = cdist(slab[:, used].toarray(), A[:, used].toarray(), metric)
        out[start : start + 16] = shared + sizes @ unused
    return out


class _Radial(_Scaled):
    def diagonal(self, X: Matrix) -> Array:
        return np.ones(X.shape[0])

    @property
    def separates_all(self) -> bool:
        return True


@dataclass(frozen=True)
class RBF(_Radial):
    """exp(−γ‖a − b‖²)."""

    gamma: Gamma = "scale"

    def gram(self, B: Matrix, A: Matrix) -> Gram:
        B, A = _stored_alike(B, A)
        scale = math.sqrt(2 * float(self.gamma) * LOG2_E)
        centre = B.mean(axis=0) if matrices.is_dense(B) else None

        def side(X: Matrix) -> Side:
            points = X * scale if centre is None else matrices.moved(X, centre, scale)
            return Side(points, -0.5 * _squared_norms(points))

        lines = side(B)
        # ‖a‖² + ‖b‖² − 2a·b cancels when points are many kernel widths from the centre.
        if -lines.offsets.min() > WORST_AMPLIFICATION:
            return Evaluated(self._by_subtraction, B, A)
        return Fused(lines, lines if A is B else side(A), 0, 1 - 2 * lines.offsets.mean())

    def _by_subtraction(self, B: Matrix, A: Matrix) -> Array:
        return np.exp(-float(self.gamma) * _distances(B, A, "sqeuclidean"))


@dataclass(frozen=True)
class Laplacian(_Radial):
    """exp(−γ‖a − b‖₁)."""

    gamma: Gamma = "auto"

    def evaluate(self, B: Matrix, A: Matrix) -> Array:
        return np.exp(-float(self.gamma) * _distances(B, A, "cityblock"))

    def gram(self, B: Matrix, A: Matrix) -> Gram:
        return Evaluated(self.evaluate, *_stored_alike(B, A))


@dataclass(frozen=True)
class Polynomial(_Scaled):
    """(γ a·b + coef0)^degree."""

    degree: int = 3
    gamma: Gamma = "scale"
    coef0: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "degree", checks.whole("degree", self.degree))
        object.__setattr__(self, "coef0", checks.non_negative("coef0", self.coef0))

    def gram(self, B: Matrix, A: Matrix) -> Gram:
        def side(X: Matrix) -> Side:
            return Side(X * math.sqrt(float(self.gamma)), np.full(X.shape[0], self.coef0))

        B, A = _stored_alike(B, A)
        lines = side(B)
        return Fused(lines, lines if A is B else side(A), self.degree, self.degree)

    def diagonal(self, X: Matrix) -> Array:
        with np.errstate(over="ignore"):
            return np.asarray((float(self.gamma) * _squared_norms(X) + self.coef0) ** self.degree)

    def span(self, X: Matrix, rows: Array) -> Array:
        """Any basis of the linear functions has the same products, so take an orthonormal one."""
        Z = span.used_columns(X[rows])
        Z = np.column_stack([np.ones(len(Z)), Z - Z[0]]) if self.coef0 else Z
        basis = span.orthonormal(Z)
        if basis.size == 0:
            return basis
        try:
            products = Monomials(Polynomial(self.degree, 1.0)).transform(basis)
        except InputError:  # too many monomials
            return span.indicators(X[rows])
        return span.orthonormal(products, span.PRODUCT_NOISE)

    @property
    def knows_span(self) -> bool:
        return True

    def explicit(self) -> FeatureMap:
        return Monomials(self)


@dataclass(frozen=True)
class Monomials(FeatureMap):
    """The polynomial kernel's own features, from the multinomial theorem."""

    kernel: Polynomial

    def fitted(self, data: Dataset) -> Kernel:
        return Monomials(self.kernel.fitted(data))

    def transform(self, X: Matrix) -> Matrix:
        degree, constant = self.kernel.degree, self.kernel.coef0 > 0
        count = math.comb(X.shape[1] + constant + degree - 1, degree)
        if count * max(X.shape[0], 25) > MOST_MONOMIAL_ENTRIES:
            raise InputError(
                f"kernel: {self.kernel!r} has {count:,} features on this data, too many to write "
                f"down (the limit is {MOST_MONOMIAL_ENTRIES:,} entries). Use the kernel form."
            )
        Z = matrices.dense(X) * math.sqrt(float(self.kernel.gamma))
        if constant:
            Z = np.column_stack([np.full(len(Z), math.sqrt(self.kernel.coef0)), Z])
        factors = np.array(list(combinations_with_replacement(range(Z.shape[1]), degree)))
        features, ways, repeats = Z[:, factors[:, 0]], np.ones(count), np.ones(count)
        for k in range(1, degree):
            features *= Z[:, factors[:, k]]
            repeats = np.where(factors[:, k] == factors[:, k - 1], repeats + 1, 1)
            ways *= (k + 1) / repeats
        return np.ascontiguousarray(features * np.sqrt(ways))


NAMED: dict[str, type[Kernel]] = {
    "linear": Linear,
    "rbf": RBF,
    "poly": Polynomial,
    "polynomial": Polynomial,
    "laplacian": Laplacian,
    "precomputed": Precomputed,
}


def as_kernel(kernel: Any) -> Kernel:
    """A kernel from a kernel, a name or a function."""
    if isinstance(kernel, Kernel):
        return kernel
    if isinstance(kernel, type):
        raise InputError(f"kernel: give an instance, such as {kernel.__name__}(), not the class.")
    if callable(kernel):
        return Custom(kernel)
    if hasattr(kernel, "shape"):
        raise InputError('kernel: give a kernel matrix as X, with kernel="precomputed".')
    if kernel == "sigmoid":
        raise InputError(
            'kernel: "sigmoid" is not positive semidefinite, so its problem is not convex and '
            'has no certificate. Use "rbf".'
        )
    return checks.choice("kernel", kernel, NAMED)()
