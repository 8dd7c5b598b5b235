"""The checker of any convex Program, at any values of its variables.

The objective and the constraints are evaluated as the user wrote them, with the kernel itself. The
bound on the optimum comes from `conic`. The gap is the distance between the two, once each
violation is paid for.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.special import rel_entr

from formulations.program.program import Program
from formulations.program.rewriting import Rewriter
from formulations.types import EPS, Array, cp
from solvers.proof.certificate import KKT_RESIDUALS, Certificate, Condition, Gap
from solvers.proof.conic import Bound
from solvers.proof.duality import Worst
from solvers.proof.evaluation import Evaluation, Measured, dense
from solvers.proof.kernels import KernelProducts, Reading
from solvers.proof.reduction import Reduction
from solvers.proof.restoration import EXACT

NOISE = 16  # errors within which a constraint holds
ZERO = 1_000  # errors within which an optimum is 0: the back ends get no nearer


class Evidence(NamedTuple):
    """What a point (x, z) of the conic form shows. The mappings go by CVXPY's ids."""

    bound: Bound
    multipliers: Mapping[int, Any]
    slopes: Mapping[int, Array]  # of the Lagrangian, along each product with a kernel's Φ
    variable_sizes: Mapping[int, Any]
    constraint_sizes: Mapping[int, Any]


class Verdict(NamedTuple):
    """A certificate, with what it judged and what it rests on."""

    certificate: Certificate
    values: Mapping[str, Any]
    evidence: Evidence
    reading: Reading


class _Measurement(NamedTuple):
    """The objective as one to minimise, its rounding, and what its violations are worth."""

    objective: float
    rounding: float
    violations: float
    outside: _Entries
    slackness: _Entries


