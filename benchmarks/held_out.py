"""Problems that the engine is never profiled on, to show how far the other figures carry."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks.data import Data, Folder, planes, waves

UNSCALED = ("svmguide1.t", "letter", "splice")


def _two_classes(folder: Folder, name: str) -> Data | None:
    """The lower half of the labels against the upper."""
    if data := folder.load(name, standardise=name in UNSCALED):
        X, y = data
        return X, np.where(y > (y.min() + y.max()) / 2, 1.0, -1.0)
    return None


def kernel_problems(folder: Folder) -> Iterator[tuple[str, str, Any, Any, float, float]]:
    for name, gamma, step in (
        ("svmguide1.t", 0.5, 1),
        ("letter", 0.1, 1),
        ("satimage.scale", 0.5, 1),
        ("w8a", 0.05, 3),
    ):
        if data := _two_classes(folder, name):
            yield name, "SVC", data[0][::step].copy(), data[1][::step], 10, gamma
    yield "generated, SVR", "SVR", *waves(10_000, 6, 77, labels=False), 3, 0.2
    yield "generated", "SVC", *waves(12_000, 50, 78), 5, 0.02


def linear_problems(folder: Folder) -> Iterator[tuple[str, Any, Any]]:
    for name in ("letter", "splice", "svmguide1.t", "satimage.scale"):
        if data := _two_classes(folder, name):
            yield f"{name}, {len(data[1]):,} x {data[0].shape[1]}", *data
    yield "generated, 30,000 x 25", *planes(30_000, 25, 79)
