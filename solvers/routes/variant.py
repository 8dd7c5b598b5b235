"""The route of modified Programs, and of models whose loss is only a CVXPY expression."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from formulations.errors import InputError, NotCertifiedError
from formulations.models.margin import MarginModel
from formulations.programs.model_program import ModelProgram
from formulations.types import Array
from solvers.backends.exchange import fill, variable_values
from solvers.clock import Clock
from solvers.native.engine import Native
from solvers.proof.certificate import Certificate, Condition
from solvers.proof.representer import RepresenterCheck
from solvers.routes.base import Given, Route, Solver, model_of
from solvers.routes.margin import check_span, distance, read_answer
from solvers.search import Search
from solvers.variant_report import VariantSolution
from solvers.variant_solve import VariantSolve

FRESH_MULTIPLIERS = "This judges the variables' values. The multipliers were solved for afresh."


class VariantRoute(Route):
    @staticmethod
    def takes(subject: Any, model: Any) -> bool:
        if isinstance(subject, ModelProgram) and subject.is_variant:
            return True
        has_no_dual = isinstance(model, MarginModel) and model.loss.dual() is None
        return has_no_dual or isinstance(subject, VariantSolution)

    def solve(self, subject: Any, solver: Solver, search: Search, warm_start: Any) -> Any:
        if isinstance(solver, Native):
            raise InputError(
                "solver: the native engine needs the loss's dual term. Give the loss a dual() "
                'method, or use solver="auto".'
            )
        solution = VariantSolve(_program(subject), search).solve(solver)
        if isinstance(subject, ModelProgram):
            fill(subject, solution.values, solution.multipliers, solution.objective)
        return solution

    def check_kkt(self, subject: Any, given: Given, tol: float) -> Certificate:
        program = _program(subject)
        values = _values(subject, program, given)
        if program.variables.keys() - values.keys():
            values = _completed(program, values, tol)
        run = VariantSolve(program, _search(tol))
        _best_solution(run)
        verdicts = (run.certify(values, tol, evidence) for evidence in run.evidence)
        certificate = min(verdicts, key=lambda found: (not found.ok, found.gap + found.rounding))
        return replace(certificate, notes=(*certificate.notes, FRESH_MULTIPLIERS))

    def check_representer(self, subject: Any, given: Given, tol: float) -> RepresenterCheck:
        program, model = _program(subject), model_of(subject)
        if program.form == "dual":
            raise InputError(
                "A dual's w is built from its multipliers, so the representer form cannot fail. "
                "Check a variant of the primal."
            )
        assert program.design is not None
        w = _values(subject, program, given)["w"]
        finite = np.isfinite(w).all()
        size = program.design.features.size
        w = program.design.coefficients(w) if finite else np.full(size, np.nan)
        return check_span(model, w, tol)

    def both_sides(self, model: Any, solve: Callable[..., Any], solver: Any) -> tuple[Any, Any]:
        raise InputError(
            "loss: it is given only as an expression, so there is no dual to compare with. Give "
            "it a dual() method, or compare two solutions, such as two solvers'."
        )

    def differences(self, first: Any, second: Any, tol: float) -> dict[str, Condition]:
        """The objective, and w if the objective is curved along all of it, so that it is unique."""
        model = first.model or second.model
        ours, theirs = first.certificate, second.certificate
        scale = max(_scale(first), _scale(second))
        apart = max(abs(ours.objective - theirs.bound), abs(theirs.objective - ours.bound))
        differences = {"objective": Condition(apart / scale, 2 * tol)}
        curvature = min(getattr(s, "curvature", model.penalty.ridge) for s in (first, second))
        if curvature > 0:
            size = math.sqrt(2 * scale / curvature)
            differences["w"] = Condition(distance(model, first, second) / size, 2 * math.sqrt(tol))
        return differences


def _scale(solution: Any) -> float:
    """What the solution's gap is relative to."""
    return float(max(abs(solution.certificate.objective), getattr(solution, "floor", 0.0))) or 1.0


def _program(subject: Any) -> ModelProgram:
    if isinstance(subject, ModelProgram):
        return subject
    program: ModelProgram = getattr(subject, "program", None) or model_of(subject).primal()
    return program


def _values(subject: Any, program: ModelProgram, given: Given) -> dict[str, Any]:
    """The variables' values that the subject holds, or that were given with it."""
    model, design = program.model, program.design
    assert design is not None
    if isinstance(subject, ModelProgram):
        return variable_values(subject)
    if isinstance(subject, MarginModel):
        answer = read_answer(given, model)
        w, b = answer.w, answer.intercepts["b"]
        if w is None:
            assert answer.beta is not None
            w = _from_multipliers(model, answer.beta, answer.multipliers)
        values = {"w": design.weights(w), "b": b}
    else:
        w = np.r_[subject.beta, subject.extra_beta] if subject.w is None else subject.w
        values = {**subject.values, "w": design.weights(w), "b": subject.b}
    return {name: values[name] for name in program.variables if values.get(name) is not None}


def _from_multipliers(model: MarginModel, beta: Array, prices: Any) -> Array:
    if model.penalty.l1 or prices.keys() != model.limits.keys():
        raise InputError("w is needed: these multipliers alone do not give it.")
    extra = [prices[name][limits.entries] for name, limits in model.limits.items()]
    return model.design().combine(np.concatenate([beta, *extra])) / model.penalty.ridge


def _completed(program: ModelProgram, values: dict[str, Any], tol: float) -> dict[str, Any]:
    """The values, with the best that there are for the variables that were left out."""
    rest = {name: np.zeros(variable.shape) for name, variable in program.variables.items()}
    if not all(np.isfinite(value).all() for value in values.values()):
        return rest | values
    fixed = {f"given {name}": program.variables[name] == value for name, value in values.items()}
    try:
        best = _best_solution(VariantSolve(program.modified(constraints=fixed), _search(tol)))
    except InputError:  # the given values are infeasible, as the checker will say
        return rest | values
    return {**best.values, **values}


def _search(tol: float) -> Search:
    return Search(min(tol / 100, 1e-8), Clock())


def _best_solution(run: VariantSolve) -> VariantSolution:
    try:
        solution = run.solve(None)
    except NotCertifiedError as error:
        if error.solution is None:
            raise
        solution = error.solution
    return solution
