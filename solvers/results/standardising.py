"""Standardised columns, and a predictor that takes the original ones."""

from __future__ import annotations

from dataclasses import dataclass, fields

import numpy as np
import scipy.sparse as sp

from formulations.types import Array, Matrix
from solvers.linalg import matrices
from solvers.results.predictor import Predictor


@dataclass(frozen=True, eq=False)
class Scaling:
    """x ↦ (x − centre) / spread. With no centre, sparse rows stay sparse."""

    centre: Array | None
    spread: Array

    @classmethod
    def of(cls, X: Matrix) -> Scaling:
        """To variance 1, and if X is dense to mean 0. A constant column keeps its scale."""
        from sklearn.preprocessing import StandardScaler

        scaler = StandardScaler(with_mean=matrices.is_dense(X)).fit(X)
        return cls(scaler.mean_ if scaler.with_mean else None, scaler.scale_)

    def __call__(self, X: Matrix) -> Matrix:
        if self.centre is not None:
            return (matrices.dense(X) - self.centre) / self.spread
        if matrices.is_dense(X):
            return np.asarray(X / self.spread)
        return sp.csr_array((X.data / self.spread[X.indices], X.indices, X.indptr), X.shape)


@dataclass(frozen=True, eq=False, kw_only=True)
class ScalingPredictor(Predictor):
    """A function that was fitted to scaled columns, and scales new rows itself."""

    scaling: Scaling

    @classmethod
    def around(cls, predictor: Predictor, scaling: Scaling) -> ScalingPredictor:
        parts = {field.name: getattr(predictor, field.name) for field in fields(predictor)}
        return cls(**parts, scaling=scaling)

    def evaluate(self, X: Matrix, signs_only: bool = False) -> Array:
        return super().evaluate(self.scaling(X), signs_only)
