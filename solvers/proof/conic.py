"""What can be proved about a convex problem in conic form.

    minimise ½xᵀPx + cᵀx + offset   subject to   b − Ax ∈ K

For z in the dual cone, L(x, z) = objective + zᵀ(Ax − b) is below the objective at every feasible
point, so the least of L over x is a bound. Along a variable with curvature, a gradient r costs
r² / 2Pⱼⱼ. Along any other, L must be flat: z is moved until it is, or nothing is proved.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from formulations.types import EPS, Array, Matrix
from solvers.proof.cones import Cones, ratio
from solvers.proof.restoration import EXACT, restored

MOST_SWEEPS = 100
SLACK_ROWS = 3  # that a slack variable is in: its own sign, and a margin or a tube
NEGLIGIBLE = 1e-10  # of the bound: a gradient that costs less is not worth removing


class Bound(NamedTuple):
    """`value` bounds the optimum, by the multipliers `z`, or is −∞.

    `residual` is the most gradient that they leave where L must be flat, as a share of its terms.
    """

    value: float
    z: Array
    residual: float
    descent: float = 0.0  # what the gradient along the other variables cost the bound
    rounding: float = 0.0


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
        return np.asarray(self.P.diagonal() * (np.diff(self.P.indptr) == 1))

    @cached_property
    def units(self) -> Array:
        """A natural size for each xⱼ, which follows any change of the user's units.

        Sinkhorn's scaling gives the entries of [A b] a mean square of 1 in each row and column.
        No proof rests on it: it steers the solvers, and the restoration of feasibility.
        """
        squares = sp.hstack([self.A, sp.csr_array(self.b[:, None])], format="csr").power(2)
        squares.eliminate_zeros()
        counts, transposed = _significance(squares), squares.T
        in_row, in_column = self.cones.pooled(counts.sum(axis=1)), counts.sum(axis=0)
        rows, columns = np.ones(len(self.b)), np.ones(squares.shape[1])
        for _ in range(MOST_SWEEPS):
            before, columns = columns, ratio(in_column, transposed @ rows, 1.0)
            rows = ratio(in_row, self.cones.pooled(squares @ columns), 1.0)
            if np.abs(np.log(columns / before)).max() < 0.05:
                break
        units = np.sqrt(columns[:-1] / columns[-1])
        if self.b.any():
            return np.asarray(units)
        # Constraints with no constant fix no scale: take it from the objective's two parts.
        slope, bends = np.abs(self.c) @ units, self.P.diagonal() * units**2
        if slope and bends.any():
            units *= slope / bends[bends > 0].min() / len(units)
        return np.asarray(units)

    def costs(self, units: Array) -> Array:
        """What one unit of each variable in the objective adds to it."""
        costs = np.abs(self.c) * units + self.P.diagonal() * units**2 / 2
        return np.asarray(costs[costs > 0] if costs.any() else np.ones(1))

    def stretch(self, x: Array) -> float:
        """How large x is as a whole, against its natural units."""
        return float(np.mean(np.abs(x) / self.units)) or 1.0

    def reach(self, x: Array) -> Array:
        """Each xⱼ's size, or its unit. The units shrink if x as a whole is smaller."""
        return np.asarray(np.maximum(np.abs(x), min(self.stretch(x), 1.0) * self.units))

    def row_sizes(self, sizes: Array) -> Array:
        """The size of each row's terms, at variables of these sizes."""
        terms = self.cones.pooled(abs(self.A) @ sizes + np.abs(self.b))
        return np.where(terms > 0, terms, 1.0)

    @cached_property
    def slack_costs(self) -> Array:
        """What a violation v of each row costs in a slack variable that mends it: a·v + b·v².

        The two lines are a and b, which are 0 for a row that has no slack.
        """
        entries, costs = self.A.tocoo(), np.full((2, len(self.b)), np.inf)
        is_slack = np.bincount(entries.col, minlength=len(self.c))[entries.col] <= SLACK_ROWS
        row, column, entry = (part[is_slack] for part in (entries.row, entries.col, entries.data))
        slopes, bends = -self.c[column] / entry, self.curvature[column] / entry**2 / 2
        for line, cost in zip(costs, (slopes, bends), strict=True):
            np.minimum.at(line, row[cost > 0], cost[cost > 0])
        costs[:, : self.cones.zero] = costs[:, self.cones.inequalities.stop :] = np.inf
        return np.where(costs < np.inf, costs, 0.0)

    def bound(self, x: Array, given: Array) -> Bound:
        """The bound that can be proved from the multipliers `given`, with L expanded about x."""
        found = self._bound(x, self.cones.into_dual(given), self.curvature == 0)
        if found.descent <= NEGLIGIBLE * abs(found.value):
            return found
        everywhere = self._bound(x, found.z, np.ones(len(x), dtype=bool))
        return max(found, everywhere, key=lambda bound: bound.value)

    def _bound(self, x: Array, z: Array, flattened: Array) -> Bound:
        """Make L flat along the variables `flattened`, by moving z and the curved ones."""
        moving = flattened & (self.P.diagonal() > 0)
        sizes, count = self.row_sizes(self.reach(x)), int(moving.sum())
        worth = float(np.abs(z) @ sizes / max(len(z), 1)) or float(self.costs(self.units).min())
        # A move of x always costs the bound. One of z, on rows that bind, is nearly free.
        room = (
            np.sqrt(worth / self.P.diagonal()[moving]) * np.where(self.curvature, 1e-4, 1)[moving]
        )
        M = sp.vstack([self.P[np.flatnonzero(moving)], self.A], format="csc")
        cones = self.cones.with_equalities(count + self.cones.zero)
        start, units = np.r_[x[moving], z], np.r_[room, worth / sizes]
        M, c = M[:, np.flatnonzero(flattened)], self.c[flattened]
        found, residual = restored(M, c, cones, start, units)
        if not residual <= EXACT:
            return Bound(-np.inf, z, residual)
        x, z = x.copy(), found[count:]
        x[moving] = found[:count]

        terms = abs(self.P) @ np.abs(x) + np.abs(self.c) + abs(self.A).T @ np.abs(z)
        gradient, halved = np.abs(self.gradient(x, z)), ratio(0.5, self.curvature) * ~flattened
        descent = float(gradient**2 @ halved)
        rounding = EPS * (np.abs(x) @ terms + abs(self.offset) + np.abs(z) @ np.abs(self.b))
        rounding += (EPS * terms * (2 * gradient + EPS * terms)) @ halved
        rounding += gradient @ np.abs(x * flattened)
        return Bound(self._lagrangian(x, z) - descent, z, residual, descent, float(rounding))

    def _lagrangian(self, x: Array, z: Array) -> float:
        return float(x @ (self.P @ x / 2 + self.c) + self.offset + z @ (self.A @ x - self.b))

    def gradient(self, x: Array, z: Array) -> Array:
        """Of L, along x."""
        return np.asarray(self.P @ x + self.c + self.A.T @ z)

    def feasible(self, x: Array) -> Array | None:
        """A point near x at which every row holds to rounding, if one is found."""
        equalities, reach, to_dual = self.cones.zero, self.reach(x), self.cones.to_dual()
        # With s = to_dual·(b − Ax) in the dual cone, this is the task of restoring multipliers.
        onto = sp.block_diag([sp.eye_array(equalities), to_dual], format="csr")
        A, b = onto @ self.A, onto @ self.b
        slacks = sp.eye_array(len(b), format="csr")[equalities:]
        start = np.r_[x, (b - A @ x)[equalities:]]
        units = np.r_[reach, self.row_sizes(reach)[equalities:]]
        cones = self.cones.with_equalities(len(x))
        found, residual = restored(sp.vstack([A.T, slacks]), -b, cones, start, units)
        return found[: len(x)] if residual <= EXACT else None

    def contradiction(self, z: Array) -> Array | None:
        """Multipliers near z that prove no x feasible, by Farkas's lemma: Aᵀz = 0 and bᵀz < 0."""
        sizes = self.row_sizes(self.units)
        units = (np.abs(z) * sizes).max(initial=0) / sizes
        found, residual = restored(self.A, 0 * self.c, self.cones, z, units)
        return found if residual <= EXACT and _is_negative(self.b, found) else None

    @cached_property
    def recession(self) -> ConicForm:
        """The directions that stay feasible for ever, and meet no curvature."""
        A = sp.vstack([self.P[np.flatnonzero(self.P.diagonal())], self.A], format="csr")
        cones = self.cones.with_equalities(self.cones.zero + A.shape[0] - len(self.b))
        return replace(
            self, P=sp.csr_array(self.P.shape), offset=0.0, A=A, b=np.zeros(A.shape[0]), cones=cones
        )

    def ray(self, direction: Array) -> Array | None:
        """A direction near this one that stays feasible, and lowers the objective without end."""
        size = np.abs(direction / self.recession.units).max()
        found = self.recession.feasible(direction / size) if size else None
        return found if found is not None and _is_negative(self.c, found) else None


def _is_negative(first: Array, second: Array) -> bool:
    """Whether their inner product is below 0 by more than the rounding that `restored` leaves."""
    return bool(first @ second < -100 * EXACT * np.abs(first) @ np.abs(second))


def _significance(squares: Matrix) -> Matrix:
    """1 for each entry, but less for one that is dwarfed in both its row and its column.

    A kernel's factor has many such entries, which no scaling should try to bring up to 1.
    """
    entries = sp.coo_array(squares)
    if entries.nnz:
        in_row, in_column = np.zeros(entries.shape[0]), np.zeros(entries.shape[1])
        np.maximum.at(in_row, entries.row, entries.data)
        np.maximum.at(in_column, entries.col, entries.data)
        rival = np.minimum(in_row[entries.row], in_column[entries.col])
        entries.data = np.minimum(100 * entries.data / rival, 1)
    return entries
