"""The KKT conditions on an answer's slacks ξ and their multipliers μ.

The rest of an optimal answer fixes both: ξ is what a row's f falls short by, and μ is what α leaves
of its bound. The side on which a given value misses tells which condition it breaks.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from formulations import losses
from formulations.data import checks
from formulations.errors import InputError
from formulations.program.margin_model import MarginModel
from formulations.types import Array
from solvers.family.route import judged
from solvers.linalg.threads import using_threads
from solvers.proof.certificate import Condition
from solvers.proof.duality import Worst
from solvers.subject import given_parts

PARTS = ("slack", "slack_hat", "mu", "mu_hat")
WITH_SLACKS = (
    losses.Hinge,
    losses.SquaredHinge,
    losses.EpsilonInsensitive,
    losses.SquaredEpsilonInsensitive,
    losses.Quantile,
)


def slack_conditions(
    model: Any, parts: dict[str, Any], tol: float = 1e-6, **answer: Any
) -> dict[str, Condition]:
    """Conditions on the given `parts`. `answer` is the rest, as `check_kkt` takes it."""
    if not (isinstance(model, MarginModel) and isinstance(model.loss, WITH_SLACKS)):
        raise InputError(f"{next(iter(parts))} goes with a model whose primal has slacks.")
    with using_threads():
        implied = judged(model, given_parts(**answer), tol)
    conditions = {}
    for name, values in parts.items():
        if getattr(implied, name) is None:
            raise InputError(f"{name}: this model's primal has none. Leave it out.")
        values = checks.vector(name, values, model.data.n, finite=False)
        judge = _of_slack if name.startswith("slack") else _of_mu
        for condition, misses in judge(name, values, implied, answer).items():
            misses = np.where(model.data.weight > 0, np.nan_to_num(misses, nan=1.0), 0.0)
            worst = Worst.of(misses)
            conditions[f"{condition} of {name}"] = worst.condition(worst.largest, tol**0.5, int)
    return conditions


def _of_slack(name: str, slack: Array, implied: Any, answer: dict[str, Any]) -> dict[str, Array]:
    """A miss counts against a typical f and, since C may be large, against the objective."""
    model, certificate = implied.model, implied.certificate
    if model.intercept and "b" not in answer:
        raise InputError(f"{name} depends on the intercept. Give b= too.")
    cost = 0.0 if certificate.is_zero else model.C * model.row_weight / abs(certificate.objective)
    typical = np.average(np.abs(implied.f), weights=model.data.weight) or 1.0
    excess = (slack - getattr(implied, name)) * np.maximum(1 / typical, cost)
    return {"primal_feasibility": -excess, "complementary_slackness": excess}


def _of_mu(name: str, mu: Array, implied: Any, answer: dict[str, Any]) -> dict[str, Array]:
    if not answer.keys() & {"alpha", "beta"}:
        raise InputError(f"{name} depends on the rows' multipliers. Give alpha= too.")
    twin = name.replace("mu", "alpha")
    bound = getattr(implied, name) + getattr(implied, twin)
    alpha, size = np.ravel(answer.get(twin, getattr(implied, twin))), np.where(bound > 0, bound, 1)
    return {"dual_feasibility": -mu / size, "stationarity": np.abs(alpha + mu - bound) / size}
