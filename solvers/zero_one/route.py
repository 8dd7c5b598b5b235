"""The route of the 0/1 loss, whose proof is a branch-and-bound bound."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from formulations.errors import InputError
from formulations.program.program import Program
from formulations.zero_one import NO_DUAL, ZeroOneMargin
from solvers.family import exchange
from solvers.family.route import MarginRoute
from solvers.proof.certificate import Certificate, Condition, objectives_apart
from solvers.proof.representer import RepresenterCheck
from solvers.routes.base import Given, Route, Solver, model_of
from solvers.search import Search
from solvers.zero_one.solve import ZeroOneSolve

IN_SPAN = "A kernel's w is in the span by construction. To test that, use kernel.explicit()."


class ZeroOneRoute(Route):
    @staticmethod
    def takes(subject: Any, model: Any) -> bool:
        return isinstance(model, ZeroOneMargin)

    def solve(self, subject: Any, solver: Solver, search: Search, warm_start: Any) -> Any:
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
        return solution

    def check_kkt(self, subject: Any, given: Given, tol: float) -> Certificate:
        raise InputError(NO_DUAL)

    def check_representer(self, subject: Any, given: Given, tol: float) -> RepresenterCheck:
        """The theorem holds for any loss, so the answer is judged as a hard margin's would be."""
        model = model_of(subject)
        if isinstance(subject, Program):
            raise InputError("Pass the solution that mk.solve returned, not the 0/1 Program.")
        if subject is not model:
            given = Given(beta=subject.beta, w=subject.w, b=subject.b)
        check = MarginRoute().check_representer(model.hard_margin(), given, tol)
        return check if model.has_explicit_features else replace(check, notes=(IN_SPAN,))

    def both_sides(self, model: Any, solve: Callable[..., Any], solver: Any) -> tuple[Any, Any]:
        raise InputError(NO_DUAL)

    def differences(self, first: Any, second: Any, tol: float) -> dict[str, Condition]:
        """Different choices of rows can tie, so only the objective is unique."""
        return {"objective": objectives_apart(first.certificate, second.certificate, tol)}
