"""A kernel function over any objects, such as strings. Its matrix then stands for X."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from formulations.data import checks
from formulations.data.dataset import Dataset, Schema
from formulations.errors import InputError
from formulations.kernels.base import Custom, Kernel
from formulations.types import Array, Matrix


def objects_of(X: Any, kernel: Kernel) -> list[Any] | None:
    """X as a list, if the kernel is a function and X holds something other than numbers."""
    is_list = isinstance(X, list | tuple) or getattr(X, "dtype", None) is not None
    if not (isinstance(kernel, Custom) and is_list):
        return None
    if getattr(getattr(X, "dtype", None), "kind", "O") in "biufc" or len(X) == 0:
        return None
    objects = list(X)
    try:
        np.asarray(objects, dtype=float)
    except (TypeError, ValueError):
        return objects
    return objects if isinstance(objects[0], str | bytes) else None  # "101" is no number


@dataclass(frozen=True, eq=False, kw_only=True)
class ObjectSchema(Schema):
    """New objects become rows of k(new object, training object)."""

    function: Callable[[Any, Any], Any]
    objects: Sequence[Any]

    def conform(self, X: Any, name: str = "X", *, copy: bool = True) -> Matrix:
        if isinstance(X, str | bytes) or not hasattr(X, "__len__") or len(X) == 0:
            raise InputError(f"{name} must be a list of objects, as in training.")
        return checks.matrix(name, self.matrix(list(X)), copy=False)

    def matrix(self, objects: list[Any]) -> Array:
        return Custom(self.function).on_lists(objects, list(self.objects))


def as_kernel_matrix(data: Dataset, kernel: Kernel, objects: list[Any]) -> Dataset:
    """The data, with the kernel's matrix on these objects in place of its X."""
    assert isinstance(kernel, Custom)
    schema = ObjectSchema(len(objects), function=kernel.function, objects=tuple(objects))
    K = schema.matrix(objects)
    precision = checks.precision_of(K)
    return replace(data, X=checks.matrix("kernel", K), schema=schema, precision=precision, cache={})
