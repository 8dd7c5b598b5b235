"""What a check finds, and the one rule by which every checker judges a gap."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from formulations.errors import InputError
from formulations.program.printing.display import Table, Tabular
from formulations.types import Array

DUALITY_GAP = "a duality gap computed from the data"
KKT_RESIDUALS = "the KKT residuals of a general CVXPY problem"
ZERO_OPTIMUM = "The optimum is 0 to rounding, so the gap is not measured against it."
MOST_MATRIX_ROUNDING = 1e-3


class Gap(NamedTuple):
    """A certificate's `gap` and `rounding`, which are shares of `scale`.

    `scale` is 0 if the optimum is 0 to rounding, and `notes` then says so.
    """

    gap: float
    rounding: float
    scale: float
    notes: tuple[str, ...] = ()

    @classmethod
    def of(
        cls, objective: float, bound: float, excess: float, rounding: float, zero: float = 0.0
    ) -> Gap:
        """|objective − bound| / max(|objective|, |bound|), for a minimum or a maximum.

        All five are in the objective's units. `excess` is the checker's own account of the
        difference, which counts if it is larger. The optimum is 0 if nothing here exceeds `zero`:
        the caller must have shown that so much is rounding, in every row, whatever its weight.
        """
        if not all(map(math.isfinite, (objective, bound, excess, rounding))):
            return cls(math.inf, 0.0, abs(objective))
        scale, excess = max(abs(objective), abs(bound)), max(excess, abs(objective - bound))
        if max(scale, excess, rounding) <= zero:
            return cls(0.0, 0.0, 0.0, (ZERO_OPTIMUM,))
        scale = scale or max(excess, rounding)
        return cls(excess / scale, rounding / scale, scale)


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

    The optimum lies between `objective` and `bound`, and `gap` is their distance as a share of the
    larger in size. `rounding` estimates the error in `gap` itself, and counts against it.
    `matrix_rounding` is the share by which a given kernel matrix's last digits can move the
    objective. `row_gaps` is each row's part of the gap.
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
    matrix_rounding: float = 0.0

    @property
    def ok(self) -> bool:
        closed = bool(self.gap + self.rounding <= self.tol)
        return closed and not self.broken and self.matrix_rounding <= MOST_MATRIX_ROUNDING

    @property
    def too_few_digits(self) -> bool:
        """Whether a given kernel matrix's rounding outweighs the gap, so no solver can help."""
        return self.matrix_rounding > max(MOST_MATRIX_ROUNDING, 10 * self.gap)

    @property
    def is_zero(self) -> bool:
        """Whether the optimum was shown to be 0 to rounding."""
        return ZERO_OPTIMUM in self.notes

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
        shown = {"gap": Condition(self.gap + self.rounding, self.tol), **self.conditions}
        if self.matrix_rounding:
            shown["matrix_rounding"] = Condition(self.matrix_rounding, MOST_MATRIX_ROUNDING)
        rows = [
            (name, f"{c.residual:.1e}", f"{c.tolerance:.1e}", "ok" if c.ok else f"FAILS {c.where}")
            for name, c in shown.items()
        ]
        summary = f"objective {self.objective:.10g}, proven bound {self.bound + 0.0:.10g}"
        return Table(
            f"{'Certified optimal' if self.ok else 'NOT certified'}, by {self.basis}",
            rows,
            header=("condition", "residual", "tolerance", "verdict"),
            notes=(summary, *self.notes),
        )


def objectives_apart(first: Certificate, second: Certificate, tol: float) -> Condition:
    """How far each objective is from the other's bound. Two gaps of `tol` can add up."""
    if first.is_zero and second.is_zero:
        return Condition(0.0, 2 * tol)
    pairs = (first.objective, second.bound), (second.objective, first.bound)
    return Condition(max(Gap.of(*pair, 0.0, 0.0).gap for pair in pairs), 2 * tol)
