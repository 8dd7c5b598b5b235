"""An earlier solution as the starting point of another problem on the same rows."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from formulations.errors import InputError
from formulations.family import Point, Problem
from formulations.program.margin_model import MarginModel
from solvers.family.report import Answer
from solvers.results.solution import MarginSolution


def starting_point(model: MarginModel, problem: Problem, solution: Any) -> Point:
    if not isinstance(solution, MarginSolution) or solution.task != model.task:
        raise InputError("warm_start must be a solution of the same kind of model.")
    if len(solution.f) != model.data.n:
        raise InputError(
            f"warm_start has {len(solution.f)} rows but X has {model.data.n}. "
            "Give a solution on the same rows."
        )
    answer, terms = Answer.of(solution, model), problem.rows.terms
    beta = terms.clip(earlier := answer.dual_vector(model, problem))

    # A row at its bound most likely stays there, wherever a new C has put the bound.
    n, far = model.data.n, np.where(earlier > 0, terms.upper, terms.lower)
    for unspent in (solution.mu, solution.mu_hat):
        if unspent is not None and len(problem.totals) < 2:
            bounded = (unspent < 1e-12 * np.abs(earlier[:n])) & np.isfinite(far[:n])
            beta[:n][bounded] = far[:n][bounded]
    if answer.w is None or len(answer.w) != problem.size:
        answer = replace(answer, w=None if problem.ridge else np.zeros(problem.size))
    return answer.point(model, problem, beta)
