"""The native engine: its options, and the well-conditioned form that it gives to a method."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

from formulations.data import checks
from formulations.errors import InputError
from formulations.types import Array
from solvers.family.problem import CENTRE_BEYOND, Point, Problem
from solvers.native import choice
from solvers.native.conditioning import (
    about_median_target,
    in_found_unit,
    reaches,
    with_targets_clipped,
)
from solvers.search import Search

DEFAULT_MEMORY = 2**30
MOST_RESTARTS = 4  # of a ν form, each in a smaller unit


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
        return choice.takes(problem)

    def prepared(self, problem: Problem) -> Problem:
        """The problem with sparse features or a kernel cache, where that pays."""
        return choice.prepared(problem, self.memory / 2)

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
        memory = self.memory / 2  # the other half is the kernel cache
        if (clipped := with_targets_clipped(problem)) is not problem:
            for note, point in choice.candidates(clipped, start, search, memory):
                if reaches(clipped, problem, point) and not search.clock.expired:
                    break
                yield note, point
            else:
                return
        for restarts in range(MOST_RESTARTS + 1):
            for note, point in choice.candidates(problem, start, search, memory):
                yield note, point
                if restarts < MOST_RESTARTS and (rescaled := in_found_unit(problem, point)):
                    problem, start = rescaled, point
                    break
            else:
                return
