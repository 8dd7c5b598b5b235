"""A fitted function, f(x) = w·φ(x) + b, holding only what prediction needs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from formulations.data.dataset import Dataset, Schema, is_dask
from formulations.kernels.base import FeatureMap, Kernel
from formulations.kernels.standard import Precomputed
from formulations.program.model import Model
from formulations.types import Array, Matrix
from solvers.linalg import matrices
from solvers.linalg.kernels import gram_of, transform
from solvers.linalg.signs import sums_for_signs
from solvers.linalg.threads import parallel_map, using_threads

ROWS_AT_ONCE = 2**14  # bounds the memory that mapped features take


@dataclass(frozen=True, eq=False)
class Predictor:
    """`coefficients` weigh the kernel's own features, or k(x, p) for each of the `points`.

    Under `Precomputed()` they weigh the columns of the matrix given. With a matrix of
    coefficients and a vector b, there is one function for each column.
    """

    kernel: Kernel
    schema: Schema
    coefficients: Array
    b: Any = 0.0
    points: Matrix | None = None

    @classmethod
    def of(cls, model: Model, w: Array, b: Any) -> Predictor:
        """From w as the model's features hold it: see `solvers.linalg.features`."""
        extra = [limits.matrix for limits in getattr(model, "limits", {}).values()]
        return cls.over(model.fitted_kernel, model.data, extra, w, b)

    @classmethod
    def over(
        cls, kernel: Kernel, data: Dataset, extra: Sequence[Matrix], w: Array, b: Any
    ) -> Predictor:
        """From w over the data's rows and some `extra` points, or over explicit features."""
        schema, n = data.schema, data.n
        if isinstance(kernel, FeatureMap):
            return cls(kernel, schema, w, b)
        if isinstance(kernel, Precomputed):
            folded = w[:n].copy()
            if extra:
                np.add.at(folded, np.concatenate(extra), w[n:])
            return cls(kernel, schema, folded, b)
        points = matrices.stack([data.X, *extra]) if extra else data.X
        used = np.flatnonzero(w.reshape(len(w), -1).any(axis=1))
        return cls(kernel, schema, w[used], b, points[used])

    def __call__(self, X: Any, signs_only: bool = False) -> Array:
        if is_dask(X):
            return self._on_cluster(X)
        with using_threads():
            return self.evaluate(self.schema.conform(X, copy=False), signs_only)

    def _on_cluster(self, X: Any) -> Array:
        from solvers.cluster.data import map_rows

        self.schema.require_columns(X, "X")
        f: Array = map_rows(self, X, self.coefficients.shape[1:])
        return f

    def evaluate(self, X: Matrix, signs_only: bool = False) -> Array:
        """f on rows that were already checked. With `signs_only`, its size may be rough."""
        if self.points is None:
            starts = range(0, X.shape[0], ROWS_AT_ONCE)
            chunks = [X[start : start + ROWS_AT_ONCE] for start in starts] if starts[1:] else [X]
            return np.asarray(np.concatenate(parallel_map(self._linear, chunks)) + self.b)
        if self.points.shape[0] == 0:
            return np.asarray(np.zeros((X.shape[0], *self.coefficients.shape[1:])) + self.b)
        gram = gram_of(self.kernel, self.points, X)
        if signs_only and self.coefficients.ndim == 1:
            return sums_for_signs(gram, self.coefficients, self.b)
        return np.asarray(gram.combine(np.arange(gram.shape[0]), self.coefficients).T + self.b)

    def _linear(self, X: Matrix) -> Array:
        features = transform(self.kernel, X) if isinstance(self.kernel, FeatureMap) else X
        return np.asarray(features @ self.coefficients)
