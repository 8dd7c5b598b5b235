"""What `solve`, the checks and `compare` ask of each kind of problem."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

from formulations.errors import InputError
from formulations.program.model import Model
from formulations.program.model_program import ModelProgram
from formulations.program.parts import is_problem
from formulations.program.program import Program
from solvers.backends.adapters import Backend
from solvers.native.engine import Native
from solvers.proof.certificate import Certificate, Condition
from solvers.proof.representer import RepresenterCheck
from solvers.results.program import ProgramSolution
from solvers.results.solution import Solution
from solvers.search import Search

Solver = Native | Backend | None  # None is "auto"


class Given(NamedTuple):
    """An answer as a check's keyword arguments give it, not yet validated."""

    alpha: Any = None
    alpha_hat: Any = None
    beta: Any = None
    w: Any = None
    b: Any = None
    multipliers: Any = None


class Route(ABC):
    """A subject is a model, a Program or a solution. `given` is empty unless it is a model."""

    sides = ("primal", "dual")  # what `compare(model)` sets against each other

    @staticmethod
    @abstractmethod
    def takes(subject: Any, model: Model) -> bool:
        """Whether the subject, whose model this is, goes this way."""

    @abstractmethod
    def solve(self, subject: Any, solver: Solver, search: Search, warm_start: Any) -> Any:
        """A certified solution of a model or a Program, from `search.result()`."""

    @abstractmethod
    def check_kkt(self, subject: Any, given: Given, tol: float) -> Certificate: ...

    @abstractmethod
    def check_representer(self, subject: Any, given: Given, tol: float) -> RepresenterCheck: ...

    @abstractmethod
    def both_sides(self, model: Any, solve: Callable[..., Any], solver: Any) -> tuple[Any, Any]:
        """The two solutions for `compare(model)`, each from `solve(problem, solver)`."""

    @abstractmethod
    def differences(self, first: Any, second: Any, tol: float) -> dict[str, Condition]:
        """How far two solutions are apart, in "objective" and whatever else is unique."""


def model_of(subject: Any) -> Any:
    """The model behind a subject, at a Program's current parameters. Your own Program has none."""
    if isinstance(subject, Model):
        return subject
    if isinstance(subject, ModelProgram):
        return subject.current_model()
    if isinstance(subject, Program | ProgramSolution):
        return None
    if not isinstance(subject, Solution):
        raise InputError(
            f"Give a model, a Program, a cvxpy.Problem or a solution, not {type(subject).__name__}."
        )
    if subject.model is None:
        raise InputError(
            "A loaded solution has no training data to check against. Read its .certificate, "
            "or pass the model with beta=solution.beta and b=solution.b."
        )
    return subject.model


def named(subject: Any) -> Any:
    """The subject, with a `cvxpy.Problem` as a Program."""
    return Program.of(subject) if is_problem(subject) else subject
