"""What the command found, as text or as JSON."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from formulations.data.dataset import Dataset
from formulations.program.model import Model
from formulations.program.printing.display import Table
from marginkit.command.arguments import flag
from marginkit.command.wording import for_the_shell
from solvers.comparison import Comparison
from solvers.linalg import matrices
from solvers.proof.certificate import Certificate
from solvers.results.solution import Solution

MOST_CLASSES_SHOWN = 30


@dataclass
class Report:
    """Filled in as the job goes, so that a failure still shows how far it got."""

    notes: list[str] = field(default_factory=list)
    data: Dataset | None = None
    model: Model | None = None
    method: str | None = None
    reason: str = ""
    comparison: Comparison[Solution] | None = None
    solution: Any = None
    estimator: Any = None  # stands for the model and the solution, with more than two classes
    certificate: Certificate | None = None  # if there is no one solution to hold it
    tuning: dict[str, Any] | None = None
    cv: dict[str, Any] | None = None
    test: dict[str, Any] | None = None
    warning: str | None = None  # stands for the solution's notes, whose cures are Python's
    error: str | None = None
    output: str = ""  # predictions, which are printed as they are
    asides: list[str] = field(default_factory=list)  # for standard error

    @property
    def proof(self) -> Certificate | None:
        return self.certificate if self.solution is None else self.solution.certificate

    @property
    def certified(self) -> bool:
        return bool(self.proof) and (self.comparison is None or self.comparison.ok)

    def text(self) -> str:
        rows = [("data", "; ".join(self.notes))] if self.notes else []
        job = Table("The job", [*rows, ("method", self.reason)]) if self.method else None
        solution = (
            replace(self.solution, notes=()) if self.warning and self.solution else self.solution
        )
        scores = Table("Scores", lines) if (lines := list(self._scores())) else None
        parts = job, self.model, solution, self._pairs(), self.comparison, self.proof, scores
        shown = (
            part.text() if isinstance(part, Table) else part for part in (*parts, self.warning)
        )
        return for_the_shell("\n\n".join(str(part) for part in shown if part is not None))

    def _pairs(self) -> Table | None:
        if self.estimator is None or self.data is None:
            return None
        classes, sizes = np.unique(self.data.labels, return_counts=True)
        listed = [f"{label} ({size:,})" for label, size in zip(classes, sizes, strict=True)]
        listed[MOST_CLASSES_SHOWN:] = ["…"] * (len(listed) > MOST_CLASSES_SHOWN)
        support = f"{len(self.estimator.support_):,} of {self.data.n:,} rows"
        return Table(self._title(), [("classes", ", ".join(listed)), ("support", support)])

    def _title(self) -> str:
        if self.model is not None:
            return self.model.title()
        assert self.data is not None
        solutions = self.estimator.solutions_
        each = solutions[0].title.rpartition(" on ")[0]
        return f"{each} for {len(solutions)} pairs of classes, on {self.data.n:,} x {self.data.d:,}"

    def _scores(self) -> Iterator[tuple[str, str]]:
        if best := self.tuning:
            picked = " ".join(
                f"{flag(name)} {best[name]:g}" for name in ("C", "gamma") if name in best
            )
            line = f"{picked}, the best of {best['cells']} settings"
            line += f" ({best['failed']} had no certified fit)" * bool(best["failed"])
            line += "".join(f"; {flag(name)} is at the grid's edge" for name in best["at_edge"])
            yield "tuned", line
        if self.cv:
            yield f"{self.cv['folds']}-fold", _score(self.cv)
        if self.test:
            yield "test", _score(self.test)

    def json(self) -> str:
        found: dict[str, Any] = {"certified": self.certified, "error": self.error}
        found |= {"warning": self.warning, "notes": self.notes, "method": self.method}
        if self.model is not None or self.estimator is not None:
            found["model"] = self._title()
        if (data := self.data) is not None:
            found |= {"rows": data.n, "features": data.d}
            found |= {"columns": data.schema.columns, "classes": data.classes}
        if (estimator := self.estimator) is not None:
            w = matrices.dense(estimator.coef_) if hasattr(estimator, "coef_") else None
            found |= {"w": w, "b": estimator.intercept_, "support": np.sort(estimator.support_)}
        if (proof := self.proof) is not None:
            found["objective"] = proof.objective
            found["certificate"] = _picked(proof, "ok", "basis", "gap", "tol", "bound", "notes")
            found["certificate"]["conditions"] = {
                name: _picked(condition, "ok", "residual", "tolerance", "rows")
                for name, condition in proof.conditions.items()
            }
        found |= _picked(self.solution, "solver", "objective", "w", "b", "support", "eigenvalues")
        if (comparison := self.comparison) is not None:
            sides = zip(comparison.names, (comparison.primal, comparison.dual), strict=True)
            objectives = {name: side.objective for name, side in sides}
            found["comparison"] = _picked(comparison, "ok", "gap") | {"objectives": objectives}
        found |= {name: v for name, v in _picked(self, "tuning", "cv", "test").items() if v}
        return json.dumps(_plain(found), allow_nan=False)


def _score(score: dict[str, Any]) -> str:
    name, key, form = ("R²", "r2", ".4f") if "r2" in score else ("accuracy", "accuracy", ".2%")
    line = f"{name} {score[key]:{form}} on {score['rows']:,} rows"
    if unseen := score.get("unseen_labels"):
        line += f" ({unseen:,} of a class that training lacks)"
    return f"{line}; a constant guess gets {score['baseline']:{form}}"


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
