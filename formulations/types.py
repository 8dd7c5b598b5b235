"""Type names shared by all layers, and CVXPY, which loads on first use."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Any  # a C-ordered float64 array, or a SciPy CSR array

EPS = float(np.finfo(np.float64).eps)


class _LazyCvxpy:
    """Importing CVXPY takes longer than most native solves, which never need it."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        found = vars(self)[name] = getattr(importlib.import_module("cvxpy"), name)
        return found


if TYPE_CHECKING:
    import cvxpy as cp
else:
    cp = _LazyCvxpy()

__all__ = ["EPS", "Array", "Matrix", "cp"]
