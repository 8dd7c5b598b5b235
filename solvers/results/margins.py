"""Functional and geometric margins, of a plane or of anything that was fitted."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, overload

import numpy as np

from formulations.data import checks
from formulations.data.dataset import read_labels, sorted_classes
from formulations.errors import InputError
from formulations.program.printing.display import Table, Tabular
from formulations.types import Array
from solvers.linalg import matrices


@dataclass(frozen=True, repr=False, eq=False)
class Margins(Tabular):
    """Where the rows lie against the boundary f = 0. Under a kernel, lengths are in feature space.

    `functional`, `geometric` and `distances` have a value for each row. `functional_margin` and
    `geometric_margin` are the set's: those of the row `worst`, negative if it is misclassified.
    """

    f: Array
    functional: Array  # y·f, which grows with the scale of (w, b)
    w_norm: float
    worst: int  # among the rows that have weight

    @property
    def geometric(self) -> Array:
        """y·f / ‖w‖: the distance from the boundary, negative on the wrong side."""
        return self._per_length(self.functional)

    @property
    def distances(self) -> Array:
        """f / ‖w‖: the distance from the boundary, positive on the side that w points to."""
        return self._per_length(self.f)

    @property
    def functional_margin(self) -> float:
        return float(self.functional[self.worst])

    @property
    def geometric_margin(self) -> float:
        return float(self.geometric[self.worst])

    def _per_length(self, values: Array) -> Array:
        if self.w_norm == 0:
            raise InputError("w is 0, so there is no boundary to measure from. Use .functional.")
        return values / self.w_norm

    def table(self) -> Table:
        rows = [
            ("functional margin", self.functional_margin),
            ("geometric margin", self.geometric_margin if self.w_norm else "none: w is 0"),
            ("‖w‖", self.w_norm),
            ("attained at", f"row {self.worst}"),
        ]
        return Table(f"Margins of {len(self.f):,} rows", rows)


@overload
def margins(X: Any, y: Any, w: Any, b: Any = 0.0) -> Margins: ...
@overload
def margins(solution: Any, X: Any = None, y: Any = None) -> Margins: ...
def margins(*arguments: Any, **named: Any) -> Margins:
    """The margins and signed distances of each row, and of the set.

    margins(X, y, w, b=0)      of the plane w·x + b = 0
    margins(solution)          of a solution or a perceptron run, on its training rows
    margins(solution, X, y)    of the same, on other rows
    """
    first = arguments[0] if arguments else named.get("solution")
    if hasattr(first, "decision_function"):
        return _of_solution(*arguments, **named)
    if len(arguments) + len(named) < 3:
        raise InputError("margins takes (X, y, w, b), or a solution such as mk.solve(model).")
    return of_plane(*arguments, **named)


def of_plane(X: Any, y: Any, w: Any, b: Any = 0.0) -> Margins:
    """The margins of f = w·x + b. Labels of −1 and +1 need not both occur."""
    X = checks.matrix("X", X)
    w = checks.vector("w", np.ravel(w), X.shape[1], "X has {} columns")
    b = checks.vector("b", np.ravel(b), 1, "there is {} intercept")[0]
    labels = read_labels(y, X.shape[0])
    signed = labels.dtype.kind in "if" and (np.abs(labels) == 1).all()
    classes = np.array([-1, 1]) if signed else sorted_classes(labels, "two classes")
    f = matrices.times(X, w) + b
    return _measured(f, _signs(labels, classes), float(np.linalg.norm(w)))


def _of_solution(solution: Any, X: Any = None, y: Any = None) -> Margins:
    if not hasattr(solution, "w_norm"):
        raise InputError(
            f"margins takes a solution from mk.solve, not {type(solution).__name__}. "
            "For another library's plane, use margins(X, y, w, b)."
        )
    classes, model = solution.classes, solution.model
    if solution.task == "regression":
        raise InputError("A regression has no classes to have margins. Read solution.slack.")
    if classes is not None and len(classes) > 2:
        raise InputError(f"Margins need one boundary, and there are {len(classes)} classes.")
    if (X is None) != (y is None) and (X is None or classes is not None):
        raise InputError("Give both X and y, or neither for the training rows.")
    if X is not None:
        f = solution.decision_function(X)
        labels = np.ones(len(f)) if y is None else read_labels(y, len(f))
        signs = _signs(labels, np.array([-1, 1]) if classes is None else classes)
        return _measured(f, signs, solution.w_norm)
    if model is None:
        raise InputError("A loaded solution has no training rows. Use margins(solution, X, y).")
    signs = np.where(model.data.y > 0, 1.0, -1.0)
    return _measured(np.asarray(solution.f), signs, solution.w_norm, model.data.weight > 0)


def _signs(labels: Array, classes: Array) -> Array:
    negative, positive = (labels == label for label in classes)
    if not (known := negative | positive).all():
        row = int(known.argmin())
        raise InputError(
            f"y: row {row} is {labels.tolist()[row]!r}. Use the labels {classes.tolist()}."
        )
    return np.where(positive, 1.0, -1.0)


def _measured(f: Array, signs: Array, w_norm: float, present: Any = True) -> Margins:
    functional = signs * f + 0.0
    return Margins(f, functional, w_norm, int(np.where(present, functional, np.inf).argmin()))
