"""`compare`: do two answers, such as the primal's and the dual's, describe the same optimum?"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar, overload

from formulations.data import checks
from formulations.errors import InputError, NoOptimumError, NotCertifiedError
from formulations.kernels.standard import Precomputed
from formulations.klda import KLDA
from formulations.program.margin_model import MarginModel
from formulations.program.model_program import ModelProgram
from formulations.program.printing.display import Table, Tabular
from formulations.program.program import Program
from formulations.zero_one import ZeroOneMargin
from solvers.discriminant.solution import DiscriminantSolution
from solvers.linalg.threads import using_threads
from solvers.programs.variant import VariantSolution
from solvers.proof.certificate import Condition, Gap, objectives_apart
from solvers.results.program import ProgramSolution
from solvers.results.solution import MarginSolution, Solution
from solvers.solve import Solver, route_of, solve
from solvers.subject import named

SIDES = "primal", "dual"
S = TypeVar("S", bound=Solution, covariant=True)


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Tabular, Generic[S]):
    """Two solutions and how far they differ. True when both are certified and they agree.

    α and b need not be unique, so `differences` holds the objective and, for a model, w and f.
    `dual` is None if that problem has no optimum. `notes` says what a disagreement points to.
    """

    primal: S
    dual: S | Any  # only a dual of your own can be None
    differences: Mapping[str, Condition]
    names: tuple[str, str] = SIDES
    notes: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        certified = (
            self.dual is not None and self.primal.certificate.ok and self.dual.certificate.ok
        )
        return bool(certified) and all(difference.ok for difference in self.differences.values())

    @property
    def gap(self) -> float:
        """The relative difference of the objectives."""
        return self.differences["objective"].residual

    @property
    def opposed(self) -> bool:
        """Whether one answer is to a primal and the other to a dual. A model's own is to both."""
        forms = [solution.form for solution in (self.primal, self.dual) if solution is not None]
        return "" in forms or len({form in ("dual", "maximise") for form in forms}) == 2

    def __bool__(self) -> bool:
        return self.ok

    def to_frame(self) -> Any:
        """A pandas frame of the two solutions side by side, with one line for each row."""
        import pandas as pd

        if not (isinstance(self.primal, MarginSolution) and isinstance(self.dual, MarginSolution)):
            raise InputError("Only a model's solutions go row by row. Read each side's .values.")
        return pd.concat([self.primal.to_frame(), self.dual.to_frame()], axis=1, keys=self.names)

    def table(self) -> Table:
        def proof(solution: Solution | None) -> str:
            if solution is None:
                return ""
            return f"{solution.solver}, {'certified' if solution.certificate else 'NOT certified'}"

        pair = self.primal, self.dual
        shown: dict[str, Any] = {"objective": [self._objective(solution) for solution in pair]}
        if len(fits := [side for side in pair if isinstance(side, MarginSolution)]) == 2:
            shown["w"] = [f"‖w‖ = {solution.w_norm:.8g}" for solution in fits]
            shown["f"] = [f"b = {solution.b + 0.0:.8g}" for solution in fits]
        rows = [
            (
                name,
                *shown.get(name, ("", "")),
                f"{d.residual:.1e}",
                "ok" if d.ok else f"DIFFERS {d.where}",
            )
            for name, d in self.differences.items()
        ]
        first, second = self.names
        return Table(
            f"The {first} and the {second} {'agree' if self.ok else 'DO NOT agree'}",
            [*rows, ("solver", *map(proof, pair), "", "")],
            header=("", first, second, "difference", "verdict"),
            notes=self.notes,
        )

    def _objective(self, solution: Solution | None) -> float | str:
        """Beside another form, the geometric one is compared by ½‖w‖², and not by its γ."""
        if solution is None:
            return "none"
        as_stated = solution.form != "geometric" or _has_own_program(self.primal, self.dual)
        return solution.objective if as_stated else solution.certificate.objective


