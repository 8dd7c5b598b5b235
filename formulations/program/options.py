"""What a model's options do to the primal that its file writes, and the dual that then follows."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np

from formulations.constraints import Limits
from formulations.losses import Loss
from formulations.program.derivation.algebra import Algebra
from formulations.program.derivation.shapes import kind
from formulations.program.function import Function
from formulations.program.given import given
from formulations.program.program import Program, dualised
from formulations.types import Array, cp

# The derivation names a constraint after the variable that it bounds, or whose stationarity it is.
_DUAL_NAMES = {
    "alpha_lower": "lower",
    "alpha_upper": "upper",
    "alpha_hat_lower": "lower_hat",
    "alpha_hat_upper": "upper_hat",
    "beta_lower": "lower",
    "beta_upper": "upper",
    "lambda_lower": "l1_lower",
    "lambda_upper": "l1_upper",
    "b": "balance",
    "w": "stationarity",
    "rho": "nu",
    "epsilon": "nu",
}


def on_the_data(f: Function, n: int) -> Function:
    """f with values for the first n rows only. The rest belong to the constraints."""
    return f if f.values.size == n else _with_values(f, f.values[:n])


def at_rest(f: Function, present: Array, rest: Array) -> Function:
    """f with the value `rest`, which binds nothing, on each row of weight 0."""
    mask = given("p", present.astype(float), "is 0 for a row of weight 0, and otherwise 1")
    rest = given("r", np.where(present, 0.0, rest), "puts those rows where they bind nothing")
    return _with_values(f, cp.multiply(mask, f.values) + rest)


def _with_values(f: Function, values: Any) -> Function:
    other = copy.copy(f)
    other.values = values
    return other


def penalty_and_risk(program: Program, f: Function) -> tuple[Any, Any]:
    """The objective's first term if it is in w alone, and the rest."""
    objective, zero = program.problem.objective.expr, cp.Constant(0.0)
    first, *rest = objective.args if kind(objective) == "addexpression" else [objective]
    if [variable.id for variable in first.variables()] != [f.w.id]:
        return zero, objective
    return first, sum(rest[1:], rest[0]) if rest else zero


def weighted(risk: Any, weight: Any) -> Any:
    """The risk with Σ sᵢ aᵢ in place of each Σ aᵢ over the rows."""
    if kind(risk) == "sum":
        return weight @ risk.args[0]
    return risk.copy([weighted(part, weight) for part in risk.args]) if risk.args else risk


def linked(f: Function, z: Any, C: Any, loss: Loss, multiplier: str) -> Program:
    """½‖w‖² + C Σ loss(zᵢ), with z as a variable, so that each row has a multiplier."""
    copied = cp.Variable(z.shape, name="z")
    return Program(
        cp.Minimize(f.squared_norm / 2 + C * cp.sum(loss.expression(copied))),
        {"link": copied == z},
        multipliers={"link": multiplier},
    )


def limit_constraints(f: Function, limits: Mapping[str, Limits], n: int) -> dict[str, Any]:
    """One for each side of each. Their rows follow the n of the data among those of f."""
    constraints, start = {}, n
    for name, part in limits.items():
        for side, sign, rows, bound in part.sides():
            value = (
                f.values[start + rows] if part.on_values else given("A", part.matrix[rows]) @ f.w
            )
            constraints[f"{name}_{side}"] = value >= bound if sign > 0 else value <= bound
        start += len(part.entries)
    return constraints


def derived_dual(primal: Program, absent: Array) -> Program:
    """The primal's dual, under the names that a written one has, with α = 0 on `absent` rows."""
    # No multiplier that a loss's atoms bring may take a name that has a meaning here.
    (dual, found), constraints = dualised(primal, reserved=("alpha", "beta")), {}
    names = _DUAL_NAMES | {f"{name}_lower": name for name in primal.constraints}
    for name, constraint in dual.constraints.items():
        if name in ("w", "b"):  # with this sign, the constraint's multiplier is w or b itself
            constraint = Algebra()(-found.lagrangian.gradients[name]) == 0
        elif name == "rho":  # Σᵢ αᵢ = νN, the way round that the written dual has it
            constraint = constraint.args[1] == constraint.args[0]
        for derived, part in _both_sides(name, constraint).items():
            constraints[names.get(derived, derived)] = part
    for name, suffix in ("alpha", ""), ("beta", ""), ("alpha_hat", "_hat"):
        if absent.any() and name in primal.multipliers.values():
            constraints[f"absent{suffix}"] = dual.variables[name][absent] == 0
    objective = dual.problem.objective
    objective = _entropy_on(objective, ~absent) if absent.any() else objective
    return Program(objective, constraints)


def _entropy_on(node: Any, rows: Array) -> Any:
    """With each entropy summed over these rows only. At α = 0 no solver stays in its domain."""
    if kind(node) == "sum" and kind(node.args[0]) == "rel_entr":
        return cp.sum(
            cp.rel_entr(*(part[rows] if part.ndim else part for part in node.args[0].args))
        )
    return node.copy([_entropy_on(part, rows) for part in node.args]) if node.args else node


def _both_sides(name: str, constraint: Any) -> dict[str, Any]:
    """|x| ≤ c as two bounds, so that each has its multiplier. Any other constraint as it is."""
    size, bound = constraint.args[0], constraint.args[-1]
    is_box = kind(size) == "abs" and kind(size.args[0]) == "variable" and bound.is_constant()
    if not (is_box and kind(constraint) == "inequality"):
        return {name: constraint}
    (x,) = size.args
    return {f"{x.name()}_lower": x >= -bound, f"{x.name()}_upper": x <= bound}
