"""The route of the family: every model with a loss, a penalty and linear constraints."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from formulations.errors import InputError, NotCertifiedError
from formulations.kernels.standard import Polynomial
from formulations.program.margin_model import MarginModel
from formulations.program.model_program import ModelProgram
from formulations.types import Array
from solvers.backends.adapters import Backend
from solvers.clock import Clock
from solvers.family import exchange
from solvers.family.adapters import Adapter, adapt
from solvers.family.answer import Answer, signed
from solvers.family.problem import L1_ROWS, Problem
from solvers.family.program_conditions import multiplier_condition, slack_condition
from solvers.family.report import check, solution_of
from solvers.family.solve import MarginSolve
from solvers.linalg.embedding import design_of
from solvers.native.engine import Native
from solvers.proof.certificate import Certificate, Condition, objectives_apart
from solvers.proof.duality import CENTRE_BEYOND
from solvers.proof.feasible import SUM_NOISE
from solvers.proof.representer import RepresenterCheck, measure_representer
from solvers.results.solution import MarginSolution
from solvers.search import Search, best_found, reference_tol
from solvers.subject import model_of

TINY = 1e-300


def solve(subject: Any, solver: Native | Backend | None, search: Search, warm_start: Any) -> Any:
    model = model_of(subject)
    run = MarginSolve(adapt(model), search)
    if isinstance(subject, ModelProgram):
        assert not isinstance(solver, Native)
        return run.solve_program(subject, solver)
    try:
        return run.solve_model(solver, warm_start)
    except NotCertifiedError as error:
        if model.penalty.ridge or not isinstance(model.kernel, Polynomial):
            raise
        # With no penalty the optimum may need a direction that K holds below its rounding.
        with contextlib.suppress(InputError, NotCertifiedError):
            explicit = model.replace(kernel=model.fitted_kernel.explicit())
            return solve(explicit, solver, Search(search.tol, search.clock), None)
        raise error


def check_kkt(subject: Any, given: Mapping[str, Any], tol: float) -> Certificate:
    model = model_of(subject)
    for reading in _readings(subject, model, given):
        adapter, answer = _completed(model, reading, tol)
        certificate = check(adapter, adapter.point(answer), tol).certificate
        if not certificate.ok:
            break
    if not isinstance(subject, ModelProgram):
        return certificate
    conditions = dict(certificate.conditions)
    if subject.variables.keys() & {"xi", "z"}:
        conditions["slacks"] = slack_condition(subject, adapter, certificate)
    if certificate.ok:  # other multipliers can only be derived from a right answer
        conditions["multipliers"] = multiplier_condition(subject, adapt(model), answer, certificate)
    return replace(certificate, conditions=conditions)


def check_representer(subject: Any, given: Mapping[str, Any], tol: float) -> RepresenterCheck:
    model = model_of(subject)
    if not (model.penalty.ridge or model.penalty.l1):
        raise InputError(
            "The representer theorem does not apply to the perceptron programme: it has no "
            "penalty on w, so any part of w outside the data's span is optimal too."
        )
    answer = _answer(subject, model, given)
    if answer.w is not None and (answer.beta is None or model.penalty.l1):
        return check_span(model, answer.w, tol)
    adapter, answer = _completed(model, answer, tol)
    problem, point = adapter.problem, adapter.point(answer)
    return _measure(problem, point.w, None if model.penalty.l1 else point.beta, tol)


def differences(first: Any, second: Any, tol: float) -> dict[str, Condition]:
    """What two answers within `tol` of one optimum must share, with ‖w − w*‖² ≤ 2(P − D)."""
    model = first.model or second.model
    problem = adapt(model).problem
    ours, theirs = first.certificate, second.certificate
    differences = {"objective": objectives_apart(ours, theirs, tol)}
    scale = max(abs(ours.objective), abs(theirs.objective))
    if not problem.ridge or scale == 0 or (ours.is_zero and theirs.is_zero):
        return differences  # w is not unique, or both were shown to be 0

    size, root = math.sqrt(2 * scale / problem.ridge), math.sqrt(tol)
    differences["w"] = Condition(distance(model, first, second) / size, 2 * root)
    present = model.data.weight > 0
    change = (first.f - second.f) * present
    if model.intercept:
        freedom = max(high - low for low, high in (first.b_interval, second.b_interval))
        change -= np.clip(change[present].mean(), -freedom, freedom) * present
    centred, _ = problem.centred()
    reach = size * centred.rows.features.diagonal[: model.data.n][present].max() ** 0.5
    worst = int(np.abs(change).argmax())
    typical = min(problem.unit, np.abs(first.f[present]).max())
    residual = abs(change[worst]) / (typical + 2 * reach + TINY)
    differences["f"] = Condition(float(residual), 2 * root, (worst,))
    return differences


def judged(model: MarginModel, given: Mapping[str, Any], tol: float) -> MarginSolution:
    """Anybody's answer as a solution, whose certificate may well fail."""
    adapter, answer = _completed(model, Answer.read(given, model), tol)
    solution = solution_of(adapter, check(adapter, adapter.point(answer), tol))
    return replace(solution, solver="the caller")


