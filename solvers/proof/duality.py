"""The checker of the family: it moves an answer to a feasible one, and judges the gap there."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from formulations.types import Array
from solvers.family.problem import Point, Problem, Rows
from solvers.linalg.blocks import in_blocks, total, view
from solvers.proof import feasible
from solvers.proof.certificate import DUALITY_GAP, Certificate, Condition
from solvers.proof.measurement import Measurement, RowState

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


class Checked(NamedTuple):
    """A certificate, with the point as it was given and its u."""

    certificate: Certificate
    point: Point
    u: Array


def certify(problem: Problem, point: Point, tol: float, naming: Naming = int) -> Checked:
    """Judge a point. The conditions use it as given, and the gap a feasible point near it."""
    if not total(_non_finite, point.beta) == _non_finite(point.w) == _non_finite(point.b) == 0:
        return Checked(_not_a_number(problem, point, tol, naming), point, point.beta * np.nan)
    features = problem.rows.features.implicit() if problem.has_kernel else None
    with np.errstate(over="ignore", invalid="ignore"):
        if features is None:
            return _certify(problem, point, tol, naming)
        original = features.original()
        checked = _certify(problem.with_features(original), point, tol, naming)
    features.adopt(original)
    return checked


def _certify(problem: Problem, point: Point, tol: float, naming: Naming) -> Checked:
    rows, root = problem.featureless, math.sqrt(tol)
    in_range = view(_clipped, rows, point.beta)
    given = Measurement(problem, problem.centred(CENTRE_BEYOND), point._replace(beta=in_range))
    proven = _feasible_measurement(problem, given)
    gap = proven.gap()
    if not gap.gap + gap.rounding <= tol and (at_zero := _at_zero(problem, proven, tol)):
        zero_gap = at_zero.gap(zero=ROUNDINGS * at_zero.rounding + at_zero.penalty)
        proven, gap = (at_zero, zero_gap) if zero_gap.scale == 0 else (proven, gap)
    scale = gap.scale or problem.unit * problem.beta_unit  # for the conditions alone

    off_balance, size = feasible.imbalance(problem, point.beta)
    off_range = total(_outside_range, rows, point.beta, problem.beta_unit)
    unbalanced = np.abs(off_balance).max(initial=0) / max(size, problem.beta_unit)
    has_hard_rows = not in_blocks(problem.rows) and problem.rows.terms.hard.any()
    outside = _breaches(given) if has_hard_rows else Worst()
    conditions = {
        "primal_feasibility": outside.condition(outside.largest, tol, naming),
        "dual_feasibility": off_range.condition(max(off_range.largest, unbalanced), tol, naming),
        "stationarity": _stationarity(given, scale, root, naming),
        "complementary_slackness": total(_worst_brackets, given.state).condition(
            _root_share(given.tally.brackets, scale), root, naming
        ),
    }
    certificate = Certificate(
        DUALITY_GAP,
        gap=gap.gap,
        tol=tol,
        objective=float(proven.objective),
        bound=float(proven.bound),
        conditions=conditions,
        rounding=gap.rounding,
        notes=gap.notes + (ASSUMED_RANK,) * _assumes_rank(proven),
        matrix_rounding=_matrix_rounding(given, gap.scale),
        row_gaps=view(_shares, given.state, scale),
    )
    return Checked(certificate, point, view(_values, given.state))


def _feasible_measurement(problem: Problem, given: Measurement) -> Measurement:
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


def _at_zero(problem: Problem, proven: Measurement, tol: float) -> Measurement | None:
    """The same point against a bound of 0, if its own objective is 0 to rounding.

    Each row is held to its own rounding, so a heavy row cannot cover for the others. A penalised
    w must be too small to move any u, so a steep loss cannot cover for the penalty.
    """
    w, b, beta = proven.point
    length = problem.squared_norm(w) ** 0.5 if problem.ridge or problem.l1 else 0.0
    if total(_paying_rows, problem.rows, proven.state, length, tol * problem.unit):
        return None
    if not problem.totals.any():
        beta = view(np.zeros_like, beta)
    elif not feasible.cancels(proven.centred, beta):
        beta = feasible.orthogonal(problem, beta)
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
    paying = (short > allowed) | (short + state.noise > most_noise)
    felt = rows.A.any(axis=0) | (len(rows.A) == 0)
    paying |= felt & (length * np.sqrt(np.abs(rows.features.diagonal)) > allowed)
    return int(np.count_nonzero(paying & (terms.lower < terms.upper)))


def _breaches(given: Measurement) -> Worst:
    """Each hard row's breach beyond rounding, against a typical u or the largest that there is.

    A row that may bind can cost nothing in the gap, so here its rounding counts as a breach.
    """
    problem, state, data = given.problem, given.state, given.problem.data_rows
    terms, beyond = problem.rows.terms, state.outside - state.noise
    may_bind = terms.hard & (np.abs(np.abs(state.u - terms.target) - terms.absolute) <= state.noise)
    largest = max(np.abs(state.u[data]).max(), np.abs(terms.target[data]).max())
    units = problem.row_units() * min(largest / problem.unit, 1.0)
    return Worst.of(np.where(may_bind, state.noise, beyond) / np.maximum(units, 1e-150))


def _stationarity(given: Measurement, scale: float, tolerance: float, naming: Naming) -> Condition:
    """How far w is from Φᵀβ, or with no ridge, Φᵀβ from 0."""
    problem = given.problem
    if problem.ridge:
        residual = _root_share(given.representer, scale)
    else:
        floor = given.centred.beta_unit * given.centred.radius_squared**0.5
        size = max(given.tally.combination_size, floor)
        residual = problem.squared_norm(given.residual) ** 0.5 / size
    if residual <= tolerance:
        return Condition(residual, tolerance)
    worst = Worst.of(np.abs(given.residual))
    return worst.condition(residual, tolerance, naming if problem.has_kernel else "w[{}]".format)


def _matrix_rounding(given: Measurement, scale: float) -> float:
    """A change E in K moves the optimum by ½βᵀEβ, or with no ridge by βᵀEw."""
    problem, (w, _, beta) = given.problem, given.point
    if not problem.has_kernel:
        return 0.0
    features = problem.rows.features.implicit()
    moves = features.matrix_rounding
    if problem.ridge:
        return moves(beta) / (2 * problem.ridge) / (scale or problem.unit * problem.beta_unit)
    if scale:
        return math.sqrt(moves(beta) * moves(w)) / scale
    # The rows stay separable, and the optimum stays 0, while no u can lose its whole margin.
    return float(features.errors.max() * moves(w) >= problem.unit**2)


def _assumes_rank(proven: Measurement) -> bool:
    if not (proven.problem.has_kernel and proven.is_stationary and proven.point.beta.any()):
        return False
    features = proven.problem.rows.features.implicit()
    return not (features.source and features.source.kernel.knows_span)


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


def _worst_brackets(state: RowState) -> Worst:
    return Worst.of(state.gaps)


def _shares(state: RowState, scale: float) -> Array:
    return state.gaps / scale


def _outside_range(rows: Rows, beta: Array, beta_unit: float) -> Worst:
    """Each β's distance from its range, against the largest β, or that range if it is shorter."""
    distance = np.abs(beta - rows.terms.clip(beta))
    if not distance.any():
        return Worst(count=len(beta))
    width, largest = rows.terms.upper - rows.terms.lower, max(np.abs(beta).max(), beta_unit)
    return Worst.of(distance / np.where(width > 0, np.minimum(width, largest), largest))
