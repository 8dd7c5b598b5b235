"""The features of a batch: several problems, each on its own rows of one kernel matrix."""

from __future__ import annotations

from typing import Any

import numpy as np

from formulations.types import Array
from solvers.linalg.compiler import compiled
from solvers.linalg.features import Implicit
from solvers.linalg.gram import ENTRIES_PER_BLOCK


class BatchFeatures(Implicit):
    """`points`, and so every weight vector and product, has a column for each problem."""

    _latest: tuple[Array, Array] | None = None

    @classmethod
    def on(cls, features: Implicit, points: Array) -> BatchFeatures:
        return cls(features.gram, features.diagonal, points, features.source)

    def original(self) -> BatchFeatures:
        assert self.source is not None
        return BatchFeatures(self.source.gram, self._norms, self.points, self.source)

    def product(self, w: Array) -> Array:
        """Each line of K is computed once, however many problems use it."""
        points, first = self.points, self.points[:, 0]
        if (points == first[:, None]).all():
            used = np.flatnonzero(w.any(axis=1))
            return self.gram.combine(first[used], w[used]).take(first, axis=1).T
        used, out = np.flatnonzero(np.bincount(points[w != 0])), np.zeros(w.T.shape)
        step = max(16, ENTRIES_PER_BLOCK // self.gram.shape[1])
        for start in range(0, len(used), step):
            which, slot = used[start : start + step], np.full(self.gram.shape[0], -1)
            slot[which] = np.arange(len(which))
            _add_lines(self.gram.lines(which), slot, points.T, w.T, out)
        return out.T

    def values(self, w: Array) -> Array:
        if self._latest is None or not np.array_equal(w, self._latest[0]):
            self._latest = np.copy(w), self.product(w)
        return np.copy(self._latest[1])

    def squared_norm(self, w: Array) -> Any:
        return np.maximum(np.vecdot(w.T, self.values(w).T), 0.0) if w.any() else 0.0


@compiled
def _add_lines(lines: Array, slot: Array, points: Array, weights: Array, out: Array) -> None:
    for k in range(len(points)):
        own, sums = points[k], out[k]
        for j in range(len(own)):
            if slot[own[j]] >= 0 and weights[k, j] != 0:
                line, weight = lines[slot[own[j]]], weights[k, j]
                for i in range(len(own)):
                    sums[i] += weight * line[own[i]]
