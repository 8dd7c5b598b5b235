"""Certified solutions along one parameter, each started from the last."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, overload

import numpy as np

from formulations.data import checks
from formulations.errors import InputError, NotCertifiedError
from formulations.klda import KLDA
from formulations.program.margin_model import MarginModel
from formulations.program.printing.display import Table, Tabular
from formulations.types import Array
from marginkit.selection.parameters import CHECKS, OF_KERNEL, Cell, Tunable, at, describe, read_grid
from solvers.backends.adapters import Backend
from solvers.clock import Clock
from solvers.discriminant.solution import DiscriminantSolution
from solvers.family.adapters import adapt
from solvers.family.solve import MarginSolve
from solvers.linalg.gram import Gram
from solvers.linalg.threads import using_threads
from solvers.native.engine import Native
from solvers.results.solution import MarginSolution
from solvers.search import Search
from solvers.solve import as_solver, solve

S = TypeVar("S", MarginSolution, DiscriminantSolution)


@dataclass(frozen=True, repr=False, eq=False)
class Path(Tabular, Sequence[S]):
    """One solution for each of the `values` of the `parameter`, in the order given."""

    parameter: str
    values: Array
    solutions: tuple[S, ...]

    def __len__(self) -> int:
        return len(self.solutions)

    @overload
    def __getitem__(self, index: int) -> S: ...
    @overload
    def __getitem__(self, index: slice) -> tuple[S, ...]: ...
    def __getitem__(self, index: int | slice) -> S | tuple[S, ...]:
        return self.solutions[index]

    @property
    def C(self) -> Array:
        """The `values` of a path along C."""
        if self.parameter != "C":
            raise AttributeError(f"This path runs along {self.parameter}, not C. Read .values.")
        return self.values

    def _columns(self) -> dict[str, list[Any]]:
        columns = {self.parameter: self.values.tolist()}
        for name in ("objective", "w_norm", "b"):
            columns[name] = [getattr(solution, name) for solution in self]
        if support := [len(s.support) for s in self if isinstance(s, MarginSolution)]:
            columns["support"] = support
        return columns | {"gap": [solution.certificate.gap for solution in self]}

    def to_frame(self) -> Any:
        """A pandas frame with one line for each value."""
        import pandas as pd

        return pd.DataFrame(self._columns())

    def table(self) -> Table:
        columns = self._columns()
        columns["gap"] = [f"{gap:.1e}" for gap in columns["gap"]]
        rows = list(zip(*columns.values(), strict=True))
        header = ["‖w‖" if name == "w_norm" else name for name in columns]
        return Table(f"{len(self)} certified solutions along {self.parameter}", rows, header)


@overload
def path(
    model: MarginModel,
    C: Any = None,
    *,
    nu: Any = None,
    epsilon: Any = None,
    ridge: Any = None,
    gamma: Any = None,
    degree: Any = None,
    solver: Any = "auto",
    tol: float = 1e-6,
    time_limit: float | None = None,
    progress: bool | str = "auto",
) -> Path[MarginSolution]: ...
@overload
def path(
    model: KLDA,
    C: Any = None,
    *,
    nu: Any = None,
    epsilon: Any = None,
    ridge: Any = None,
    gamma: Any = None,
    degree: Any = None,
    solver: Any = "auto",
    tol: float = 1e-6,
    time_limit: float | None = None,
    progress: bool | str = "auto",
) -> Path[DiscriminantSolution]: ...
def path(
    model: Tunable,
    C: Any = None,
    *,
    nu: Any = None,
    epsilon: Any = None,
    ridge: Any = None,
    gamma: Any = None,
    degree: Any = None,
    solver: Any = "auto",
    tol: float = 1e-6,
    time_limit: float | None = None,
    progress: bool | str = "auto",
) -> Path[Any]:
    """Solve the model at each value of one parameter, its own or its kernel's.

    The values are solved in rising order. While the kernel stays the same, they share its entries.
    """
    grid = read_grid(model, C=C, nu=nu, epsilon=epsilon, ridge=ridge, gamma=gamma, degree=degree)
    if len(grid) != 1:
        raise InputError(
            f"A path runs along one parameter, and {len(grid)} were given. "
            f"Give the values of one of {', '.join(CHECKS)}."
        )
    ((name, values),) = grid.items()
    chosen, tol = as_solver(solver), checks.fraction("tol", tol, one_allowed=False)
    cells, found = [{name: value} for value in np.unique(values).tolist()], {}
    with Clock(time_limit, progress) as clock, using_threads(getattr(chosen, "n_jobs", None)):
        for cell, outcome in follow(model, cells, chosen, tol, clock):
            if isinstance(outcome, NotCertifiedError):
                outcome.args = (f"At {describe(cell)}: {outcome}",)
                raise outcome
            found[cell[name]] = outcome
            clock.show(len(found) / len(cells), describe(cell))
    return Path(name, values, tuple(found[value] for value in values))


def follow(
    model: Tunable,
    cells: Iterable[Cell],
    solver: Native | Backend | None,
    tol: float,
    clock: Clock,
    gram: Gram | None = None,
) -> Iterator[tuple[Cell, Any]]:
    """Each cell in turn, with its solution or the `NotCertifiedError` that says why it has none.

    `gram` is the model's kernel matrix, if the caller has it in memory.
    """
    previous, features = None, None
    for cell in cells:
        here, search = at(model, cell), Search(tol, clock.quiet())
        try:
            if isinstance(here, KLDA) or cell.keys() & OF_KERNEL:
                previous = solve(here, solver or "auto", tol, clock.time_left, None, False)
            elif here.loss.dual() is None or here.is_distributed:
                previous = solve(here, solver or "auto", tol, clock.time_left, previous, False)
            else:
                adapter = adapt(here)
                problem = adapter.problem
                if problem.has_kernel:
                    own = problem.rows.features.implicit()
                    # One instance all along, for its cached lines and its last product.
                    problem = problem.with_features(features or own.fresh(gram))
                run = MarginSolve(adapter.with_problem(problem), search)
                previous = run.solve_model(solver, previous)
                features = run.problem.rows.features
            yield cell, previous
        except NotCertifiedError as error:
            yield cell, error