@overload
def compare(
    first: MarginModel, second: None = None, *, solver: Solver = ..., tol: float = ...
) -> Comparison[MarginSolution]: ...
@overload
def compare(
    first: KLDA, second: None = None, *, solver: Solver = ..., tol: float = ...
) -> Comparison[DiscriminantSolution]: ...
@overload
def compare(
    first: Any, second: Any = None, *, solver: Solver = ..., tol: float = ...
) -> Comparison[Solution]: ...
def compare(
    first: Any, second: Any = None, *, solver: Solver = "auto", tol: float = 1e-6
) -> Comparison[Solution]:
    """Compare two answers, each a solution, or a Program or `cvxpy.Problem` that is solved here.

    A model alone is its primal against its dual, both through CVXPY. A Program alone is compared
    with its derived dual.
    """
    tol = checks.fraction("tol", tol, one_allowed=False)
    first, second, solved = named(first), named(second), partial(solve, tol=tol)
    if isinstance(first, KLDA) and second is None:
        names = "convex route", "eigen route"
        return _compared(solved(first.primal(), solver), solved(first, "native"), names, tol)
    if isinstance(first, MarginModel | ZeroOneMargin) and second is None:
        dual = first.dual()
        return _compared(solved(first.primal(), solver), solved(dual, solver), SIDES, tol)
    if isinstance(first, Program) and second is None:
        names = SIDES[::-1] if getattr(first, "form", "") == "dual" else SIDES
        dual = first.dual()
        return _compared(solved(_as_stated(first, dual), solver), solved(dual, solver), names, tol)
    if not (isinstance(first, Program | Solution) and isinstance(second, Program | Solution)):
        raise InputError(
            "compare takes one model or one Program, or two that are each a Program, a "
            "cvxpy.Problem or a solution. For a model, give its primal() or its dual()."
        )
    first, second = _as_stated(first, second), _as_stated(second, first)
    if not isinstance(second, Program):
        first = solved(first, solver) if isinstance(first, Program) else first
        return _compared(first, second, ("first", "second"), tol)

    first = solved(first, solver) if isinstance(first, Program) else first
    try:
        second = solved(second, solver)
    except (NoOptimumError, NotCertifiedError) as error:  # which is how a wrong dual may show
        if isinstance(error, NotCertifiedError) and error.solution is not None:
            return _compared(first, error.solution, SIDES, tol)
        return Comparison(
            first, None, {"objective": Condition(math.inf, 2 * tol)}, SIDES, (str(error),)
        )
    opposed = Comparison(first, second, {}).opposed and first.form != "dual"
    return _compared(first, second, SIDES if opposed else ("first", "second"), tol)


def _as_stated(subject: Any, other: Any) -> Any:
    """Beside anybody's Program, KLDA's primal counts by its own optimum, and not by Fisher's J."""
    is_klda = isinstance(subject, ModelProgram) and isinstance(subject.model, KLDA)
    is_own = isinstance(other, Program | ProgramSolution) and not isinstance(other, ModelProgram)
    return Program.of(subject.problem) if is_klda and is_own else subject


def _compared(first: Any, second: Any, names: tuple[str, str], tol: float) -> Comparison[Solution]:
    if _has_own_program(first, second):
        if isinstance(first, DiscriminantSolution) or isinstance(second, DiscriminantSolution):
            raise InputError(
                "A KLDA solution's objective is Fisher's J, and not its primal's value. "
                "Compare the Program itself: model.primal()."
            )
        apart = objectives_apart(first.certificate, second.certificate, tol)
        if "geometric" in (first.form, second.form):  # its certificate is of the usual primal
            apart = Condition(Gap.of(first.objective, second.objective, 0.0, 0.0).gap, 2 * tol)
        notes = () if apart.ok else (_diagnosis(first, second, names, tol),)
        return Comparison(first, second, {"objective": apart}, names, notes)
    related = isinstance(first, type(second)) or isinstance(second, type(first))
    if not (related and first.task == second.task):
        raise InputError("compare takes two solutions of the same kind of model.")
    if not _on_like_data(first, second):
        raise InputError(
            "The two solutions differ in their number of rows or columns. "
            "compare takes solutions on the same data."
        )
    # The general route assumes the least, and a loaded solution has no model to go by.
    leader = max(first, second, key=lambda s: (bool(s.model), isinstance(s, VariantSolution)))
    with using_threads():
        return Comparison(first, second, route_of(leader).differences(first, second, tol), names)


def _has_own_program(*solutions: Any) -> bool:
    """Then only the optimal values can be compared."""
    return any(isinstance(solution, ProgramSolution | None) for solution in solutions)


def _diagnosis(first: Solution, second: Solution, names: tuple[str, str], tol: float) -> str:
    """How far the second optimum is off, and what weak duality says about that."""
    off = second.objective - first.objective
    side = "above" if off > 0 else "below"
    size = f"The {names[1]}'s optimum is {abs(off):.6g} {side} the {names[0]}'s."
    if Gap.of(first.objective, -second.objective, 0.0, 0.0).gap <= 2 * tol:
        return f"{size} They differ only in sign: the dual of a Minimize is a Maximize."
    if names != SIDES:
        return size
    if (off > 0) == (first.form != "maximise"):
        return f"{size} Weak duality forbids that: a constraint is missing, or a term is wrong."
    return f"{size} It is not tight: a constraint is too strict, or a term is wrong."


def _on_like_data(first: Any, second: Any) -> bool:
    """A kernel matrix may stand for X, whose width is then unknown."""
    predictors = first.predictor, second.predictor
    widths = {p.schema.width for p in predictors if not isinstance(p.kernel, Precomputed)}
    return len(first.f) == len(second.f) and len(widths) <= 1
