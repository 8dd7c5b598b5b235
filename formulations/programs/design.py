"""The feature matrix as CVXPY takes it: all of it, in memory."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from formulations.compute import matrices
from formulations.features import Explicit, Features, Implicit
from formulations.programs.function import KernelMatrix
from formulations.programs.size import require_room
from formulations.types import Array, Matrix, cp

if TYPE_CHECKING:
    from formulations.models.margin import MarginModel


@dataclass(frozen=True)
class Design:
    """Φ for the data and, below it, for the constraints. Under a kernel, Φ is L of K = LLᵀ."""

    kernel_matrix: KernelMatrix
    n: int
    sections: dict[str, slice]
    has_intercept: Array  # 1 for the rows that are values of f
    centre: Array | None = None  # if the data was moved: b here is b + centre·w
    by_gram: bool = False  # whether ‖Φᵀβ‖² is written βᵀKβ, which ECOS cannot take

    @classmethod
    def of(cls, model: MarginModel) -> Design:
        require_room(model.features())
        sections, flags, start = {}, [np.ones(model.data.n)], model.data.n
        for name, limits in model.limits.items():
            sections[name] = slice(start, start := start + len(limits.entries))
            flags.append(np.full(len(limits.entries), float(limits.on_values)))
        K = KernelMatrix.of(model.data, model.fitted_kernel, model.design())
        return cls(K, model.data.n, sections, np.concatenate(flags))

    @property
    def features(self) -> Features:
        return self.kernel_matrix.features

    @property
    def matrix(self) -> Matrix:
        return self.kernel_matrix.matrix

    @property
    def data(self) -> Matrix:
        return self.matrix[: self.n] if self.sections else self.matrix

    def squared_norm(self, beta: Any, rows: Array) -> Any:
        """‖Σ βᵢφᵢ‖² over the given rows, in CVXPY."""
        if self.by_gram and isinstance(self.features, Implicit):
            K = self.features.take(rows).matrix()
            return cp.quad_form(beta, (K + K.T) / 2, assume_PSD=True)
        return cp.sum_squares(self.matrix[rows].T @ beta)

    def centred(self, weight: Array) -> Design:
        """Dense data about its mean. With a free intercept, the problem is the same."""
        if not isinstance(self.features, Explicit) or not matrices.is_dense(self.matrix):
            return self
        centre = weight @ self.data / weight.sum()
        features = self.features.shifted(centre, self.has_intercept)
        K = KernelMatrix.of(self.kernel_matrix.data, self.kernel_matrix.kernel, features)
        return replace(self, kernel_matrix=K, centre=centre)

    def as_gram(self) -> Design:
        return replace(self, by_gram=True)

    def weights(self, w: Array) -> Array:
        return self.kernel_matrix.weights(w)

    def coefficients(self, w: Array, near: Array | None = None) -> Array:
        return self.kernel_matrix.coefficients(w, near)
