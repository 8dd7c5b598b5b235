"""Certified solutions along C, each started from the last."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from formulations.data import checks
from formulations.errors import InputError, NotCertifiedError
from formulations.program.margin_model import MarginModel
from formulations.program.printing.display import Table, Tabular
from formulations.types import Array
from solvers.backends.adapters import Backend
from solvers.clock import Clock
from solvers.family.solve import MarginSolve
from solvers.linalg.gram import Gram
from solvers.linalg.threads import using_threads
from solvers.native.engine import Native
from solvers.results.solution import MarginSolution
from solvers.search import Search
from solvers.solve import as_solver, solve


@dataclass(frozen=True, repr=False, eq=False)
class Path(Tabular, Sequence[MarginSolution]):
    """One solution for each C, in the order given."""

    C: Array
    solutions: tuple[MarginSolution, ...]

    def __len__(self) -> int:
        return len(self.solutions)

    def __getitem__(self, index: Any) -> Any:
        return self.solutions[index]

    def _lines(self) -> list[tuple[float, float, float, float, int, float]]:
        return [
            (float(C), s.objective, s.w_norm, s.b, len(s.support), s.certificate.gap)
            for C, s in zip(self.C, self.solutions, strict=True)
        ]

    def to_frame(self) -> Any:
        """A pandas frame with one line for each C."""
        import pandas as pd

        return pd.DataFrame(
            self._lines(), columns=["C", "objective", "w_norm", "b", "support", "gap"]
        )

    def table(self) -> Table:
        rows = [(*line[:-1], f"{line[-1]:.1e}") for line in self._lines()]
        header = "C", "objective", "‖w‖", "b", "support", "gap"
        return Table(f"{len(self)} certified solutions along C", rows, header)


def grid(name: str, values: Any) -> Array:
    """A list of positive numbers to try."""
    numbers = np.array(
        [checks.positive(name, value) for value in np.ravel(np.array(values, object))]
    )
    if len(numbers) == 0:
        raise InputError(f"{name} is empty. Give at least one value.")
    return numbers


def require_c(model: Any) -> None:
    if not (isinstance(model, MarginModel) and "C" in model.tunable):
        raise InputError(f"This needs a model that has a C, and {type(model).__name__} has none.")


def path(
    model: MarginModel,
    C: Any,
    *,
    solver: Any = "auto",
    tol: float = 1e-6,
    time_limit: float | None = None,
    progress: bool | str = "auto",
) -> Path:
    """Solve the model at each C. The values are solved in rising order, sharing kernel entries."""
    require_c(model)
    values, chosen = grid("C", C), as_solver(solver)
    tol, found = checks.fraction("tol", tol, one_allowed=False), {}
    with Clock(time_limit, progress) as clock, using_threads(getattr(chosen, "n_jobs", None)):
        for value, outcome in follow(model, values, chosen, tol, clock):
            if isinstance(outcome, NotCertifiedError):
                outcome.args = (f"At C = {value:g}: {outcome}",)
                raise outcome
            found[value] = outcome
            clock.show(len(found) / len(values), f"C = {value:g}")
    return Path(values, tuple(found[value] for value in values))


def follow(
    model: MarginModel,
    values: Array,
    solver: Native | Backend | None,
    tol: float,
    clock: Clock,
    gram: Gram | None = None,
) -> Iterator[tuple[float, MarginSolution | NotCertifiedError]]:
    """Each distinct C in rising order, with its solution or the reason that it has none.

    `gram` is the model's kernel matrix, if the caller has it in memory.
    """
    previous, features = None, None
    for value in np.unique(values).tolist():
        at, search = model.replace(C=value), Search(tol, clock.quiet())
        try:
            if at.loss.dual() is None or at.is_spread:
                previous = solve(at, solver or "auto", tol, clock.time_left, previous, False)
            else:
                problem = at.problem()
                if problem.has_kernel:
                    own = problem.rows.features.implicit()
                    # One instance all along, for its cached lines and its last product.
                    problem = problem.with_features(features or own.fresh(gram))
                run = MarginSolve(at, search, problem)
                previous = run.solve_model(solver, previous)
                features = run.problem.rows.features
            yield value, previous
        except NotCertifiedError as error:
            yield value, error
