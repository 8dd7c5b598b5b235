"""A model's data: checked once, copied, and never changed."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, cast

import numpy as np

from formulations.data import checks, hooks, matrices
from formulations.errors import InputError
from formulations.types import EPS, Array, Matrix

Task = Literal["two classes", "classes", "regression", "unlabelled"]


def is_dask(value: Any) -> bool:
    """Whether a user's array or frame is Dask's, found without importing Dask."""
    # An xarray DataArray has the method too, whatever it holds.
    return hasattr(value, "__dask_graph__") and type(value).__module__.startswith("dask")


def column_names(X: Any) -> tuple[Any, ...] | None:
    """The column names of a pandas or polars frame, or of a pyarrow table."""
    if not hasattr(X, "columns"):
        return None
    names = tuple(X.column_names if hasattr(type(X), "column_names") else X.columns)
    return None if names == tuple(range(len(names))) else tuple(map(str, names))


@dataclass(frozen=True)
class Schema:
    """The columns that a model was built on, which new data must match."""

    width: int
    columns: tuple[str, ...] | None = None

    def require_columns(self, X: Any, name: str) -> None:
        names = column_names(X)
        if names and self.columns and names != self.columns:
            missing = [column for column in self.columns if column not in names]
            extra = [column for column in names if column not in self.columns]
            fault = f"missing {missing}, unexpected {extra}" if missing or extra else "reordered"
            raise InputError(
                f"{name}: the columns differ from training ({fault}). "
                f"Give {list(self.columns)}, in that order."
            )

    def conform(self, X: Any, name: str = "X", *, copy: bool = True) -> Matrix:
        """Check new rows. A flat list is one column of a one-column model, else one row."""
        self.require_columns(X, name)
        points = checks.matrix(name, X, column_names(X), copy=copy)
        if points.shape == (self.width, 1) and np.ndim(X) == 1:
            points = matrices.dense(points).reshape(1, -1)
        if points.shape[1] != self.width:
            raise InputError(
                f"{name} has {points.shape[1]} columns but the model was built on {self.width}. "
                "Give the same columns as in training."
            )
        return points


@dataclass(frozen=True, eq=False)
class Dataset:
    """Rows, targets and weights.

    `y` holds ±1 for two classes, class numbers for "classes", and the targets for regression.
    A row of weight zero counts as absent: its label is no class.
    """

    X: Matrix
    y: Array
    weight: Array
    schema: Schema
    labels: Array  # the targets as the user gave them
    classes: Array | None = None
    precision: float = EPS
    cache: dict[str, Any] = field(default_factory=dict, repr=False)

    is_distributed: ClassVar[bool] = False  # whether the rows are on a cluster

    @classmethod
    def read(cls, X: Any, y: Any, sample_weight: Any, task: Task) -> Dataset:
        if is_dask(X):
            return cast(Dataset, hooks.read_dask(X, y, sample_weight, task))
        names = column_names(X)
        points = checks.matrix("X", X, names)
        n, d = points.shape
        precision = checks.precision_of(X) if n == d else EPS  # only a kernel matrix needs it
        weight = read_weights(sample_weight, n)
        labels, classes, targets = read_targets(y, weight, task)
        return cls(points, targets, weight, Schema(d, names), labels, classes, precision)

    def replace(self, task: Task, changes: Mapping[str, Any]) -> Dataset:
        """This data with a new "X", "y" or "sample_weight". An unchanged X is not copied."""
        y, given = changes.get("y", self.labels), changes.get("sample_weight", self.given_weight)
        if "X" in changes:
            return Dataset.read(changes["X"], y, given, task)
        weight = read_weights(given, self.n)
        labels, classes, targets = read_targets(y, weight, task)
        return Dataset(self.X, targets, weight, self.schema, labels, classes, self.precision)

    @property
    def given_weight(self) -> Array | None:
        return None if (self.weight == 1).all() else self.weight

    @property
    def n(self) -> int:
        return len(self.y)

    @property
    def d(self) -> int:
        return self.schema.width

    def shown(self, name: str) -> Any:
        """ "X", "labels" or "weight" as users get it, unable to change the model."""
        return checks.read_only(getattr(self, name))

    def sample(self, size: int, random: np.random.Generator) -> tuple[Matrix, Array]:
        """Up to `size` of the rows that have weight, in order, with their weights."""
        rows = np.flatnonzero(self.weight)
        rows = rows if len(rows) <= size else np.sort(random.choice(rows, size, replace=False))
        return self.X[rows], self.weight[rows]

    def variance(self) -> float:
        """The variance of all entries of X, as if each row were repeated by its weight."""
        mass, first = self.total(_sums, self.X, self.weight)
        mean = first / (mass * self.d)
        return float(self.total(_squared_deviations, self.X, self.weight, mean) / (mass * self.d))

    def total(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """A sum over the rows, which on a cluster is taken a block at a time."""
        return function(*arguments)


def _sums(X: Matrix, weight: Array) -> tuple[float, float]:
    by_row = np.einsum("ij->i", X) if matrices.is_dense(X) else X.sum(axis=1)
    return weight.sum(), (weight * by_row).sum()


def _squared_deviations(X: Matrix, weight: Array, mean: float) -> float:
    if not matrices.is_dense(X):
        return float((weight * (matrices.squared_norms(X) - mean**2 * X.shape[1])).sum())
    by_row = [matrices.squared_norms(X[rows] - mean) for rows in matrices.slabs(*X.shape)]
    return float((weight * np.concatenate(by_row)).sum())


def read_weights(sample_weight: Any, n: int) -> Array:
    weight = checked_weights(sample_weight, n)
    require_weight(weight.sum())
    return weight


def checked_weights(sample_weight: Any, n: int) -> Array:
    if sample_weight is None:
        return np.ones(n)
    weight = checks.vector("sample_weight", sample_weight, n)
    if weight.min() < 0:
        row = int(np.argmax(weight < 0))
        raise InputError(
            f"sample_weight: row {row} is {weight[row]:g}. Weights must not be negative; "
            "use 0 to leave a row out."
        )
    return weight


def require_weight(amount: float) -> None:
    if amount == 0:
        raise InputError("sample_weight: every weight is zero. Give some rows a positive weight.")


def signs(labels: Array, classes: Array) -> Array:
    return np.asarray((labels == classes[1]) * 2.0 - 1.0)


def read_targets(y: Any, weight: Array, task: Task) -> tuple[Array, Array | None, Array]:
    """A dataset's `labels`, `classes` and `y`."""
    if y is None and task != "unlabelled":
        raise InputError("y is missing. Give one target for each row of X.")
    if task in ("regression", "unlabelled"):
        targets = checks.vector("y", y, len(weight)) if task == "regression" else weight * 0 + 1
        return targets, None, targets
    labels = read_labels(y, len(weight)).copy()
    classes = sorted_classes(labels if weight.all() else labels[weight > 0], task)
    if task == "two classes":
        return labels, classes, signs(labels, classes)
    numbers = np.minimum(np.searchsorted(classes, labels), len(classes) - 1)
    return labels, classes, numbers.astype(float)


