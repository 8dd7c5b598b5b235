"""`Blocks` as Dask tasks.

Each value is a pure function of earlier ones, so Dask can rebuild it if a worker dies.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np

from solvers.linalg.blocks import Blocks, add

SUMMED_AT_ONCE = 16


class _Input:
    """In a recipe: the task's next input."""


def _follow(recipe: Any, inputs: Iterator[Any]) -> Any:
    if recipe is _Input:
        return next(inputs)
    function, arguments = recipe
    return function(*(_follow(a.recipe, inputs) if isinstance(a, _Part) else a for a in arguments))


def _run(recipe: Any, *inputs: Any) -> Any:
    return _follow(recipe, iter(inputs))


class _Part:
    """An argument that each task works out for its own block."""

    def __init__(self, recipe: Any) -> None:
        self.recipe = recipe


class DaskBlocks(Blocks):
    """A recipe for each block's value, from `inputs`: lists of tasks, one for each block."""

    def __init__(self, recipe: Any, inputs: list[list[Any]], sizes: tuple[int, ...]) -> None:
        self.recipe, self.inputs, self.sizes = recipe, inputs, sizes

    @classmethod
    def of(cls, array: Any) -> DaskBlocks:
        """The row blocks of a Dask array, without the empty ones."""
        unfused = array.to_delayed(optimize_graph=False)  # so that arrays can share their tasks
        blocks = zip(unfused.ravel(), array.chunks[0], strict=True)
        tasks, sizes = zip(*((task, size) for task, size in blocks if size), strict=True)
        return cls(_Input, [list(tasks)], sizes)

    def like(self, values: list[Any]) -> DaskBlocks:
        """One small value for each block."""
        return DaskBlocks(_Input, [[dask.delayed(v, traverse=False) for v in values]], self.sizes)

    def view(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> DaskBlocks:
        parts = [_Part(a.recipe) if isinstance(a, DaskBlocks) else a for a in arguments]
        inputs = [tasks for a in arguments if isinstance(a, DaskBlocks) for tasks in a.inputs]
        return DaskBlocks((function, parts), inputs, self.sizes)

    def tasks(self) -> list[Any]:
        if self.recipe is _Input:
            return self.inputs[0]
        name = getattr(self.recipe[0], "__name__", "block").strip("_<>")
        run = dask.delayed(partial(_run, self.recipe), name=name, pure=False)
        return [run(*inputs) for inputs in zip(*self.inputs, strict=True)]

    def stored(self) -> DaskBlocks:
        return stored_together(self)[0]

    def total(self) -> Any:
        tasks = self.tasks()
        while len(tasks) > SUMMED_AT_ONCE:
            starts = range(0, len(tasks), SUMMED_AT_ONCE)
            tasks = [dask.delayed(add)(*tasks[k : k + SUMMED_AT_ONCE]) for k in starts]
        return add(*dask.compute(*tasks, optimize_graph=False))

    def array(self, dtype: Any = float, width: int | None = None) -> Any:
        """The values, one for each row, as a Dask array."""
        shapes = [(size,) if width is None else (size, width) for size in self.sizes]
        pairs = zip(self.tasks(), shapes, strict=True)
        return da.concatenate([da.from_delayed(t, shape, np.dtype(dtype)) for t, shape in pairs])


def stored_together(*values: DaskBlocks) -> list[DaskBlocks]:
    """Each one `stored`, with the work that they share done once."""
    kept = dask.persist(*(blocks.tasks() for blocks in values), optimize_graph=False)
    return [DaskBlocks(_Input, [tasks], values[0].sizes) for tasks in kept]