class Checker:
    """The proofs of one Program, whose parameters must be fixed."""

    def __init__(self, program: Program, by_row: frozenset[str] = frozenset()) -> None:
        self.program, self._by_row = program, by_row  # the constraints whose entries are rows of X
        self._sense = 1 if program.sense == "minimise" else -1
        self.products = KernelProducts(program)
        self.reduction = Reduction(self.products.problem, self.products.probes)
        form = self.reduction.form
        self.curvature = self.reduction.by_variable(form.curvature)
        by_constraint = map(self.reduction.by_constraint, form.slack_costs)
        self._slack_costs = [self.products.by_original(costs) for costs in by_constraint]
        self._least_cost = float(form.costs(form.units).min())

    def evidence(self, x: Array, z: Array) -> Evidence:
        reduction, form = self.reduction, self.reduction.form
        bound, reach = form.bound(x, z), form.reach(x)
        multipliers, sizes = reduction.multipliers(bound.z), form.row_sizes(reach)
        # Large terms that cancel are no excuse for missing a constant.
        sizes = np.where(form.b != 0, np.minimum(sizes, form.row_sizes(form.units)), sizes)
        return Evidence(
            bound,
            self.products.by_original(multipliers),
            self.products.slopes(reduction.slopes(x, bound.z), multipliers),
            reduction.by_variable(reach),
            self.products.by_original(reduction.by_constraint(sizes)),
        )

    @np.errstate(all="ignore")
    def certify(self, values: Mapping[str, Any], evidence: Evidence, tol: float) -> Verdict:
        """Judge these values of the variables."""
        variables, bound = self.program.variables, evidence.bound
        known = {id(v): _measured(dense(values[name])) for name, v in variables.items()}
        reading = self.products.read(known, evidence.slopes, self.curvature)
        # A rounded matrix is judged by its factor. What they differ by is part of its rounding.
        own = known if reading.matrix_rounding else known | reading.products
        at = self._measure(Evaluation(own), evidence)

        least = 0.0 if math.isfinite(bound.value) and self._has_sign_of_its_sense() else -math.inf
        proven, rounding = (
            max(bound.value, least),
            at.rounding + bound.rounding + reading.factor_error,
        )
        seen = least == 0 or reading.factor_error == reading.matrix_rounding == 0
        is_zero = seen and self._is_zero(at, proven, bound.rounding, tol)
        excess = max(at.objective + at.violations - proven, at.violations)
        gap = Gap.of(at.objective, proven, excess, rounding, math.inf if is_zero else 0.0)
        scale, root = gap.scale if 0 < gap.scale < math.inf else math.inf, math.sqrt(tol)

        digits = 0.0 if is_zero else reading.matrix_rounding / scale
        if reading.matrix_rounding:
            other = self._measure(Evaluation(known | reading.products), evidence)
            digits += (abs(other.objective - at.objective) + other.violations) / scale
            digits = max(digits, other.outside.worst.largest)
        slackness = at.slackness.condition(math.sqrt(at.slackness.total / scale), root)
        conditions = {
            "primal_feasibility": at.outside.condition(at.outside.worst.largest, tol),
            "dual_feasibility": Condition(bound.residual, EXACT),
            "stationarity": Condition(math.sqrt(bound.descent / scale), root),
            "complementary_slackness": slackness,
        }
        certificate = Certificate(
            KKT_RESIDUALS,
            gap.gap,
            tol,
            objective=self._sense * at.objective,
            bound=self._sense * proven,
            conditions=conditions,
            rounding=gap.rounding,
            notes=gap.notes + reading.notes(scale * tol),
            matrix_rounding=digits,
        )
        return Verdict(self.products.qualified(certificate), values, evidence, reading)

    def _measure(self, evaluate: Evaluation, evidence: Evidence) -> _Measurement:
        value, rounding = map(_number, evaluate(self.program.problem.objective.expr))
        outside, slackness, violations = _Entries(self._by_row), _Entries(self._by_row), 0.0
        for name, constraint, size in self._constraints(evaluate, evidence):
            excess, error = _excess(constraint, evaluate)
            price = _by_entry(evidence.multipliers.get(constraint.id, 0.0), excess)
            price = price if _is_linear(constraint) else price * (excess > 0)
            violation = np.maximum(excess - NOISE * error, 0)
            outside.add(name, np.where(violation == 0, 0, violation / _by_entry(size, excess)))
            slackness.add(name, _cost(price, np.maximum(np.abs(excess) - NOISE * error, 0)))
            # Where a slack would mend a violation, that is its price, whatever the multiplier.
            slope, bend = (_by_entry(c.get(constraint.id, 0.0), excess) for c in self._slack_costs)
            mending, unsure = np.maximum(price, slope), np.clip(excess + error, 0, error)
            breach = np.maximum(excess, 0)
            violations += float(_cost(mending + _cost(bend, breach), breach).sum())
            rounding += float(_cost(mending + bend * unsure, unsure).sum())
        return _Measurement(self._sense * value, rounding, violations, outside, slackness)

    def _is_zero(self, at: _Measurement, bound: float, bound_rounding: float, tol: float) -> bool:
        """Whether all is 0 to rounding. A heavy weight or an offset is too coarse to say so."""
        objective, rounding = abs(at.objective) + at.violations, at.rounding
        near = objective <= ZERO * rounding and abs(bound) <= ZERO * (rounding + bound_rounding)
        if not self.reduction.form.b.any():  # with no constant there is no scale, and x = 0 does it
            return near and objective == 0
        return near and max(objective, abs(bound), rounding) <= tol * self._least_cost

    def _has_sign_of_its_sense(self) -> bool:
        """Whether 0 bounds the objective by CVXPY's rules of signs, as it does a sum of squares."""
        expression = self.program.problem.objective.expr
        return bool(expression.is_nonneg() if self._sense > 0 else expression.is_nonpos())

    def _constraints(
        self, evaluate: Evaluation, evidence: Evidence
    ) -> Iterator[tuple[str, Any, Any]]:
        """Each constraint with its size, then those that are implied, such as x ≥ 0 for log x."""
        for name, constraint in self.program.constraints.items():
            yield name, constraint, evidence.constraint_sizes.get(constraint.id, 0.0)
        implied = [("the domain of an atom", constraint) for constraint in evaluate.domains]
        sizes = {}
        for name, variable in self.program.variables.items():
            implied += [(f"the domain of {name}", constraint) for constraint in variable.domain]
            sizes[id(variable)] = _measured(np.abs(dense(evidence.variable_sizes[variable.id])))
        at_natural_sizes = Evaluation(sizes)
        for name, constraint in implied:
            yield name, constraint, _excess(constraint, at_natural_sizes).error / EPS


