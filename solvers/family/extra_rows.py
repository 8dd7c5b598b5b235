"""The rows after the data's: one for each linear constraint, and each |wⱼ| of an L1 penalty."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from formulations.constraints import Limits, weight_bounds
from formulations.program.margin_model import MarginModel
from formulations.types import Array
from solvers.family.problem import CENTRE_BEYOND, L1_ROWS, Problem, Rows
from solvers.family.terms import Terms
from solvers.linalg import matrices
from solvers.linalg.features import Explicit, Features


def with_extra_rows(problem: Problem, model: MarginModel) -> Problem:
    """`problem` has the data's terms, and the features of the constraints' rows already."""
    features, terms, A = problem.rows
    parts = {name: (_terms(part), part.on_values) for name, part in model.limits.items()}
    if l1 := model.penalty.l1:
        parts[L1_ROWS] = Terms.of(features.size, -l1, l1), False
        features = Explicit(matrices.stack([features.matrix, sp.eye_array(features.size)]))
    start = len(terms.lower)
    sections, columns = {}, [A]
    for name, (extra, has_intercept) in parts.items():
        sections[name] = slice(start, start := start + len(extra.lower))
        columns.append(np.full((len(A), len(extra.lower)), has_intercept / max(len(A), 1)))
    stacked = Terms.stack([terms, *(extra for extra, _ in parts.values())])
    problem = replace(
        problem,
        rows=Rows(features, stacked, np.hstack(columns)),
        sections=sections,
        bounds=weight_bounds(model.limits, model.data.d) if model.limits else None,
    )
    _set_weights(problem, model)
    return problem


def _terms(limits: Limits) -> Terms:
    """The multiplier is positive where `lower` binds, and negative where `upper` does."""
    has_lower, has_upper = np.isfinite(limits.lower), np.isfinite(limits.upper)
    low = np.where(has_lower, limits.lower, limits.upper)
    high = np.where(has_upper, limits.upper, limits.lower)
    ends = np.where(has_upper, -np.inf, 0.0), np.where(has_lower, np.inf, 0.0)
    return Terms.of(len(low), *ends, (low + high) / 2, (high - low) / 2)


def _set_weights(problem: Problem, model: MarginModel) -> None:
    """Newton's smoothing weights, by the sizes that the rows have once they are centred."""
    features, count = problem.centred(CENTRE_BEYOND)[0].rows.features, problem.data_rows.stop
    weight, lengths = problem.rows.terms.weight, features.diagonal
    # One such row may have to hold against all of the data, so it is as stiff as all of it.
    mass = weight[:count] @ lengths[:count] or 1.0
    weight[count:] = mass / np.where(lengths > 0, lengths, mass / count)[count:]
    if l1 := model.penalty.l1:
        pull = model.C * model.term.reach(problem.unit) / l1
        weight[problem.sections[L1_ROWS]] = _l1_weights(features, weight[:count], pull)


def _l1_weights(features: Features, weight: Array, pull: float) -> Array:
    """Weights that smooth each |wⱼ| about as widely, in its effect on f, as the data's kinks.

    Much narrower, and Newton's method would find the zeros of w one step at a time. `pull` is a
    data row's largest multiplier, against the weight of the penalty.
    """
    shares = np.pad(weight / weight.sum(), (0, features.n - len(weight)))
    squares = matrices.combine_squares(features.matrix, shares)
    scales, radius = np.sqrt(np.where(squares > 0, squares, 1.0)), squares.sum() ** 0.5 or 1.0
    return np.asarray(scales / (pull if pull < np.inf else 1e3 / radius))
