"""The perceptron's loss, and Novikoff's bound on its updates."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy.sparse as sp

from formulations.hard_margin import HardMargin
from formulations.kernels.base import Kernel
from formulations.kernels.standard import Precomputed
from formulations.program.printing.display import Table, Tabular
from formulations.types import EPS, Array, Matrix
from solvers.linalg import matrices
from solvers.linalg.embedding import features_of
from solvers.results.margins import margins, of_plane
from solvers.solve import solve


def perceptron_loss(X: Any, y: Any, w: Any, b: Any = 0.0) -> float:
    """The textbook loss Σ max(0, −yᵢ(w·xᵢ + b)). It is zero at w = 0, b = 0 on any data."""
    return float(np.maximum(-of_plane(X, y, w, b).functional, 0).sum())


@dataclass(frozen=True, repr=False)
class NovikoffBound(Tabular):
    """From a zero start, at any rate and in any order, the rule makes at most `bound` updates.

    (`w`, `b`) is the separator of length 1 that attains the `margin`, and w = Σ βᵢφ(xᵢ). `w` is
    None unless the features are explicit.
    """

    radius: float
    margin: float
    bound: float
    w: Array | None = field(compare=False)
    b: float = field(compare=False)
    beta: Array = field(compare=False)

    def table(self) -> Table:
        rows = [("radius R", self.radius), ("margin γ", self.margin), ("(R/γ)²", self.bound)]
        return Table("Novikoff's bound on the number of updates", rows)


def novikoff_bound(X: Any, y: Any, *, kernel: Any = "linear") -> NovikoffBound:
    """(R/γ)², with the `radius` R and the best `margin` γ both measured on the vectors (φ(x), 1).

    Raises `NotSeparableError` if the classes overlap, for then the rule never stops.
    """
    model = _augmented(HardMargin(X, y, kernel=kernel))
    best = solve(model)
    margin = margins(best).geometric_margin  # attained, so the bound errs on the safe side
    squared_radius = float(features_of(model).diagonal.max())
    bound = squared_radius / margin**2 * (1 + 8 * EPS)  # a run can meet it exactly
    beta, w = best.beta / best.w_norm, None if best.w is None else best.w / best.w_norm
    b = float(beta.sum() if w is None else w[-1])
    return NovikoffBound(squared_radius**0.5, margin, bound, None if w is None else w[:-1], b, beta)


class _One(Kernel):
    """The kernel of the constant feature."""

    def evaluate(self, B: Matrix, A: Matrix) -> Array:
        return np.ones((B.shape[0], A.shape[0]))


def _augmented(model: HardMargin) -> HardMargin:
    """The problem in which b is one more weight, and so counts in ‖w‖."""
    features, X, kernel = features_of(model), model.data.X, model.fitted_kernel
    if features.is_explicit:
        join = np.hstack if matrices.is_dense(features.matrix) else sp.hstack
        X = join([features.matrix, np.ones((features.n, 1))])
        return HardMargin(X, model.y, intercept=False)
    if isinstance(kernel, Precomputed):
        return HardMargin(matrices.dense(X) + 1, model.y, kernel=kernel, intercept=False)
    return model.replace(kernel=kernel + _One(), intercept=False)
