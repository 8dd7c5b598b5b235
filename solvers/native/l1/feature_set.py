"""The interior point on a growing set of features.

A run cannot start from the answer of another, so each is cut short as soon as it shows that the
features outside its set matter more than the gap that it has left.
"""

from __future__ import annotations

import math
from collections.abc import Generator, Iterator
from typing import NamedTuple

import numpy as np

from formulations.types import Array
from solvers.clock import Clock, OutOfTimeError
from solvers.family.problem import Point
from solvers.native.l1.interior import InteriorPoint
from solvers.native.l1.separable import Separable, highest

FIRST_FEATURES = 200
NEARLY = 0.2  # of l1: a feature this near to leaving 0 is in the set too
DROPPING_RUNS = 6  # after which the set only grows, so that it cannot cycle
MOST_STEPS = 100  # in one run
ROUGH_GAP = 0.05  # from which a run's β says which features matter
FINE_GAP = 1e-5  # from which its zeros are worth a try
LEAST_GAP = 1e-15


class Answer(NamedTuple):
    point: Point
    gap: float


def answers(
    form: Separable, start: Point | None, tol: float, clock: Clock, memory: float, *, whole: bool
) -> Iterator[Point]:
    """Answers, each tighter than the last. With `whole`, the set is all features from the start."""
    d, forced = form.problem.size, form.origin != 0
    chosen = np.arange(d) if whole else _first_set(form, start)
    for runs in range(d):
        run = InteriorPoint(form, chosen, memory, clock)
        scores = yield from _answers_on_set(run, tol)
        if scores is None:
            return
        scores[forced] = np.inf
        if runs >= DROPPING_RUNS:
            scores[chosen] = np.inf
        kept = int(np.count_nonzero(scores[chosen] > -np.inf))
        chosen = highest(scores, kept + max(2 * kept, FIRST_FEATURES))
        chosen = np.arange(d) if 2 * len(chosen) > d else chosen


def _first_set(form: Separable, start: Point | None) -> Array:
    """The features that a start uses, and those that its β, or that of w = 0, pulls on most."""
    problem, (features, terms, A) = form.problem, form.rows
    w, zeros = form.origin, np.zeros(features.n)
    if start is None:
        stiffness = problem.beta_unit / problem.unit
        beta = terms.respond(features.values(w), zeros, stiffness)[0]
        for line in A:
            beta -= line * (line @ beta) / (line @ line)
    else:
        beta = start.beta[form.kept]
    scores = form.violations(w, features.combine(beta), problem.l1)
    used = (w != 0) | (start is not None and start.w != 0)
    scores = np.where(used, np.inf, np.maximum(scores, -problem.l1))
    return highest(scores, int(1.5 * np.count_nonzero(used)) + FIRST_FEATURES)


def _answers_on_set(run: InteriorPoint, tol: float) -> Generator[Point, None, Array | None]:
    """A run's answers. If features outside its set are needed, it returns each one's score."""
    form, clock, problem = run.form, run.clock, run.form.problem
    outside = np.ones(problem.size, dtype=bool)
    outside[run.chosen] = False
    aim, best, point = tol / 10, None, run.point
    for _ in range(MOST_STEPS):
        try:
            run.step()
        except OutOfTimeError:
            break
        if not np.isfinite(run.complementarity):
            break
        point = run.point
        left = max(run.complementarity / problem.scale(_objective(run, point)), run.unmet)
        clock.show_gap(left, tol)
        if left < ROUGH_GAP and (scores := _scores(form, point, outside, left)) is not None:
            return scores
        if clock.expired or run.diverges:
            break
        if left < FINE_GAP:
            answer = _measured(form, run.on_face())
            best = answer if best is None or answer.gap < best.gap else best
            if answer.gap <= aim:
                yield answer.point
                aim = answer.gap / 100
        if left < LEAST_GAP:
            break
    if not clock.expired and (scores := _scores(form, point, outside, tol)) is not None:
        return scores
    yield (best or _measured(form, point)).point
    return None


def _objective(run: InteriorPoint, point: Point) -> float:
    u, zeros = run.rows.values(point.w[run.chosen], point.b), np.zeros(len(point.beta))
    return run.form.penalty(point.w) + run.rows.terms.measure(u, zeros, zeros)[2]


def _scores(form: Separable, point: Point, outside: Array, share: float) -> Array | None:
    """How much each feature wants to leave 0, if one `outside` does by over this share of l1."""
    if not outside.any():
        return None
    l1 = form.problem.l1
    scores = form.violations(form.origin, form.rows.features.combine(point.beta), l1)
    if not scores[outside].max() > share * l1:
        return None
    return np.where(scores > -NEARLY * l1, scores, -np.inf)


def _measured(form: Separable, point: Point) -> Answer:
    """A point over the form's rows as an answer to the problem."""
    problem, (w, b, beta) = form.problem, point
    u, v = form.rows.values(w, b), form.rows.features.combine(beta)
    gaps, breaches, loss, _ = form.rows.terms.measure(u, beta, np.zeros(len(u)))
    gap = gaps.sum() + breaches.max() * np.abs(beta).sum()
    gap += form.gap_of_features(w, beta, form.violations(w, v, problem.l1), loss)
    gap /= problem.scale(form.penalty(w) + loss)
    return Answer(form.point(w, b, beta, v), math.inf if math.isnan(gap) else float(gap))