def distance(model: MarginModel, first: Any, second: Any) -> float:
    """‖w₁ − w₂‖ in feature space."""
    if first.w is not None and second.w is not None and first.w.shape == second.w.shape:
        return float(np.linalg.norm(first.w - second.w))

    features = design_of(model)
    change = np.zeros(features.n)
    for sign, solution in ((1, first), (-1, second)):
        coefficients = np.r_[solution.beta, solution.extra_beta][: features.n]
        change[: len(coefficients)] += sign * coefficients
    return math.sqrt(features.squared_norm(features.combine(change)))


def check_span(model: MarginModel, w: Array, tol: float) -> RepresenterCheck:
    """Whether w, as `design_of(model)` holds it, is a combination of the rows."""
    features = design_of(model)
    present = np.r_[model.data.weight, np.ones(features.n - model.data.n)] > 0
    return measure_representer(features, np.flatnonzero(present), w, None, TINY, tol)


def _measure(problem: Problem, w: Array, beta: Array | None, tol: float) -> RepresenterCheck:
    features, present = problem.rows.features, problem.rows.terms.weight > 0
    present[problem.sections.get(L1_ROWS, slice(0))] = False
    floor = TINY
    if beta is not None:  # the rounding of Φᵀβ is allowed for, which matters where w is near 0
        features = problem.centred(CENTRE_BEYOND)[0].rows.features
        size = float(np.abs(beta) @ np.sqrt(np.abs(features.diagonal)))
        noise = SUM_NOISE**0.5 if problem.has_kernel and not w.any() else SUM_NOISE
        floor += noise * size / math.sqrt(tol)
    return measure_representer(features, np.flatnonzero(present), w, beta, floor, tol)


def _answer(subject: Any, model: MarginModel, given: Mapping[str, Any]) -> Answer:
    if isinstance(subject, MarginModel):
        return Answer.read(given, model)
    return (
        exchange.read(subject, model)
        if isinstance(subject, ModelProgram)
        else Answer.of(subject, model)
    )


def _readings(subject: Any, model: MarginModel, given: Mapping[str, Any]) -> Iterator[Answer]:
    """The subject's answer. A solution holds α and β, and if they disagree, both are judged."""
    yield (answer := _answer(subject, model, given))
    if isinstance(subject, MarginSolution) and isinstance(subject.beta, np.ndarray):
        implied = signed(subject, model)
        if model.penalty.ridge and not np.array_equal(implied, subject.beta):
            yield replace(answer, beta=subject.beta if model.has_explicit_features else implied)


def _completed(model: MarginModel, answer: Answer, tol: float) -> tuple[Adapter, Answer]:
    """The answer, with any missing multipliers from a solve of our own, and its adapter."""
    adapter = adapt(model, split=answer.alphas is not None)
    lacks_intercepts = adapter.lacks_intercepts(answer)
    if lacks_intercepts or answer.beta is None or answer.multipliers.keys() != model.limits.keys():
        ours = Answer.of(_reference(model, tol), model)
        beta = ours.beta if answer.beta is None else answer.beta
        answer = replace(answer, beta=beta, multipliers={**ours.multipliers, **answer.multipliers})
        if lacks_intercepts:
            known = {name: v for name, v in answer.intercepts.items() if v is not None}
            answer = replace(answer, intercepts={**ours.intercepts, **known})
    return adapter, replace(answer, alphas=adapter.alphas(answer))


def _reference(model: MarginModel, tol: float) -> MarginSolution:
    run = MarginSolve(adapt(model), Search(reference_tol(tol), Clock()))
    return best_found(partial(run.solve_model, None, None))[0]
