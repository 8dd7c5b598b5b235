"""An unknown function under a kernel, and the kernel's matrix, as CVXPY expressions.

CVXPY is given the feature matrix Φ. Where the features cannot be written down, Φ is the L of
K = LLᵀ, whose rows have the same inner products. The constant Φ and the variable w each carry their
owner, so both are found again in any problem that is built from them.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from formulations.data import checks
from formulations.data.dataset import Dataset, is_dask
from formulations.errors import InputError
from formulations.kernels.embedding import Embedding
from formulations.kernels.factor import Factor
from formulations.kernels.standard import as_kernel
from formulations.program.size import require_room
from formulations.types import Array, Matrix, cp


class KernelMatrix:
    """K = [k(xᵢ, xⱼ)] on the rows of X, for a dual that is written by hand.

    `Phi` is the CVXPY constant with K = ΦΦᵀ.
    """

    extra_points: tuple[Matrix, ...] = ()

    def __init__(self, X: Any, kernel: Any = "linear") -> None:
        if is_dask(X):
            raise InputError("X: a CVXPY problem needs the rows in memory. Pass X.compute().")
        data = Dataset.read(X, None, None, "unlabelled")
        self._hold(data, Embedding.of(as_kernel(kernel).frozen().fitted(data), data.X))

    @classmethod
    def of(
        cls, data: Dataset, embedding: Embedding, extra_points: Sequence[Matrix] = ()
    ) -> KernelMatrix:
        """From an embedding of the data, whose last rows may be of further points."""
        matrix = cls.__new__(cls)
        matrix._hold(data, embedding)
        matrix.extra_points = tuple(extra_points)
        return matrix

    def _hold(self, data: Dataset, embedding: Embedding) -> None:
        require_room(embedding)
        self.data, self.kernel, self.n = data, embedding.kernel, embedding.n
        self.embedding = embedding

    @property
    def factor(self) -> Factor | None:
        """None if the features are explicit."""
        return None if self.embedding.is_explicit else self.embedding.factor

    @property
    def matrix(self) -> Matrix:
        """Φ, as numbers."""
        return self.embedding.Phi

    @cached_property
    def Phi(self) -> Any:
        Phi = cp.Constant(self.matrix, name="Phi")
        Phi.kernel_matrix = self
        return Phi

    @property
    def diagonal(self) -> Array:
        """k(xᵢ, xᵢ) for each row."""
        return self.embedding.diagonal

    def combination(self, beta: Any) -> Any:
        """Σ βᵢφ(xᵢ), with a column for each column of β."""
        if np.ndim(beta) not in (1, 2) or np.shape(beta)[0] != self.n:
            raise InputError(
                f"beta has shape {np.shape(beta)} but X has {self.n} rows. Give one value, or one "
                "row of values, for each."
            )
        return self.Phi.T @ beta

    def squared_norm(self, beta: Any) -> Any:
        """βᵀKβ, summed over the columns of β, in a form that every back end takes."""
        return cp.sum_squares(self.combination(beta))

    def norm(self, beta: Any) -> Any:
        """√(βᵀKβ)."""
        return _length(self.combination(beta))

    def weights(self, coefficients: Array) -> Array:
        """w against the columns of Φ, from its coefficients over the rows if Φ is a factor."""
        return coefficients if self.factor is None else np.asarray(self.factor.L.T @ coefficients)

    def coefficients(self, w: Array, near: Array | None = None) -> Array:
        """The reverse. Many coefficients give one w; these stay close to `near`."""
        if self.factor is None:
            return w
        near = np.zeros(self.n) if near is None else near
        return np.asarray(near + self.factor.coefficients(w - self.weights(near)))

    def __repr__(self) -> str:
        return f"KernelMatrix({self.kernel!r}) on {self.n:,} x {self.data.d:,}"


class Function:
    """An unknown f(x) = w·φ(x) + b. Every point that a problem touches is a row of X.

    `values`, `squared_norm`, `norm`, `w` and `b` are CVXPY expressions. With `outputs=k` there are
    k functions: `values` and `w` have k columns, and the norms cover them all. Under a kernel only
    the lengths and inner products of w have a meaning, and its single entries have none.
    X may be a `KernelMatrix`, which brings its own kernel.
    """

    def __init__(
        self,
        X: Any,
        kernel: Any = None,
        *,
        intercept: bool = True,
        outputs: int | None = None,
        name: str = "f",
    ) -> None:
        if not (isinstance(name, str) and name):
            raise InputError(f"name must be some text, but it is {name!r}.")
        if isinstance(X, KernelMatrix) and kernel is not None:
            raise InputError("kernel: a KernelMatrix has its own. Leave this one out.")
        columns = () if outputs is None else (checks.whole("outputs", outputs),)
        self.name, self.intercept = name, checks.flag("intercept", intercept)
        kernel = "linear" if kernel is None else kernel
        self.kernel_matrix = X if isinstance(X, KernelMatrix) else KernelMatrix(X, kernel)

        Phi, suffix = self.kernel_matrix.Phi, "" if name == "f" else f"_{name}"
        self.w = cp.Variable((Phi.shape[1], *columns), name=f"w{suffix}")
        self.w.function = self
        self.b, self.values = cp.Constant(np.zeros(columns)), Phi @ self.w
        if intercept:
            self.b = cp.Variable(columns, name=f"b{suffix}")
            self.values += _on_each_row(self.b, Phi.shape[0]) if columns else self.b

    @property
    def squared_norm(self) -> Any:
        """‖w‖²."""
        return cp.sum_squares(self.w)

    @property
    def norm(self) -> Any:
        """‖w‖."""
        return _length(self.w)

    def rewritten(self, rewrite: Callable[[Any], Any]) -> Function:
        """This function over the variables that `rewrite` puts in place of its own."""
        other = copy.copy(self)
        other.w, other.b, other.values = map(rewrite, (self.w, self.b, self.values))
        other.w.function = other
        return other

    def __repr__(self) -> str:
        K = self.kernel_matrix
        return f"Function({K.kernel!r}, name={self.name!r}) on {K.n:,} x {K.data.d:,}"


def _length(vector: Any) -> Any:
    return cp.norm(vector, "fro" if vector.ndim == 2 else 2)


def _on_each_row(b: Any, n: int) -> Any:
    # Broadcasting would send CVXPY to its slower compiler, with a warning.
    return np.ones((n, 1)) @ cp.reshape(b, (1, b.size), order="F")


def function_of(node: Any) -> Function | None:
    """The function whose w this is."""
    return getattr(node, "function", None)


def kernel_matrix_of(node: Any) -> KernelMatrix | None:
    """The kernel matrix whose Φ this is."""
    return getattr(node, "kernel_matrix", None)


def factor_product(node: Any) -> tuple[KernelMatrix | None, bool]:
    """The kernel matrix if this is its Φv or Φᵀv, and whether Φ is transposed."""
    if type(node) is not cp.MulExpression:
        return None, False
    transposed = isinstance(node.args[0], cp.atoms.affine.transpose.transpose)
    return kernel_matrix_of(node.args[0].args[0] if transposed else node.args[0]), transposed
