"""The feature matrix as CVXPY takes it: all of it, in memory."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp

from formulations.features import Features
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

    @classmethod
    def of(cls, model: MarginModel) -> Design:
        require_room(model.features())
        sections, flags, start = {}, [np.ones(model.data.n)], model.data.n
        for name, limits in model.limits.items():
            sections[name] = slice(start, start := start + len(limits.entries))
            flags.append(np.full(len(limits.entries), float(limits.on_values)))
        extra = [limits.matrix for limits in model.limits.values()]
        K = KernelMatrix.of(model.data, model.fitted_kernel, model.design(), extra)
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
        return cp.sum_squares(
            self.kernel_matrix.combination(
                sp.eye_array(self.features.n, format="csc")[:, rows] @ beta
                if len(rows) != self.n or self.sections
                else beta
            )
        )
