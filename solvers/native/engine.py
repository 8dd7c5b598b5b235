"""Which native method takes which problem."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

from formulations.data import checks
from formulations.errors import InputError
from formulations.family import CENTRE_BEYOND, Point, Problem, Rows
from formulations.types import Array
from solvers.clock import Clock
from solvers.family.polish import polish, untangled
from solvers.linalg import matrices
from solvers.linalg.stored import CACHE_ABOVE
from solvers.native.conditioning import (
    about_median_target,
    in_found_unit,
    reaches,
    without_wild_targets,
)
from solvers.native.coordinate import CoordinateDescent
from solvers.native.growing import GROWING_ROWS
from solvers.native.newton import Newton
from solvers.native.systems import MOST_FEATURES
from solvers.native.working_set import ONE_BLOCK, WorkingSet
from solvers.proof.feasible import balanced
from solvers.search import Search

DEFAULT_MEMORY = 2**30
MOST_RESTARTS = 4  # of a ν form, each in a smaller unit
SMALL = 400  # rows, up to which SMO on a linear problem beats the overhead of Newton's steps
POLISH_ENTRIES = 50_000  # problems up to this size are always finished exactly


@dataclass(frozen=True)
class Native:
    """marginkit's own engine.

    `n_jobs` limits its threads (the default is all cores). `memory` is the budget in bytes for
    kernel entries. `max_iter` limits its steps, which are SMO's or Newton's.
    """

    n_jobs: int | None = None
    memory: float = DEFAULT_MEMORY
    max_iter: int | None = None
    name = "native"

    def __post_init__(self) -> None:
        if self.n_jobs is not None and checks.whole("n_jobs", self.n_jobs, -(2**20)) == 0:
            raise InputError("n_jobs must not be 0. Use -1 for all cores.")
        if checks.positive("memory", self.memory) < 2**20:
            raise InputError(f"memory is in bytes, and {self.memory:g} is under 1 MiB. Try 1e9.")
        if self.max_iter is not None:
            checks.whole("max_iter", self.max_iter)

    def takes(self, problem: Problem) -> bool:
        """With no ridge the step needs a factor over the features."""
        if problem.ridge:
            return True
        return not problem.has_kernel and problem.rows.features.size <= MOST_FEATURES

    def prepared(self, problem: Problem) -> Problem:
        """The problem with sparse features or a kernel cache, where that pays."""
        if not isinstance(problem.rows, Rows):
            return problem
        features = problem.rows.features
        if features.is_explicit:
            compressed = features.compressed()
            return problem if compressed is features else problem.with_features(compressed)
        n, cost = features.n, features.implicit().gram.cost
        costly = cost > CACHE_ABOVE and 8 * n * n < self.memory * cost / 25
        if costly or ONE_BLOCK < n <= GROWING_ROWS or not _suits_smo(problem):
            return problem.with_features(features.cached(self.memory / 2))
        return problem

    def candidates(
        self, problem: Problem, start: Point | None, search: Search
    ) -> Iterator[tuple[str, Point]]:
        """Answers to try, each with a note on how it was found."""
        search.clock.most_steps = self.max_iter or math.inf
        inner, centre = problem.centred(CENTRE_BEYOND)
        inner, median = about_median_target(inner)

        def shift(w: Array) -> float:
            return (0.0 if centre is None else float(centre @ w)) - median

        if start is not None:
            start = start._replace(b=start.b + shift(start.w))
        for note, point in self._conditioned(inner, start, search):
            yield note, point._replace(b=point.b - shift(point.w))

    def _conditioned(
        self, problem: Problem, start: Point | None, search: Search
    ) -> Iterator[tuple[str, Point]]:
        """Run on a better conditioned form, and start again if an answer shows that it is not."""
        if (tamed := without_wild_targets(problem)) is not problem:
            for note, point in self._run(tamed, start, search):
                if reaches(tamed, problem, point) and not search.clock.expired:
                    break
                yield note, point
            else:
                return
        for restarts in range(MOST_RESTARTS + 1):
            for note, point in self._run(problem, start, search):
                yield note, point
                if restarts < MOST_RESTARTS and (rescaled := in_found_unit(problem, point)):
                    problem, start = rescaled, point
                    break
            else:
                return

    def _run(
        self, problem: Problem, start: Point | None, search: Search
    ) -> Iterator[tuple[str, Point]]:
        """A first-order method where one suits, then Newton's from where it stalls."""
        memory, last_resort = self.memory / 2, None
        if run := _first_order(problem, start and start.beta, search.clock, memory):
            features = problem.rows.features
            for point in run.candidates(search.tol):
                point = point._replace(w=features.combine(point.beta))
                last_resort = note, _ = f"{run.name}, {run.steps} steps", point
                if not run.stalled or search.clock.expired:
                    yield note, point
                elif run.gap < 1e-2 and (
                    exact := _polished(problem, point, memory, search.clock, run.work)
                ):
                    yield f"{note}, polished", exact
            if last_resort and (problem.has_kernel or run.gap <= 0.1):
                start = last_resort[1]
            if not features.is_explicit:
                problem = problem.with_features(features.cached(memory))
        yield from _by_newton(problem, start, search, memory)
        if last_resort:
            yield last_resort  # where rounding defeats Newton's method, this may be better


def _by_newton(
    problem: Problem, start: Point | None, search: Search, memory: float
) -> Iterator[tuple[str, Point]]:
    clock, earlier = search.clock, search.clock.steps
    newton = Newton(problem, start, memory, clock)
    for point in newton.candidates(search.tol):
        search.exhausted, note = newton.exhausted, f"Newton, {clock.steps - earlier} steps"
        if problem.has_kernel:
            point = Point(untangled(problem, point.w), point.b, untangled(problem, point.beta))
        rough = clock.expired or newton.diverging or newton.provisional
        if isinstance(problem.rows, Rows) and not rough:
            # Under a kernel or with no ridge, Φᵀβ must be right to the last digit.
            delicate = problem.has_kernel or not problem.ridge
            needed = delicate and not problem.rows.terms.has_entropy
            if exact := _polished(problem, point, memory, clock, math.inf if needed else 0.0):
                yield f"{note}, polished", exact
        beta = problem.rows.terms.clip(point.w) if problem.has_kernel else point.beta
        yield note, point._replace(beta=balanced(problem, beta))


def _polished(
    problem: Problem, point: Point, memory: float, clock: Clock, budget: float
) -> Point | None:
    """The polish, if the problem is small or each of its factors costs under `budget`."""
    if problem.rows.features.entries <= POLISH_ENTRIES:
        return polish(problem, point, memory, clock)
    return polish(problem, point, memory, clock, budget / 10, guesses=5) if budget else None


def _first_order(
    problem: Problem, beta: Array | None, clock: Clock, memory: float
) -> WorkingSet | CoordinateDescent | None:
    if not (isinstance(problem.rows, Rows) and _suits_smo(problem)):
        return None
    features = problem.rows.features
    if not features.is_explicit:
        return WorkingSet(problem, beta, clock, memory)
    X, (n, d) = features.matrix, features.matrix.shape
    if problem.sections:
        return None
    if not matrices.is_dense(X) and n > SMALL:
        return CoordinateDescent(problem, beta, clock)
    if n <= max(SMALL, 2 * d):
        dual = features.implicit().cached(memory)
        return WorkingSet(problem.with_features(dual), beta, clock, memory)
    return None


def _suits_smo(problem: Problem) -> bool:
    _, terms, A = problem.rows
    return problem.ridge == 1 and not terms.has_entropy and (len(A) < 2 or not problem.sections)
