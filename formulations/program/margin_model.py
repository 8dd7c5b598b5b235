"""What the models of the family share: a penalty, a loss and constraints."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np

from formulations.constraints import Limits, as_constraints, resolve
from formulations.data import checks
from formulations.errors import InputError
from formulations.kernels.embedding import Embedding
from formulations.kernels.standard import Precomputed
from formulations.losses import DualTerm, Hinge, Loss
from formulations.penalties import L2, NO_PENALTY, as_penalty
from formulations.program import options
from formulations.program.function import Function, KernelMatrix
from formulations.program.given import WEIGHTS, Unformed, given, meaning_of_y, placeholder
from formulations.program.model import Model
from formulations.program.model_program import ModelProgram, new_parameters, parameterised
from formulations.program.printing.display import Statement
from formulations.program.program import Program
from formulations.types import Array, cp

Parameters: TypeAlias = Mapping[str, Any]  # CVXPY parameters, by name


class MarginModel(Model):
    """min penalty(w) + C Σ weightᵢ·loss(zᵢ), where z = y·f or f − y, and f = Φw + b."""

    loss: Loss
    C: float = 1.0
    tunable: ClassVar[tuple[str, ...]] = ()  # the arguments that are CVXPY parameters
    sums_losses: ClassVar[bool] = False  # finite ones, with nothing that ties rows together

    def __init__(
        self,
        X: Any,
        y: Any,
        kernel: Any,
        sample_weight: Any,
        intercept: bool = True,
        penalty: Any = "l2",
        constraints: Any = (),
    ) -> None:
        self.intercept = checks.flag("intercept", intercept)
        self.penalty = as_penalty(penalty)
        self.constraints = as_constraints(constraints)
        super().__init__(X, y, kernel, sample_weight)

    def _check(self) -> None:
        if self.penalty.l1 and not self.has_explicit_features:
            raise InputError(
                f"penalty: {self.penalty!r} needs the linear kernel, where w has entries to make "
                'zero. Use penalty="l2" with this kernel.'
            )
        self.limits: Mapping[str, Limits] = resolve(
            self.constraints,
            self.data,
            linear=self.is_linear,
            precomputed=isinstance(self.kernel, Precomputed),
        )

    @property
    def takes_dask(self) -> bool:
        plain = self.sums_losses and self.penalty == L2 and not self.constraints
        return plain and self.loss.dual() is not None

    # The model as CVXPY problems.

    def textbook_primal(self, f: Function, y: Any, parameters: Parameters) -> Program:
        """The primal with no options. This one serves any loss; each model's file has its own."""
        losses = parameterised(self.loss, parameters).expression(self._z(f, y))
        return Program(cp.Minimize(f.squared_norm / 2 + parameters["C"] * cp.sum(losses)))

    def textbook_dual(self, K: KernelMatrix, y: Any, parameters: Parameters) -> Program | None:
        """The dual with no options, or None if it is to be derived."""
        return None

    def primal(self, *, explicit: bool = False) -> ModelProgram:
        """The problem over w and b. With `explicit`, w ranges over the kernel's own features."""
        if explicit:
            return self.replace(kernel=self.kernel.explicit()).primal()
        return self._primal(self.kernel_matrix())

    def dual(self) -> Program:
        """The problem over the multipliers."""
        if self.loss.dual() is None:
            return self.primal().dual()
        K, parameters = self.kernel_matrix(), new_parameters(self.parameters)
        has_options = self.data.given_weight is not None or self.limits or not self.intercept
        has_options = has_options or self.penalty not in (L2, NO_PENALTY)
        written = None if has_options else self.textbook_dual(K, self.given_y(), parameters)
        program = written or self._derived_dual(K, parameters)
        return ModelProgram(self, "dual", program, parameters, kernel_matrix=K)

    def statement(self) -> Statement:
        n = self.data.n + sum(len(limits.entries) for limits in self.limits.values())
        return self._primal(Unformed(self.data, self.fitted_kernel, n)).statement()

    @cached_property
    def design(self) -> Embedding:
        """The data's rows, and below them those of each constraint."""
        self.require_in_memory()
        return self.embedding.extended([limits.matrix for limits in self.limits.values()])

    def kernel_matrix(self) -> KernelMatrix:
        extra = [limits.matrix for limits in self.limits.values()]
        return KernelMatrix.of(self.data, self.design, extra)

    def given_y(self) -> Any:
        if self.is_distributed:
            return placeholder("y", (self.data.n,), meaning_of_y(self.data))
        return given("y", self.data.y, meaning_of_y(self.data))

    @property
    def resting_place(self) -> float:
        """The z that a primal gives to a row of weight 0."""
        margin = self.loss.margin if isinstance(self.loss, Hinge) else 0.0
        return 0.0 if self.is_regression else 2 * max(self.typical_margin, margin)

    def _z(self, f: Function, y: Any) -> Any:
        return f.values - y if self.is_regression else cp.multiply(y, f.values)

    def _primal(self, K: KernelMatrix) -> ModelProgram:
        f, parameters = Function(K, intercept=self.intercept), new_parameters(self.parameters)
        on_data = shown = options.on_the_data(f, self.data.n)
        weight = self.data.given_weight
        if weight is not None and self.is_distributed:
            weight = placeholder("s", (self.data.n,), WEIGHTS)
        elif weight is not None:
            if not weight.all():
                rest = self.offset + self.sign * self.resting_place
                shown = options.at_rest(on_data, weight > 0, rest)
            weight = given("s", weight, WEIGHTS)
        # At a kink z does not determine the multiplier, so a constraint must report it.
        term = self.loss.dual()
        program = self._without_options(shown, parameters, link=bool(term and not term.is_smooth))
        program, penalty, risk = self._with_options(program, f, weight)
        parts = {"kernel_matrix": K, "f": on_data.values, "penalty": penalty, "risk": risk}
        return ModelProgram(self, "primal", program, parameters, **parts)

    def _derived_dual(self, K: KernelMatrix, parameters: Parameters) -> Program:
        f, absent = Function(K, intercept=self.intercept), self.data.weight == 0
        program = self._without_options(options.on_the_data(f, self.data.n), parameters, link=True)
        weight = self.data.given_weight
        if weight is not None:  # a row whose α is held at 0 adds nothing, whatever its weight
            weight = given("s", weight + absent, WEIGHTS + ", with 1 for 0" * bool(absent.any()))
        primal, _, _ = self._with_options(program, f, weight, link=True)
        return options.derived_dual(primal, absent)

    def _without_options(self, f: Function, parameters: Parameters, link: bool) -> Program:
        """With `link`, each row is sure to have a constraint, whose multiplier is α or β."""
        y = self.given_y()
        program = self.textbook_primal(f, y, parameters)
        if program.constraints or not link:
            return program
        loss, symbol = (
            parameterised(self.loss, parameters),
            "beta" if self.is_regression else "alpha",
        )
        return options.linked(f, self._z(f, y), parameters["C"], loss, symbol)

    def _with_options(
        self, program: Program, f: Function, weight: Any, link: bool = False
    ) -> tuple[Program, Any, Any]:
        """The Program, its penalty and its risk. With `link`, ‖w‖₁ gets a multiplier too."""
        penalty, risk = options.penalty_and_risk(program, f)
        if weight is None and not self.limits and self.penalty in (L2, NO_PENALTY):
            return program, penalty, risk
        constraints = program.constraints | options.limit_constraints(f, self.limits, self.data.n)
        sparse, symbols = f.w, dict(program.multipliers)
        if link and self.penalty.l1:
            sparse = cp.Variable(f.w.shape, name="w_copy")
            constraints["l1"], symbols["l1"] = sparse == f.w, "lambda"
        penalty = self.penalty.expression(f.w, sparse)
        risk = risk if weight is None else options.weighted(risk, weight)
        return Program(cp.Minimize(penalty + risk), constraints, symbols), penalty, risk

    @property
    def parameters(self) -> dict[str, float]:
        """The numbers that a Program holds as CVXPY parameters."""
        own = {name: getattr(self, name) for name in self.tunable}
        return own | {name: getattr(self.loss, name) for name in self.loss.tunable}

    def with_parameters(self, values: Mapping[str, float]) -> Self:
        changes: dict[str, Any] = {k: v for k, v in values.items() if v != self.parameters[k]}
        if in_loss := {k: changes.pop(k) for k in list(changes) if not hasattr(self, k)}:
            changes["loss"] = dataclasses.replace(self.loss, **in_loss)  # type: ignore[type-var]
        return self.replace(**changes) if changes else self

    # The model row by row.

    @property
    def is_regression(self) -> bool:
        return self.task == "regression"

    @property
    def sign(self) -> Array:
        """With `offset`, what the loss sees: z = sign·(f − offset)."""
        return np.ones(self.data.n) if self.is_regression else self.data.y

    @property
    def offset(self) -> Any:
        return self.data.y if self.is_regression else 0.0

    @property
    def row_weight(self) -> Array:
        """Row i costs C times this."""
        return self.data.weight

    @property
    def typical_margin(self) -> float:
        """About the y·f at which a classifier's margin lies."""
        return 1.0

    @property
    def term(self) -> DualTerm:
        if (term := self.loss.dual()) is None:
            raise InputError(
                f"loss: {self.loss!r} is given only as an expression, and this needs its dual "
                "term. Give the loss a dual() method."
            )
        return term