def read_labels(y: Any, n: int) -> Array:
    labels = np.asarray(y)
    if labels.dtype.kind == "U" and isinstance(y, list | tuple):
        given = np.asarray(y, dtype=object)  # NumPy would turn a stray NaN into the class "nan"
        labels = labels if all(isinstance(value, str) for value in given.flat) else given
    labels = checks.flat("y", labels, n)
    if labels.dtype.kind == "f":
        absent = ~np.isfinite(labels)
    elif labels.dtype.kind == "O" and set(map(type, labels)) != {str}:
        absent = np.array([_is_missing(label) for label in labels])
    else:
        return labels
    if absent.any():
        row = int(absent.argmax())
        raise InputError(f"y: row {row} is {labels[row]}, not a label. Drop that row, or label it.")
    return labels


def _is_missing(label: Any) -> bool:
    """None, or a value that does not equal itself: NaN, NaT, or pandas' NA."""
    same = label == label
    return label is None or not (isinstance(same, bool | np.bool_) and same)


def sorted_classes(labels: Array, task: Task) -> Array:
    try:
        classes = np.unique(labels)
    except TypeError as error:
        raise InputError("y mixes text and numbers. Give labels of one type.") from error
    if len(classes) < 2:
        raise InputError(
            f"y has only one class, {classes.tolist()[0]!r}, among the rows with weight. "
            "A classifier needs rows from two classes."
        )
    if len(classes) > 2 and task == "two classes":
        shown = ", ".join(map(repr, classes[:4].tolist())) + (", …" if len(classes) > 4 else "")
        raise InputError(
            f"y has {len(classes)} classes ({shown}), but this model takes two. Use "
            "marginkit.estimators.SVC or KLDA for more, or EpsilonSVR for numeric targets."
        )
    return classes
