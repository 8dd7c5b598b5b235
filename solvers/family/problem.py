"""The one problem that every margin model becomes.

    primal   min  (ridge / 2)‖w‖² + totals·b + Σ Lᵢ(uᵢ)      u = Φw + Aᵀb
    dual     max  −‖Φᵀβ‖² / (2 ridge) − Σ hᵢ(βᵢ)             Aβ = totals

A has no line without an intercept, one line of ones with it, and two for the ν forms, where
each class (or side of the tube) has an intercept of its own. A linear constraint is one more row,
whose loss is an indicator, and so is each |wⱼ| of an L1 penalty. With no ridge, Φᵀβ = 0.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from formulations.types import EPS, Array
from solvers.family.terms import Terms
from solvers.linalg import matrices
from solvers.linalg.blocks import total, view
from solvers.linalg.features import Explicit, Features

L1_ROWS = "l1"
CENTRE_BEYOND = 8.0  # spreads from the origin, past which a column's mean is taken out for a solver


class Point(NamedTuple):
    """A primal answer (w, b) with a dual answer β."""

    w: Array
    b: Array
    beta: Array


class Rows(NamedTuple):
    """All that is known per row. It may be spread in blocks: see `linalg.blocks`."""

    features: Features
    terms: Terms
    A: Array

    def values(self, w: Array, b: Array) -> Array:
        """u = Φw + Aᵀb."""
        return self.with_intercepts(self.features.values(w), b)

    def with_intercepts(self, u: Array, b: Array) -> Array:
        """u + Aᵀb, in place."""
        for line, intercept in zip(self.A, b, strict=True):
            u += intercept * line
        return u

    def noise(self, w: Array, b: Array) -> Array:
        """An estimate of the float64 error in each u − target."""
        noise = self.features.rounding(w)
        noise += EPS * np.abs(self.terms.target)
        for line, intercept in zip(self.A, b, strict=True):
            noise += EPS * abs(intercept) * line
        return noise

    def take(self, rows: Array) -> Rows:
        return Rows(self.features.take(rows), self.terms.take(rows), self.A.take(rows, axis=1))

    def groups(self) -> list[Array]:
        """For each equality, the rows that are in it alone, as a mask."""
        return [line == 1 for line in self.A]


@dataclass(frozen=True)
class Problem:
    """`unit` is the size of a typical u. `sections` names the rows after the data's."""

    rows: Rows
    size: int  # of w
    totals: Array
    unit: float = 1.0
    ridge: float = 1.0
    capacity: float = np.inf  # the size that a typical β can reach
    sections: Mapping[str, slice] = field(default_factory=dict)
    bounds: tuple[Array, Array] | None = None  # those of the rows' constraints that bound one wⱼ
    stored_featureless: Rows | None = None

    @property
    def featureless(self) -> Rows:
        """The rows, for work that needs no features. On a cluster those may be on disk."""
        return self.stored_featureless or self.rows

    @property
    def data_rows(self) -> slice:
        return slice(0, min((part.start for part in self.sections.values()), default=None))

    @property
    def l1(self) -> float:
        """The weight of ‖w‖₁ in the objective."""
        rows = self.sections.get(L1_ROWS)
        return 0.0 if rows is None else float(self.rows.terms.upper[rows][0])

    @cached_property
    def radius_squared(self) -> float:
        """The mean of ‖φᵢ‖² over the data."""
        mass, moment = total(_weighted_norms, self.rows, self.data_rows)
        return moment / mass or 1.0

    @cached_property
    def beta_unit(self) -> float:
        """The size of β that moves u by one unit, or the most that β can reach."""
        radius = self.radius_squared**0.5
        needed = (self.ridge * self.unit / radius + self.l1) / radius
        return float(min(self.capacity, needed or np.inf))

    def with_features(self, features: Features) -> Problem:
        return replace(self, rows=self.rows._replace(features=features), size=features.size)

    def with_terms(self, terms: Terms) -> Problem:
        return replace(self, rows=self.rows._replace(terms=terms))

    def canonical(self, beta: Array) -> Array:
        """Coefficients under a kernel that give the same f, in the form that is safe to clip."""
        return beta

    def scale(self, objective: float) -> float:
        """What a solver holds its gap against on the way: the objective, unless that nears 0."""
        return max(abs(objective), 1e-9 * self.unit * self.beta_unit)

    def squared_norm(self, w: Array) -> float:
        """‖w‖², in feature space."""
        return self.rows.features.squared_norm(w) if self.has_kernel else float(w @ w)

    @property
    def has_kernel(self) -> bool:
        return isinstance(self.rows, Rows) and not self.rows.features.is_explicit

    @property
    def has_free_margin(self) -> bool:
        """Whether nothing in the data's terms sets the size of f, as under ν with no targets."""
        return bool(self.totals.any()) and not self.rows.terms.target[self.data_rows].any()

    def row_units(self) -> Array:
        """The size of a typical u on each row. A constraint on w has units of its own."""
        lengths = np.sqrt(self.rows.features.diagonal / self.radius_squared)
        lengths[self.data_rows] = 1.0
        return np.asarray(
            self.unit * np.where(self.rows.A.any(axis=0) | (lengths == 0), 1, lengths)
        )

    def centred(self, beyond: float = 0.0) -> tuple[Problem, Array | None]:
        """The same problem about the data's mean, and that mean: b there is b + mean·w here.

        Nothing moves unless some column's mean is `beyond` times its spread. Sparse columns stay.
        """
        if len(self.totals) == 0 or self.totals.sum() != 0:
            return self, None
        mass, first, second = total(_column_moments, self.rows, self.data_rows)
        mean = first / mass
        far = mean**2 > beyond**2 * (second / mass - mean**2)
        if not far.any():
            return self, None
        mostly_filled = 2 * mean**2 > second / mass
        centre = np.where(far & mostly_filled, mean, 0.0) if beyond else mean * mostly_filled
        return replace(self, rows=view(_shifted, self.rows, centre)), centre


def _weighted_norms(rows: Rows, data: slice) -> tuple[float, float]:
    weight = rows.terms.weight[data]
    return float(weight.sum()), float(weight @ rows.features.diagonal[data])


def _column_moments(rows: Rows, data: slice) -> tuple[float, Array, Array]:
    weight = np.zeros(rows.features.n)
    if not rows.features.is_explicit:
        return 1.0, np.zeros(1), np.zeros(1)
    step = max(1, len(weight) // 4096)  # any centre near the mean will do
    chosen = np.flatnonzero(rows.terms.weight[data])[::step]
    weight[chosen] = 1.0
    X = rows.features.matrix
    return float(len(chosen)), matrices.combine(X, weight), matrices.combine_squares(X, weight)


def _shifted(rows: Rows, centre: Array) -> Rows:
    return rows._replace(
        features=Explicit(rows.features.matrix).shifted(centre, rows.A.sum(axis=0))
    )
