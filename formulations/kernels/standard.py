"""The standard kernels, with scikit-learn's formulas."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from typing import Any, ClassVar, Literal, Self

import numpy as np

from formulations.data import checks, matrices
from formulations.data.dataset import Dataset
from formulations.errors import InputError
from formulations.kernels import distances, span
from formulations.kernels.base import Custom, FeatureMap, Kernel
from formulations.kernels.definite import EXACT, require_psd
from formulations.types import Array, Matrix

Gamma = float | Literal["scale", "auto"]

MOST_MONOMIAL_ENTRIES = 25_000_000


@dataclass(frozen=True)
class Linear(FeatureMap):
    """a·b."""

    def transform(self, X: Matrix) -> Matrix:
        return X


@dataclass(frozen=True)
class Precomputed(Kernel):
    """X is the kernel matrix. To predict, give k(new row, training row) for all pairs."""

    is_precomputed: ClassVar[bool] = True
    rounding = EXACT  # of the training matrix. Not a field, since prediction has no use for it.

    def fitted(self, data: Dataset) -> Kernel:
        fitted = Precomputed()
        vars(fitted)["rounding"] = require_psd(matrices.dense(data.X), data.precision, "X")
        return fitted

    def matrix(self, X: Matrix, rows: Array) -> Array:
        return matrices.dense(X[np.ix_(rows, rows)])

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

    def evaluate(self, B: Matrix, A: Matrix) -> Array:
        gamma = float(self.gamma)
        exponents = distances.squared_distances(B, A, unit=1 / gamma)
        exponents *= -gamma
        return np.exp(exponents, out=exponents)

    def amplification(self, X: Matrix) -> float:
        return 1 + distances.cancellation(X, unit=1 / float(self.gamma))


@dataclass(frozen=True)
class Laplacian(_Radial):
    """exp(−γ‖a − b‖₁)."""

    gamma: Gamma = "auto"

    def evaluate(self, B: Matrix, A: Matrix) -> Array:
        return np.exp(-float(self.gamma) * distances.by_subtraction(B, A, "cityblock"))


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

    def evaluate(self, B: Matrix, A: Matrix) -> Array:
        return (float(self.gamma) * matrices.inner_products(B, A) + self.coef0) ** self.degree

    def amplification(self, X: Matrix) -> float:
        return self.degree

    def diagonal(self, X: Matrix) -> Array:
        with np.errstate(over="ignore"):
            return np.asarray(
                (float(self.gamma) * matrices.squared_norms(X) + self.coef0) ** self.degree
            )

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
