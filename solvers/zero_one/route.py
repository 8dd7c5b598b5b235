"""The route of the 0/1 loss, whose proof is a branch-and-bound bound."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from formulations.errors import InputError
from formulations.program.program import Program
from formulations.zero_one import NO_DUAL
from solvers.backends.adapters import Backend
from solvers.family import exchange
from solvers.family import route as family
from solvers.native.engine import Native
from solvers.proof.certificate import Certificate, Condition, objectives_apart
from solvers.proof.representer import RepresenterCheck
from solvers.results.function import FittedFunction
from solvers.search import Search
from solvers.subject import given_parts, model_of
from solvers.zero_one.solve import ZeroOneSolve

IN_SPAN = "A kernel's w is in the span by construction. To test that, use kernel.explicit()."


def solve(subject: Any, solver: Native | Backend | None, search: Search, warm_start: Any) -> Any:
    if solver is not None:
        raise InputError(
            f"solver: {solver.name} takes only convex problems, and the 0/1 loss is a "
            'mixed-integer one. Use solver="auto", which is SCIP.'
        )
    model = model_of(subject)
    solution = ZeroOneSolve(model, search).run()
    if isinstance(subject, Program):
        w = model.points.T @ solution.beta[model.rows] if solution.w is None else solution.w
        values = {"w": w, "b": solution.b, "z": solution.slack[model.rows] > 0}
        exchange.fill(subject, values, {}, solution.objective)
        f = FittedFunction(
            **vars(solution.predictor), beta=solution.beta, values=solution.f, norm=solution.w_norm
        )
        return exchange.with_contents(solution, subject, {"f": f})
    return solution


def check_kkt(subject: Any, given: Mapping[str, Any], tol: float) -> Certificate:
    raise InputError(NO_DUAL)


def check_representer(subject: Any, given: Mapping[str, Any], tol: float) -> RepresenterCheck:
    """The theorem holds for any loss, so the answer is judged as a hard margin's would be."""
    model = model_of(subject)
    if isinstance(subject, Program):
        raise InputError("Pass the solution that mk.solve returned, not the 0/1 Program.")
    if subject is not model:
        given = given_parts(beta=subject.beta, w=subject.w, b=subject.b)
    check = family.check_representer(model.hard_margin(), given, tol)
    return check if model.has_explicit_features else replace(check, notes=(IN_SPAN,))


def differences(first: Any, second: Any, tol: float) -> dict[str, Condition]:
    """Different choices of rows can tie, so only the objective is unique."""
    return {"objective": objectives_apart(first.certificate, second.certificate, tol)}
