"""The same CVXPY problem in units where its numbers are near 1, with the way back."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from formulations.programs.rewriting import Rewriter, twin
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
        self.twins = {x.id: twin(x) for x in original.variables()}
        swaps = [(p, cp.Constant(p.value)) for p in original.parameters()]
        swaps += [(x, _times(units[x.id], self.twins[x.id])) for x in original.variables()]
        rewrite = Rewriter(swaps)

        def divided(expression: Any, unit: float) -> Any:
            return _times(1 / unit, rewrite(expression))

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
        for constraint, scaled in zip(
            self.original.constraints, self.problem.constraints, strict=True
        ):
            constraint.save_dual_value(self.dual_unit * scaled.dual_value)


def _times(factor: float, expression: Any) -> Any:
    return expression if factor == 1 else factor * expression
