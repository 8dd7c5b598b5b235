"""A model written as a plain CVXPY problem, with its parts named."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from formulations.display import Stated, Statement
from formulations.errors import InputError
from formulations.losses import Loss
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

    def current_model(self) -> Any:
        """The model at the parameters' current values."""
        values = {name: parameter.value for name, parameter in self.parameters.items()}
        for name in (name for name, value in values.items() if value is None):
            raise InputError(f'{name} has no value. Set program.parameters["{name}"].value.')
        return self.model.with_parameters(values) if values else self.model

    def statement(self) -> Statement:
        statement: Statement = self.current_model().statement(self.form)
        return statement


def new_parameters(values: Mapping[str, float]) -> dict[str, Any]:
    return {name: cp.Parameter(name=name, nonneg=True, value=v) for name, v in values.items()}


def parameterised(loss: Loss, parameters: Mapping[str, Any]) -> Loss:
    """The loss with CVXPY parameters in place of its numbers."""
    loss = copy.copy(loss)
    for name in loss.tunable:
        if name in parameters:
            object.__setattr__(loss, name, parameters[name])
    return loss
