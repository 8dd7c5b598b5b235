"""How a data file's columns became a model's features, and a model that takes those columns."""

from __future__ import annotations

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy.sparse as sp

from formulations.data import checks
from formulations.data.dataset import Schema, column_names
from formulations.errors import InputError
from formulations.types import Array, Matrix
from solvers.results.standardising import Scaling

MOST_DENSE_ENTRIES = 20_000_000


def folded(text: str) -> str:
    """The text without differences of case, spacing, a full stop, or how a letter is encoded."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).removesuffix(".")


@dataclass(frozen=True)
class Encoding:
    """`count` columns, of which those with `levels` are one-hot encoded in place.

    For a table without names, `positions` and `target_position` are among the `width` columns of
    the training file. For a `precomputed` kernel in LIBSVM's layout, `positions` are the serials.
    """

    count: int
    names: tuple[str, ...] | None = None
    levels: Mapping[int, tuple[str, ...]] = field(default_factory=dict)
    target: str | None = None
    width: int | None = None
    positions: tuple[int, ...] | None = None
    target_position: int | None = None
    first_index: int | None = None  # of a LIBSVM file
    precomputed: bool = False

    def as_record(self) -> tuple[str, dict[str, Any]]:
        return "encoding", vars(self)

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        if self.names is None:
            return None
        return tuple(
            name if level is None else f"{name}={level}"
            for j, name in enumerate(self.names)
            for level in self.levels.get(j, (None,))
        )

    def features(self, numbers: Array, texts: Mapping[int, Sequence[str]]) -> Matrix:
        """From the columns of numbers, side by side, and the cells of each column of text."""
        from sklearn.preprocessing import OneHotEncoder

        if not self.levels:
            return numbers
        columns, plain = [], iter(numbers.T)
        for j in range(self.count):
            if j in self.levels:
                encoder = OneHotEncoder(categories=[[folded(level) for level in self.levels[j]]])
                spellings = {cell: folded(cell) for cell in set(texts[j])}
                cells = np.array([spellings[cell] for cell in texts[j]], dtype=object)
                columns.append(encoder.fit_transform(cells[:, None]))
            else:
                columns.append(sp.csr_array(next(plain)[:, None]))
        X = sp.csr_array(sp.hstack(columns))
        return X.toarray() if X.shape[0] * X.shape[1] <= MOST_DENSE_ENTRIES else X

    def encode(self, X: Any) -> Matrix:
        """From a frame, whose columns go by name, or from rows in the order of training."""
        if self.names and (names := column_names(X)):
            if missing := [name for name in self.names if name not in names]:
                raise InputError(f"X has no column {missing[0]!r}, which the model needs.")
            X = np.column_stack([np.asarray(X[name], dtype=object) for name in self.names])
        if not self.levels:
            return X
        table = np.atleast_2d(np.asarray(X, dtype=object))
        if table.shape[1] != self.count:
            raise InputError(f"X has {table.shape[1]} columns, and the model needs {self.count}.")
        texts = {j: list(map(str, table[:, j])) for j in self.levels}
        for j, levels in self.levels.items():
            seen = set(map(folded, levels))
            for cell in (cell for cell in dict.fromkeys(texts[j]) if folded(cell) not in seen):
                raise InputError(f"X holds {cell!r}, which is not among the levels {levels}.")
        numbers = np.delete(table, list(self.levels), axis=1)
        return self.features(checks.matrix("X", numbers) if numbers.size else numbers, texts)


@dataclass(frozen=True, eq=False)
class EncodedModel:
    """A solution or an estimator that the command fitted, which takes columns as in its file."""

    model: Any
    encoding: Encoding
    scaling: Scaling | None = None

    def predict(self, X: Any) -> Array:
        return self.predict_encoded(self.encoding.encode(X))

    def decision_function(self, X: Any) -> Array:
        return np.asarray(self.model.decision_function(self._scaled(self.encoding.encode(X))))

    def predict_encoded(self, X: Matrix) -> Array:
        return np.asarray(self.model.predict(self._scaled(X)))

    def _scaled(self, X: Any) -> Any:
        if self.scaling is None:
            return X
        return self.scaling(Schema(len(self.scaling.spread)).conform(X))
