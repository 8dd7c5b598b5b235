"""One against one: data of several classes, as a two-class problem for each pair of them."""

from __future__ import annotations

from itertools import combinations
from typing import NamedTuple

import numpy as np

from formulations.data.dataset import Dataset, Schema
from formulations.kernels.base import Kernel
from formulations.kernels.embedding import Embedding
from formulations.kernels.standard import Precomputed
from formulations.types import Array


class Pair(NamedTuple):
    """Two classes by number, of which the second is +1, and their rows of X."""

    first: int
    second: int
    rows: Array

    def name(self, classes: Array) -> str:
        first, second = classes[[self.first, self.second]].tolist()
        return f"{first!r} against {second!r}"

    def data(self, whole: Dataset, kernel: Kernel) -> Dataset:
        """The pair's part of the data, under a kernel that was fitted to all of it."""
        assert whole.classes is not None
        X, schema, rows = whole.X, whole.schema, self.rows
        if len(rows) < whole.n and isinstance(kernel, Precomputed):
            X, schema = X[np.ix_(rows, rows)], Schema(len(rows))
        elif len(rows) < whole.n:
            X = X[rows]
        y, classes = (whole.y[rows] == self.second) * 2.0 - 1, whole.classes[list(self[:2])]
        # Part of a PSD matrix is PSD, so a model of the pair need not test the kernel again.
        cache = {"embedding": (kernel, Embedding.of(kernel, X))}
        weight, labels = whole.weight[rows], whole.labels[rows]
        return Dataset(X, y, weight, schema, labels, classes, whole.precision, cache)


def pairs_of(data: Dataset) -> list[Pair]:
    """The pairs in LIBSVM's order. The only pair of two classes keeps every row."""
    assert data.classes is not None
    count = len(data.classes)
    if count == 2:
        return [Pair(0, 1, np.arange(data.n))]
    members = [np.flatnonzero((data.y == k) & (data.weight > 0)) for k in range(count)]
    return [
        Pair(i, j, np.sort(np.concatenate([members[i], members[j]])))
        for i, j in combinations(range(count), 2)
    ]
