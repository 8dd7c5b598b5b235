"""Linear constraints on the weights w, or on the model's values f."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy.sparse as sp

from formulations.data import checks
from formulations.data.dataset import Dataset, Schema
from formulations.errors import InputError
from formulations.types import Array, Matrix


@dataclass(frozen=True)
class Limits:
    """lower ≤ matrix·w ≤ upper, or lower ≤ f(matrix) ≤ upper. Every row has a finite side.

    The user's constraint has `size` entries, and `entries` says which of them these rows are.
    """

    matrix: Matrix
    lower: Array
    upper: Array
    entries: Array
    size: int
    on_values: bool = False

    def sides(self) -> Iterator[tuple[str, int, Array, Array]]:
        """("lower" or "upper", its multiplier's sign, the rows that have it, their bounds)."""
        for side, sign, bounds in (("lower", 1, self.lower), ("upper", -1, self.upper)):
            if len(rows := np.flatnonzero(np.isfinite(bounds))):
                yield side, sign, rows, bounds[rows]

    def padded(self, values: Array) -> Array:
        """One value for each of the user's entries, with 0 for those that are free."""
        padded = np.zeros(self.size)
        padded[self.entries] = values
        return padded


@dataclass(frozen=True, eq=False)
class Constraint(ABC):
    """`name` labels the constraint in Programs, in `solution.multipliers` and in errors."""

    name: str = field(default="", kw_only=True)

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and self.name):
            raise InputError(f"A constraint's name must be some text, but it is {self.name!r}.")
        for name, value in vars(self).items():  # so that later edits do not reach a model
            object.__setattr__(self, name, copy.deepcopy(value))

    @abstractmethod
    def limits(self, data: Dataset) -> Limits:
        """The constraint as numbers, checked against the data."""

    def _limits(self, matrix: Matrix, lower: Any, upper: Any, on_values: bool = False) -> Limits:
        size = matrix.shape[0]
        low, high = self._side("lower", lower, size, -1), self._side("upper", upper, size, 1)
        if (crossed := (low > high) | (low == np.inf) | (high == -np.inf)).any():
            k = int(crossed.argmax())
            raise InputError(
                f"constraints: {self.name!r} contradicts itself at entry {k}: no number lies "
                f"between lower = {low[k]:g} and upper = {high[k]:g}."
            )
        kept = np.flatnonzero(np.isfinite(low) | np.isfinite(high))
        if len(kept) == 0:
            raise InputError(f"constraints: {self.name!r} limits nothing. Give it a finite bound.")
        return Limits(matrix[kept], low[kept], high[kept], kept, size, on_values)

    def _side(self, side: str, values: Any, size: int, sign: int) -> Array:
        name = f"constraints: {side} of {self.name!r}"
        values = [values] * size if checks.rectangular(name, values).ndim == 0 else values
        filled = [sign * np.inf if value is None else value for value in values]
        bounds = checks.vector(name, filled, size, "there are {} entries", finite=False)
        if np.isnan(bounds).any():
            raise InputError(f"{name} holds NaN. Use None or inf for no bound.")
        return bounds


def _position(schema: Schema, column: Any) -> int:
    if isinstance(column, int | np.integer) and not isinstance(column, bool):
        if not 0 <= column < schema.width:
            raise InputError(
                f"constraints: there is no column {column}. Use 0 to {schema.width - 1}."
            )
        return int(column)
    if schema.columns is None or schema.columns.count(column) != 1:
        known = f"are {list(schema.columns)}" if schema.columns else "have no names"
        raise InputError(
            f"constraints: no single column is named {column!r}; the columns {known}. Give X as "
            'a data frame. In a Pipeline, call set_output(transform="pandas") to keep the names.'
        )
    return schema.columns.index(column)


def _listed(columns: Any) -> Any:
    return () if columns is None else [columns] if np.isscalar(columns) else columns


def _by_column(schema: Schema, values: Any, default: Any = None) -> Any:
    """One value for each column, from a mapping of some of them. Anything else is passed on."""
    if not hasattr(values, "items"):
        return values
    filled = [default] * schema.width
    for column, value in values.items():
        filled[_position(schema, column)] = value
    return filled


@dataclass(frozen=True, eq=False)
class WeightBounds(Constraint):
    """lower ≤ w ≤ upper. Each is a number, one number per column, or a mapping from columns."""

    lower: Any = None
    upper: Any = None
    name: str = field(default="bounds", kw_only=True)

    def limits(self, data: Dataset) -> Limits:
        lower, upper = (_by_column(data.schema, side) for side in (self.lower, self.upper))
        return self._limits(sp.eye_array(data.d, format="csr"), lower, upper)


