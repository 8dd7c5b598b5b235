"""What the command found, as text or as JSON."""

from __future__ import annotations

import json
import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from formulations.program.model import Model
from formulations.program.printing.display import Table
from solvers.comparison import Comparison
from solvers.results.solution import Solution


@dataclass
class Report:
    """Filled in as the job goes, so that a failure still shows how far it got."""

    notes: list[str] = field(default_factory=list)
    model: Model | None = None
    method: str | None = None
    reason: str = ""
    comparison: Comparison[Solution] | None = None
    solution: Any = None
    warning: str | None = None  # stands for the solution's notes, whose cures are Python's
    error: str | None = None

    @property
    def certified(self) -> bool:
        if self.solution is None or not self.solution.certificate:
            return False
        return self.comparison is None or self.comparison.ok

    def text(self) -> str:
        rows = [("data", "; ".join(self.notes))] if self.notes else []
        job = Table("The job", [*rows, ("method", self.reason)]) if self.method else None
        proof = None if self.solution is None else self.solution.certificate
        solution = replace(self.solution, notes=()) if self.warning else self.solution
        parts = job, self.model, solution, self.comparison, proof, self.warning
        shown = (part.text() if isinstance(part, Table) else part for part in parts)
        return "\n\n".join(str(part) for part in shown if part is not None)

    def json(self) -> str:
        found: dict[str, Any] = {"certified": self.certified, "error": self.error}
        found |= {"warning": self.warning, "notes": self.notes, "method": self.method}
        if (model := self.model) is not None:
            found |= {"model": model.title(), "rows": model.data.n, "features": model.data.d}
            found |= {"columns": model.data.schema.columns, "classes": model.classes}
        if (solution := self.solution) is not None:
            found |= _picked(solution, "solver", "objective", "w", "b", "support", "eigenvalues")
            certificate = solution.certificate
            found["certificate"] = _picked(
                certificate, "ok", "basis", "gap", "tol", "bound", "notes"
            )
            found["certificate"]["conditions"] = {
                name: _picked(condition, "ok", "residual", "tolerance", "rows")
                for name, condition in certificate.conditions.items()
            }
        if (comparison := self.comparison) is not None:
            sides = zip(comparison.names, (comparison.primal, comparison.dual), strict=True)
            objectives = {name: side.objective for name, side in sides}
            found["comparison"] = _picked(comparison, "ok", "gap") | {"objectives": objectives}
        return json.dumps(_plain(found), allow_nan=False)


def _picked(source: Any, *names: str) -> dict[str, Any]:
    return {name: getattr(source, name) for name in names if hasattr(source, name)}


def _plain(value: Any) -> Any:
    """JSON has no arrays of NumPy's, and no infinity: that becomes null."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
