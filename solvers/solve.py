"""`solve`: the one way in."""

from __future__ import annotations

from typing import Any

from formulations.data import checks
from formulations.errors import InputError
from formulations.program.model import Model
from formulations.program.program import Program
from formulations.types import cp
from solvers.backends.adapters import ECOS, OSQP, Backend, Clarabel
from solvers.clock import Clock
from solvers.linalg.threads import using_threads
from solvers.native.engine import Native
from solvers.routes.base import named
from solvers.routes.choice import route_of
from solvers.search import Search

SOLVERS: dict[str, Any] = {
    "auto": lambda: None,
    "native": Native,
    "osqp": OSQP,
    "ecos": ECOS,
    "clarabel": Clarabel,
}


def as_solver(solver: Any) -> Native | Backend | None:
    """The solver that the user named, or None for "auto"."""
    named: Native | Backend | None = (
        solver
        if isinstance(solver, Native | Backend)
        else checks.choice("solver", solver, SOLVERS)()
    )
    return named


def solve(
    problem: Model | Program | cp.Problem,
    solver: str | Native | Backend = "auto",
    tol: float = 1e-6,
    time_limit: float | None = None,
    warm_start: Any = None,
    progress: bool | str = "auto",
) -> Any:
    """Solve a model, a Program or a `cvxpy.Problem`. Returns a certified solution, or raises.

    A model goes to the native engine where that applies. A Program always goes through CVXPY, at
    its parameters' current values, and has its variables filled in. A solver that is named is
    never swapped for another. `tol` bounds the relative duality gap, and `time_limit` is in
    seconds. `warm_start` is a solution on the same rows, for the native engine to start from.
    """
    chosen, tol = as_solver(solver), checks.fraction("tol", tol, one_allowed=False)
    if not isinstance(problem := named(problem), Model | Program):
        raise InputError(
            f"solve takes a model, a Program or a cvxpy.Problem, not {type(problem).__name__}."
        )
    if isinstance(problem, Program) and isinstance(chosen, Native):
        raise InputError(
            "solver: a Program goes through CVXPY. For the native engine, use mk.solve(model)."
        )
    n_jobs = chosen.n_jobs if isinstance(chosen, Native) else None
    with Clock(time_limit, progress) as clock, using_threads(n_jobs):
        return route_of(problem).solve(problem, chosen, Search(tol, clock), warm_start)
