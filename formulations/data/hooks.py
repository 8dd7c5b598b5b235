"""The two things that a model borrows from `solvers`, which sets them when it is imported."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from formulations.errors import InputError


def _refuse_dask(X: Any, y: Any, sample_weight: Any, task: Any) -> Any:
    raise InputError("X: Dask arrays are read by the solvers. Import solvers or marginkit first.")


# The `Dataset` of a Dask array.
read_dask: Callable[[Any, Any, Any, Any], Any] = _refuse_dask

# Keeps BLAS on one thread, as a solve does, so that results do not depend on the cores.
serial_blas: Callable[[], AbstractContextManager[None]] = nullcontext
