"""What a check finds."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from formulations.display import Table, Tabular
from formulations.errors import InputError
from formulations.types import Array

DUALITY_GAP = "a duality gap computed from the data"
KKT_RESIDUALS = "the KKT residuals of a general CVXPY problem"


@dataclass(frozen=True)
class Condition:
    """One optimality condition: its residual, which has no units, and where it is worst.

    `rows` are rows of X. `entries` name anything else, such as "bounds[3]".
    """

    residual: float
    tolerance: float
    rows: tuple[int, ...] = ()
    entries: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        return bool(self.residual <= self.tolerance)  # false for NaN

    @property
    def where(self) -> str:
        rows = [f"rows {', '.join(map(str, self.rows))}"] if self.rows else []
        return ", ".join([*rows, *self.entries])


@dataclass(frozen=True, repr=False, eq=False)
class Certificate(Tabular):
    """A proof of optimality, or the account of why there is none. True when `ok`.

    `gap` bounds the excess of `objective` over the optimum, relative to the objective; `bound` is
    the proven bound on the optimum. `rounding` estimates the error in `gap` itself, and counts
    against it. `row_gaps` is each row's part of the gap.
    """

    basis: str
    gap: float
    tol: float
    objective: float
    bound: float
    conditions: Mapping[str, Condition]
    rounding: float = 0.0
    notes: tuple[str, ...] = ()
    trace_error: float | None = None  # of a `LowRank` kernel
    row_gaps: Array | None = None
    matrix_rounding: float = 0.0  # how far a given kernel matrix's own digits can move `objective`

    @property
    def ok(self) -> bool:
        return bool(self.gap + self.rounding <= self.tol) and not self.broken

    @property
    def broken(self) -> tuple[str, ...]:
        """The names of the conditions that fail."""
        return tuple(name for name, condition in self.conditions.items() if not condition.ok)

    def __bool__(self) -> bool:
        return self.ok

    def to_frame(self) -> Any:
        """A pandas frame with each row's part of the gap."""
        import pandas as pd

        if self.row_gaps is None:
            raise InputError(
                f"A proof by {self.basis} does not split by row. Read .conditions instead."
            )
        return pd.DataFrame({"gap": np.asarray(self.row_gaps)}).rename_axis("row")

    def table(self) -> Table:
        gap = Condition(self.gap + self.rounding, self.tol)
        rows = [
            (name, f"{c.residual:.1e}", f"{c.tolerance:.1e}", "ok" if c.ok else f"FAILS {c.where}")
            for name, c in {"gap": gap, **self.conditions}.items()
        ]
        summary = f"objective {self.objective:.10g}, proven bound {self.bound + 0.0:.10g}"
        return Table(
            f"{'Certified optimal' if self.ok else 'NOT certified'}, by {self.basis}",
            rows,
            header=("condition", "residual", "tolerance", "verdict"),
            notes=(summary, *self.notes),
        )
