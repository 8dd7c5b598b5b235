"""A lower bound on any convex problem, from multipliers of its conic form.

    minimise ½xᵀPx + cᵀx + offset   subject to   b − Ax ∈ K

For z in the dual cone, the Lagrangian L(x, z) = objective + zᵀ(Ax − b) is below the objective at
every feasible point. So the optimum is at least L(x, z), less what L can still fall along its
gradient r = Px + c + Aᵀz. Where L is curved that is rⱼ² / 2Pⱼⱼ. Where it is flat, xⱼ is taken to
be within its own size, or its natural unit, of an optimum: this is the proof's one assumption.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from formulations.types import EPS, Array, Matrix
from solvers.proof.cones import Cones

MOST_SWEEPS = 300


class Bound(NamedTuple):
    """`value` bounds the optimum. The other parts are in the objective's units too."""

    value: float
    descent: float  # what the gradient that is left cost the bound
    outside: float  # the worth of the move that brought z into the dual cone
    rounding: float
    floor: float  # the objective's scale, should the optimum be 0

    def floor_at(self, objective: float) -> float:
        """The floor if the gap is too wide, or the objective too small, to tell it from 0."""
        doubt = abs(abs(objective) - abs(self.value)) + self.descent + self.rounding
        return self.floor if abs(objective) <= 4 * doubt else 0.0


@dataclass(frozen=True)
class ConicForm:
    P: Matrix
    c: Array
    offset: float
    A: Matrix
    b: Array
    cones: Cones

    @cached_property
    def curvature(self) -> Array:
        """Pⱼⱼ where that is all there is in its row, and 0 elsewhere."""
        diagonal = self.P.diagonal()
        return np.asarray(diagonal * (abs(self.P).sum(axis=1) == diagonal))

    @cached_property
    def units(self) -> Array:
        """A natural size for each xⱼ, which follows any change of the user's units.

        Sinkhorn's scaling gives the entries of [A b] a mean square of 1 in each row and column.
        """
        squares = sp.hstack([self.A, sp.csr_array(self.b[:, None])], format="csr").power(2)
        squares.eliminate_zeros()
        counts = _significance(squares)
        in_row, in_column = self.cones.pooled(counts.sum(axis=1)), counts.sum(axis=0)
        rows, columns = np.ones(len(self.b)), np.ones(squares.shape[1])
        for _ in range(MOST_SWEEPS):
            before, columns = columns, _ratio(in_column, squares.T @ rows)
            rows = _ratio(in_row, self.cones.pooled(squares @ columns))
            if np.abs(np.log(columns / before)).max() < 1e-3:
                break
        units = np.sqrt(columns[:-1] / columns[-1])
        if self.b.any():
            return np.asarray(units)
        # Constraints with no constant fix no scale: take it from the objective's two parts.
        slope, bends = np.abs(self.c) @ units, self.P.diagonal() * units**2
        if slope and bends.any():
            units *= slope / bends[bends > 0].min() / len(units)
        return np.asarray(units)

    @cached_property
    def costs(self) -> Array:
        """What one unit of each variable in the objective adds to it."""
        costs = np.abs(self.c) * self.units + self.P.diagonal() * self.units**2 / 2
        return np.asarray(costs[costs > 0] if costs.any() else np.ones(1))

    def reach(self, x: Array) -> Array:
        """Each xⱼ's size or its unit. The units grow if x as a whole has outgrown them."""
        stretch = max(float(np.mean(np.abs(x) / self.units)), 1.0)
        return np.asarray(np.maximum(np.abs(x), stretch * self.units))

    def bound(self, x: Array, given: Array) -> Bound:
        """The bound that the multipliers `given` prove, with L expanded about x."""
        z, reach, bend = self.cones.into_dual(given), self.reach(x), self.P @ x
        lagrangian = x @ (bend / 2 + self.c) + self.offset + z @ (self.A @ x - self.b)
        # A gradient within the last bits of its own terms is as near 0 as float64 can show.
        terms = np.abs(bend) + np.abs(self.c) + abs(self.A).T @ np.abs(z)
        gradient = np.maximum(np.abs(bend + self.c + self.A.T @ z) - 4 * EPS * terms, 0)
        step = np.where(self.curvature > 0, _ratio(gradient, 2 * self.curvature), reach)
        sizes = abs(self.A) @ np.abs(x) + np.abs(self.b)
        summed = 4 * np.abs(x) @ terms + abs(self.offset) + np.abs(z) @ np.abs(self.b)
        return Bound(
            value=float(lagrangian - gradient @ step),
            descent=float(gradient @ step),
            outside=float(np.abs(z - given) @ sizes),
            rounding=float(EPS * summed),
            floor=float(self.costs.min()),
        )

    def is_refuted_by(self, z: Array) -> bool:
        """Whether z proves, by Farkas's lemma, that no x within 10⁶ units is feasible."""
        z = self.cones.into_dual(z)
        noise = 1e3 * EPS * np.abs(self.b) @ np.abs(z)
        return bool(-self.b @ z > 1e6 * np.abs(self.A.T @ z) @ self.units + noise)


def _significance(squares: Matrix) -> Matrix:
    """1 for each entry, but less for one that is dwarfed in both its row and its column.

    A kernel's factor has many such entries, which no scaling should try to bring up to 1.
    """
    entries = sp.coo_array(squares)
    if entries.nnz:
        in_row, in_column = (entries.max(axis=axis).toarray().ravel() for axis in (1, 0))
        rival = np.minimum(in_row[entries.row], in_column[entries.col])
        entries.data = np.minimum(100 * entries.data / rival, 1)
    return entries


def _ratio(top: Array, bottom: Array) -> Array:
    return np.asarray(np.divide(top, bottom, out=np.ones(len(top)), where=bottom > 0))
