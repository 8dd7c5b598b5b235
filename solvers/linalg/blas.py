"""Keeping BLAS on one thread during our work, and leaving it as the user had it."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401  (loads SciPy's BLAS before the controller looks for it)
from threadpoolctl import OpenBLASController, ThreadpoolController

_lock = threading.Lock()
_callers: set[object] = set()
_process_wide: dict[Any, int] = {}  # the counts that the last caller to leave puts back


@cache
def _libraries() -> list[Any]:
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def _counts_by_thread(library: Any) -> bool:
    """Whether each Python thread has a count of its own."""
    if library.internal_api == "openblas":
        return bool(library.threading_layer == "openmp")
    return bool(library.internal_api == "mkl")


def _set(library: Any, count: int) -> None:
    # threadpoolctl lets only the first thread that set OpenBLAS's count set it again.
    OpenBLASController.clear_controlling_thread(force=True)
    library.set_num_threads(count)
    OpenBLASController.clear_controlling_thread()


def _restore(counts: dict[Any, int]) -> None:
    for library, count in counts.items():
        if library.get_num_threads() == 1:  # otherwise the user has set it since
            _set(library, count)
    counts.clear()


@contextmanager
def serial_blas() -> Iterator[None]:
    """Blocks may nest, and may overlap in any order across threads."""
    caller = object()
    own: dict[Any, int] = {}
    try:
        with _lock:
            _callers.add(caller)
            for library in _libraries():
                if (count := library.get_num_threads() or 1) > 1:
                    (own if _counts_by_thread(library) else _process_wide)[library] = count
                    _set(library, 1)
        yield
    finally:
        with _lock:
            _callers.discard(caller)
            _restore(own)
            if not _callers:
                _restore(_process_wide)


def _forget_other_threads() -> None:
    global _lock
    _lock = threading.Lock()
    _callers.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_other_threads)
