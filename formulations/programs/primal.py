"""The primal problems."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from formulations.losses import Epigraph
from formulations.programs.design import Design
from formulations.programs.program import Program, new_parameters, parameterised
from formulations.types import cp

if TYPE_CHECKING:
    from formulations.models.margin import MarginModel


def primal_program(model: MarginModel, design: Design | None = None) -> Program:
    """minimise penalty(w) + risk(f), where f = Φw + b, subject to the model's constraints."""
    design = design or Design.of(model)
    parameters = new_parameters(model.parameters)
    w, b, variables = _weights(model, design)

    f = design.data @ w + b
    penalty = model.penalty.expression(w)
    risk = model.risk(f, parameters)
    constraints = {**risk.constraints, **_limits(model, design, w, b)}

    problem = cp.Problem(cp.Minimize(penalty + risk.cost), list(constraints.values()))
    variables |= risk.variables
    return Program(
        model, "primal", problem, variables, constraints, parameters, design, f, penalty, risk.cost
    )


def loss_risk(model: MarginModel, f: Any, parameters: Mapping[str, Any]) -> Epigraph:
    """C Σ weightᵢ·loss(zᵢ), where z is the margin y·f or the residual f − y."""
    y = model.data.y
    z = without_absent_rows(model, f - y if model.is_regression else cp.multiply(y, f))
    loss = parameterised(model.loss, parameters)
    stated, term = loss.primal(z), model.loss.dual()
    if term and not term.is_smooth and not stated.constraints.keys() & {"margin", "tube"}:
        # At a kink z does not determine the multiplier, so a constraint must report it.
        copy = cp.Variable(z.shape, name="z")
        stated = Epigraph(loss.expression(copy), {"z": copy}, {"link": copy == z})
    cost = parameters.get("C", 1.0) * (model.row_weight @ stated.cost)
    return Epigraph(cost, stated.variables, stated.constraints)


def geometric_program(model: MarginModel, design: Design | None = None) -> Program:
    """maximise γ subject to yᵢ f(xᵢ) ≥ γ and ‖w‖ ≤ 1."""
    design = design or Design.of(model)
    w, b, variables = _weights(model, design)
    gamma = variables["gamma"] = cp.Variable(name="gamma")

    f = design.data @ w + b
    surplus = cp.multiply(model.data.y, f) - gamma
    constraints = {"margin": without_absent_rows(model, surplus) >= 0, "norm": cp.norm(w) <= 1}

    problem = cp.Problem(cp.Maximize(gamma), list(constraints.values()))
    return Program(model, "geometric", problem, variables, constraints, design=design, f=f)


def without_absent_rows(model: MarginModel, z: Any) -> Any:
    """z, with each row of weight zero moved to where it binds nothing."""
    present = model.data.weight > 0
    if present.all():
        return z
    return cp.multiply(present.astype(float), z) + np.where(present, 0.0, resting_place(model))


def resting_place(model: MarginModel) -> float:
    return 0.0 if model.is_regression else 2 * model.unit


def _weights(model: MarginModel, design: Design) -> tuple[Any, Any, dict[str, Any]]:
    w = cp.Variable(design.matrix.shape[1], name="w")
    if not model.intercept:
        return w, 0.0, {"w": w}
    b = cp.Variable(name="b")
    return w, b, {"w": w, "b": b}


def _limits(model: MarginModel, design: Design, w: Any, b: Any) -> dict[str, Any]:
    constraints = {}
    for name, limits in model.limits.items():
        for side, sign, rows, bound in limits.sides():
            value = design.matrix[design.sections[name]][rows] @ w + (b if limits.on_values else 0)
            constraints[f"{name}_{side}"] = value >= bound if sign > 0 else value <= bound
    return constraints
