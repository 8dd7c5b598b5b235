"""The checker of the family. At a feasible primal point and a feasible dual point,

    P − D = ‖ridge·w − Φᵀβ‖² / (2 ridge)  +  Σ [Lᵢ(uᵢ) + hᵢ(βᵢ) + βᵢuᵢ]

The first term is the representer residual and each bracket is one row's complementarity. All are
non-negative, so their sum has none of the cancellation of P − D, and says where a gap comes from.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from formulations.compute.blocks import each, total, view
from formulations.family import Point, Problem, Rows
from formulations.features import Implicit
from formulations.types import EPS, Array
from solvers.proof import feasible
from solvers.proof.certificate import DUALITY_GAP, Certificate, Condition, Gap

WORST_ROWS = 5
CENTRE_BEYOND = 1e3  # a column's mean, against its spread
ASSUMED_RANK = (
    "With no penalty to bound w, this takes the kernel matrix to have exactly the rank that it "
    "shows in float64."
)
ROUNDINGS = 64  # that may pile up in an answer whose objective counts as 0

Naming = Callable[[int], int | str]  # a row of the problem as a row of X, or in words


@dataclass(frozen=True)
class Worst:
    """The largest few (value, row) pairs among `count` rows. Adding two joins their rows."""

    pairs: tuple[tuple[float, int], ...] = ()
    count: int = 0

    @classmethod
    def of(cls, values: Array) -> Worst:
        rows = np.flatnonzero(values > 1e-3 * values.max(initial=0))
        if len(rows) > WORST_ROWS:
            rows = rows[np.argpartition(values[rows], -WORST_ROWS)[-WORST_ROWS:]]
        pairs = tuple(zip(values[rows].tolist(), rows.tolist(), strict=True))
        return cls() + cls(pairs, len(values))

    def __add__(self, other: Worst) -> Worst:
        pairs = [*self.pairs, *((value, self.count + row) for value, row in other.pairs)]
        pairs.sort(key=lambda pair: -pair[0])
        return Worst(tuple(pairs[:WORST_ROWS]), self.count + other.count)

    @property
    def largest(self) -> float:
        return self.pairs[0][0] if self.pairs else 0.0

    def condition(self, residual: float, tolerance: float, naming: Naming) -> Condition:
        names = dict.fromkeys(naming(row) for _, row in self.pairs)
        rows = tuple(name for name in names if isinstance(name, int))
        return Condition(residual, tolerance, rows, tuple(n for n in names if isinstance(n, str)))


class RowState(NamedTuple):
    """Per row: u, its rounding error, the bracket, and the distance outside a hard constraint."""

    u: Array
    noise: Array
    gaps: Array
    outside: Array
    loss: float
    doubt: float


class Tally(NamedTuple):
    """The sums over the rows that the verdict needs."""

    combination: Array
    combination_size: float  # Σ|βᵢ|‖φᵢ‖
    loss: float
    brackets: float
    doubt: float
    variance: float  # of the loss, from independent errors in u
    broken: int  # hard rows that fail by more than rounding
    worst_bracket: Worst


class Checked(NamedTuple):
    """A certificate, with the point as it was given and its u."""

    certificate: Certificate
    point: Point
    u: Array


def certify(problem: Problem, point: Point, tol: float, naming: Naming = int) -> Checked:
    """Judge a point. The conditions use it as given, and the gap a feasible point near it."""
    if not total(_non_finite, point.beta) == _non_finite(point.w) == _non_finite(point.b) == 0:
        return Checked(_not_a_number(problem, point, tol, naming), point, point.beta * np.nan)
    features = problem.rows.features if problem.has_kernel else None
    with np.errstate(over="ignore", invalid="ignore"):
        if not isinstance(features, Implicit):
            return _certify(problem, point, tol, naming)
        original = features.original()
        checked = _certify(problem.with_features(original), point, tol, naming)
    features.adopt(original)
    return checked


def _certify(problem: Problem, point: Point, tol: float, naming: Naming) -> Checked:
    rows, root = problem.bare, math.sqrt(tol)
    in_range = view(_clipped, rows, point.beta)
    given = _Measurement(problem, problem.centred(CENTRE_BEYOND), point._replace(beta=in_range))
    proven = _feasible_measurement(problem, given)
    gap = proven.gap()
    if not gap.gap + gap.rounding <= tol and (at_zero := _at_zero(problem, proven, tol)):
        proven, gap = at_zero, at_zero.gap(zero=ROUNDINGS * at_zero.rounding + at_zero.penalty)
    scale = gap.scale or problem.unit * problem.beta_unit  # for the conditions alone

    off_balance, size = feasible.imbalance(problem, point.beta)
    off_range = total(_outside_range, rows, point.beta, problem.beta_unit)
    unbalanced = np.abs(off_balance).max(initial=0) / max(size, problem.beta_unit)
    outside = Worst()
    if given.tally.broken:
        outside = Worst.of((given.state.outside - given.state.noise) / problem.row_units())
    conditions = {
        "primal_feasibility": outside.condition(outside.largest, tol, naming),
        "dual_feasibility": off_range.condition(max(off_range.largest, unbalanced), tol, naming),
        "stationarity": given.stationarity(scale, root, naming),
        "complementary_slackness": given.tally.worst_bracket.condition(
            _root_share(given.tally.brackets, scale), root, naming
        ),
    }
    certificate = Certificate(
        DUALITY_GAP,
        gap=gap.gap,
        tol=tol,
        objective=proven.objective,
        bound=proven.bound,
        conditions=conditions,
        rounding=gap.rounding,
        notes=gap.notes + (ASSUMED_RANK,) * proven.assumes_rank,
        matrix_rounding=proven.matrix_rounding / scale,
        row_gaps=view(_shares, given.state, scale),
    )
    return Checked(certificate, point, view(_values, given.state))


class _Measurement:
    """The objective and the parts of the gap at a point whose β is within its ranges.

    u comes from the rows as the user gave them. Φᵀβ comes from the centred rows, where it is the
    same for a balanced β, and an offset costs it no digits.
    """

    def __init__(
        self,
        problem: Problem,
        centred: tuple[Problem, Array | None],
        point: Point,
        u: Array | None = None,
    ) -> None:
        self.problem, self.point, (self.centred, self.centre) = problem, point, centred
        w, b, beta = point
        self.state = each(_measure, problem.rows, w, b, beta, u)
        self.tally = total(_tally, self.centred.rows, self.state, beta)
        self.residual = problem.ridge * w - self.tally.combination
        self.is_stationary = not problem.ridge  # whether Φᵀβ = 0 was shown
        if problem.ridge:
            self.penalty = problem.ridge * problem.squared_norm(w) / 2
            self.representer = problem.squared_norm(self.residual) / (2 * problem.ridge)
        else:
            self.penalty, self.representer = 0.0, 0.0
        self.objective = float(self.penalty + problem.totals @ b + self.tally.loss)

    def at(self, point: Point, u: Array) -> _Measurement:
        return _Measurement(self.problem, (self.centred, self.centre), point, u)

    @property
    def excess(self) -> float:
        """P − D, which is unbounded unless the point is feasible."""
        excess = self.representer + self.tally.brackets
        return excess if math.isfinite(excess) and not self.tally.broken else math.inf

    @property
    def bound(self) -> float:
        return self.objective - self.excess if self.excess < math.inf else -math.inf

    def gap(self, zero: float = 0.0) -> Gap:
        return Gap.of(self.objective, self.bound, self.excess, self.rounding, zero)

    @cached_property
    def rounding(self) -> float:
        """The error in P and in P − D, with what is left of Aβ ≠ totals and of Φᵀβ ≠ 0."""
        problem, tally, (w, b, beta) = self.problem, self.tally, self.point
        summed = self.penalty + np.abs(problem.totals) @ np.abs(b) + tally.loss
        in_objective = EPS * summed + tally.variance**0.5
        centred_b = b if self.centre is None else b + self.centre @ w
        unbalanced = np.abs(feasible.imbalance(problem, beta)[0]) @ np.abs(centred_b)
        return float(in_objective + tally.doubt + unbalanced + self._representer_rounding())

    def _representer_rounding(self) -> float:
        problem, residual = self.problem, self.residual
        if not problem.ridge:
            return abs(float(self.point.beta @ self.centred.rows.features.values(self.point.w)))
        if self.is_stationary:
            return 0.0
        if problem.has_kernel:
            return float(np.abs(residual) @ problem.rows.features.rounding(residual)) / 2
        error = EPS * self.tally.combination_size
        return float(error * (np.linalg.norm(residual) + error / 2) / problem.ridge)

    @property
    def matrix_rounding(self) -> float:
        """A change E in K moves the optimum by ½βᵀEβ, or with no ridge by βᵀEw."""
        if not self.problem.has_kernel:
            return 0.0
        moves, (w, _, beta) = self.problem.rows.features.matrix_rounding, self.point
        if self.problem.ridge:
            return moves(beta) / (2 * self.problem.ridge)
        return math.sqrt(moves(beta) * moves(w))

    @property
    def assumes_rank(self) -> bool:
        if not (self.problem.has_kernel and self.is_stationary and self.point.beta.any()):
            return False
        features = self.problem.rows.features
        assert isinstance(features, Implicit)
        return not (features.source and features.source.kernel.knows_span)

    def stationarity(self, scale: float, tolerance: float, naming: Naming) -> Condition:
        """How far w is from Φᵀβ, or with no ridge, Φᵀβ from 0."""
        problem = self.problem
        if problem.ridge:
            residual = _root_share(self.representer, scale)
        else:
            floor = self.centred.beta_unit * self.centred.radius_squared**0.5
            size = max(self.tally.combination_size, floor)
            residual = problem.squared_norm(self.residual) ** 0.5 / size
        if residual <= tolerance:
            return Condition(residual, tolerance)
        worst = Worst.of(np.abs(self.residual))
        return worst.condition(
            residual, tolerance, naming if problem.has_kernel else "w[{}]".format
        )


def _feasible_measurement(problem: Problem, given: _Measurement) -> _Measurement:
    point = given.point
    beta = feasible.balanced(problem, point.beta)
    if problem.l1 and not problem.ridge:
        beta = feasible.within_l1(given.centred, point.w, beta)
    elif not problem.ridge:
        beta = feasible.orthogonal(problem, beta)
    if beta is point.beta and not given.tally.broken:
        return given
    point, u = point._replace(beta=beta), view(_values, given.state)
    if given.tally.broken:
        point, u = feasible.satisfying(problem, point, u, given.state.noise)
    moved = given.at(point, u)
    if not feasible.is_balanced(problem, beta):
        moved.representer = math.inf  # no feasible β was found, so nothing is proven
    return moved


def _at_zero(problem: Problem, proven: _Measurement, tol: float) -> _Measurement | None:
    """The same point against a bound of 0, if its own objective is 0 to rounding.

    Each row is held to its own rounding, so a heavy row cannot cover for the others. A penalised
    w must be too small to move any u, so a steep loss cannot cover for the penalty.
    """
    w, b, beta = proven.point
    length = problem.squared_norm(w) ** 0.5 if problem.ridge or problem.l1 else 0.0
    if total(_paying_rows, problem.rows, proven.state, length, tol * problem.unit):
        return None
    beta = feasible.orthogonal(problem, beta) if problem.totals.any() else view(np.zeros_like, beta)
    if not feasible.is_balanced(problem, beta):
        return None
    at_zero = proven.at(Point(w, b, beta), view(_values, proven.state))
    at_zero.representer, at_zero.is_stationary = at_zero.penalty, True
    return at_zero


def _paying_rows(rows: Rows, state: RowState, length: float, most_noise: float) -> int:
    """How many rows have more loss than rounding explains, or could feel a w of this length."""
    terms, allowed = rows.terms, ROUNDINGS * state.noise
    pull = terms.target - state.u
    short = np.maximum(
        np.where(terms.upper > 0, pull, -np.inf), np.where(terms.lower < 0, -pull, -np.inf)
    )
    short -= terms.absolute
    paying = (short > allowed) | (short + state.noise > most_noise) | (terms.entropy != 0)
    felt = rows.A.any(axis=0) | (len(rows.A) == 0)
    paying |= felt & (length * np.sqrt(np.abs(rows.features.diagonal)) > allowed)
    return int(np.count_nonzero(paying & (terms.lower < terms.upper)))


def _root_share(part: float, scale: float) -> float:
    return math.sqrt(part / scale) if math.isfinite(part) else math.inf


def _non_finite(values: Array) -> int:
    return int(values.size - np.count_nonzero(np.isfinite(values)))


def _not_a_number(problem: Problem, point: Point, tol: float, naming: Naming) -> Certificate:
    worst = total(lambda beta: Worst.of(1.0 * ~np.isfinite(beta)), point.beta)
    names = "primal_feasibility", "dual_feasibility", "stationarity", "complementary_slackness"
    conditions = dict.fromkeys(names, worst.condition(math.nan, tol, naming))
    notes = ("The answer holds NaN or inf.",)
    return Certificate(DUALITY_GAP, math.inf, tol, math.nan, -math.inf, conditions, notes=notes)


def _clipped(rows: Rows, beta: Array) -> Array:
    return rows.terms.clip(beta)


def _values(state: RowState) -> Array:
    return state.u


def _shares(state: RowState, scale: float) -> Array:
    return state.gaps / scale


def _measure(rows: Rows, w: Array, b: Array, beta: Array, u: Array | None) -> RowState:
    u = rows.values(w, b) if u is None else u
    noise = rows.noise(w, b)
    return RowState(u, noise, *rows.terms.measure(u, beta, noise))


def _tally(rows: Rows, state: RowState, beta: Array) -> Tally:
    return Tally(
        combination=rows.features.combine(beta),
        combination_size=float(np.abs(beta) @ np.sqrt(np.abs(rows.features.diagonal))),
        loss=state.loss,
        brackets=float(state.gaps.sum()),
        doubt=state.doubt,
        variance=float(np.square(beta * state.noise).sum()),
        broken=int(np.count_nonzero(state.outside > state.noise)),
        worst_bracket=Worst.of(state.gaps),
    )


def _outside_range(rows: Rows, beta: Array, beta_unit: float) -> Worst:
    """Each β's distance from its range, against the largest β, or that range if it is shorter."""
    distance = np.abs(beta - rows.terms.clip(beta))
    if not distance.any():
        return Worst(count=len(beta))
    width, largest = rows.terms.upper - rows.terms.lower, max(np.abs(beta).max(), beta_unit)
    return Worst.of(distance / np.where(width > 0, np.minimum(width, largest), largest))
