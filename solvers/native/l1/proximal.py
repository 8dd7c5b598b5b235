"""Proximal Newton, for a smooth loss under an L1 penalty.

Each step takes the features that are in use and those that most want to be, replaces the loss by
its quadratic model there, solves that lasso, and searches along the line to its answer. Finding the
features costs one product with X, and all else depends only on how many are taken.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from formulations.types import EPS, Array, Matrix
from solvers.clock import Clock
from solvers.family.problem import Point
from solvers.linalg import matrices
from solvers.native.l1 import lasso
from solvers.native.l1.separable import Separable, highest

FEWEST_ADDED = 50  # features that may join in one step
MOST_STEPS = 100
MOST_HALVINGS = 12
LEAST_DAMPING, FIRST_DAMPING = 1e-14, 1e-5  # of a column's curvature when all rows have a rate
UNSMOOTHED = 1e100  # the stiffness at which a row's response is its loss's own
STAGE = 0.2  # of the strongest pull on a feature: the penalty's next value on its way down
TALL = 10  # rows for each feature, from which all features cost too little to need stages


class State(NamedTuple):
    """`w` ends with the intercept, if there is one."""

    w: Array
    u: Array
    beta: Array
    rate: Array
    loss: float
    gain: float = math.inf  # that the last step promised, or 0 if that was below rounding


class Columns(NamedTuple):
    """The features and then the intercept: each one's column as a row, and what acts on it."""

    matrix: Matrix
    curvature: Array  # if every row had its greatest rate
    penalised: Array  # 1, or 0 for the intercept
    lower: Array
    upper: Array

    @classmethod
    def of(cls, form: Separable) -> Columns:
        features, terms, A = form.rows
        matrix = features.matrix.T
        matrix = np.ascontiguousarray(matrix) if matrices.is_dense(matrix) else matrix.tocsr()
        matrix = matrices.stack([matrix, A]) if len(A) else matrix
        rate = np.where(terms.quadratic > 0, 1 / terms.quadratic, np.abs(terms.entropy))
        rate *= terms.lower < terms.upper
        curvature = np.r_[matrices.combine_squares(features.matrix, rate), A @ rate]
        unbounded = np.full(len(A), np.inf)
        penalised = np.r_[np.ones(features.size), np.zeros(len(A))]
        return cls(
            matrix,
            curvature,
            penalised,
            np.r_[form.lower, -unbounded],
            np.r_[form.upper, unbounded],
        )

    def take(self, chosen: Array) -> Columns:
        if len(chosen) == len(self.lower):
            return self
        return Columns(self.matrix[chosen], *(field[chosen] for field in self[1:]))


def answers(
    form: Separable, start: Point | None, tol: float, clock: Clock, patience: float
) -> Iterator[Point]:
    """Answers, each tighter than the last. If the method stalls, the last is short of `tol`.

    It gives up once its lassos have needed `patience` Newton steps of their own.
    """
    problem, columns, (n, d) = form.problem, Columns.of(form), form.rows.features.matrix.shape
    w, b = form.origin, np.zeros(len(form.rows.A))
    if start is not None:
        w, b = np.clip(start.w, form.lower, form.upper), start.b
    state = _state_at(form, np.r_[w, b], form.rows.values(w, b))
    l1 = math.inf if start is None and n < TALL * d else problem.l1
    aim, previous, damping, stalled = tol / 2, math.inf, LEAST_DAMPING, False
    for steps in range(MOST_STEPS + 1):
        w, b = state.w[:d], state.w[d:]
        v = np.concatenate([form.rows.features.combine(state.beta), form.rows.A @ state.beta])
        violations = form.violations(w, v[:d], problem.l1)
        gap = form.gap_of_features(w, state.beta, violations, state.loss)
        gap /= problem.scale(form.penalty(w) + state.loss)
        clock.show_gap(gap, tol)
        if state.gain == 0 and gap > previous / 2:  # only rounding is left
            beta = _clear_of_rounding(form, columns, state, tol)
            yield form.point(w, b, beta, v[:d])
            return
        previous = gap
        ended = stalled or clock.expired or steps == MOST_STEPS or not gap > 0
        if gap <= aim or ended:
            yield form.point(w, b, state.beta, v[:d])
            if ended:
                return
            aim = gap / 100

        if l1 > problem.l1:  # a penalty that falls by stages keeps the features few on the way
            l1 = min(l1, max(problem.l1, STAGE * (violations.max() + problem.l1)))
            violations = form.violations(w, v[:d], l1)
        chosen = np.r_[_working_set(w, violations, columns.curvature[:d]), d : len(v)]
        worst = max(violations.max(), np.abs(v[d:]).max(initial=0))
        # Solve the lasso more exactly as the gap falls, but not beyond what the aim needs.
        precision = worst * min(max(min(gap, worst / l1), aim / gap / 10, 1e-4), 0.1)
        part, here = columns.take(chosen), state.w[chosen]
        there, effort = lasso.minimise(
            _model(form, state, part, here, v[chosen], l1, damping), here, precision, clock
        )
        state, length = _search(form, state, part, chosen, there, l1)
        patience -= effort
        stalled = patience < 0 or (length == 0 and damping >= 1) or _is_adrift(form, state)
        damping = _next_damping(damping, length)
        clock.steps += 1


