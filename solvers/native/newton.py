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

import numpy as np

from formulations.family import Point, Problem
from formulations.types import Array
from solvers.clock import Clock
from solvers.linalg.blocks import each, total, view
from solvers.native import newton_rows as on_rows
from solvers.native.descent import Descent, Setting
from solvers.native.newton_rows import SAMPLE_SHARE, State, Survey
from solvers.native.systems import Systems

NARROWING = 4.0  # of the smoothed band, each round
MOST_ROUNDS = 80
FEWEST_SCREENED = 2_000  # rows
ENTRIES_PER_FEATURE = 1_000  # that a sample must have
TASK_ENTRIES = 2_000_000  # in a block that takes about as long to read as to schedule
PROBATION = 15  # steps in which a warm start must justify its narrow smoothing


class Newton:
    """One run of the method.

    `stiffness` is how far β responds to a unit of u, `width` the band of u in which a row is
    between its bounds, and `radius` how far u is expected to move in the next round. `spent`
    is Σ|β| at the last survey.
    """

    def __init__(self, problem: Problem, start: Point | None, memory: float, clock: Clock) -> None:
        self.problem, self.rows, self.clock, self.memory = problem, problem.rows, clock, memory
        blocks, self.count, entries, smooth_rows = total(on_rows.census, self.rows)
        smooth = smooth_rows > 0 and not problem.sections
        self.setting = Setting(problem, Systems(problem, memory, clock), clock, smooth)
        self.exhausted = self.diverging = self.provisional = False
        self.objective = self.radius = self.width = self.spent = math.inf
        self.coldest = min(problem.capacity, 1e3 * problem.beta_unit) / problem.unit
        self.stiffness = self.coldest
        self.w, self.b = np.zeros(problem.size), np.zeros(len(problem.totals))
        if start is not None:
            self.w, self.b, anchor = start
            self._fit_smoothing_to(anchor)
        elif self._is_tall(entries, blocks):
            anchor = self._start_from_sample()
        else:
            anchor = each(on_rows.zeros, problem.bare)
        self.state = each(on_rows.state_at, self.rows, self.w, self.b, anchor, self.stiffness)

    def _fit_smoothing_to(self, beta: Array) -> None:
        """Smooth over a few times the distance by which the start misses being optimal."""
        unit = self.problem.unit
        spent, strongest = total(on_rows.strength, self.problem.bare, beta)
        if strongest:
            squares, count = total(on_rows.misfit, self.rows, self.w, self.b, beta)
            width = min(max(8 * math.sqrt(squares / max(count, 1)), 1e-4 * unit), unit)
            self.stiffness, self.radius = strongest / spent / width, 3 * width

    def _is_tall(self, entries: int, blocks: int) -> bool:
        """Whether a sample of the rows still says a lot about every feature, and saves time."""
        if blocks > 1 and entries < TASK_ENTRIES * blocks:
            return False
        problem, d = self.problem, self.problem.size
        plain = not (problem.has_kernel or problem.totals.any()) and problem.capacity < math.inf
        return (
            plain
            and min(self.count / max(20 * d, 1500), entries / d / ENTRIES_PER_FEATURE)
            > SAMPLE_SHARE
        )

    def _start_from_sample(self) -> Array:
        """Solve a sample of the rows until its smoothing is as small as its sampling error."""
        problem = self.problem
        rows = each(on_rows.sample, self.rows, problem.data_rows)
        sections = {
            name: slice(*(end + rows.features.n - self.count for end in (part.start, part.stop)))
            for name, part in problem.sections.items()
        }
        capacity = problem.capacity * SAMPLE_SHARE
        small = replace(problem, rows=rows, capacity=capacity, sections=sections, stored_bare=None)
        sample = Newton(small, None, self.memory, self.clock)
        error = 2 * math.sqrt(problem.size / sample.count) * problem.unit
        for _ in range(12):
            if sample.round(1e-4, exactly=False) < 1e-4 or sample.width < error:
                break
        self.w, self.b, self.setting.kept = sample.w, sample.b, sample.setting.kept
        self.stiffness, self.radius = sample.stiffness / SAMPLE_SHARE / NARROWING, 3 * error
        return each(on_rows.middles, self.problem.bare, self.stiffness * sample.width * NARROWING)

    def candidates(self, tol: float) -> Iterator[Point]:
        """Answers, each tighter than the last."""
        aim, suspected = 0.8 * tol, False
        for _ in range(MOST_ROUNDS):
            gap = self.round(aim, exactly=not self.problem.has_kernel)
            self.clock.show_gap(gap, tol)
            if gap <= aim:
                yield self.point
                aim = min(aim, max(gap, 1e-15)) / 10
            elif not suspected and (self.diverging or self._has_no_margin()):
                # Once, so that the caller can look for a contradiction, or for w = 0.
                suspected = self.provisional = True
                yield self.point
                self.provisional = False
            self.exhausted = aim < 1e-15 or self._at_rounding_floor(tol)
            if self.clock.expired or self.exhausted:
                break
        yield self.point

    def _has_no_margin(self) -> bool:
        """Whether a ν form's objective has all but vanished, so that no relative gap can close."""
        problem = self.problem
        usual = problem.unit * float(np.abs(problem.totals).sum())
        return problem.has_free_margin and abs(self.objective) < 1e-10 * usual

    @property
    def point(self) -> Point:
        return Point(self.w, self.b, view(on_rows.response, self.state))

    def round(self, aim: float, *, exactly: bool) -> float:
        """Move the anchor, minimise, narrow the smoothing, and estimate the relative gap."""
        problem, before, left = self.problem, self.state, None
        if self.objective == math.inf:
            self._survey(before)
            left = self._widen_if_slow(aim * self.scale / 10)
        else:
            self.state = each(on_rows.re_anchored, self.problem.bare, self.state, self.stiffness)
        finishing = exactly and self.setting.smooth
        if left is None:
            left = self._minimise(aim * self.scale / 10, finishing)
        survey = self._survey(before)
        self.radius = 3 * math.sqrt(survey.moved / survey.mass)
        if exactly and not finishing and survey.gap + left <= aim * self.scale:
            left = self._minimise(aim * self.scale / 10, True)
            survey = self._survey(before)

        self.width = survey.strongest / (survey.spent or 1.0) / self.stiffness
        hopeless = survey.gap > 1e3 * max(abs(self.objective), problem.unit * problem.beta_unit)
        self.diverging = hopeless and survey.gap < math.inf
        if self.width > 1e-8 * problem.unit or survey.strongest == 0:
            self.stiffness *= 10 if self.width > problem.unit else NARROWING
        return (survey.gap + left) / self.scale

    def _widen_if_slow(self, negligible: float) -> float | None:
        """Try a warm start's first minimisation, widening the band until it goes quickly.

        Newton's method crawls if the band is much narrower than the distance left to go.
        """
        setting = self.setting
        while not setting.smooth and self.stiffness > 4 * self.coldest:
            setting.last_step = self.clock.steps + PROBATION
            left = self._minimise(negligible, False)
            passed, setting.last_step = not setting.spent, math.inf
            if passed or self.clock.expired:
                return left
            self.stiffness, self.radius = self.stiffness / 8, self.radius * 8
            self.state = each(
                on_rows.moved_to, self.rows, self.state, self.w, self.b, self.stiffness
            )
        return None

    @property
    def scale(self) -> float:
        return self.problem.scale(self.objective)

    def _survey(self, before: State) -> Survey:
        problem = self.problem
        survey = total(on_rows.survey, problem.bare, self.state, before, self.spent)
        self.spent = survey.spent or math.inf
        penalty = problem.ridge * problem.squared_norm(self.w) / 2
        self.objective = penalty + float(problem.totals @ self.b) + survey.loss
        self.setting.scale = self.scale
        return survey

    def _at_rounding_floor(self, tol: float) -> bool:
        """Whether the error in u is already as wide as the smoothing, or as the margin allows."""
        problem = self.problem
        if not problem.has_kernel and self.width > 1e-6 * problem.unit:
            return False
        noise = total(on_rows.noise, self.rows, self.w, self.b) / self.count
        unbounded = problem.capacity == math.inf
        return noise > 0.03 * self.width > 0 or (unbounded and noise > tol * problem.unit)

    def _minimise(self, negligible: float, exactly: bool) -> float:
        """Minimise over the rows near a kink, until no other row's response has changed."""
        problem, stiffness, keep = self.problem, self.stiffness, None
        screening = self.radius < math.inf and self.count > FEWEST_SCREENED
        while True:
            combination, sums = total(on_rows.gradient_sums, self.rows, self.state)
            g_w, g_b = problem.ridge * self.w - combination, problem.totals - sums
            if screening and not self.setting.smooth:
                keep = each(
                    on_rows.near, self.problem.bare, self.state, stiffness, self.radius, keep
                )
                g_w = self._drop_settled(g_w, keep) if problem.has_kernel else g_w
            state, w, b = self.state, self.w, self.b
            whole = Descent(self.setting, self.rows, problem.bare, state, stiffness, g_w, g_b)
            if keep is None or total(np.count_nonzero, keep) > 0.6 * self.count:
                left = whole.run(negligible, exactly)
                self._move(whole, slice(None))
                return left

            rows = each(on_rows.take_rows, self.rows, keep)
            own = each(on_rows.take_state, state, keep)
            part = keep if problem.has_kernel else slice(None)
            descent = Descent(self.setting, rows, rows, own, stiffness, g_w[part], g_b)
            left = descent.run(negligible, exactly, leash=4 * self.radius)
            self._move(descent, part)
            missed = total(on_rows.missed, state, self.state, keep)
            if missed > max(descent.gain, descent.slack):
                # The move may have done harm: a rare feature is free if its rows all sat out.
                whole.step(self.w - w, self.b - b)
                self.w, self.b, self.state = w + whole.dw, b + whole.db, whole.state
            if self.setting.spent or (missed <= descent.slack and not descent.strayed):
                return left + missed
            self.radius = max(self.radius * (4 if descent.strayed else 1.5), 1e-12 * problem.unit)

    def _move(self, descent: Descent, part: Array | slice) -> None:
        if descent.dw.any() or descent.db.any():
            self.w, self.b = self.w.copy(), self.b + descent.db
            self.w[part] += descent.dw
            self.state = each(
                on_rows.moved_to, self.rows, self.state, self.w, self.b, self.stiffness
            )

    def _drop_settled(self, g_w: Array, keep: Array) -> Array:
        """Under a kernel, a row can sit out only if its coefficient already equals its β."""
        keep |= np.abs(g_w) * self.problem.radius_squared > 1e-6 * self.radius
        self.w = np.where(keep, self.w, self.state.beta)
        return np.where(keep, g_w, 0.0)
