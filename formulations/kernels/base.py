"""What a kernel is, and the ways to make one from others."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from formulations.data import checks, matrices
from formulations.data.dataset import Dataset
from formulations.data.parametrised import Parametrised
from formulations.errors import InputError
from formulations.kernels import span
from formulations.kernels.definite import EXACT, Rounding, require_psd
from formulations.types import Array, Matrix

PSD_TEST_ROWS = 5_000


class Kernel(Parametrised, ABC):
    """A positive semidefinite function k(a, b). Sums, products and positive multiples are too."""

    def __call__(self, A: Any, B: Any = None) -> Array:
        """The matrix of k(a, b), with a row for each row of A. `gamma="scale"` comes from A."""
        data = Dataset.read(A, None, None, "unlabelled")
        kernel = self.fitted(data)
        return kernel.evaluate(data.X, data.X if B is None else data.schema.conform(B, "B"))

    def fitted(self, data: Dataset) -> Kernel:
        """This kernel, with whatever it takes from the data filled in."""
        return self

    @abstractmethod
    def evaluate(self, B: Matrix, A: Matrix) -> Array:
        """k(b, a) for all pairs, on points that were already checked."""

    def matrix(self, X: Matrix, rows: Array) -> Array:
        """K for these rows of X, as a new array."""
        points, K = X[rows], np.empty((len(rows), len(rows)))
        for some in matrices.slabs(*K.shape, fewest_rows=256):
            K[some] = self.evaluate(points[some], points)
        return K

    def amplification(self, X: Matrix) -> float:
        """The relative error that `evaluate` leaves in an entry, in units of rounding."""
        return 1.0

    def diagonal(self, X: Matrix) -> Array:
        """k(x, x) for each row."""
        chunks = (X[start : start + 64] for start in range(0, X.shape[0], 64))
        return np.concatenate([self.evaluate(chunk, chunk).diagonal() for chunk in chunks])

    def errors(self, X: Matrix) -> Array:
        """e, where rounding by the user may have moved k(xᵢ, xⱼ) by √(eᵢeⱼ)."""
        return np.zeros(X.shape[0])

    def span(self, X: Matrix, rows: Array) -> Array:
        """Columns whose combinations include every Σ cⱼk(·, xⱼ), on these rows of X."""
        if self.separates_all:
            return span.indicators(X[rows])
        return span.visible_range(self.matrix(X, rows))

    @property
    def knows_span(self) -> bool:
        """Whether `span` follows from the formula, and not from the rank that K appears to have."""
        return self.separates_all

    def explicit(self) -> FeatureMap:
        """The same kernel, as the inner product of features that can be written down."""
        raise InputError(
            f"kernel: {self!r} has no finite feature map. Use a linear or polynomial kernel."
        )

    @property
    def adapts(self) -> bool:
        """Whether other weights on the same rows could make `fitted` give another kernel."""
        return any(part.adapts for part in vars(self).values() if isinstance(part, Kernel))

    @property
    def separates_all(self) -> bool:
        """Whether distinct points can always be separated: K is then strictly definite."""
        return False

    @property
    def caveats(self) -> tuple[str, ...]:
        """What a certificate under this kernel must say."""
        return ()

    def __add__(self, other: Any) -> Kernel:
        return Sum(self, _operand(other))

    def __mul__(self, other: Any) -> Kernel:
        if isinstance(other, Real):
            return Scaled(self, float(other))
        return Product(self, _operand(other))

    __radd__ = __add__
    __rmul__ = __mul__
    __array_ufunc__: ClassVar[None] = None  # so that a NumPy number defers to __rmul__


def _operand(other: Any) -> Kernel:
    if not callable(other):
        raise InputError(f"kernel: a kernel cannot be combined with {other!r} in that way.")
    return other if isinstance(other, Kernel) else Custom(other)


class FeatureMap(Kernel):
    """A kernel whose features can be written down, so that its models are linear in them."""

    @abstractmethod
    def transform(self, X: Matrix) -> Matrix:
        """φ(x) for each row."""

    @property
    def feature_errors(self) -> Array | None:
        """Each feature's float64 error as a share of ‖φ(x)‖, if it is a sum that may cancel."""
        return None

    def evaluate(self, B: Matrix, A: Matrix) -> Array:
        return matrices.inner_products(self.transform(B), self.transform(A))

    def span(self, X: Matrix, rows: Array) -> Array:
        return span.used_columns(self.transform(X[rows]))

    @property
    def knows_span(self) -> bool:
        return True

    def explicit(self) -> FeatureMap:
        return self


