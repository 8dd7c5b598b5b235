"""What a model's solved Program holds beyond its answer: slacks, and the other multipliers.

The family's checker derives these from w, b and β. Here the Program's own are held against them.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from formulations.program.margin_model import MarginModel
from formulations.program.model_program import ModelProgram
from formulations.types import Array, cp
from solvers.family import exchange
from solvers.family.adapters import Adapter
from solvers.family.answer import Answer
from solvers.family.report import check, solution_of
from solvers.proof.certificate import Certificate, Condition
from solvers.proof.duality import Worst

# A slack's price is split between two constraints. Where both bind, only the sum is fixed.
SHARED_PRICES = {"slack": ("margin", "tube"), "slack_hat": ("tube_hat",)}


def slack_condition(program: ModelProgram, adapter: Adapter, certificate: Certificate) -> Condition:
    """Whether a primal holds the slacks that the checker derives from its w and b."""
    own = {name: c for name, c in program.constraints.items() if c.shape == program.f.shape}
    slacks = {variable.id for name, variable in program.variables.items() if name not in ("w", "b")}
    short = [c.residual for c in own.values() if slacks & {x.id for x in c.variables()}]
    worst = Worst.of(
        np.max([np.zeros(adapter.n), *map(np.abs, short)], axis=0) / adapter.settings.unit
    )
    overpaid = abs(program.problem.objective.value - certificate.objective)
    residual = np.max([worst.largest, overpaid / _scale(adapter, certificate)])
    return worst.condition(float(residual), certificate.tol**0.5, int)


def multiplier_condition(
    program: ModelProgram, adapter: Adapter, answer: Answer, certificate: Certificate
) -> Condition:
    """Whether the constraints' multipliers have the signs and values that go with the answer."""
    held, tolerance = exchange.dual_values(program), certificate.tol**0.5
    if "balance" in held:  # which is b, though the gap may have been measured at a better one
        answer = replace(answer, intercepts={**answer.intercepts, "b": float(held["balance"])})
    expected, gap = _expected(program, adapter, answer, certificate.tol)
    residuals = {"balance": gap} if "balance" in held else {}

    is_dual = program.form == "dual"
    sizes = [np.abs(values).max() for values in expected.values()]
    floor = (
        adapter.settings.unit if is_dual else max(sizes, default=0.0) or adapter.problem.beta_unit
    )
    scale = _scale(adapter, certificate)
    scale = abs(program.problem.objective.value) if program.form == "geometric" else scale
    for name, values in held.items():
        constraint, errors = program.constraints[name], [np.zeros(values.shape)]
        if isinstance(constraint, cp.constraints.Inequality):
            errors.append(-values / floor)
            if not is_dual:
                errors.append(np.abs(values * constraint.expr.value) / scale)
        if name in expected and (is_dual or name in (*SHARED_PRICES, "norm")):
            ours, theirs = (_with_shared(adapter.model, duals, name) for duals in (expected, held))
            error = np.abs(theirs - ours) / (np.abs(ours) + floor)
            errors.append(error * _is_fixed(adapter.model, name))
        worst = float(np.nan_to_num(np.max(errors), nan=math.inf))
        residuals[name] = max(worst, residuals.get(name, 0.0))
    failing = tuple(name for name, residual in residuals.items() if residual > tolerance)
    return Condition(max(residuals.values(), default=0.0), tolerance, entries=failing)


def _expected(
    program: ModelProgram, adapter: Adapter, answer: Answer, tol: float
) -> tuple[dict[str, Array], float]:
    """The multipliers that `solve` would write for this answer, and the answer's gap."""
    blank = getattr(adapter.model, program.form)()
    checked = check(adapter, adapter.point(answer), tol)
    if not checked.certificate.gap < math.inf:
        return {}, math.inf
    for name, variable in program.variables.items():
        blank.variables[name].save_value(variable.value)
    exchange.write(blank, adapter, checked, solution_of(adapter, checked))
    return exchange.dual_values(blank), checked.certificate.gap


def _with_shared(model: MarginModel, duals: Mapping[str, Array], name: str) -> Array:
    if name.startswith("absent"):  # a bound may take over any part of its price
        suffix, rows = name.removeprefix("absent"), model.data.weight == 0
        upper, lower = (duals.get(side + suffix, 0 * rows) for side in ("upper", "lower"))
        return np.asarray(duals[name] + (upper - lower)[rows])
    others = [duals[other] for other in SHARED_PRICES.get(name, ()) if other in duals]
    return sum(others, duals[name])


def _is_fixed(model: MarginModel, name: str) -> Array | bool:
    """A row of weight 0 is held at 0, and its bounds are judged with that constraint."""
    if name.removesuffix("_hat") in ("lower", "upper"):
        return np.asarray(model.data.weight > 0)
    return True


def _scale(adapter: Adapter, certificate: Certificate) -> float:
    if certificate.is_zero or certificate.objective == 0:
        return adapter.settings.unit * adapter.problem.beta_unit
    return abs(certificate.objective)
