"""The primal problems."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from formulations.losses import Epigraph
from formulations.programs.design import Design
from formulations.programs.function import Function
from formulations.programs.model_program import ModelProgram, new_parameters, parameterised
from formulations.programs.program import Program
from formulations.types import cp

if TYPE_CHECKING:
    from formulations.models.margin import MarginModel


def primal_program(model: MarginModel) -> ModelProgram:
    """minimise penalty(w) + risk(f), where f = Φw + b, subject to the model's constraints."""
    design = Design.of(model)
    parameters = new_parameters(model.parameters)
    function = Function(design.kernel_matrix, intercept=model.intercept)

    f = function.values[: design.n] if design.sections else function.values
    penalty = model.penalty.expression(function.w)
    risk = model.risk(f, parameters)
    constraints = {**risk.constraints, **_limits(model, design, function)}

    program = Program(cp.Minimize(penalty + risk.cost), constraints, variables=risk.variables)
    parts = {"f": f, "penalty": penalty, "risk": risk.cost, "kernel_matrix": design.kernel_matrix}
    return ModelProgram(model, "primal", program, parameters, **parts)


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


def geometric_program(model: MarginModel) -> ModelProgram:
    """maximise γ subject to yᵢ f(xᵢ) ≥ γ and ‖w‖ ≤ 1."""
    design = Design.of(model)
    f, gamma = Function(design.kernel_matrix, intercept=model.intercept), cp.Variable(name="gamma")

    surplus = cp.multiply(model.data.y, f.values) - gamma
    constraints = {"margin": without_absent_rows(model, surplus) >= 0, "norm": f.norm <= 1}

    program = Program(cp.Maximize(gamma), constraints)
    return ModelProgram(model, "geometric", program, f=f.values, kernel_matrix=design.kernel_matrix)


def without_absent_rows(model: MarginModel, z: Any) -> Any:
    """z, with each row of weight zero moved to where it binds nothing."""
    present = model.data.weight > 0
    if present.all():
        return z
    return cp.multiply(present.astype(float), z) + np.where(present, 0.0, resting_place(model))


def resting_place(model: MarginModel) -> float:
    return 0.0 if model.is_regression else 2 * model.unit


def _limits(model: MarginModel, design: Design, f: Function) -> dict[str, Any]:
    constraints = {}
    for name, limits in model.limits.items():
        for side, sign, rows, bound in limits.sides():
            values = f.values if limits.on_values else design.kernel_matrix.Phi @ f.w
            value = values[design.sections[name].start + rows]
            constraints[f"{name}_{side}"] = value >= bound if sign > 0 else value <= bound
    return constraints
