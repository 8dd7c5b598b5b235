"""What the public calls take: a model, a Program, a `cvxpy.Problem` or a solution."""

from __future__ import annotations

from typing import Any

from formulations.errors import InputError
from formulations.program.model import Model
from formulations.program.model_program import ModelProgram
from formulations.program.parts import is_problem
from formulations.program.program import Program
from solvers.results.program import ProgramSolution
from solvers.results.solution import Solution

ANSWER_PARTS = "alpha", "alpha_hat", "beta", "w", "b", "multipliers"  # as the checks take them


def given_parts(**parts: Any) -> dict[str, Any]:
    """Those parts of an answer that were given."""
    return {name: part for name, part in parts.items() if part is not None}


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
