"""Which native method takes which problem."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from formulations import checks
from formulations.compute import matrices
from formulations.errors import InputError
from formulations.family import Point, Problem, Rows
from formulations.features import Explicit, Implicit
from formulations.kernels.gram import Stored
from formulations.kernels.standard import Linear
from solvers.native.newton import Newton
from solvers.native.systems import CALL_COST, MOST_FEATURES
from solvers.native.working_set import ONE_BLOCK, WorkingSet
from solvers.polish import polish
from solvers.proof.feasible import balanced
from solvers.search import Search

DEFAULT_MEMORY = 2**30
CACHE_ABOVE = 120  # the cost of a kernel entry beyond which reading it back is cheaper
CENTRE_BEYOND = 8.0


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
        """The problem with a kernel cache, where that pays."""
        if not problem.has_kernel:
            return problem
        features = problem.rows.features
        assert isinstance(features, Implicit)
        n, cost = features.n, features.gram.cost
        costly = cost > CACHE_ABOVE and 8 * n * n < self.memory * cost / 25
        if costly or n <= ONE_BLOCK or not _suits_smo(problem):
            return _with_features(problem, features.cached(self.memory / 2))
        return problem

    def candidates(
        self, problem: Problem, start: Point | None, search: Search
    ) -> Iterator[tuple[str, Point]]:
        """Answers to try, each with a note on how it was found."""
        search.clock.most_steps = self.max_iter or math.inf
        inner, centre = problem.centred(CENTRE_BEYOND)
        if centre is not None and start is not None:
            start = start._replace(b=start.b + centre @ start.w)
        for note, point in self._run(inner, start, search):
            yield note, point if centre is None else point._replace(b=point.b - centre @ point.w)

    def _run(
        self, problem: Problem, start: Point | None, search: Search
    ) -> Iterator[tuple[str, Point]]:
        tol, clock = search.tol, search.clock
        in_memory = isinstance(problem.rows, Rows)
        if in_memory and _suits_smo(problem) and (problem.has_kernel or _is_small(problem)):
            features = problem.rows.features
            dual = problem if problem.has_kernel else _with_features(problem, _as_kernel(features))
            run = WorkingSet(dual, start and start.beta, clock)
            for point in run.candidates(tol):
                start = point._replace(w=features.combine(point.beta))
                yield from self._polished(
                    "SMO", run.steps, problem, start, run.stalled and run.work + 20 * CALL_COST
                )
                if not run.stalled or clock.expired:
                    yield f"SMO, {run.steps} steps", start
                if run.stalled or not problem.has_kernel:
                    break
            if isinstance(features, Implicit):
                problem = _with_features(problem, features.cached(self.memory / 2))
            else:
                start = None
        newton = Newton(problem, start, self.memory / 2, clock)
        for point in newton.candidates(tol):
            search.rounding_seen = newton.exhausted
            if in_memory and not clock.expired and not newton.diverging:
                budget = np.inf if problem.has_kernel else 100 * CALL_COST
                if not problem.rows.terms.has_entropy or problem.rows.features.n < 200:
                    yield from self._polished("Newton", newton.steps, problem, point, budget)
            beta = problem.rows.terms.clip(point.w) if problem.has_kernel else point.beta
            yield f"Newton, {newton.steps} steps", point._replace(beta=balanced(problem, beta))

    def _polished(
        self, method: str, steps: int, problem: Problem, point: Point, budget: float
    ) -> Iterator[tuple[str, Point]]:
        if budget and (exact := polish(problem, point, self.memory / 2, budget)) is not None:
            yield f"{method}, {steps} steps, polished", exact


def _suits_smo(problem: Problem) -> bool:
    _, terms, A = problem.rows
    return problem.ridge == 1 and not terms.has_entropy and (len(A) < 2 or not problem.sections)


def _is_small(problem: Problem) -> bool:
    return problem.rows.features.n <= ONE_BLOCK and not problem.sections


def _as_kernel(features: Any) -> Implicit:
    assert isinstance(features, Explicit)
    X = features.matrix
    K = X @ X.T if matrices.is_dense(X) else Linear().gram(X, X).lines(np.arange(features.n))
    return Implicit(Stored.given(K), K.diagonal())


def _with_features(problem: Problem, features: Implicit) -> Problem:
    return replace(problem, rows=problem.rows._replace(features=features))
