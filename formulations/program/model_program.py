"""A Program that a model built, and that remembers it."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any, Self

from formulations.errors import InputError
from formulations.losses import Loss
from formulations.program.printing.display import Line, Math, Statement
from formulations.program.program import Program
from formulations.program.rewriting import Rewriter
from formulations.types import cp


class ModelProgram(Program):
    """`form` is "primal", "dual" or "geometric".

    A primal also has `f`, the model's values on the training rows, and the two parts of its
    objective, `penalty` and `risk`, as CVXPY expressions. A variant keeps the model's own
    variables in `inherited`, and `intact` says which of the model's constraints it left alone.
    """

    def __init__(
        self,
        model: Any,
        form: str,
        program: Program,
        parameters: Mapping[str, Any] | None = None,
        *,
        f: Any = None,
        penalty: Any = None,
        risk: Any = None,
        kernel_matrix: Any = None,
    ) -> None:
        vars(self).update(vars(program))
        self.model, self.form, self.parameters = model, form, dict(parameters or {})
        self.f, self.penalty, self.risk, self.kernel_matrix = f, penalty, risk, kernel_matrix
        self.inherited, self.intact = dict(self.variables), dict.fromkeys(self.constraints, True)
        self.is_variant, self.objective_intact = False, True

    def modified(
        self,
        objective: Any = None,
        variables: Mapping[str, Any] | None = None,
        constraints: Mapping[str, Any] | None = None,
    ) -> Self:
        if not hasattr(self.model, "limits"):
            raise InputError(
                f"A Program of {type(self.model).__name__} has no variants. Start from a convex "
                "margin model, or build an mk.Program from this one's parts."
            )
        variant = super().modified(objective, variables, constraints)
        added = variant.constraints.keys() - self.constraints.keys()
        for name in added & self.model.limits.keys():
            raise InputError(f"constraints: the model has its own {name!r}. Choose another name.")
        changed = {k for k, c in (constraints or {}).items() if c is not self.constraints.get(k)}
        variant.intact = {name: kept and name not in changed for name, kept in self.intact.items()}
        own = None, self.problem.objective, self.problem.objective.expr
        variant.objective_intact &= any(objective is same for same in own)
        variant.is_variant = True
        return variant

    def rewritten(
        self, rewrite: Rewriter, objective: Any = None, constraints: Mapping[str, Any] | None = None
    ) -> Self:
        other = super().rewritten(rewrite, objective, constraints)
        other.f, other.penalty, other.risk = map(rewrite, (self.f, self.penalty, self.risk))
        other.inherited = {name: rewrite(leaf) for name, leaf in self.inherited.items()}
        return other

    def snapshot(self) -> Self:
        model = self.current_model()
        frozen = super().snapshot()
        frozen.model = model
        return frozen

    def current_model(self) -> Any:
        """The model at the parameters' current values."""
        values = {name: parameter.value for name, parameter in self.parameters.items()}
        for name in (name for name, value in values.items() if value is None):
            raise InputError(f'{name} has no value. Set program.parameters["{name}"].value.')
        return self.model.with_parameters(values) if values else self.model

    def statement(self) -> Statement:
        lines = list(super().statement().lines)
        try:
            title = self.current_model().title()
        except InputError as error:  # printing must work whatever the parameters hold
            title = self.model.title()
            lines.append(Line("but now", Math.words(str(error))))
        return Statement(f"{'A variant of ' * self.is_variant}{title}, {self.form}", lines)


def new_parameters(values: Mapping[str, float]) -> dict[str, Any]:
    return {name: cp.Parameter(name=name, nonneg=True, value=v) for name, v in values.items()}


def parameterised(loss: Loss, parameters: Mapping[str, Any]) -> Loss:
    """The loss with CVXPY parameters in place of its numbers."""
    loss = copy.copy(loss)
    for name in loss.tunable:
        if name in parameters:
            object.__setattr__(loss, name, parameters[name])
    return loss
