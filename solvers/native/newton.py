"""Semismooth Newton on the augmented Lagrangian.

Each round smooths the losses' kinks around the current multipliers (the anchor), minimises the
smooth primal by Newton's method, and takes the rows' responses as the next anchor. The smoothing
narrows from round to round. Only rows near a kink enter the Hessian, and rows far from one sit the
round out. Newton's method does not care how the features are scaled.

Rows are touched only through `each` and `total`, so they may be spread over a cluster.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from formulations.compute.blocks import each, total
from formulations.family import Point, Problem, Rows
from formulations.terms import WEIGHT, Terms
from formulations.types import EPS, Array
from solvers.clock import Clock
from solvers.native.systems import Systems

NARROWING = 4.0  # of the smoothed band, each round
MOST_ROUNDS = 80
MOST_STEPS = 200  # in one round
SAMPLE_SHARE = 8


class State(NamedTuple):
    """Per row: u, the anchor, the response to u, and its rate."""

    u: Array
    anchor: Array
    beta: Array
    rate: Array


class Survey(NamedTuple):
    """Sums over the rows at the end of a round."""

    loss: float
    brackets: float
    violation: float  # Σ|β|·(distance outside a hard constraint)
    spent: float  # Σ|β|
    strongest: float  # Σβ² / weight: over `spent`, a typical large multiplier
    moved: float  # Σ weight·(change in u)²
    mass: float  # Σ weight


class Newton:
    """One run of the method. `candidates` yields answers, each tighter than the last."""

    def __init__(self, problem: Problem, start: Point | None, memory: float, clock: Clock) -> None:
        self.problem, self.rows, self.clock, self.memory = problem, problem.rows, clock, memory
        self.systems = Systems(problem.ridge, memory)
        self.exhausted = self.diverging = False
        self.steps, self.objective, self.radius = 0, math.inf, math.inf
        self.stiffness = min(problem.capacity, 1e3 * problem.beta_unit) / problem.unit
        self.count, size = total(_shape, self.rows)
        self.w, self.b = np.zeros(len(size)), np.zeros(len(problem.totals))
        anchor = each(_zeros, self.rows)
        if start is not None:
            self.w, self.b, anchor = start
            strongest = total(_strength, self.rows, anchor)
            if strongest[0]:
                self.stiffness = 4 * strongest[1] / strongest[0] / problem.unit
        elif self._is_tall(len(size)):
            anchor = self._start_from_sample(len(size))
        self.state = each(_state_at, self.rows, self.w, self.b, anchor, self.stiffness)

    def _is_tall(self, d: int) -> bool:
        problem = self.problem
        plain = not (problem.has_kernel or problem.totals.any()) and problem.capacity < math.inf
        return plain and self.count > SAMPLE_SHARE * max(20 * d, 1500)

    def _start_from_sample(self, d: int) -> Array:
        """Solve a sample of the rows until its smoothing is as small as its sampling error."""
        problem = self.problem
        rows = each(_sample, self.rows, problem.data_rows)
        first = sum(part.stop - part.start for part in problem.sections.values())
        sections = {name: slice(-first, None) for name in problem.sections}
        small = replace(
            problem, rows=rows, capacity=problem.capacity * SAMPLE_SHARE, sections=sections
        )
        sample = Newton(small, None, self.memory, self.clock)
        error = 2 * math.sqrt(d / sample.count)
        for _ in range(12):
            if sample.round(1e-4) < 1e-4 or sample.width < error * problem.unit:
                break
        self.w, self.b, self.steps = sample.w, sample.b, sample.steps
        self.stiffness = sample.stiffness / SAMPLE_SHARE / NARROWING
        self.radius = 3 * error * problem.unit
        return each(_middles, self.rows, self.stiffness * sample.width * NARROWING)

    def candidates(self, tol: float) -> Iterator[Point]:
        aim, suspected = tol / 2, False
        for _ in range(MOST_ROUNDS):
            gap = self.round(aim)
            self.clock.show_gap(gap, tol)
            self.exhausted = self._at_rounding_floor(tol)
            if self.clock.expired or self.exhausted:
                break
            if gap <= aim or (self.diverging and not suspected):
                suspected |= self.diverging  # once, so that the caller can look for a contradiction
                yield self.point
                aim = min(aim, max(gap, 1e-15)) / 10 if gap <= aim else aim
        yield self.point

    @property
    def point(self) -> Point:
        return Point(self.w, self.b, each(_response, self.state))

    def round(self, aim: float) -> float:
        """Minimise once, move the anchor, narrow the smoothing, and estimate the relative gap."""
        problem, before = self.problem, each(_values, self.state)
        self.state = each(
            _restated, self.rows, self.state, self.stiffness, self.objective < math.inf
        )
        if self.objective == math.inf:
            self._survey(before)
        left = self._minimise(aim * self.scale / 20)
        survey = self._survey(before)
        gap = survey.brackets + 2 * survey.violation + left
        if gap <= aim * self.scale and not problem.has_kernel:
            gap += self._minimise(aim * self.scale / 20, exactly=True) - left
            gap += self._survey(before).brackets - survey.brackets

        self.width = survey.strongest / (survey.spent or 1.0) / self.stiffness
        self.radius = 3 * math.sqrt(survey.moved / survey.mass)
        self.diverging = survey.violation > 1e3 * max(abs(self.objective), self.floor)
        if self.width > 1e-8 * problem.unit:
            self.stiffness *= 10 if self.width > problem.unit else NARROWING
        return gap / self.scale

    @property
    def floor(self) -> float:
        return self.problem.unit * self.problem.beta_unit

    @property
    def scale(self) -> float:
        return max(abs(self.objective), 1e-6 * self.floor)

    def _survey(self, before: Array) -> Survey:
        problem, survey = self.problem, total(_survey, self.rows, self.state, before)
        penalty = problem.ridge * problem.squared_norm(self.w) / 2
        self.objective = penalty + problem.totals @ self.b + survey.loss
        return survey

    def _at_rounding_floor(self, tol: float) -> bool:
        """Whether the error in u is already as wide as the smoothing."""
        if not self.problem.has_kernel and self.width > 1e-6 * self.problem.unit:
            return False
        noise = total(_noise, self.rows, self.w, self.b) / self.count
        unbounded = self.problem.capacity == math.inf
        return noise > 0.03 * self.width > 0 or (unbounded and noise > tol * self.problem.unit)

    def _minimise(self, negligible: float, *, exactly: bool = False) -> float:
        """Minimise over the rows near a kink, until no other row's response has changed.

        Returns what a further step would gain.
        """
        problem, keep = self.problem, None
        while True:
            combination, sums = total(_gradient_sums, self.rows, self.state)
            g_w, g_b = problem.ridge * self.w - combination, problem.totals - sums
            if self.radius < math.inf and self.count > 2000:
                keep = each(_near, self.rows, self.state, self.stiffness, self.radius, keep)
                if problem.has_kernel:
                    g_w = self._drop_settled(g_w, keep)
            if keep is None or total(np.count_nonzero, keep) > 0.6 * self.count:
                descent = Descent(self, self.rows, self.state, g_w, g_b)
                left = descent.run(negligible, exactly)
                self.w, self.b = self.w + descent.dw, self.b + descent.db
                self._refresh()
                return left
            rows, state = each(_take_rows, self.rows, keep), each(_take_state, self.state, keep)
            descent = Descent(self, rows, state, g_w[keep] if problem.has_kernel else g_w, g_b)
            left = descent.run(negligible, exactly, 4 * self.radius)
            self.w = self.w.copy()
            self.w[keep if problem.has_kernel else slice(None)] += descent.dw
            self.b, previous = self.b + descent.db, self.state
            self._refresh()
            missed = total(_missed, self.rows, previous, self.state, keep, self.stiffness)
            if self.clock.expired or (missed <= descent.slack and not descent.strayed):
                return left + missed
            self.radius *= 4 if descent.strayed else 1.5

    def _refresh(self) -> None:
        anchor = each(_anchor, self.state)
        self.state = each(_state_at, self.rows, self.w, self.b, anchor, self.stiffness)

    def _drop_settled(self, g_w: Array, keep: Array) -> Array:
        """Under a kernel, a row can sit out only if its coefficient already equals its β."""
        keep |= np.abs(g_w) * self.problem.radius_squared > 1e-6 * self.radius
        self.w = np.where(keep, self.w, self.state.beta)
        return np.where(keep, g_w, 0.0)


class Descent:
    """Newton steps on some rows, at a fixed anchor. The other rows' β stays as it is."""

    def __init__(self, run: Newton, rows: Rows, state: State, g_w: Array, g_b: Array) -> None:
        self.owner, self.rows, self.state, self.g_w, self.g_b = run, rows, state, g_w, g_b
        self.dw, self.db = np.zeros(len(g_w)), np.zeros(len(g_b))
        self.slack = 0.0  # the error that this round tolerates
        self.strayed = False

    def run(self, negligible: float, exactly: bool, leash: float = math.inf) -> float:
        """Step until the gain is small beside the anchor's move, or u has moved by `leash`."""
        owner, ridge = self.owner, self.owner.problem.ridge
        floor, decrement = 1e-7 * owner.stiffness, 0.0
        previous = math.inf
        for _ in range(MOST_STEPS):
            system = owner.systems.build(self.rows, each(_rate, self.state), floor)
            dw, db, _ = system.solve(self.g_w, self.g_b)
            du = each(_direction, self.rows, dw, db)
            curvature, decrement = self._along(dw, db, du)
            if not decrement > 0:
                return 0.0
            length, shift = self._search(du, decrement, ridge * curvature, leash)
            self.dw += length * dw
            self.db += length * db
            owner.steps += 1
            owner.clock.steps += 1
            self.slack = max(negligible, 0.0 if exactly else 0.01 * shift)
            if self.strayed or owner.clock.expired:
                break
            if decrement <= self.slack and abs(length - 1) < 0.3:
                residual = self.g_w @ self.g_w / (2 * ridge) if exactly and ridge else 0.0
                if residual <= negligible or residual > previous / 2:
                    return residual + (0.0 if exactly else decrement / 10)
                previous = residual
            elif decrement <= EPS**1.5 * owner.scale:
                break
        return decrement

    def _along(self, dw: Array, db: Array, du: Array) -> tuple[float, float]:
        """‖δw‖², and the Newton decrement −g·δ."""
        self._step = dw
        seen = du - db @ self.rows.A if self.owner.problem.has_kernel else dw
        return max(float(dw @ seen), 0.0), -float(self.g_w @ seen + self.g_b @ db)

    def _search(
        self, du: Array, decrement: float, curvature: float, leash: float
    ) -> tuple[float, float]:
        """Move to the minimum along the line, by Newton's method on its slope within a bracket."""
        stiffness, longest = self.owner.stiffness, math.inf
        if leash < math.inf:
            squares, count = total(_squares, du)
            longest = leash / math.sqrt(squares / count or EPS)
        low, high, length, last = 0.0, math.inf, min(1.0, longest), math.inf
        for _ in range(60):
            trial = each(_advanced, self.rows, self.state, du, length, stiffness)
            pull, bend = total(_line_sums, self.state, trial, du)
            slope = length * curvature - pull - decrement
            self.strayed = length >= longest and slope < 0
            if abs(slope) <= 0.1 * decrement or self.strayed or high - low < 1e-3 * low:
                break
            low, high = (length, high) if slope < 0 else (low, length)
            guess = length - slope / (curvature + bend or EPS)
            if not (low < guess < high and abs(slope) < last / 3):
                guess = 4 * low if high == math.inf else math.sqrt(low * high) or high / 8
            length, last = min(guess, longest), abs(slope)
        else:
            length, trial = 0.0, self.state
        combination, sums, shift = total(_changes, self.rows, self.state, trial, stiffness)
        self.g_w = self.g_w + self.owner.problem.ridge * length * self._step - combination
        self.g_b, self.state = self.g_b - sums, trial
        return length, shift


