"""The solution of a model's own Program, modified or with an expression for a loss, in its terms.

Nothing is read from a name that the user chose: only from the parts that the model built, and that
the variant left alone.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from formulations.program.model_program import ModelProgram
from formulations.program.program import Program
from formulations.types import Array
from solvers.family import exchange
from solvers.family.adapters import adapt
from solvers.family.answer import Answer
from solvers.family.report import assemble, boundary_tolerance
from solvers.linalg.embedding import design_of
from solvers.results.program import ProgramSolution
from solvers.results.solution import MarginSolution, Solution


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class VariantSolution(MarginSolution):
    """`values`, `multipliers`, `functions` and `program` are as on any Program's solution.

    The slacks, their multipliers and the roles are None unless the model's own margin or tube still
    stands. `curvature` is the objective's least along w.
    """

    program: Program | None = None
    curvature: float = 0.0

    def summary(self) -> list[tuple[str, Any]]:
        lines: dict[str, Any] = {}
        for name, value in super().summary():
            lines.setdefault(name, value)  # `values` has w and b too
        return [(name, value) for name, value in lines.items() if not isinstance(value, tuple)]


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class DualVariantSolution(ProgramSolution):
    """A modified dual that no longer gives a model. `notes` says why."""

    alpha: Array | None = None
    alpha_hat: Array | None = None


def in_model_terms(
    program: ModelProgram, found: ProgramSolution, prices: Mapping[str, Array], curvature: float
) -> Solution:
    """`prices` has the multipliers of each function's values."""
    kind = "A variant of " * program.is_variant
    found = replace(found, title=f"{kind}{program.model.title()}, {program.form}")
    if program.form == "dual":
        return _of_dual(program, found)
    function = next(
        (k for k, f in program.functions.items() if f.w is program.inherited["w"]), None
    )
    if function is None:
        return found
    model, n, fitted = program.model, program.model.data.n, found.functions[function]
    stands = program.form == "primal" and all(program.intact.values())
    stands &= program.objective_intact or bool(program.intact)
    own = {name: found.multipliers[name] for name, kept in program.intact.items() if kept}
    beta = exchange.row_multipliers(model, own) if stands else None
    beta = prices[function][:n] if beta is None else beta
    levels = {k: v for k, v in found.values.items() if stands and k in program.inherited}
    w: Any = fitted.beta if fitted.w is None else fitted.w
    answer = Answer(w, beta, {**levels, "b": fitted.b})

    parts = _described(program, found, answer, fitted.values[:n], fitted.norm, stands)
    parts["support"] = np.union1d(parts["support"], np.flatnonzero(prices[function][:n]))
    if stands:
        parts |= {"mu": own.get("slack"), "mu_hat": own.get("slack_hat")}
    if program.is_variant and fitted.w is not None:
        parts["beta"] = fitted.beta if fitted.beta is None or len(fitted.beta) == n else None
    parts["multipliers"] = {**found.multipliers, **exchange.signed_prices(model, own)}
    return VariantSolution(**parts, curvature=curvature)


def _of_dual(program: ModelProgram, found: ProgramSolution) -> Solution:
    """f comes from the variables, and b from a multiplier, only while they mean what they did."""
    model = program.model
    changed = [] if program.objective_intact else ["objective"]
    changed += [f'"{k}"' for k in ("balance", "stationarity") if not program.intact.get(k, True)]
    if changed:
        note = (
            f"This dual's {' and '.join(changed)} is no longer its model's, so its variables and "
            "multipliers need not give w and b. Read .values, or modify the primal."
        )
        parts = _fields(replace(found, notes=(note,)))
        for name in ("alpha", "alpha_hat"):
            if program.variables.get(name) is program.inherited.get(name):
                parts[name] = found.values.get(name)
        return DualVariantSolution(**parts)

    features, n = design_of(model), model.data.n
    own = {name: found.multipliers[name] for name, kept in program.intact.items() if kept}
    answer = exchange.answer_of(
        program, model, {k: found.values[k] for k in program.inherited}, own
    )
    w = answer.w
    if w is None:
        combination = features.combine(answer.with_prices(model))
        shrinking = found.values["lambda"] if model.penalty.l1 else 0.0
        w = (combination + shrinking) / model.penalty.ridge
    b = own.get("balance", 0.0)
    f, norm = features.values(w)[:n] + b, features.norm(w)
    parts = _described(program, found, Answer(w, answer.beta, {"b": b}), f, norm, False)
    parts["multipliers"] = {**found.multipliers, **answer.multipliers}
    return VariantSolution(**parts)


def _described(
    program: ModelProgram,
    found: ProgramSolution,
    answer: Answer,
    f: Array,
    w_norm: float,
    stands: bool,
) -> dict[str, Any]:
    """The fields of the solution. `stands` says whether the model's own margin or tube does."""
    model, certificate, width = program.model, found.certificate, 0.0
    if model.task == "unlabelled":
        assert answer.w is not None
        noise = design_of(model).rounding(answer.w)[: len(f)] + np.spacing(
            abs(answer.intercepts["b"])
        )
        # Another margin gives α another range, so then only rounding is sure to be the boundary.
        exact = stands or (program.form == "dual" and all(program.intact.values()))
        width = float(noise.max())
        if exact:
            width = boundary_tolerance(model, certificate, answer, f, w_norm, noise)
    parts = _fields(
        assemble(adapt(model), certificate, answer, f, w_norm, boundary_tolerance=width)
    )
    if not stands:
        parts |= dict.fromkeys(("slack", "slack_hat", "mu", "mu_hat", "role_numbers"))
    shared = "title", "form", "values", "functions", "program"
    return parts | {name: getattr(found, name) for name in shared}


def _fields(solution: Solution) -> dict[str, Any]:
    return {part.name: getattr(solution, part.name) for part in fields(solution)}
