"""The route of anybody's Program, of variants, and of models whose loss is only an expression."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from formulations.errors import InputError
from formulations.program.function import Function
from formulations.program.margin_model import MarginModel
from formulations.program.program import Program
from formulations.types import Array
from solvers.backends.adapters import Backend
from solvers.family import exchange
from solvers.family.answer import Answer
from solvers.family.route import distance
from solvers.linalg.embedding import design_of, features_of
from solvers.native.engine import Native
from solvers.programs.checks import check_program
from solvers.programs.solve import ProgramSolve
from solvers.programs.variant import VariantSolution
from solvers.proof.certificate import Certificate, Condition, objectives_apart
from solvers.proof.representer import RepresenterCheck, measure_representer
from solvers.results.program import ProgramSolution
from solvers.results.solution import MarginSolution
from solvers.search import Search


def solve(subject: Any, solver: Native | Backend | None, search: Search, warm_start: Any) -> Any:
    if isinstance(solver, Native):
        raise InputError(
            "loss: it is only an expression, and the native engine needs its dual term. Give the "
            'loss a dual() method, or leave it to CVXPY: use solver="auto", without the native '
            "engine's settings (an estimator's max_iter and cache_size)."
        )
    solution = ProgramSolve(_program(subject), search).solve(solver)
    if isinstance(subject, Program):
        exchange.fill(subject, solution.values, solution.multipliers, solution.objective)
    return solution


def check_kkt(subject: Any, given: Mapping[str, Any], tol: float) -> Certificate:
    program = _program(subject)
    multipliers = getattr(subject, "multipliers", {})
    if isinstance(subject, Program):
        multipliers = {name: c.dual_value for name, c in program.constraints.items()}
    elif not hasattr(subject, "program"):
        multipliers = {}
    return check_program(program, _values(subject, program, given), multipliers, tol)


def check_representer(subject: Any, given: Mapping[str, Any], tol: float) -> RepresenterCheck:
    program = _program(subject)
    if not program.functions:
        raise InputError(
            "This problem has no Function, so it has no w whose form could fail: a dual's is "
            "built from its multipliers. Check a primal that is written with mk.Function."
        )
    values = _values(subject, program, given)
    by_id: dict[int, Any] = {
        variable.id: values.get(name) for name, variable in program.variables.items()
    }
    checks = (
        _in_span(program, f, w, tol)
        for f in program.functions.values()
        for w in np.reshape(by_id[f.w.id], (f.w.shape[0], -1)).T
    )
    return max(checks, key=lambda check: (not check.ok, check.residual))


def differences(first: Any, second: Any, tol: float) -> dict[str, Condition]:
    """The objective, and w if the objective is curved along all of it, so that it is unique."""
    differences = {"objective": objectives_apart(first.certificate, second.certificate, tol)}
    if not (isinstance(first, MarginSolution) and isinstance(second, MarginSolution)):
        return differences
    model, scale = first.model or second.model, max(abs(first.objective), abs(second.objective))
    curvature = min(getattr(s, "curvature", model.penalty.ridge) for s in (first, second))
    if curvature > 0 and not (first.certificate.is_zero and second.certificate.is_zero):
        size = math.sqrt(2 * scale / curvature)
        differences["w"] = Condition(distance(model, first, second) / size, 2 * math.sqrt(tol))
    return differences


def _program(subject: Any) -> Program:
    program = subject if isinstance(subject, Program) else getattr(subject, "program", None)
    if program is not None:
        return program
    if isinstance(subject, ProgramSolution) or (
        isinstance(subject, VariantSolution) and subject.model is None
    ):
        raise InputError(
            "A loaded solution has no problem to check against. Read its .certificate, or put its "
            ".values in the problem's variables and check the problem."
        )
    primal: Program = getattr(subject, "model", subject).primal()
    return primal


def _values(subject: Any, program: Program, given: Mapping[str, Any]) -> dict[str, Any]:
    """The variables' values that the subject holds, or that were given with it."""
    if isinstance(subject, Program):
        return exchange.variable_values(subject)
    if isinstance(subject, ProgramSolution) or "f" not in program.functions:
        return dict(subject.values)
    K = program.functions["f"].kernel_matrix
    if isinstance(subject, MarginModel):
        answer = Answer.read(given, subject)
        w = _from_multipliers(subject, answer) if answer.w is None else answer.w
        values = {"w": K.weights(w), "b": answer.intercepts["b"]}
    else:
        w = np.r_[subject.beta, subject.extra_beta] if subject.w is None else subject.w
        values = {**subject.values, "w": K.weights(w), "b": subject.b}
    return {name: values[name] for name in program.variables if values.get(name) is not None}


def _from_multipliers(model: MarginModel, answer: Answer) -> Array:
    if model.penalty.l1 or answer.multipliers.keys() != model.limits.keys():
        raise InputError("w is needed: these multipliers alone do not give it.")
    return design_of(model).combine(answer.with_prices(model)) / model.penalty.ridge


def _in_span(program: Program, f: Function, w: Array, tol: float) -> RepresenterCheck:
    K, present = f.kernel_matrix, np.ones(f.kernel_matrix.n, dtype=bool)
    present[: K.data.n] = K.data.weight > 0
    w = K.coefficients(w.copy()) if np.isfinite(w).all() else np.full(K.embedding.size, np.nan)
    return measure_representer(features_of(K), np.flatnonzero(present), w, None, 1e-300, tol)