@dataclass(frozen=True, eq=False)
class Monotone(Constraint):
    """The prediction only rises with the `increasing` columns, and only falls with `decreasing`.

    A classifier needs `toward`: the label that "rises" points to.
    """

    increasing: Any = ()
    decreasing: Any = ()
    toward: Any = None
    name: str = field(default="monotone", kw_only=True)

    def limits(self, data: Dataset) -> Limits:
        rising, falling = (
            {_position(data.schema, column) for column in _listed(side)}
            for side in (self.increasing, self.decreasing)
        )
        if both := rising & falling:
            column = data.schema.columns[min(both)] if data.schema.columns else min(both)
            raise InputError(
                f"constraints: {self.name!r} lists column {column!r} as both increasing and "
                "decreasing. Keep one, or drop the column."
            )
        if self._is_reversed(data.classes):
            rising, falling = falling, rising
        bounds = WeightBounds(dict.fromkeys(rising, 0), dict.fromkeys(falling, 0), name=self.name)
        return bounds.limits(data)

    def _is_reversed(self, classes: Array | None) -> bool:
        if classes is None:
            if self.toward is not None:
                raise InputError("constraints: toward= is for classifiers. Leave it out here.")
            return False
        negative, positive = classes.tolist()
        if self.toward is None or self.toward not in (negative, positive):
            raise InputError(
                f"constraints: Monotone needs toward={negative!r} or toward={positive!r}: the "
                f"label that the increasing columns make more likely. It has {self.toward!r}."
            )
        return bool(self.toward == negative)


@dataclass(frozen=True, eq=False)
class WeightConstraint(Constraint):
    """lower ≤ A·w ≤ upper. A is a matrix, one row, or one row as a mapping from columns."""

    A: Any
    lower: Any = None
    upper: Any = None
    name: str = field(default="weights", kw_only=True)

    def limits(self, data: Dataset) -> Limits:
        is_table = getattr(self.A, "ndim", 1) == 2  # a frame has items too
        A = self.A if is_table else _by_column(data.schema, self.A, 0.0)
        matrix = data.schema.conform(A, f"constraints: A of {self.name!r}")
        return self._limits(matrix, self.lower, self.upper)


@dataclass(frozen=True, eq=False)
class ValueConstraint(Constraint):
    """lower ≤ f(points) ≤ upper, under any kernel.

    Under `Precomputed()`, `points` are row numbers of X. Such a row may have weight zero.
    """

    points: Any
    lower: Any = None
    upper: Any = None
    name: str = field(default="values", kw_only=True)

    def limits(self, data: Dataset) -> Limits:
        points = data.schema.conform(self.points, f"constraints: points of {self.name!r}")
        return self._limits(points, self.lower, self.upper, on_values=True)

    def limits_by_row(self, data: Dataset) -> Limits:
        rows = np.atleast_1d(self.points)
        if rows.ndim != 1 or rows.dtype.kind not in "iu" or ((rows < 0) | (rows >= data.n)).any():
            raise InputError(
                f"constraints: under Precomputed(), points of {self.name!r} must be row numbers "
                "of X. To constrain a new point, add it to the kernel matrix with weight 0."
            )
        return self._limits(rows, self.lower, self.upper, on_values=True)


def as_constraints(constraints: Any) -> tuple[Constraint, ...]:
    listed = [constraints] if isinstance(constraints, Constraint) else constraints
    listed = () if listed is None else listed
    if not isinstance(listed, Sequence) or not all(isinstance(c, Constraint) for c in listed):
        raise InputError(
            "constraints must be a list of WeightBounds, Monotone, WeightConstraint and "
            "ValueConstraint. For any other constraint, use model.primal().modified(...)."
        )
    return tuple(listed)


def resolve(
    constraints: Sequence[Constraint], data: Dataset, *, linear: bool, precomputed: bool
) -> dict[str, Limits]:
    """Each constraint's numbers, by name. A repeated name gains _2, _3 and so on."""
    resolved: dict[str, Limits] = {}
    for constraint in constraints:
        name, count = constraint.name, 1
        while name in resolved or name in RESERVED_NAMES:
            count += 1
            name = f"{constraint.name}_{count}"
        if isinstance(constraint, ValueConstraint):
            resolved[name] = (constraint.limits_by_row if precomputed else constraint.limits)(data)
        elif linear:
            resolved[name] = constraint.limits(data)
        else:
            raise InputError(
                f"constraints: {type(constraint).__name__} needs the linear kernel, where each "
                "column has a weight. Under other kernels, use ValueConstraint."
            )
    return resolved


RESERVED_NAMES = frozenset(
    {
        "alpha",
        "alpha_hat",
        "b",
        "balance",
        "beta",
        "epsilon",
        "l1",
        "lambda",
        "link",
        "lower",
        "margin",
    }
    | {"nu", "rho", "slack", "stationarity", "tube", "upper", "w", "xi", "xi_hat", "z"}
)


def weight_bounds(limits: Mapping[str, Limits], d: int) -> tuple[Array, Array] | None:
    """The tightest bounds on each wⱼ among the rows that mention one column."""
    lower, upper = np.full(d, -np.inf), np.full(d, np.inf)
    for part in limits.values():
        if not part.on_values:
            A = sp.csr_array(part.matrix)
            single = np.flatnonzero((np.diff(A.indptr) == 1) & (A @ np.ones(d) != 0))
            columns, factors = A.indices[A.indptr[single]], A.data[A.indptr[single]]
            ends = np.sort([part.lower[single] / factors, part.upper[single] / factors], axis=0)
            np.maximum.at(lower, columns, ends[0])
            np.minimum.at(upper, columns, ends[1])
    return (lower, upper) if np.isfinite([lower, upper]).any() else None
