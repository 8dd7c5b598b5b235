"""What solving anybody's Program returns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from formulations.errors import InputError
from formulations.program.program import Program
from formulations.types import Array
from solvers.results.solution import Solution


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ProgramSolution(Solution):
    """`program` is the problem as it was solved. The decision rule is its author's."""

    program: Program | None = None

    def decision_function(self, X: Any) -> Array:
        """The problem's only function, on each row of X."""
        if len(self.functions) != 1:
            raise self._no_predictions()
        (function,) = self.functions.values()
        return function(X)

    def predict(self, X: Any) -> Array:
        raise self._no_predictions()

    def _no_predictions(self) -> InputError:
        if not self.functions:
            why = self.notes or ("It has no Function: write it with mk.Function(X, kernel).",)
            return InputError(f"This problem makes no predictions. {' '.join(why)}")
        calls = " or ".join(f"solution.functions[{name!r}](X)" for name in self.functions)
        return InputError(f"The decision rule of your own Program is yours. Apply it to {calls}.")

    def summary(self) -> list[tuple[str, Any]]:
        prices = ((k, v) for k, v in self.multipliers.items() if not isinstance(v, tuple))
        return [*self.values.items(), *((f"multiplier of {k}", v) for k, v in prices)]
