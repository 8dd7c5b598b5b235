"""A block of a model's rows as the engine's, and an answer on them as a solution's columns.

Nothing here sees a model, so each function runs on a worker's block as it does on all of X.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from formulations.losses import DualTerm
from formulations.types import Array
from solvers.family.terms import Terms
from solvers.results.solution import snap_to_zero

ROUNDING = 1e-13  # a slack this small, against a typical f, is reported as 0


@dataclass(frozen=True)
class RowSettings:
    """What all of a model's rows share. `unit` is the size of a typical f."""

    task: str
    term: DualTerm | None
    C: float
    unit: float


def loss_terms(settings: RowSettings, y: Array, weight: Array) -> Terms:
    """The terms of rows that each cost C·weight·ℓ(z), where z = sign·(u − offset)."""
    term, live, cost = settings.term, weight > 0, settings.C * weight
    assert term is not None
    sign, offset = (1.0, y) if settings.task == "regression" else (y, 0.0)
    if live.all():
        ends = term.lower * cost, term.upper * cost
    else:
        cost = np.where(live, cost, 1.0)
        ends = np.where(live, term.lower * cost, 0.0), np.where(live, term.upper * cost, 0.0)
    first, second = sign * ends[0], sign * ends[1]
    return Terms.of(
        len(weight),
        lower=np.minimum(first, second),
        upper=np.maximum(first, second),
        target=offset - sign * term.linear,
        absolute=term.absolute,
        quadratic=term.quadratic and term.quadratic / cost,
        entropy=term.entropy and sign * cost * live,
        weight=weight / (weight.sum() / max(live.sum(), 1) or 1.0),
    )


def margin_columns(
    settings: RowSettings,
    y: Array,
    weight: Array,
    f: Array,
    beta: Array,
    on_kink: Any,
    level: float,
    boundary_tolerance: float,
) -> dict[str, Any]:
    """For a classifier whose margin lies at y·f = `level`. β pins the rows `on_kink` to it."""
    term, margins, alpha = settings.term, y * f, y * beta + 0.0
    distance = np.abs(margins - level) / (abs(level) or settings.unit)
    on = on_kink | (distance <= 1e-9)
    if settings.task == "unlabelled":  # the roles are the predictions, so they share one rule
        on = np.abs(f) <= boundary_tolerance
        margins = snap_to_zero(margins, boundary_tolerance)
    wrong = ((f >= 0) != (y > 0)) & (settings.task == "two classes")
    return {
        "f": snap_to_zero(f, boundary_tolerance),
        "beta": beta,
        "margins": margins,
        "alpha": alpha,
        "slack": np.maximum(level - margins, 0) * ((weight > 0) & (distance > ROUNDING)),
        "mu": _below(term.upper if term else np.inf, settings.C, weight, alpha),
        "role_numbers": np.where(on, 1, np.where(wrong, 3, 2 * (margins < level))).astype(np.int8),
    }


def tube_columns(
    settings: RowSettings,
    y: Array,
    weight: Array,
    f: Array,
    beta: Array,
    on_kink: Any,
    epsilon: float,
) -> dict[str, Any]:
    """For a regression whose tube has the half-width ε. β pins the rows `on_kink` to its edge."""
    term, residuals = settings.term, f - y
    beyond = np.abs(residuals) - epsilon
    on = on_kink | (np.abs(beyond) <= 1e-9 * settings.unit)
    counted = (weight > 0) & (np.abs(beyond) > ROUNDING * settings.unit)
    alpha, alpha_hat = np.maximum(-beta, 0), np.maximum(beta, 0)
    return {
        "f": f,
        "beta": beta,
        "margins": residuals,
        "alpha": alpha,
        "alpha_hat": alpha_hat,
        "slack": np.maximum(residuals - epsilon, 0) * counted,
        "slack_hat": np.maximum(-residuals - epsilon, 0) * counted,
        "mu": _below(-term.lower if term else np.inf, settings.C, weight, alpha),
        "mu_hat": _below(term.upper if term else np.inf, settings.C, weight, alpha_hat),
        "role_numbers": np.where(on, 1, 2 * (beyond > 0)).astype(np.int8),
    }


def _below(limit: float, C: float, weight: Array, alpha: Array) -> Array | None:
    """μ: how far α is below its upper bound, if it has one."""
    return None if limit == np.inf else np.asarray(limit * C * weight - alpha)
