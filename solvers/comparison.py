"""`compare`: do two solutions, such as the primal's and the dual's, describe the same optimum?"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from formulations import checks
from formulations.compute.threads import using_threads
from formulations.display import Table, Tabular
from formulations.errors import InputError
from formulations.kernels.standard import Precomputed
from formulations.models.base import Model
from solvers.dispatch import solve
from solvers.proof.certificate import Condition
from solvers.routes.choice import route_of
from solvers.solution import MarginSolution, Solution
from solvers.variant_report import VariantSolution


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Tabular):
    """Two solutions and how far they differ. True when both are certified and they agree.

    α and b need not be unique, so `differences` holds the objective, w and f.
    """

    primal: Any
    dual: Any
    differences: Mapping[str, Condition]
    names: tuple[str, str] = ("primal", "dual")

    @property
    def ok(self) -> bool:
        certified = self.primal.certificate.ok and self.dual.certificate.ok
        return bool(certified) and all(difference.ok for difference in self.differences.values())

    @property
    def gap(self) -> float:
        """The relative difference of the objectives."""
        return self.differences["objective"].residual

    def __bool__(self) -> bool:
        return self.ok

    def to_frame(self) -> Any:
        """A pandas frame of the two solutions side by side, with one line for each row."""
        import pandas as pd

        return pd.concat([self.primal.to_frame(), self.dual.to_frame()], axis=1, keys=self.names)

    def table(self) -> Table:
        def proof(solution: Solution) -> str:
            return f"{solution.solver}, {'certified' if solution.certificate else 'NOT certified'}"

        pair = self.primal, self.dual
        shown: dict[str, Any] = {"objective": [_compared_objective(solution) for solution in pair]}
        if all(isinstance(solution, MarginSolution) for solution in pair):
            shown["w"] = [f"‖w‖ = {solution.w_norm:.8g}" for solution in pair]
            shown["f"] = [f"b = {solution.b + 0.0:.8g}" for solution in pair]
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
        )


def _compared_objective(solution: Solution) -> float:
    """P, or a dual's D. The geometric form's own objective is γ, which is not what is compared."""
    certificate = solution.certificate
    return certificate.bound if solution.objective == certificate.bound else certificate.objective


def compare(
    first: Any, second: Any = None, *, solver: Any = "auto", tol: float = 1e-6
) -> Comparison:
    """Compare a model's primal with its dual, both solved through CVXPY, or two solutions."""
    tol = checks.fraction("tol", tol, one_allowed=False)
    if isinstance(first, Model) and second is None:
        route = route_of(first)
        names, (first, second) = (
            route.sides,
            route.both_sides(first, partial(solve, tol=tol), solver),
        )
    elif not _alike(first, second):
        raise InputError(
            "compare takes one model, or two solutions of the same kind. To compare Programs, "
            "solve them first."
        )
    elif not _on_like_data(first, second):
        raise InputError(
            "The two solutions differ in their number of rows or columns. "
            "compare takes solutions on the same data."
        )
    else:
        # The general route assumes the least, and a loaded solution has no model to go by.
        leader = max(first, second, key=lambda s: (bool(s.model), isinstance(s, VariantSolution)))
        names, route = ("first", "second"), route_of(leader)
    with using_threads():
        return Comparison(first, second, route.differences(first, second, tol), names)


def _on_like_data(first: Solution, second: Solution) -> bool:
    """A kernel matrix may stand for X, whose width is then unknown."""
    predictors = first.predictor, second.predictor
    widths = {p.schema.width for p in predictors if not isinstance(p.kernel, Precomputed)}
    return len(first.beta) == len(second.beta) and len(widths) <= 1


def _alike(first: Any, second: Any) -> bool:
    if not (isinstance(first, Solution) and isinstance(second, Solution)):
        return False
    related = isinstance(first, type(second)) or isinstance(second, type(first))
    return related and first.task == second.task