# What happens on each block of rows.


def _shape(rows: Rows) -> tuple[int, Array]:
    return rows.features.n, np.zeros(rows.features.size)


def _zeros(rows: Rows) -> Array:
    return np.zeros(rows.features.n)


def _middles(rows: Rows, reach: float) -> Array:
    """An anchor that centres the smoothed band on the kink."""
    limit = reach * rows.terms.weight
    middle = (rows.terms.clip(limit) + rows.terms.clip(-limit)) / 2
    return np.where(rows.terms.kinked & ~rows.terms.hard, middle, 0.0)


def _sample(rows: Rows, data: slice) -> Rows:
    """Some of the data's rows, weighted to stand for all, and every other row."""
    n = len(rows.terms.weight[data])
    chosen = np.flatnonzero(np.random.default_rng(0).random(n) < 1 / SAMPLE_SHARE)
    sample = rows.take(np.concatenate([chosen, np.arange(n, rows.features.n)]))
    table = sample.terms.table
    table[:, : len(chosen)] = Terms(table[:, : len(chosen)]).scaled(SAMPLE_SHARE).table
    table[WEIGHT, len(chosen) :] /= SAMPLE_SHARE
    return sample


def _state_at(rows: Rows, w: Array, b: Array, anchor: Array, stiffness: float) -> State:
    u = rows.values(w, b)
    return State(u, anchor, *rows.terms.respond(u, anchor, stiffness))


