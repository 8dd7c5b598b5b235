"""How a model comes to read Dask arrays, though `formulations` knows nothing of Dask."""

from __future__ import annotations

from typing import Any

from formulations.data.dataset import Dataset, Task


def _read(X: Any, y: Any, sample_weight: Any, task: Task) -> Dataset:
    from solvers.cluster.data import DaskDataset

    return DaskDataset.read(X, y, sample_weight, task)


def register() -> None:
    """Let `Dataset.read` take Dask arrays."""
    Dataset.dask_reader = _read
