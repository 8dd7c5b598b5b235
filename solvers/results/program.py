"""What solving anybody's Program returns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from formulations.errors import InputError
from formulations.program.function import Function, KernelMatrix
from formulations.program.program import Program
from formulations.types import Array
from solvers.linalg.embedding import features_of
from solvers.proof.kernels import along, by_column
from solvers.proof.representer import least_coefficients
from solvers.results.predictor import Predictor
from solvers.results.solution import Solution

IN_SPAN = 1e-6  # the share of w that may be outside the rows' span, for β to stand for it


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedFunction(Predictor):
    """A `Function` at the optimum. Call it on new rows.

    `values` is f on the rows of X, and `norm` is ‖w‖. `beta` has a coefficient for each row, with
    f(x) = Σ βᵢ k(xᵢ, x) + b. It is None if w is outside the rows' span, as under an L1 penalty.
    """

    beta: Array | None
    values: Array
    norm: float

    @classmethod
    def at(cls, f: Function, coefficients: Array, b: Any, multipliers: Array) -> FittedFunction:
        K = f.kernel_matrix
        predictor = Predictor.over(K.kernel, K.data, K.extra_points, coefficients, b)
        values = np.apply_along_axis(lambda w: features_of(K).product(w.copy()), 0, coefficients)
        beta = coefficients if K.factor else by_column(_over_rows, K, coefficients, multipliers)
        squared = np.sum(coefficients * (values if K.factor else coefficients))
        return cls(
            **{part.name: getattr(predictor, part.name) for part in fields(predictor)},
            beta=beta if np.isfinite(beta).all() else None,
            values=values + b,
            norm=float(max(squared, 0.0) ** 0.5),
        )

    @property
    def w(self) -> Array | None:
        """The weights, or None if the kernel's features cannot be written down."""
        return self.coefficients if hasattr(self.kernel, "transform") else None

    def __repr__(self) -> str:
        return f"FittedFunction({self.kernel!r}, norm={self.norm:.6g})"


def _over_rows(K: KernelMatrix, w: Array, multipliers: Array) -> Array:
    """Coefficients with Φᵀβ = w, near the multipliers, or NaN if there are none."""
    beta, length = along(K, w, multipliers), np.linalg.norm(w)
    for rows in (np.flatnonzero(beta), np.arange(K.n)):  # on the support alone, if that will do
        if np.linalg.norm(left := w - K.matrix.T @ beta) > 1e-3 * IN_SPAN * length and len(rows):
            beta[rows] += least_coefficients(K.matrix[rows], left)
    return beta if np.linalg.norm(w - K.matrix.T @ beta) <= IN_SPAN * length else beta * np.nan


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ProgramSolution(Solution):
    """`values` has every variable, `multipliers` every constraint's, with CVXPY's signs, and
    `functions` every `Function`, fitted. `program` is the problem as it was solved.
    """

    task: str = ""
    classes: Array | None = None
    predictor: Any = None
    beta: Any = None
    b: Any = None
    values: Mapping[str, Any] = field(default_factory=dict)
    multipliers: Mapping[str, Any] = field(default_factory=dict)
    functions: Mapping[str, FittedFunction] = field(default_factory=dict)
    program: Program | None = None

    def decision_function(self, X: Any) -> Array:
        """The problem's only function, on each row of X."""
        if len(self.functions) != 1:
            raise self._no_predictions()
        (function,) = self.functions.values()
        return function(X)

    def predict(self, X: Any) -> Array:
        raise self._no_predictions()

    def _no_predictions(self) -> InputError:
        if not self.functions:
            why = self.notes or ("It has no Function: write it with mk.Function(X, kernel).",)
            return InputError(f"This problem makes no predictions. {' '.join(why)}")
        calls = " or ".join(f"solution.functions[{name!r}](X)" for name in self.functions)
        return InputError(f"The decision rule of your own Program is yours. Apply it to {calls}.")

    def summary(self) -> list[tuple[str, Any]]:
        prices = ((k, v) for k, v in self.multipliers.items() if not isinstance(v, tuple))
        return [*self.values.items(), *((f"multiplier of {k}", v) for k, v in prices)]