def _restated(rows: Rows, state: State, stiffness: float, move_anchor: bool) -> State:
    anchor = state.beta if move_anchor else state.anchor
    return State(state.u, anchor, *rows.terms.respond(state.u, anchor, stiffness))


def _advanced(rows: Rows, state: State, du: Array, length: float, stiffness: float) -> State:
    u = state.u + length * du
    return State(u, state.anchor, *rows.terms.respond(u, state.anchor, stiffness))


def _direction(rows: Rows, dw: Array, db: Array) -> Array:
    du = rows.features.product(dw)
    for line, intercept in zip(rows.A, db, strict=True):
        du += intercept * line
    return du


def _squares(du: Array) -> tuple[float, int]:
    return float(du @ du), len(du)


def _line_sums(state: State, trial: State, du: Array) -> tuple[float, float]:
    return float((trial.beta - state.beta) @ du), float((trial.rate * du) @ du)


def _gradient_sums(rows: Rows, state: State) -> tuple[Array, Array]:
    return rows.features.combine(state.beta), rows.A @ state.beta


def _changes(
    rows: Rows, state: State, trial: State, stiffness: float
) -> tuple[Array, Array, float]:
    change, shift = trial.beta - state.beta, trial.beta - trial.anchor
    return rows.features.combine(change), rows.A @ change, _cost(rows, shift, stiffness)


