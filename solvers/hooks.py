"""What models and solutions borrow from code that imports them, and that they cannot import."""

from __future__ import annotations

from typing import Any

from formulations.data import hooks
from formulations.data.dataset import Dataset, Task
from solvers.linalg.blas import serial_blas
from solvers.results.solution import Solution
from solvers.results.storage import archive


def _read_dask(X: Any, y: Any, sample_weight: Any, task: Task) -> Dataset:
    from solvers.cluster.data import DaskDataset

    return DaskDataset.read(X, y, sample_weight, task)


def register() -> None:
    hooks.read_dask, hooks.serial_blas = _read_dask, serial_blas
    Solution._write = archive.save
