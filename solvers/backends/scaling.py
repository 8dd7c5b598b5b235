"""The same CVXPY problem in units where its numbers are near 1, with the way back."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from formulations.types import cp


class Rescaled:
    """`problem` is the original with each variable x written as unit·x′.

    Constraints are divided by `constraint_unit`, and the objective by `objective_unit`. Parameters
    are replaced by their values, which CVXPY compiles faster.
    """

    def __init__(
        self,
        original: Any,
        units: Mapping[int, float],
        constraint_unit: float,
        objective_unit: float,
    ) -> None:
        self.original, self.units = original, units
        self.dual_unit = objective_unit / constraint_unit
        self.twins = {x.id: cp.Variable(x.shape, **_attributes(x)) for x in original.variables()}
        swaps = {id(p): cp.Constant(p.value) for p in original.parameters()}
        for x in original.variables():
            swaps[id(x)] = _times(units[x.id], self.twins[x.id])

        def divided(expression: Any, unit: float) -> Any:
            return _times(1 / unit, _substituted(expression, swaps))

        objective = type(original.objective)(divided(original.objective.expr, objective_unit))
        constraints = [
            type(constraint)(*(divided(side, constraint_unit) for side in constraint.args))
            for constraint in original.constraints
        ]
        self.problem = cp.Problem(objective, constraints)

    def restore(self) -> None:
        """Put the solved values and multipliers on the original, in its units."""
        for x in self.original.variables():
            x.save_value(self.units[x.id] * self.twins[x.id].value)
        for constraint, twin in zip(
            self.original.constraints, self.problem.constraints, strict=True
        ):
            constraint.save_dual_value(self.dual_unit * twin.dual_value)


def _attributes(variable: Any) -> dict[str, Any]:
    return {name: True for name in ("nonneg", "nonpos") if variable.attributes[name]}


def _times(factor: float, expression: Any) -> Any:
    return expression if factor == 1 else factor * expression


def _substituted(expression: Any, swaps: Mapping[int, Any]) -> Any:
    if not expression.args:
        return swaps.get(id(expression), expression)
    return expression.copy([_substituted(argument, swaps) for argument in expression.args])