@dataclass(frozen=True)
class Custom(Kernel):
    """A user's function of two matrices, which is tested on the training data."""

    function: Callable[[Any, Any], Any]
    sampled: bool = field(default=False, repr=False)
    rounding: Rounding = field(default=EXACT, repr=False)

    def fitted(self, data: Dataset) -> Kernel:
        X, sampled = data.X, data.n > PSD_TEST_ROWS
        if sampled:
            X = data.sample(2_000, np.random.default_rng(0))[0]
        K = self._call(X, X)
        rounding = require_psd(K.astype(float), checks.precision_of(K), "kernel")
        return Custom(self.function, sampled, rounding)

    def _call(self, B: Matrix, A: Matrix) -> Array:
        # Copies, because compiled code may refuse a read-only view.
        return self._checked(self.function(B.copy(), A.copy()), B.shape[0], A.shape[0])

    def on_lists(self, B: list[Any], A: list[Any]) -> Array:
        """The matrix on two lists of any objects."""
        return self._checked(self.function(B, A), len(B), len(A))

    def _checked(self, result: Any, rows: int, columns: int) -> Array:
        K = np.asarray(result.toarray() if hasattr(result, "toarray") else result)
        if K.shape != (rows, columns):
            raise InputError(
                f"kernel: given {rows} and {columns} rows, the function returned shape "
                f"{K.shape}. It must take two matrices and return k for every pair of rows."
            )
        if not np.isfinite(K).all():
            raise InputError("kernel: the function returned NaN or inf. Check it on your data.")
        return K

    def evaluate(self, B: Matrix, A: Matrix) -> Array:
        return self._call(B, A).astype(float, copy=False)

    def errors(self, X: Matrix) -> Array:
        return self.rounding.errors(self.diagonal(X)) if any(self.rounding) else super().errors(X)

    @property
    def caveats(self) -> tuple[str, ...]:
        note = "Assumes that the kernel function is PSD, which was tested on 2,000 rows only."
        return (note,) if self.sampled else ()


def _part(kernel: Kernel, data: Dataset) -> Kernel:
    if getattr(kernel, "is_precomputed", False):
        raise InputError("kernel: Precomputed() cannot be combined. Combine the matrices instead.")
    return kernel.fitted(data)


@dataclass(frozen=True)
class Scaled(Kernel):
    """factor · k."""

    kernel: Kernel
    factor: float

    def __post_init__(self) -> None:
        checks.positive("a kernel's multiple", self.factor)

    def fitted(self, data: Dataset) -> Kernel:
        return replace(self, kernel=_part(self.kernel, data))

    def evaluate(self, B: Matrix, A: Matrix) -> Array:
        return self.factor * self.kernel.evaluate(B, A)

    def errors(self, X: Matrix) -> Array:
        return self.factor * self.kernel.errors(X)

    def span(self, X: Matrix, rows: Array) -> Array:
        return self.kernel.span(X, rows)

    @property
    def knows_span(self) -> bool:
        return self.kernel.knows_span

    @property
    def separates_all(self) -> bool:
        return self.kernel.separates_all

    @property
    def caveats(self) -> tuple[str, ...]:
        return self.kernel.caveats

    def __repr__(self) -> str:
        return f"{self.factor:g} * {self.kernel!r}"


@dataclass(frozen=True, repr=False)
class _Pair(Kernel):
    left: Kernel
    right: Kernel
    symbol: ClassVar[str]

    def fitted(self, data: Dataset) -> Kernel:
        return replace(self, left=_part(self.left, data), right=_part(self.right, data))

    @property
    def knows_span(self) -> bool:
        return self.separates_all or (self.left.knows_span and self.right.knows_span)

    @property
    def caveats(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.left.caveats + self.right.caveats))

    def __repr__(self) -> str:
        return f"({self.left!r} {self.symbol} {self.right!r})"


class Sum(_Pair):
    """k₁ + k₂."""

    symbol = "+"

    def evaluate(self, B: Matrix, A: Matrix) -> Array:
        return np.asarray(self.left.evaluate(B, A) + self.right.evaluate(B, A))

    def errors(self, X: Matrix) -> Array:
        return np.asarray(self.left.errors(X) + self.right.errors(X))

    def span(self, X: Matrix, rows: Array) -> Array:
        if self.separates_all:
            return span.indicators(X[rows])
        return np.hstack([self.left.span(X, rows), self.right.span(X, rows)])

    @property
    def separates_all(self) -> bool:
        return self.left.separates_all or self.right.separates_all


class Product(_Pair):
    """k₁ · k₂."""

    symbol = "*"

    def evaluate(self, B: Matrix, A: Matrix) -> Array:
        return np.asarray(self.left.evaluate(B, A) * self.right.evaluate(B, A))

    def errors(self, X: Matrix) -> Array:
        errors = super().errors(X)
        for part, other in ((self.left, self.right), (self.right, self.left)):
            if (own := part.errors(X)).any():
                errors += own * other.diagonal(X)
        return errors

    def span(self, X: Matrix, rows: Array) -> Array:
        left, right = (span.orthonormal(part.span(X, rows)) for part in (self.left, self.right))
        if left.size * right.shape[1] > span.MOST_ENTRIES:
            return span.indicators(X[rows])
        products = left[:, :, None] * right[:, None, :]
        return span.orthonormal(products.reshape(len(rows), -1), span.PRODUCT_NOISE)

    @property
    def separates_all(self) -> bool:
        return self.left.separates_all and self.right.separates_all
