"""A model written as a plain CVXPY problem, with its parts named."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from formulations.display import Stated, Statement
from formulations.errors import InputError
from formulations.losses import Loss
from formulations.programs.variant import variant_of
from formulations.types import cp

if TYPE_CHECKING:
    from formulations.programs.design import Design


@dataclass(frozen=True, eq=False, repr=False)
class Program(Stated):
    """`problem` is a `cvxpy.Problem`; the three mappings give its parts their textbook names.

    A primal also has `f`, the model's values on the training rows, and the two parts of its
    objective, `penalty` and `risk`, as CVXPY expressions.
    """

    model: Any
    form: str  # "primal", "dual" or "geometric"
    problem: Any
    variables: Mapping[str, Any]
    constraints: Mapping[str, Any]
    parameters: Mapping[str, Any] = field(default_factory=dict)
    design: Design | None = None
    f: Any = None
    penalty: Any = None
    risk: Any = None
    changes: tuple[str, ...] | None = None  # what `modified` changed, if it made this Program
    lineage: tuple[tuple[Any, Any], ...] = ()  # its ancestors' variables, each with ours

    def modified(
        self,
        objective: Any = None,
        variables: Mapping[str, Any] | None = None,
        constraints: Mapping[str, Any] | None = None,
    ) -> Program:
        """A new Program, written in terms of this one's parts.

        `objective` is an expression, which keeps this Program's sense, or `cp.Minimize(...)`.
        `variables` names new variables. A constraint replaces the one of its name, and None
        removes it. The variant has its own copies of this Program's variables and parameters,
        so solving either leaves the other as it was.
        """
        return variant_of(self, objective, variables, constraints)

    def current_model(self) -> Any:
        """The model at the parameters' current values."""
        values = {name: parameter.value for name, parameter in self.parameters.items()}
        for name in (name for name, value in values.items() if value is None):
            raise InputError(f'{name} has no value. Set program.parameters["{name}"].value.')
        return self.model.with_parameters(values) if values else self.model

    def statement(self) -> Statement:
        try:
            statement: Statement = self.current_model().statement(self.form)
        except InputError as error:  # printing must work whatever the parameters hold
            statement = self.model.statement(self.form)
            statement = Statement(statement.title, [*statement.lines, ("but now", f"“{error}”")])
        if self.changes is None:
            return statement
        changed = [
            name if name == "objective" or name in self.constraints else f"no {name}"
            for name in dict.fromkeys(self.changes)
        ]
        lines = [*statement.lines, ("changed", f"“{', '.join(changed) or 'nothing'}”")]
        return Statement(f"A variant of {statement.title}", lines)


def new_parameters(values: Mapping[str, float]) -> dict[str, Any]:
    return {name: cp.Parameter(name=name, nonneg=True, value=v) for name, v in values.items()}


def parameterised(loss: Loss, parameters: Mapping[str, Any]) -> Loss:
    """The loss with CVXPY parameters in place of its numbers."""
    loss = copy.copy(loss)
    for name in loss.tunable:
        if name in parameters:
            object.__setattr__(loss, name, parameters[name])
    return loss
