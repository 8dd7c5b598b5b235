"""The numbers of a model's problem, under the names that it prints."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from formulations.data.dataset import Dataset
from formulations.kernels.base import Kernel
from formulations.program.function import KernelMatrix
from formulations.types import cp

WEIGHTS = "holds the rows' weights"


def given(name: str, value: Any, meaning: str = "") -> Any:
    """A named constant. `meaning` follows its symbol among the lines under "where"."""
    constant = cp.Constant(value, name=name)
    constant.meaning = meaning
    return constant


def placeholder(name: str, shape: tuple[int, ...], meaning: str = "") -> Any:
    """A constant with no value, for a problem that is only to be printed."""
    parameter = cp.Parameter(shape, name=name, nonneg=True)
    parameter.meaning = meaning
    return parameter


def meaning_of_y(data: Dataset) -> str:
    if data.classes is None:
        return "holds the targets"
    negative, positive = data.classes.tolist()
    if (negative, positive) == (-1, 1):
        return "holds the classes, as ±1"
    return f"is +1 for the class {positive!r}, and −1 for {negative!r}"


class Unformed(KernelMatrix):
    """A kernel matrix of any size that is never computed. It too is only for printing."""

    def __init__(self, data: Dataset, kernel: Kernel, n: int) -> None:
        self.data, self.kernel, self.n = data, kernel, n

    @cached_property
    def Phi(self) -> Any:
        Phi = placeholder("Phi", (self.n, self.data.d))
        Phi.kernel_matrix = self
        return Phi
