"""A primal-dual interior point, for an L1 penalty with any loss and any constraints.

The problem is a saddle, min over w and max over β of Σ gⱼ(wⱼ) − βᵀ(Φw + Aᵀb) − Σ hᵢ(βᵢ), and its
two sides are alike: each is a vector of numbers that have a range, a kink at 0 and a curvature.
Mehrotra's predictor and corrector take some twenty steps, whatever C and the scaling. Once the
barrier is eliminated, a step is the L2 Newton system of `systems.py` on rescaled columns.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np
import scipy.sparse as sp

from formulations.types import Array, Matrix
from solvers.clock import Clock
from solvers.family.problem import Point, Rows
from solvers.family.terms import Terms
from solvers.linalg import matrices
from solvers.linalg.features import Explicit
from solvers.native.barrier import Barrier, Iterate, take_step
from solvers.native.l1.separable import Separable, take_columns
from solvers.native.systems import System, Systems

REFINEMENTS = 3
DIVERGED = 1e8


class InteriorPoint:
    """One run, on the `chosen` features. The others stay at 0.

    `unmet` is the share that is left of the start's error in the equations.
    """

    def __init__(self, form: Separable, chosen: Array, memory: float, clock: Clock) -> None:
        problem, (features, terms, A) = form.problem, form.rows
        self.form, self.chosen, self.clock = form, chosen, clock
        self.rows = Rows(Explicit(take_columns(features.matrix, chosen)), terms, A)
        self.systems = Systems(replace(problem, ridge=1.0), memory, clock)
        self.system: System | None = None

        beta_unit = problem.capacity if problem.capacity < np.inf else 1e3 * problem.beta_unit
        product, bounds = beta_unit * problem.unit, (form.lower[chosen], form.upper[chosen])
        units = problem.row_units()[form.kept]
        rows = Barrier(terms, product / units, product, units)
        penalty = Terms.of(len(chosen), *bounds, absolute=problem.l1, quadratic=problem.ridge)
        # Prices as large as the pull of the first β, so that the first step need not raise them.
        price = np.abs(self.rows.features.combine(rows.values(rows.now))) + problem.l1
        price += np.sqrt(problem.ridge * product)
        self.sides = (
            Barrier(penalty, product / price, product, np.full(len(chosen), problem.l1)),
            rows,
        )
        self.b, self.unmet, self._first = np.zeros(len(A)), 1.0, self.complementarity

    @property
    def complementarity(self) -> float:
        """The gap, once the equations hold."""
        return sum(side.now.complementarity for side in self.sides)

    @property
    def diverges(self) -> bool:
        """Whether β runs off, as it does when no w on these features meets the constraints."""
        return self.complementarity > DIVERGED * self._first

    @property
    def point(self) -> Point:
        return self._widened([side.now for side in self.sides], self.b)

    def step(self) -> None:
        gradients, imbalance = self._conditions([side.now for side in self.sides], self.b)
        self._factor()
        length, db = take_step(self.sides, gradients, partial(self._solve, imbalance))
        self.b, self.unmet = self.b + db, self.unmet * (1 - length)
        self.clock.steps += 1

    def on_face(self) -> Point:
        """The point with exact zeros and bounds, and the free parts' equations solved again.

        The last step's factor serves: the rates in it are already tiny or huge.
        """
        b, (at, free) = self.b, map(list, zip(*map(Barrier.snap, self.sides), strict=True))
        for _ in range(REFINEMENTS):
            gradients, imbalance = self._conditions(at, b)
            residuals = [-gradient * part for gradient, part in zip(gradients, free, strict=True)]
            changes, db = self._solve(imbalance, list(map(Barrier.mean, self.sides, residuals)))
            at, b = list(map(Barrier.refined, self.sides, at, free, changes)), b + db
        return self._widened(at, b)

    def _conditions(self, at: list[Iterate], b: Array) -> tuple[list[Array], Array]:
        """Each side's gradient, and Aβ."""
        w, beta = map(Barrier.values, self.sides, at)
        forces = -self.rows.features.combine(beta), self.rows.values(w, b)
        return list(map(Barrier.gradient, self.sides, at, forces)), self.rows.A @ beta

    def _factor(self) -> None:
        w_rate, beta_rate = map(Barrier.linearise, self.sides)
        scaled = Explicit(_scaled(self.rows.features.matrix, np.sqrt(w_rate)))
        self.system = self.systems.build(
            self.rows._replace(features=scaled), beta_rate, 0.0, exact=True
        )

    def _solve(self, imbalance: Array, forces: list[Array]) -> tuple[list[Array], Array]:
        """The changes in w and β, and that in b."""
        assert self.system is not None
        (on_w, on_beta), root = forces, np.sqrt(self.sides[0].rate)
        dw, db, d_beta = self.system.solve(-root * on_w, -imbalance, on_beta)
        assert d_beta is not None
        return [root * dw, d_beta], db

    def _widened(self, at: list[Iterate], b: Array) -> Point:
        w = np.zeros(self.form.problem.size)
        w[self.chosen], beta = map(Barrier.values, self.sides, at)
        return Point(w, b, beta)


def _scaled(X: Matrix, factors: Array) -> Matrix:
    if matrices.is_dense(X):
        return X * factors
    return sp.csr_array((X.data * factors[X.indices], X.indices, X.indptr), X.shape)
