"""The family's check on a batch: a problem whose arrays have a column for each of several.

The measurement and the rule for the gap are those of `certify`. But nothing here moves a point, so
an answer passes only if it is feasible as it stands. Any other must go to `certify` on its own.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from formulations.types import Array
from solvers.family.problem import Point, Problem
from solvers.family.terms import Terms
from solvers.proof import feasible
from solvers.proof.certificate import DUALITY_GAP, Certificate, Condition, Gap
from solvers.proof.duality import Worst
from solvers.proof.measurement import Measurement


class Figures(NamedTuple):
    """What a certificate says of an answer that passed: numbers, or for a batch arrays of them."""

    objective: Any
    bound: Any
    gap: Any
    rounding: Any
    imbalance: Any

    @property
    def scale(self) -> Any:
        return np.maximum(np.abs(self.objective), np.abs(self.bound))

    def certificate(self, tol: float, terms: Terms, u: Array, beta: Array) -> Certificate:
        """One problem's figures in full."""
        shares, root = terms.measure(u, beta, np.zeros(len(u)))[0] / self.scale, math.sqrt(tol)
        slackness = Worst.of(shares).condition(math.sqrt(shares.sum()), root, int)
        conditions = {
            "primal_feasibility": Condition(0.0, tol),
            "dual_feasibility": Condition(self.imbalance, tol),
            "stationarity": Condition(0.0, root),
            "complementary_slackness": slackness,
        }
        figures = self.gap, tol, self.objective, self.bound
        return Certificate(DUALITY_GAP, *figures, conditions, self.rounding, row_gaps=shares)


class Verdicts(NamedTuple):
    """For each problem: whether it is certified, its figures and ‖w‖², and its rows' u and gaps."""

    ok: Array
    figures: Figures
    squared_norm: Any
    u: Array
    row_gaps: Array


def certify_batch(problem: Problem, b: Array, beta: Array, tol: float) -> Verdicts:
    """Judge w = Φᵀβ in each problem, by one pass over the user's own kernel."""
    assert problem.ridge == 1
    features, terms = problem.rows.features.implicit().original(), problem.rows.terms
    problem = problem.with_features(features)
    with np.errstate(all="ignore"):
        found = Measurement(problem, (problem, None), Point(beta, b, beta))
        parts = found.objective, found.bound, found.excess, found.rounding
        gaps = map(Gap.of, *(part.tolist() for part in parts))
        gap, rounding, scale = np.array([each[:3] for each in gaps]).T
        off_balance, size = feasible.imbalance(problem, beta)
        row_gaps = found.state.gaps / scale
        imbalance = np.abs(off_balance).max(axis=0, initial=0) / size
    is_feasible = (beta == terms.clip(beta)).all(axis=0) & feasible.is_balanced(problem, beta)
    ok = is_feasible & (gap + rounding <= tol) & (imbalance <= tol) & (scale > 0)
    ok &= ~features.errors.any(axis=0)
    figures = Figures(*parts[:2], gap, rounding, imbalance)
    return Verdicts(ok, figures, 2 * found.penalty, found.state.u, row_gaps)
