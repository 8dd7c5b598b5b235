"""A Program's `Function` at the optimum."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from formulations.program.function import Function, KernelMatrix
from formulations.types import Array
from solvers.linalg.embedding import features_of
from solvers.proof.kernels import along, by_column
from solvers.proof.representer import least_coefficients
from solvers.results.predictor import Predictor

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
        norms = np.apply_along_axis(lambda w: features_of(K).norm(w.copy()), 0, coefficients)
        return cls(
            **{part.name: getattr(predictor, part.name) for part in fields(predictor)},
            beta=beta if np.isfinite(beta).all() else None,
            values=values + b,
            norm=float(np.linalg.norm(norms)),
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
