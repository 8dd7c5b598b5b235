"""Semismooth Newton on the augmented Lagrangian (the proximal method of multipliers).

Each round adds ‖β − centre‖² / 2σ to the dual, which smooths the losses' kinks, minimises the
smooth primal by Newton's method, and takes the rows' responses as the next centre. σ grows from
round to round, so the smoothed band narrows. Only rows in the band enter the Hessian, and rows far
from it are screened out of the round. Newton's method does not care how the features are scaled.

Rows are touched only through `each` and `total`, so they may be spread over a cluster.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from formulations.types import Array
from solvers.clock import Clock
from solvers.family.problem import Point, Problem
from solvers.linalg.blocks import each, total, view
from solvers.native import newton_rows as on_rows
from solvers.native.descent import Descent, Goal, Subproblem, along, minimised
from solvers.native.newton_rows import SAMPLE_SHARE, State, Summary
from solvers.native.systems import System, Systems

GROWTH = 4.0  # of σ, each round
NO_SMOOTHING = 1e4  # times the usual first σ: the proximal term then costs a gap of about 1e-8
MOST_ROUNDS = 80
FEWEST_SCREENED = 2_000  # rows
ENTRIES_PER_FEATURE = 1_000  # that a sample must have
TASK_ENTRIES = 2_000_000  # in a block that takes about as long to read as to schedule
TRIAL_STEPS = 15  # in which a warm start must justify its narrow band


class OverBudgetError(Exception):
    """The run has cost as much as it may, and another method should take over."""


class Answer(NamedTuple):
    point: Point
    converged: bool  # as far as the method can go; otherwise the point is only a stage on the way
    exhausted: bool  # rounding leaves nothing more to gain


class Setting(NamedTuple):
    """What stays the same through a run."""

    problem: Problem
    systems: Systems
    n: int  # rows
    smooth: bool  # the loss has no kinks
    tall: bool  # a sample of the rows still says a lot about every feature, and saves time
    first_sigma: float
    budget: float  # of work on the Newton systems

    @classmethod
    def of(cls, problem: Problem, memory: float, clock: Clock, budget: float = math.inf) -> Setting:
        blocks, count, entries, kinked, entropic = total(on_rows.counts, problem.rows, problem.unit)
        d = problem.size
        plain = not (problem.has_kernel or problem.totals.any()) and problem.capacity < math.inf
        plenty = min(count / max(20 * d, 1500), entries / d / ENTRIES_PER_FEATURE) > SAMPLE_SHARE
        tall = plain and plenty and (blocks == 1 or entries >= TASK_ENTRIES * blocks)
        # A loss with no kinks needs no smoothing, unless C is so large that it all but has some.
        gentle = not (kinked or problem.has_kernel) and problem.capacity <= 1e3 * problem.beta_unit
        smooth = gentle or (entropic > 0 and not problem.sections)
        sigma = min(problem.capacity, 1e3 * problem.beta_unit) / problem.unit
        sigma *= NO_SMOOTHING if gentle else 1.0
        return cls(problem, Systems(problem, memory, clock), count, smooth, tall, sigma, budget)


class Iterate(NamedTuple):
    w: Array
    b: Array
    state: State
    sigma: float  # how far β responds to a unit of u
    radius: float = math.inf  # how far u is expected to move in the next round
    hessian: System | None = None  # that a smooth loss may use again
    width: float = math.inf  # of the band of u in which a row is between its bounds
    objective: float = math.inf
    beta_sum: float = math.inf  # Σ|β|
    diverging: bool = False  # as it does when the constraints cannot all hold

    @property
    def point(self) -> Point:
        return Point(self.w, self.b, view(on_rows.response, self.state))


def answers(
    problem: Problem, start: Point | None, tol: float, clock: Clock, memory: float, budget: float
) -> Iterator[Answer]:
    """Answers, each tighter than the last, for as long as their work is within `budget`."""
    setting = Setting.of(problem, memory, clock, budget)
    now = _cold_start(setting) if start is None else _warm_start(setting, start)
    aim, suspected, exhausted = 0.8 * tol, False, False
    for _ in range(MOST_ROUNDS):
        now, gap = _round(setting, now, aim, stationary=not problem.has_kernel)
        clock.show_gap(gap, tol)
        if gap <= aim:
            yield Answer(now.point, not (clock.expired or now.diverging), exhausted)
            aim = min(aim, max(gap, 1e-15)) / 10
        elif not suspected and (now.diverging or _has_no_margin(problem, now)):
            suspected = True  # once, so that the caller can look for a contradiction, or for w = 0
            yield Answer(now.point, False, exhausted)
        exhausted = aim < 1e-15 or _at_rounding_floor(setting, now, tol)
        if clock.expired or exhausted:
            break
        if setting.systems.work > budget:
            raise OverBudgetError
    yield Answer(now.point, not (clock.expired or now.diverging), exhausted)


def _start(setting: Setting, point: Point, sigma: float, radius: float = math.inf) -> Iterate:
    state = each(on_rows.state_at, setting.problem.rows, *point, sigma)
    return Iterate(point.w, point.b, state, sigma, radius)


def _cold_start(setting: Setting) -> Iterate:
    if setting.tall:
        return _start_from_sample(setting)
    problem = setting.problem
    w, b = np.zeros(problem.size), np.zeros(len(problem.totals))
    return _start(
        setting, Point(w, b, each(on_rows.zeros, problem.featureless)), setting.first_sigma
    )


def _warm_start(setting: Setting, point: Point) -> Iterate:
    """Smooth over a few times the distance by which the point misses being optimal."""
    problem, unit = setting.problem, setting.problem.unit
    beta_sum, beta_squares = total(on_rows.beta_sums, problem.featureless, point.beta)
    if setting.smooth or not beta_squares:
        return _start(setting, point, setting.first_sigma)
    squares, count = total(on_rows.misfit, problem.rows, *point)
    width = min(max(8 * math.sqrt(squares / max(count, 1)), 1e-4 * unit), unit)
    return _start(setting, point, beta_squares / beta_sum / width, 3 * width)


def _start_from_sample(setting: Setting) -> Iterate:
    """Solve a sample of the rows until its band is as narrow as its sampling error."""
    problem, systems = setting.problem, setting.systems
    rows = each(on_rows.sample, problem.rows, problem.data_rows)
    sections = {
        name: slice(*(end + rows.features.n - setting.n for end in (part.start, part.stop)))
        for name, part in problem.sections.items()
    }
    capacity = problem.capacity * SAMPLE_SHARE
    small = replace(
        problem, rows=rows, capacity=capacity, sections=sections, stored_featureless=None
    )
    sample = Setting.of(small, systems.memory, systems.clock)
    now, error = _cold_start(sample), 2 * math.sqrt(problem.size / sample.n) * problem.unit
    for _ in range(12):
        now, gap = _round(sample, now, 1e-4, stationary=False)
        if gap < 1e-4 or now.width < error:
            break
    sigma = now.sigma / SAMPLE_SHARE / GROWTH
    centre = each(on_rows.middles, problem.featureless, sigma * now.width * GROWTH)
    start = _start(setting, Point(now.w, now.b, centre), sigma, 3 * error)
    return start._replace(hessian=now.hessian)


def _round(
    setting: Setting, now: Iterate, aim: float, *, stationary: bool
) -> tuple[Iterate, float]:
    """Move the centre, minimise, and raise σ. Also gives an estimate of the relative gap."""
    problem, before = setting.problem, now.state

    def goal(now: Iterate, stationary: bool) -> Goal:
        scale = problem.scale(now.objective)
        return Goal(aim * scale / 10, scale, stationary, setting.budget)

    if now.objective == math.inf:
        now, _ = _measured(problem, now, before)
        now, left = _first_minimisation(setting, now, goal(now, stationary and setting.smooth))
    else:
        now = now._replace(state=each(on_rows.recentred, problem.featureless, now.state, now.sigma))
        now, left = _screened(setting, now, goal(now, stationary and setting.smooth))
    now, summary = _measured(problem, now, before)
    now = now._replace(radius=3 * math.sqrt(summary.squared_moves / summary.n))
    nearly_done = summary.gap + left <= aim * problem.scale(now.objective)
    if stationary and nearly_done and not setting.smooth:
        now, left = _screened(setting, now, goal(now, True))
        now, summary = _measured(problem, now, before)

    sigma, width = now.sigma, summary.beta_squares / (summary.beta_sum or 1.0) / now.sigma
    if width > 1e-8 * problem.unit or summary.beta_squares == 0:
        sigma *= 10 if width > problem.unit else GROWTH
    usual = max(abs(now.objective), problem.unit * problem.beta_unit)
    now = now._replace(sigma=sigma, width=width, diverging=1e3 * usual < summary.gap < math.inf)
    return now, (summary.gap + left) / problem.scale(now.objective)


def _first_minimisation(setting: Setting, now: Iterate, goal: Goal) -> tuple[Iterate, float]:
    """Widen a warm start's band until the minimisation goes quickly.

    Newton's method crawls if the band is much narrower than the distance left to go.
    """
    clock, rows = setting.systems.clock, setting.problem.rows
    while not setting.smooth and now.sigma > 4 * setting.first_sigma:
        trial = goal._replace(last_step=clock.steps + TRIAL_STEPS)
        now, left = _screened(setting, now, trial)
        if clock.steps < trial.last_step:
            return now, left
        state = each(on_rows.moved_to, rows, now.state, now.w, now.b, now.sigma / 8)
        now = now._replace(state=state, sigma=now.sigma / 8, radius=now.radius * 8)
    return _screened(setting, now, goal)


def _measured(problem: Problem, now: Iterate, before: State) -> tuple[Iterate, Summary]:
    summary = total(on_rows.summary, problem.featureless, now.state, before, now.beta_sum)
    penalty = problem.ridge * problem.squared_norm(now.w) / 2
    objective = penalty + float(problem.totals @ now.b) + summary.loss
    return now._replace(objective=objective, beta_sum=summary.beta_sum or math.inf), summary


def _screened(setting: Setting, now: Iterate, goal: Goal) -> tuple[Iterate, float]:
    """Minimise over the rows near a kink, until no other row's response has changed.

    Also gives about how far the objective can still fall.
    """
    problem, keep = setting.problem, None
    whole = Subproblem(
        problem, setting.systems, problem.rows, problem.featureless, now.sigma, setting.smooth
    )
    screening = now.radius < math.inf and setting.n > FEWEST_SCREENED and not setting.smooth
    while True:
        combination, sums = total(on_rows.gradient_sums, problem.rows, now.state)
        g_w, g_b = problem.ridge * now.w - combination, problem.totals - sums
        if screening:
            keep = each(on_rows.near, problem.featureless, now.state, now.sigma, now.radius, keep)
            if problem.has_kernel:  # a row can sit out only if its coefficient equals its β
                keep |= np.abs(g_w) * problem.radius_squared > 1e-6 * now.radius
                now, g_w = now._replace(w=np.where(keep, now.w, now.state.beta)), g_w * keep
        start = Descent.at(now.state, g_w, g_b, now.hessian)
        if keep is None or total(np.count_nonzero, keep) > 0.6 * setting.n:
            descent = minimised(whole, start, goal)
            return _moved(problem, now, descent, slice(None)), descent.left

        rows = each(on_rows.take_rows, problem.rows, keep)
        part = keep if problem.has_kernel else slice(None)
        near = whole._replace(rows=rows, bare=rows, trust_radius=4 * now.radius)
        state = each(on_rows.take_state, now.state, keep)
        descent = minimised(near, Descent.at(state, g_w[part], g_b, None), goal)
        moved = _moved(problem, now, descent, part)
        missed = total(on_rows.missed, now.state, moved.state, keep)
        if missed > max(descent.gain, descent.allowed):
            # The move may have done harm: a rare feature is free if its rows all sat out.
            safe, _ = along(whole, start, moved.w - now.w, moved.b - now.b)
            moved = now._replace(w=now.w + safe.dw, b=now.b + safe.db, state=safe.state)
        settled = missed <= descent.allowed and not descent.at_boundary
        if settled or goal.is_out_of_reach(setting.systems):
            return moved, descent.left + missed
        radius = now.radius * (4 if descent.at_boundary else 1.5)
        now = moved._replace(radius=max(radius, 1e-12 * problem.unit))


def _moved(problem: Problem, now: Iterate, descent: Descent, part: Array | slice) -> Iterate:
    """The iterate after a descent in `w[part]` and b, with u computed afresh."""
    if not (descent.dw.any() or descent.db.any()):
        return now
    w, b = now.w.copy(), now.b + descent.db
    w[part] += descent.dw
    state = each(on_rows.moved_to, problem.rows, now.state, w, b, now.sigma)
    return now._replace(w=w, b=b, state=state, hessian=descent.hessian)


def _has_no_margin(problem: Problem, now: Iterate) -> bool:
    """Whether a ν form's objective has all but vanished, so that no relative gap can close."""
    usual = problem.unit * float(np.abs(problem.totals).sum())
    return problem.has_free_margin and abs(now.objective) < 1e-10 * usual


def _at_rounding_floor(setting: Setting, now: Iterate, tol: float) -> bool:
    """Whether the error in u is already as wide as the band, or as the margin allows."""
    problem = setting.problem
    if not problem.has_kernel and now.width > 1e-6 * problem.unit:
        return False
    noise = total(on_rows.noise, problem.rows, now.w, now.b) / setting.n
    unbounded = problem.capacity == math.inf
    return noise > 0.03 * now.width > 0 or (unbounded and noise > tol * problem.unit)
