"""The check of a Program's values and multipliers, whoever found them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from formulations.errors import NoOptimumError, NotCertifiedError
from formulations.program.program import Program
from formulations.program.rewriting import Rewriter
from formulations.types import cp
from solvers.clock import Clock
from solvers.programs.solve import ProgramSolve
from solvers.proof.certificate import Certificate, Condition
from solvers.proof.evaluation import dense
from solvers.proof.general import Evidence
from solvers.search import Search, best_found, rank, reference_tol

FRESH = "The bound comes from multipliers that were solved for afresh."


def check_program(
    program: Program, values: Mapping[str, Any], multipliers: Mapping[str, Any], tol: float
) -> Certificate:
    """Variables that are left out take their best values. Any multipliers given are judged too."""
    if program.variables.keys() - values.keys():
        values = _completed(program, values, tol)
    run = _run(program, tol)
    ours = _best(run)
    verdicts = (run.checker.certify(values, evidence, tol) for evidence in run.evidence)
    certificate, _, evidence, _ = min(verdicts, key=lambda found: rank(found.certificate))
    conditions = dict(certificate.conditions)
    if given := _linear_multipliers(run.program, multipliers):
        conditions["multipliers"] = _judged(run.program, given, ours, evidence, tol)
    return replace(certificate, conditions=conditions, notes=(*certificate.notes, FRESH))


def _run(program: Program, tol: float) -> ProgramSolve:
    return ProgramSolve(program, Search(reference_tol(tol), Clock()))


def _best(run: ProgramSolve) -> Any:
    return best_found(lambda: run.solve(None))[0]


def _completed(program: Program, values: Mapping[str, Any], tol: float) -> dict[str, Any]:
    rest = {name: np.zeros(variable.shape) for name, variable in program.variables.items()}
    if not all(np.isfinite(value).all() for value in values.values()):
        return rest | dict(values)
    fixing = Rewriter((program.variables[k], cp.Constant(value)) for k, value in values.items())
    plain = program.rewritten(fixing).problem
    left = {name: v for name, v in program.variables.items() if name not in values}
    unknown = [constraint for constraint in plain.constraints if constraint.variables()]
    try:
        best = _best(_run(Program(plain.objective, unknown, variables=left), tol))
    except (NoOptimumError, NotCertifiedError):  # the checker will say what is wrong with them
        return rest | dict(values)
    return {**best.values, **values}


def _linear_multipliers(program: Program, multipliers: Mapping[str, Any]) -> dict[str, Any]:
    kinds = cp.constraints.Inequality | cp.constraints.Equality
    return {
        name: np.reshape(dense(multipliers[name]), constraint.shape)
        for name, constraint in program.constraints.items()
        if isinstance(constraint, kinds) and multipliers.get(name) is not None
    }


def _judged(
    program: Program, given: Mapping[str, Any], ours: Any, evidence: Evidence, tol: float
) -> Condition:
    """Whether these are optimal multipliers too, since those need not be unique.

    They are if no step from the optimum lowers their Lagrangian below the optimal value. A step
    is charged the square of its length, or the least error in them would lower it without end.
    """
    root, scale = math.sqrt(tol), abs(ours.objective)
    sizes = {k: np.abs(dense(evidence.constraint_sizes[program.constraints[k].id])) for k in given}
    moves = {
        k: np.abs(given[k] - ours.multipliers[k]).ravel("F") @ sizes[k].ravel("F") for k in given
    }
    worst = max(moves, key=lambda name: np.nan_to_num(moves[name], nan=np.inf))
    scale = scale or float(
        sum(np.sum(np.abs(ours.multipliers[k])) * sizes[k].mean() for k in given)
    )
    scale = scale or 1.0
    if not (apart := sum(moves.values()) / scale) > root:
        return Condition(float(apart), root, entries=(worst,))

    objective = program.problem.objective.expr * (1 if program.sense == "minimise" else -1)
    optimum, negative = ours.objective * (1 if program.sense == "minimise" else -1), 0.0
    for name, price in given.items():
        if isinstance(program.constraints[name], cp.constraints.Inequality):
            negative += np.maximum(-price, 0).ravel("F") @ sizes[name].ravel("F")
            price = np.maximum(price, 0)
        objective += cp.sum(cp.multiply(price, program.constraints[name].expr))
    for name, variable in program.variables.items():
        length = np.abs(dense(evidence.variable_sizes[variable.id])) + np.abs(ours.values[name])
        step = cp.multiply(1 / np.where(length > 0, length, 1), variable - ours.values[name])
        objective += scale * cp.sum_squares(step) / 2
    others = [constraint for name, constraint in program.constraints.items() if name not in given]
    try:
        least = _best(_run(Program(cp.Minimize(objective), others), tol)).objective
    except (ValueError, NotCertifiedError):
        return Condition(math.inf, root, entries=(worst,))
    residual = max(math.sqrt(max(optimum - least, 0) / scale), negative / scale)
    return Condition(residual, root, entries=(worst,))
