"""`solve`: the one way in, and the one dispatch on the kind of problem."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Protocol, overload

from formulations.data import checks
from formulations.errors import InputError
from formulations.klda import KLDA
from formulations.program.margin_model import MarginModel
from formulations.program.model import Model
from formulations.program.model_program import ModelProgram
from formulations.program.program import Program
from formulations.types import cp
from formulations.zero_one import ZeroOneMargin
from solvers.backends.adapters import ECOS, OSQP, Backend, Clarabel
from solvers.clock import Clock
from solvers.cluster import route as cluster
from solvers.discriminant import route as discriminant
from solvers.discriminant.solution import DiscriminantSolution
from solvers.family import route as family
from solvers.linalg.threads import using_threads
from solvers.native.engine import Native
from solvers.programs import route as programs
from solvers.programs.variant import DualVariantSolution, VariantSolution
from solvers.proof.certificate import Certificate, Condition
from solvers.proof.representer import RepresenterCheck
from solvers.results.solution import MarginSolution, Solution
from solvers.search import Search
from solvers.subject import model_of, named
from solvers.zero_one import route as zero_one
from solvers.zero_one.solve import ZeroOneSolution

Solver = str | Native | Backend
SOLVERS: dict[str, Any] = {
    "auto": lambda: None,
    "native": Native,
    "osqp": OSQP,
    "ecos": ECOS,
    "clarabel": Clarabel,
}


def as_solver(solver: Any) -> Native | Backend | None:
    """The solver that the user named, or None for "auto"."""
    chosen: Native | Backend | None = (
        solver
        if isinstance(solver, Native | Backend)
        else checks.choice("solver", solver, SOLVERS)()
    )
    return chosen


@overload
def solve(
    problem: MarginModel,
    solver: Solver = ...,
    tol: float = ...,
    time_limit: float | None = ...,
    warm_start: Solution | None = ...,
    progress: bool | str = ...,
) -> MarginSolution: ...
@overload
def solve(
    problem: KLDA,
    solver: Solver = ...,
    tol: float = ...,
    time_limit: float | None = ...,
    warm_start: Solution | None = ...,
    progress: bool | str = ...,
) -> DiscriminantSolution: ...
@overload
def solve(
    problem: ZeroOneMargin,
    solver: Solver = ...,
    tol: float = ...,
    time_limit: float | None = ...,
    warm_start: Solution | None = ...,
    progress: bool | str = ...,
) -> ZeroOneSolution: ...
@overload
def solve(
    problem: ModelProgram,
    solver: Solver = ...,
    tol: float = ...,
    time_limit: float | None = ...,
    warm_start: Solution | None = ...,
    progress: bool | str = ...,
) -> MarginSolution | DiscriminantSolution | DualVariantSolution: ...
@overload
def solve(
    problem: Model | Program | cp.Problem,
    solver: Solver = ...,
    tol: float = ...,
    time_limit: float | None = ...,
    warm_start: Solution | None = ...,
    progress: bool | str = ...,
) -> Solution: ...
def solve(
    problem: Model | Program | cp.Problem,
    solver: Solver = "auto",
    tol: float = 1e-6,
    time_limit: float | None = None,
    warm_start: Solution | None = None,
    progress: bool | str = "auto",
) -> Solution:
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


class Route(Protocol):
    """How one kind of problem is solved, checked and compared. Each is a module, `route.py`.

    A subject is a model, a Program or a solution. `given` is empty unless it is a model.
    """

    def solve(
        self, subject: Any, solver: Native | Backend | None, search: Search, warm_start: Any
    ) -> Solution:
        """A certified solution. A `solver` of None is "auto"."""

    def check_kkt(self, subject: Any, given: Mapping[str, Any], tol: float) -> Certificate: ...

    def check_representer(
        self, subject: Any, given: Mapping[str, Any], tol: float
    ) -> RepresenterCheck: ...

    def differences(self, first: Any, second: Any, tol: float) -> dict[str, Condition]:
        """How far two solutions are apart, in "objective" and whatever else is unique."""


def route_of(subject: Any) -> Route:
    model = model_of(subject)
    if model is None:
        return programs
    if model.is_distributed:
        return cluster
    if isinstance(model, KLDA):
        return discriminant
    if isinstance(model, ZeroOneMargin):
        return zero_one
    if not isinstance(model, MarginModel):
        raise InputError(f"{type(model).__name__} is not one of marginkit's models.")
    is_modified = isinstance(subject, ModelProgram) and subject.is_variant
    if is_modified or isinstance(subject, VariantSolution) or model.loss.dual() is None:
        return programs
    return family
