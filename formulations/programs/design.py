"""The feature matrix as CVXPY takes it: all of it, in memory."""

from __future__ import annotations

import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from formulations.compute import matrices
from formulations.compute.cholesky import Factor
from formulations.errors import InputError
from formulations.features import Explicit, Features, Implicit
from formulations.types import Array, Matrix, cp

if TYPE_CHECKING:
    from formulations.models.margin import MarginModel

MOST_ENTRIES = 25_000_000  # 5,000 rows under a kernel; CVXPY takes some 200 bytes for each
ENTRIES_PER_ROW = 12  # what a row's slacks and constraints take


def require_room(features: Features) -> None:
    """Refuse a problem that is too big for CVXPY, before anything is allocated."""
    n = features.n
    entries = features.matrix.size + ENTRIES_PER_ROW * n if isinstance(features, Explicit) else n**2
    if entries > MOST_ENTRIES:
        raise InputError(
            f"X: as a CVXPY problem, these {n:,} rows need a matrix of {entries:,} entries, and "
            f"the limit is {MOST_ENTRIES:,}. Use mk.solve(model), whose native engine needs no "
            "such matrix, or kernel=mk.LowRank(...), or fewer rows."
        )


@dataclass(frozen=True)
class Design:
    """Φ for the data and, below it, for the constraints. Under a kernel, Φ is L of K = LLᵀ."""

    features: Features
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
        return cls(model.design(), model.data.n, sections, np.concatenate(flags))

    @cached_property
    def factor(self) -> Factor | None:
        return self.features.factor() if isinstance(self.features, Implicit) else None

    @property
    def matrix(self) -> Matrix:
        if isinstance(self.features, Explicit):
            return self.features.matrix
        assert self.factor is not None
        return self.factor.L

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
        return replace(self, features=features, centre=centre)

    def as_gram(self) -> Design:
        design = copy.copy(self)  # keeps the factor, if it was computed
        object.__setattr__(design, "by_gram", True)
        return design

    def weights(self, w: Array) -> Array:
        """The CVXPY variable w, from w as the family holds it."""
        return w if self.factor is None else np.asarray(self.factor.L.T @ w)

    def coefficients(self, w: Array, near: Array | None = None) -> Array:
        """The reverse. Many coefficients give one w; these stay close to `near`."""
        if self.factor is None:
            return w
        near = np.zeros(self.features.n) if near is None else near
        return np.asarray(near + self.factor.coefficients(w - self.weights(near)))
