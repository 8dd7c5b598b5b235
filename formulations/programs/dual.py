"""The dual problem, built from the loss's dual term."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from formulations.losses import DualTerm
from formulations.programs.design import Design
from formulations.programs.model_program import ModelProgram, new_parameters, parameterised
from formulations.programs.program import Program
from formulations.types import Array, cp

if TYPE_CHECKING:
    from formulations.models.margin import MarginModel


@dataclass(frozen=True)
class Multipliers:
    """Some rows' part of the dual: their β, and what they add to the objective, −Σ hᵢ(βᵢ)."""

    rows: Array
    beta: Any
    gain: Any
    variables: Mapping[str, Any]
    constraints: Mapping[str, Any]
    balance: float = 0.0  # what Σβ must equal


def dual_program(model: MarginModel) -> ModelProgram:
    """maximise −½‖Φᵀβ‖² − Σ hᵢ(βᵢ) subject to Σβ = 0, with each βᵢ in its range."""
    model.term  # noqa: B018  (refuses a loss that has no dual)
    design = Design.of(model)
    parameters = new_parameters(model.parameters)
    parts = [model.multipliers(parameters), *_limit_multipliers(model, design)]

    rows = np.concatenate([part.rows for part in parts])
    beta = cp.hstack([part.beta for part in parts]) if parts[1:] else parts[0].beta
    variables = {name: v for part in parts for name, v in part.variables.items()}
    constraints = {name: c for part in parts for name, c in part.constraints.items()}
    if model.intercept:
        constraints["balance"] = design.has_intercept[rows] @ beta == parts[0].balance
    conjugate = _penalty_conjugate(model, design, beta, rows, variables, constraints)

    objective = cp.Maximize(sum((part.gain for part in parts), -conjugate))
    program = Program(objective, constraints, variables=variables)
    return ModelProgram(model, "dual", program, parameters, kernel_matrix=design.kernel_matrix)


def loss_multipliers(model: MarginModel, parameters: Mapping[str, Any]) -> Multipliers:
    """β = y·α for a classifier. For a regression with a kink, β = α̂ − α."""
    n, y, weight, C = model.data.n, model.data.y, model.row_weight, parameters.get("C", 1.0)
    plain, term = model.term, parameterised(model.loss, parameters).dual()
    assert term is not None

    def ranged(name: str, lower: float, upper: float, suffix: str = "") -> Any:
        variable = variables[name] = cp.Variable(n, name=name)
        if lower > -np.inf:
            constraints[f"lower{suffix}"] = variable >= (C * (lower * weight) if lower else 0)
        if upper < np.inf:
            constraints[f"upper{suffix}"] = variable <= C * (upper * weight)
        if upper - lower == np.inf and not weight.all():
            constraints[f"absent{suffix}"] = variable[weight == 0] == 0
        return variable

    variables: dict[str, Any] = {}
    constraints: dict[str, Any] = {}
    if not model.is_regression:
        a = ranged("alpha", term.lower, term.upper)
        beta, size, gain = cp.multiply(y, a), cp.abs(a), 0.0
    elif plain.is_smooth and not plain.absolute and not model.loss.tunable:
        a = beta = ranged("beta", term.lower, term.upper)
        size, gain = cp.abs(a), y @ beta
    else:
        alpha = ranged("alpha", 0, -term.lower)
        alpha_hat = ranged("alpha_hat", 0, term.upper, "_hat")
        a = beta = alpha_hat - alpha
        size, gain = alpha + alpha_hat, y @ beta
    return Multipliers(
        np.arange(n), beta, gain - _h(term, a, size, C, weight), variables, constraints
    )


def _h(term: DualTerm, a: Any, size: Any, C: Any, weight: Array) -> Any:
    """Σ Cᵢ·h(aᵢ / Cᵢ), where Cᵢ = C·weightᵢ and `size` is |a|."""
    h = term.linear * cp.sum(a)
    if isinstance(term.absolute, cp.Expression) or term.absolute:
        h += term.absolute * cp.sum(size)
    if not weight.all():
        a, weight = a[weight > 0], weight[weight > 0]
    if term.quadratic:
        h += term.quadratic / 2 * cp.quad_over_lin(cp.multiply(weight**-0.5, a), C)
    if term.entropy:
        h += cp.sum(cp.rel_entr(a, C * weight))
    if term.entropy and term.upper < np.inf:
        h += cp.sum(cp.rel_entr(C * weight - a, C * weight))
    return h


def _limit_multipliers(model: MarginModel, design: Design) -> list[Multipliers]:
    parts = []
    for name, limits in model.limits.items():
        for side, sign, rows, bound in limits.sides():
            key = f"{name}_{side}"
            price = cp.Variable(len(rows), name=key)
            rows, beta = design.sections[name].start + rows, sign * price
            parts.append(Multipliers(rows, beta, bound @ beta, {key: price}, {key: price >= 0}))
    return parts


def _penalty_conjugate(
    model: MarginModel,
    design: Design,
    beta: Any,
    rows: Array,
    variables: dict[str, Any],
    constraints: dict[str, Any],
) -> Any:
    """The penalty's conjugate at Φᵀβ. Adds the variables and constraints that it needs."""
    ridge, l1 = model.penalty.ridge, model.penalty.l1
    if ridge and not l1:
        return design.squared_norm(beta, rows) / (2 * ridge)
    v = design.matrix[rows].T @ beta
    if l1:
        shrink = variables["l1"] = cp.Variable(v.shape, name="l1")
        constraints["l1_lower"], constraints["l1_upper"] = shrink >= -l1, shrink <= l1
        v += shrink
    if ridge:
        return cp.sum_squares(v) / (2 * ridge)
    constraints["stationarity"] = v == 0
    return cp.Constant(0.0)