def _cost(rows: Rows, shift: Array, stiffness: float) -> float:
    """What the smoothing charges for moving β by `shift`."""
    return float((shift * rows.terms.softness) @ shift) / stiffness


def _near(rows: Rows, state: State, stiffness: float, radius: float, keep: Array | None) -> Array:
    """The rows whose response would change if u moved by `radius`."""
    above = rows.terms.respond(state.u + radius, state.anchor, stiffness)[0]
    near = above != rows.terms.respond(state.u - radius, state.anchor, stiffness)[0]
    near |= rows.terms.hard & (rows.terms.weight > 1)
    near[:1] = True
    return np.asarray(near if keep is None else near | keep)


def _take_rows(rows: Rows, keep: Array) -> Rows:
    return rows.take(np.flatnonzero(keep))


def _take_state(state: State, keep: Array) -> State:
    chosen = np.flatnonzero(keep)
    return State(*(field[chosen] for field in state))


def _missed(rows: Rows, before: State, after: State, keep: Array, stiffness: float) -> float:
    change = (after.beta - before.beta) * ~keep
    return abs(float(change @ (after.u - before.u)))


def _strength(rows: Rows, beta: Array) -> tuple[float, float]:
    weight = rows.terms.weight
    counted = np.abs(beta) * (weight > 0)
    return float(counted.sum()), float(counted @ (counted / np.where(weight > 0, weight, 1)))


def _survey(rows: Rows, state: State, before: Array) -> Survey:
    terms, moved = rows.terms, state.u - before
    gaps, outside, loss, _ = terms.measure(state.u, state.beta, np.zeros(len(moved)))
    counted = np.minimum(terms.weight, 1.0)
    return Survey(
        loss,
        float(gaps.sum()),
        float(np.abs(state.beta[terms.hard]).sum() * outside.max(initial=0)),
        *_strength(rows, state.beta),
        float((counted * moved) @ moved),
        float(counted.sum()),
    )


def _noise(rows: Rows, w: Array, b: Array) -> float:
    return float(rows.noise(w, b).sum())


def _values(state: State) -> Array:
    return state.u


def _anchor(state: State) -> Array:
    return state.anchor


def _response(state: State) -> Array:
    return state.beta


def _rate(state: State) -> Array:
    return state.rate
