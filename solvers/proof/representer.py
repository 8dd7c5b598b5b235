"""The representer theorem as a check: the optimal w is a combination of the rows' features."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy.sparse.linalg import lsmr

from formulations.program.printing.display import Table, Tabular
from formulations.types import Array
from solvers.linalg import matrices
from solvers.linalg.features import Features
from solvers.proof.duality import Worst

MOST_DENSE_ENTRIES = 1e7


@dataclass(frozen=True, repr=False)
class RepresenterCheck(Tabular):
    """Both residuals are shares of ‖w‖, in feature space. True when `ok`.

    `outside_span` is the part of w that no combination of the rows gives. `residual` is
    ‖w − Φᵀβ‖ for the answer's own multipliers, or `outside_span` if w need not follow from them.
    """

    residual: float
    outside_span: float
    tolerance: float
    where: str = ""
    notes: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        return bool(self.residual <= self.tolerance)

    def __bool__(self) -> bool:
        return self.ok

    def table(self) -> Table:
        rows = [
            ("distance from Σ βᵢφ(xᵢ)", f"{self.residual:.1e}"),
            ("outside the span", f"{self.outside_span:.1e}"),
            ("tolerance", f"{self.tolerance:.1e}"),
            *([] if self.ok or not self.where else [("worst at", self.where)]),
        ]
        verdict = "holds" if self.ok else "FAILS"
        return Table(f"The representer form {verdict}", rows, notes=self.notes)


def measure_representer(
    features: Features, spanning: Array, w: Array, beta: Array | None, floor: float, tol: float
) -> RepresenterCheck:
    """Check w against the rows `spanning`, and against Φᵀβ if β is given.

    `floor` stands in for ‖w‖ where that is smaller, since the optimal w may be 0.
    """
    if not np.isfinite(w).all() or (beta is not None and not np.isfinite(beta).all()):
        return RepresenterCheck(
            math.nan, math.nan, tol**0.5, notes=("The answer holds NaN or inf.",)
        )
    size = max(features.squared_norm(w) ** 0.5, floor)
    if features.is_explicit:
        outside, label = _outside_span(features.take(spanning).matrix, w), "entries of w: "
        notes: tuple[str, ...] = ()
    else:
        outside, label = np.zeros(len(w)), "rows "
        notes = ("A kernel's w is in the span by construction. To test that, use explicit=True.",)
    difference = outside if beta is None else w - features.combine(beta)
    worst = ", ".join(str(k) for _, k in Worst.of(np.abs(difference)).pairs)
    residual, outside_span = (features.squared_norm(v) ** 0.5 / size for v in (difference, outside))
    return RepresenterCheck(residual, outside_span, tol**0.5, worst and label + worst, notes)


def _outside_span(X: Array, w: Array) -> Array:
    return np.asarray(w - X.T @ least_coefficients(X, w))


def least_coefficients(X: Array, w: Array) -> Array:
    """The shortest β among those whose Xᵀβ is nearest w."""
    if X.shape[0] * X.shape[1] <= MOST_DENSE_ENTRIES:
        return np.asarray(np.linalg.lstsq(matrices.dense(X).T, w)[0])
    return np.asarray(lsmr(X.T, w, atol=1e-12, btol=1e-12)[0])