def _state_at(form: Separable, w: Array, u: Array) -> State:
    terms, zeros = form.rows.terms, np.zeros(len(u))
    return State(w, u, *terms.respond(u, zeros, UNSMOOTHED), terms.measure(u, zeros, zeros)[2])


def _working_set(w: Array, violations: Array, curvature: Array) -> Array:
    """The features in use, and up to as many again of those whose move would gain most."""
    candidates = np.flatnonzero((violations > 0) | (w != 0))
    used = w[candidates] != 0
    scores = np.where(used, np.inf, violations[candidates] ** 2 / curvature[candidates])
    count = int(np.count_nonzero(used))
    return np.asarray(candidates[highest(scores, count + max(count, FEWEST_ADDED))])


def _model(
    form: Separable, state: State, part: Columns, here: Array, v: Array, l1: float, damping: float
) -> lasso.Lasso:
    """The objective on these columns, with the loss replaced by its quadratic model."""
    ridge = form.problem.ridge * part.penalised
    extra = ridge + damping * part.curvature + 1e-300  # an empty column has no curvature
    limits = lasso.Limits(l1 * part.penalised, part.lower, part.upper)
    return lasso.Lasso(part.matrix, state.rate, extra, v - ridge * here, limits)


def _search(
    form: Separable, state: State, part: Columns, chosen: Array, there: Array, l1: float
) -> tuple[State, float]:
    """Armijo's search from the state towards `there`, and the length, which is 0 if it fails."""
    here, ridge = state.w[chosen], form.problem.ridge * part.penalised
    step = there - here
    du = matrices.combine(part.matrix, step)
    in_l1 = l1 * float(part.penalised @ (np.abs(there) - np.abs(here)))
    promised = float(state.beta @ du - (ridge * here) @ step) - in_l1
    rounding = 64 * EPS * (state.loss + l1 * float(part.penalised @ np.abs(here)))
    if not step.any():
        return state._replace(gain=0.0 if l1 == form.problem.l1 else math.inf), 1.0
    for length in 0.5 ** np.arange(MOST_HALVINGS):
        w = state.w.copy()
        w[chosen] = there if length == 1 else here + length * step
        trial = _state_at(form, w, state.u + length * du)
        in_penalty = length * (in_l1 + (ridge * step) @ (here + length * step / 2))
        if trial.loss - state.loss + in_penalty <= rounding - length * promised / 100:
            return trial._replace(gain=promised * (promised > rounding)), float(length)
    return state, 0.0


def _clear_of_rounding(form: Separable, columns: Columns, state: State, tol: float) -> Array:
    """β moved so that each |vⱼ| in use is below l1, by as much as the tolerance pays for.

    Under a huge loss the rounding of v = Φᵀβ is a real share of l1. A |vⱼ| above l1 makes the
    checker shrink all of β, which costs a share of the loss. One below costs less than the penalty.
    """
    problem, w, beta = form.problem, state.w, state.beta
    free = np.flatnonzero((w != 0) & (columns.lower < w) & (w < columns.upper))
    if problem.ridge or not (penalty := form.penalty(w[: problem.size])) or len(free) == 0:
        return beta
    part, level = columns.take(free), max(1 - tol * state.loss / penalty / 10, 0.0)
    wanted = level * problem.l1 * part.penalised * np.sign(w[free])
    H = lasso.hessian(part.matrix, state.rate, LEAST_DAMPING * part.curvature)
    for _ in range(2):
        excess = matrices.times(part.matrix, beta) - wanted
        if (step := H.solve(np.arange(len(free)), excess, problem.l1 * tol)) is not None:
            beta = beta - state.rate * matrices.combine(part.matrix, step)
    return form.rows.terms.clip(beta)


def _is_adrift(form: Separable, state: State) -> bool:
    """Whether far more weights are free than the rows can hold, so that the lassos are singular."""
    w = state.w[: form.problem.size]
    if form.problem.ridge or np.count_nonzero(w) <= 2 * len(state.u):
        return False
    return bool(np.count_nonzero((w != 0) & (form.lower < w) & (w < form.upper)) > 2 * len(state.u))


def _next_damping(damping: float, length: float) -> float:
    """Levenberg's rule. Rows with no rate can leave the model flat where the loss is not."""
    if length < 0.1:
        return max(damping * (10 if length else 1e3), FIRST_DAMPING)
    return max(damping / 10, LEAST_DAMPING) if length == 1 else damping
