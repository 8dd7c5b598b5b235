"""The one loop over the back ends: attempt, check, tighten, fall back."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from formulations.types import Array
from solvers.backends.adapters import ECOS, OSQP, Backend, Clarabel, Outcome, Settings
from solvers.backends.scaling import Scaling
from solvers.proof.conic import ConicForm
from solvers.search import Search

MOST_OSQP_ROWS, DENSE_ROW = 2_000, 50
MOST_RUNS = 5  # of one back end
PATIENCE = 2  # runs without progress, for the last back end; the others have none


class Trial(NamedTuple):
    """One run of a back end. `outcome` is in the units of `scaling`."""

    solver: str
    outcome: Outcome
    scaling: Scaling

    @property
    def is_answer(self) -> bool:
        status, x, z = self.outcome
        finite = np.isfinite(x).all() and np.isfinite(z).all()
        return bool(finite and not status.startswith(("infeasible", "unbounded")))


def fastest_first(form: ConicForm) -> list[Backend]:
    """For a caller that polishes a rough answer well.

    OSQP factors once, which pays on small or dense forms. It crawls on tall ones, and without
    curvature.
    """
    if not form.P.nnz or form.cones.curved:
        return [ECOS(), Clarabel(), OSQP()]
    tall = len(form.b) > MOST_OSQP_ROWS and form.A.nnz + form.P.nnz < DENSE_ROW * len(form.b)
    return [Clarabel(), ECOS(), OSQP()] if tall else [OSQP(), ECOS(), Clarabel()]


def trials(
    form: ConicForm, solver: Backend | None, order: Sequence[Backend], search: Search
) -> Iterator[Trial]:
    """Runs of the named back end, or of each in `order`, until the search is over.

    The caller checks each, and records it with the search before it asks for the next.
    """
    if solver:
        solver.require(form)
    able = [solver] if solver else [one for one in order if one.is_installed and one.takes(form)]
    natural = Scaling.natural(form)
    for backend in able:
        patient = backend is able[-1] or isinstance(backend, Clarabel)
        yield from _runs(form, backend, natural, PATIENCE * patient, search)
        if search.over or search.limited or search.certified:
            return


def _runs(
    form: ConicForm, backend: Backend, scaling: Scaling, patience: int, search: Search
) -> Iterator[Trial]:
    """Each run is tighter than the last, and in the units of the last answer."""
    best, idle, start = math.inf, 0, None
    tried: list[tuple[Settings, Array]] = []
    for count in range(MOST_RUNS):
        settings = backend.ladder[min(count, len(backend.ladder) - 1)] | backend.options
        if any(
            settings == old and np.allclose(scaling.units, units, 0.5, 0) for old, units in tried
        ):
            return
        tried.append((settings, scaling.units))
        outcome = backend.run(scaling.form, settings, search.clock.remaining, start)
        recorded = len(search.attempts)
        yield (trial := Trial(backend.name, outcome, scaling))

        gap = min((attempt.gap for attempt in search.attempts[recorded:]), default=math.inf)
        best, idle = (gap, 0) if gap < best / 2 else (best, idle + 1)
        capped = backend.iteration_option in backend.options
        search.limited = capped and outcome.status == "user_limit"
        if search.over or search.limited or idle > patience:
            return
        if trial.is_answer:
            answer = scaling.back(outcome)
            scaling = Scaling.about(form, answer.x)
            start = scaling.to(answer)
        else:
            scaling, start = scaling.after_failure(form, outcome), None