class _Entries:
    """One number for each entry of each constraint, with the names of the largest."""

    def __init__(self, by_row: frozenset[str]) -> None:
        self.by_row, self.worst, self.total = by_row, Worst(), 0.0
        self.parts: list[tuple[str, tuple[int, ...]]] = []

    def add(self, name: str, values: Array) -> None:
        self.parts.append((name, values.shape))
        values = np.nan_to_num(values.ravel(), nan=1e300, posinf=1e300)
        self.worst, self.total = self.worst + Worst.of(values), self.total + float(values.sum())

    def condition(self, residual: float, tolerance: float) -> Condition:
        return self.worst.condition(residual, tolerance, self._naming)

    def _naming(self, entry: int) -> int | str:
        for name, shape in self.parts:
            if entry < math.prod(shape):
                place = ", ".join(map(str, np.unravel_index(entry, shape)))
                return entry if name in self.by_row else f"{name}[{place}]" if shape else name
            entry -= math.prod(shape)
        raise IndexError(entry)


def _measured(value: Array) -> Measured:
    return Measured(value, EPS * np.abs(value))


def _number(value: Any) -> float:
    return float(dense(value).item())


def _cost(price: Array, amount: Array) -> Array:
    return np.where(price == 0, 0.0, price * amount)


def _is_linear(constraint: Any) -> bool:
    """Whether it holds entry by entry, each with a multiplier of its own."""
    kinds = cp.constraints
    return isinstance(constraint, kinds.Inequality | kinds.Equality | kinds.Zero | kinds.NonNeg)


def _by_entry(numbers: Any, like: Array) -> Array:
    """The sizes of numbers that are laid out as a multiplier. A cone's is its largest."""
    parts = numbers if isinstance(numbers, list) else [numbers]
    sizes = np.concatenate([np.abs(dense(part)).ravel(order="F") for part in parts])
    if sizes.size == like.size:
        return sizes.reshape(like.shape, order="F")
    return np.full(like.shape, sizes.max(initial=0))


def _excess(constraint: Any, evaluate: Evaluation) -> Measured:
    """How far each entry is from holding. An inequality with room to spare is negative."""
    if _is_linear(constraint):
        value, error = evaluate(constraint.expr)
        value = dense(value)
        if isinstance(constraint, cp.constraints.Equality | cp.constraints.Zero):
            value = np.abs(value)
        return Measured(
            -value if isinstance(constraint, cp.NonNeg) else value,
            np.where(np.isfinite(value), error, 0.0),
        )
    sides = [evaluate(side) for side in constraint.args]
    values = [dense(side.value) for side in sides]
    if not all(np.isfinite(value).all() for value in values):
        return Measured(np.array(np.nan), 0.0)
    excess = np.asarray(_cone_excess(constraint, values), dtype=float)
    error = sum(np.max(side.error) for side in sides) + EPS * max(np.abs(v).max() for v in values)
    return Measured(excess, np.full(excess.shape, error))


def _cone_excess(constraint: Any, values: list[Array]) -> Any:
    # CVXPY measures the first three by calling a solver.
    if isinstance(constraint, cp.ExpCone):
        x, y, z = values
        # Near the cone's face y = 0, either way of writing it may be far steeper than the other.
        by_log = x + rel_entr(np.maximum(y, 0), np.maximum(z, 1e-300))
        by_exp = np.where(y > 0, y * np.exp(x / y) - z, np.inf)
        return np.max([np.minimum(by_log, by_exp), -y, -z], axis=0)
    if isinstance(constraint, cp.PowCone3D):
        exponent = np.ravel(constraint.alpha.value)
        bases = np.array([values[0].ravel(), values[1].ravel()])
        return _power_excess(bases, np.array([exponent, 1 - exponent]), values[2].ravel(), 0)
    if isinstance(constraint, cp.PowConeND):
        return _power_excess(values[0], constraint.alpha.value, values[1], constraint.axis)
    numbers = Rewriter(zip(constraint.args, map(cp.Constant, values), strict=True))
    return np.abs(numbers(constraint).residual)


def _power_excess(bases: Array, exponents: Array, z: Array, axis: int) -> Array:
    mean = np.prod(np.maximum(bases, 0) ** exponents, axis=axis)
    return np.asarray(np.maximum(np.abs(z) - mean, -bases.min(axis=axis)))
