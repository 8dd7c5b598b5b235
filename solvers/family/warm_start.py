"""An earlier solution as the starting point of another problem on the same rows."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from formulations.errors import InputError
from solvers.family.adapters import Adapter
from solvers.family.answer import Answer
from solvers.family.problem import Point
from solvers.results.solution import MarginSolution


def starting_point(adapter: Adapter, solution: Any) -> Point:
    model, problem = adapter.model, adapter.problem
    if not isinstance(solution, MarginSolution) or solution.task != model.task:
        raise InputError("warm_start must be a solution of the same kind of model.")
    if len(solution.f) != model.data.n:
        raise InputError(
            f"warm_start has {len(solution.f)} rows but X has {model.data.n}. "
            "Give a solution on the same rows."
        )
    answer, terms = Answer.of(solution, model), problem.rows.terms
    beta = terms.clip(earlier := adapter.dual_vector(answer))

    # A row at its bound most likely stays there, wherever a new C has put the bound.
    n, far = model.data.n, np.where(earlier > 0, terms.upper, terms.lower)
    for mu in (solution.mu, solution.mu_hat):
        if mu is not None and len(problem.totals) < 2:
            bounded = (mu < 1e-12 * np.abs(earlier[:n])) & np.isfinite(far[:n])
            beta[:n][bounded] = far[:n][bounded]
    if answer.w is None or len(answer.w) != problem.size:
        answer = replace(answer, w=None if problem.ridge else np.zeros(problem.size))
    return adapter.point(answer, beta)
