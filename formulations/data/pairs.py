"""One against one: data of several classes, as a two-class problem for each pair of them."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from formulations.data.dataset import Dataset, Schema
from formulations.kernels.base import Kernel
from formulations.kernels.embedding import Embedding
from formulations.kernels.standard import Precomputed
from formulations.types import Array, Matrix


class Pair(NamedTuple):
    """Two classes by number, of which the second is +1, and their rows of X."""

    first: int
    second: int
    rows: Array

    def name(self, classes: Array) -> str:
        first, second = classes[[self.first, self.second]].tolist()
        return f"{first!r} against {second!r}"

    def opponents(self, whole: Dataset, rows: Array) -> Array:
        """For some of the pair's rows, the other class's place among those that are not theirs."""
        return np.where(whole.y[rows] == self.first, self.second - 1, self.first)

    def data(self, whole: Dataset, kernel: Kernel, X: Matrix | None = None) -> Dataset:
        """The pair's part of the data, under a kernel that was fitted to all of it."""
        assert whole.classes is not None
        schema, rows = whole.schema, self.rows
        if len(rows) < whole.n and isinstance(kernel, Precomputed):
            X, schema = whole.X[np.ix_(rows, rows)], Schema(len(rows))
        elif X is None:
            X = whole.X[rows] if len(rows) < whole.n else whole.X
        y, classes = (whole.y[rows] == self.second) * 2.0 - 1, whole.classes[list(self[:2])]
        # Part of a PSD matrix is PSD, so a model of the pair need not test the kernel again.
        cache = {"embedding": (kernel, Embedding.of(kernel, X))}
        weight, labels = whole.weight[rows], whole.labels[rows]
        return Dataset(X, y, weight, schema, labels, classes, whole.precision, cache)


@lru_cache(maxsize=4)
def pair_classes(count: int) -> tuple[Array, Array]:
    """The first and the second class of each pair, in LIBSVM's order."""
    first, second = np.triu_indices(count, 1)
    return first, second


def pair_number(first: Any, second: Any, count: int) -> Any:
    """The reverse of `pair_classes`."""
    return first * (2 * count - first - 3) // 2 + second - 1


def pair_at(data: Dataset, number: int) -> Pair:
    """The only pair of two classes keeps every row."""
    assert data.classes is not None
    if len(data.classes) == 2:
        return Pair(0, 1, np.arange(data.n))
    first, second = (int(classes[number]) for classes in pair_classes(len(data.classes)))
    is_member = ((data.y == first) | (data.y == second)) & (data.weight > 0)
    return Pair(first, second, np.flatnonzero(is_member))


def pairs_of(data: Dataset) -> list[Pair]:
    assert data.classes is not None
    return [pair_at(data, k) for k in range(math.comb(len(data.classes), 2))]
