"""What the models of the family share: a penalty, a loss and constraints."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
import scipy.sparse as sp

from formulations.constraints import Limits, as_constraints, resolve, weight_bounds
from formulations.data import checks
from formulations.errors import InputError
from formulations.family import CENTRE_BEYOND, L1_ROWS, Problem, Rows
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
from formulations.terms import Terms
from formulations.types import Array, cp
from solvers.linalg import matrices
from solvers.linalg.blocks import total
from solvers.linalg.embedding import design_of
from solvers.linalg.features import Explicit, Features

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
        return 0.0 if self.is_regression else 2 * max(self.unit, margin)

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

    # The model as a member of the family.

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

    @cached_property
    def unit(self) -> float:
        """The size of a typical f: the margin, or the spread of the targets."""
        if not self.is_regression:
            return 1.0
        y, weight = self.data.y, self.data.weight
        mass, first, size, _ = total(_moments, y, weight, 0.0)
        spread = (total(_moments, y, weight, self.intercept * first / mass)[3] / mass) ** 0.5
        size /= mass
        bulk = _median_deviation(np.concatenate(total(_sampled, y, weight)), self.intercept)
        spread = max(spread, bulk / 10)  # a heavy row pins f at one point, and no more
        term = self.loss.dual()
        if 0 < 10 * bulk < spread and term and term.reach(np.inf) < np.inf:
            return 10 * bulk  # under a loss with a bounded slope, a wild target hardly moves f
        return float(spread if spread > 1e-12 * size else size or 1.0)

    @property
    def term(self) -> DualTerm:
        if (term := self.loss.dual()) is None:
            raise InputError(
                f"loss: {self.loss!r} is given only as an expression, and this needs its dual "
                "term. Give the loss a dual() method."
            )
        return term

    def data_rows(self, split: bool) -> tuple[Terms, Array, Array]:
        """The data's terms, their columns of A, and the totals."""
        terms = self.term.rows(self.sign, self.offset, self.C, self.row_weight)
        terms = terms.split() if split else terms
        lines = int(self.intercept)
        return terms, np.ones((lines, len(terms.lower))), np.zeros(lines)

    def intercepts(self, b: Array) -> dict[str, float]:
        """The family's intercepts under the model's own names."""
        return {"b": float(b[0]) if len(b) else 0.0}

    def family_intercepts(self, named: Mapping[str, Any]) -> Array | None:
        """The reverse, or None if some are not given."""
        if not self.intercept:
            return np.zeros(0)
        return None if named.get("b") is None else np.array([named["b"]], dtype=float)

    def problem(self, *, split: bool = False) -> Problem:
        """The model in the family's form. With `split`, α and α̂ of a regression get a row each."""
        terms, A, totals = self.data_rows(split)
        features, n, count = design_of(self), self.data.n, len(terms.lower)
        if count > n:
            features = features.take(np.r_[:n, : features.n])
        rows, sections = Rows(features, terms, A), dict[str, slice]()
        if self.limits or self.penalty.l1:
            rows, sections = self._with_extra_rows(rows)
        weight = self.row_weight
        typical = self.C * weight.sum() / np.count_nonzero(weight)
        problem = Problem(
            rows,
            rows.features.size,
            totals,
            unit=self.unit,
            ridge=self.penalty.ridge,
            capacity=typical * self.term.reach(self.unit),
            sections=sections,
            bounds=weight_bounds(self.limits, self.data.d) if self.limits else None,
        )
        if sections:
            self._stiffen_extra_rows(problem)
        return problem

    def _with_extra_rows(self, rows: Rows) -> tuple[Rows, dict[str, slice]]:
        features, terms, A = rows
        parts = {name: (part.terms(), part.on_values) for name, part in self.limits.items()}
        if l1 := self.penalty.l1:
            parts[L1_ROWS] = Terms.of(features.size, -l1, l1), False
            features = Explicit(matrices.stack([features.matrix, sp.eye_array(features.size)]))
        start = len(terms.lower)
        sections, columns = {}, [A]
        for name, (extra, has_intercept) in parts.items():
            sections[name] = slice(start, start := start + len(extra.lower))
            columns.append(np.full((len(A), len(extra.lower)), has_intercept / max(len(A), 1)))
        stacked = Terms.stack([terms, *(extra for extra, _ in parts.values())])
        return Rows(features, stacked, np.hstack(columns)), sections

    def _stiffen_extra_rows(self, problem: Problem) -> None:
        """Set their weights, by the sizes that the rows have once a solver has centred them."""
        features, count = problem.centred(CENTRE_BEYOND)[0].rows.features, problem.data_rows.stop
        weight, lengths = problem.rows.terms.weight, features.diagonal
        # One such row may have to hold against all of the data, so it is as stiff as all of it.
        mass = weight[:count] @ lengths[:count] or 1.0
        weight[count:] = mass / np.where(lengths > 0, lengths, mass / count)[count:]
        if self.penalty.l1:
            weight[problem.sections[L1_ROWS]] = self._l1_weights(features, weight[:count])

    def _l1_weights(self, features: Features, weight: Array) -> Array:
        """Weights that smooth each |wⱼ| about as widely, in its effect on f, as the data's kinks.

        Much narrower, and Newton's method would find the zeros of w one step at a time.
        """
        shares = np.pad(weight / weight.sum(), (0, features.n - len(weight)))
        squares = matrices.combine_squares(features.matrix, shares)
        scales, radius = np.sqrt(np.where(squares > 0, squares, 1.0)), squares.sum() ** 0.5 or 1.0
        pull = self.C * self.term.reach(self.unit) / self.penalty.l1  # of a row, against the L1's
        return np.asarray(scales / (pull if pull < np.inf else 1e3 / radius))


def _sampled(y: Array, weight: Array) -> list[Array]:
    present = y[weight > 0]
    return [present[:: max(1, len(present) // 1024)]]


def _median_deviation(y: Array, centred: bool) -> float:
    """From the median, or else from 0, among the targets that differ from it."""
    centre = np.median(y) if centred else 0.0
    apart = np.abs(y - centre)
    apart = apart[apart > 1e-12 * abs(centre)]
    return float(np.median(apart)) if len(apart) else 0.0


def _moments(y: Array, weight: Array, centre: float) -> tuple[Any, ...]:
    return weight.sum(), weight @ y, weight @ np.abs(y), weight @ (y - centre) ** 2
