"""A dataset whose rows are Dask blocks, checked where they live."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import dask.array as da
import numpy as np

from formulations.data import checks
from formulations.data.dataset import (
    Dataset,
    Schema,
    Task,
    checked_weights,
    column_names,
    read_labels,
    require_weight,
    signs,
    sorted_classes,
)
from formulations.errors import InputError
from formulations.types import Array, Matrix
from solvers.cluster.blocks import DaskBlocks, stored_together
from solvers.linalg import matrices
from solvers.linalg.blocks import each, total


def as_rows(name: str, values: Any, like: Any = None) -> Any:
    """A Dask array chunked by rows alone, and as `like` is."""
    array = values.to_dask_array() if hasattr(values, "to_dask_array") else values
    array = array.copy() if isinstance(array, da.Array) else da.from_array(np.array(array), -1)
    if np.isnan(array.shape).any():
        array = array.compute_chunk_sizes()
    if like is None:
        array = array[:, None] if array.ndim == 1 else array
        if array.ndim != 2 or 0 in array.shape:
            raise InputError(f"{name} must have rows and columns, but has shape {array.shape}.")
        return array.rechunk({1: -1})
    column: Any = checks.flat(name, array, len(like))
    return column.rechunk(like.chunks[:1])


@dataclass(frozen=True, eq=False)
class DaskDataset(Dataset):
    """`X`, `y` and `weight` are `Blocks`. `labels` and `source` are the user's Dask arrays."""

    source: Any = None
    source_weight: Any = None

    is_distributed = True

    @classmethod
    def read(cls, X: Any, y: Any, sample_weight: Any, task: Task) -> DaskDataset:
        if task not in ("two classes", "regression") or y is None:
            raise InputError(
                "X: Dask arrays work with SoftMargin, EpsilonSVR and Regression, given a y. "
                "For other models, pass X.compute()."
            )
        source, names = as_rows("X", X), column_names(X)
        blocks, labels = DaskBlocks.of(source), as_rows("y", y, source)
        starts = blocks.like(np.cumsum([0, *blocks.sizes[:-1]]).tolist())
        given = None if sample_weight is None else as_rows("sample_weight", sample_weight, source)
        sizes, raw = blocks.like(list(blocks.sizes)), DaskBlocks.of(labels)
        read_y = partial(checks.vector, "y") if task == "regression" else read_labels
        raw_weight = None if given is None else DaskBlocks.of(given)
        points, weight, targets = stored_together(  # y is often read from the same files as X
            starts.view(_numbered, (starts, checks.matrix, "X", blocks, names)),
            starts.view(_numbered, (starts, checked_weights, raw_weight, sizes)),
            starts.view(_numbered, (starts, read_y, raw, sizes)),
        )
        mass, present = total(_census, points, weight, targets)  # which reports any bad value
        require_weight(mass)
        classes = None if task == "regression" else sorted_classes(np.concatenate(present), task)
        y = targets if classes is None else each(signs, targets, classes)
        schema = Schema(source.shape[1], names)
        rows: dict[str, Any] = {"X": points, "y": y, "weight": weight, "labels": labels}
        return cls(**rows, schema=schema, classes=classes, source=X, source_weight=given)

    def replace(self, task: Task, changes: Mapping[str, Any]) -> Dataset:
        X, y = changes.get("X", self.source), changes.get("y", self.labels)
        return Dataset.read(X, y, changes.get("sample_weight", self.source_weight), task)

    @property
    def given_weight(self) -> Any:
        return self.source_weight

    @cached_property
    def n(self) -> int:
        return int(sum(self.X.sizes))

    def shown(self, name: str) -> Any:
        return (
            self.labels
            if name == "labels"
            else getattr(self, name).array(float, self.d if name == "X" else None)
        )

    def total(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return total(function, *arguments)

    def sample(self, size: int, random: np.random.Generator) -> tuple[Matrix, Array]:
        counts = total(_live_count, self.weight)
        chosen = np.sort(random.choice(sum(counts), min(size, sum(counts)), replace=False))
        ends = np.cumsum([0, *counts])
        own = [chosen[(a <= chosen) & (chosen < b)] - a for a, b in pairwise(ends)]
        points, weights = total(_take_live, self.X, self.weight, self.X.like(own))
        return matrices.stack(points), np.concatenate(weights)


def map_rows(function: Callable[[Matrix], Array], X: Any, columns: tuple[int, ...]) -> Any:
    """`function` of each block of X, as a Dask array. It gives each row the shape `columns`."""
    rows, on_block = as_rows("X", X), partial(_unless_empty, function, columns)
    chunks, dropped = (rows.chunks[0], *columns), [] if columns else [1]
    return rows.map_blocks(on_block, dtype=float, chunks=chunks, drop_axis=dropped)


def _unless_empty(
    function: Callable[[Matrix], Array], columns: tuple[int, ...], X: Matrix
) -> Array:
    return function(X) if X.shape[0] else np.zeros((0, *columns))


def _numbered(start: int, read: Callable[..., Any], *arguments: Any) -> Any:
    """Read a block, with the row in any error counted from the top of the whole array."""
    try:
        return read(*arguments)
    except InputError as error:
        message = re.sub(
            r"row (\d+)", lambda row: f"row {start + int(row[1])}", str(error), count=1
        )
        raise InputError(message) from None


def _census(X: Matrix, weight: Array, labels: Array) -> tuple[float, list[Array]]:
    return weight.sum(), [np.unique(labels[weight > 0])[:100]]


def _live_count(weight: Array) -> list[int]:
    return [int(np.count_nonzero(weight))]


def _take_live(X: Matrix, weight: Array, chosen: Array) -> tuple[list[Matrix], list[Array]]:
    rows = np.flatnonzero(weight)[chosen]
    return [X[rows]], [weight[rows]]
