"""Parallel loops on one shared pool of Python threads.

Work is cut into pieces by its size alone, so results do not depend on the number of cores. Pieces
are short and the caller takes part, so Ctrl-C is seen between them.
"""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

import joblib

from solvers.linalg.blas import serial_blas
from solvers.linalg.compiler import interrupt_behind, release_after_interrupt

Item = TypeVar("Item")
Result = TypeVar("Result")

SHORTEST_PIECE = 2e6  # in multiply-adds at BLAS speed: less does not repay waking a thread
LONGEST_PIECE = 1e9

_allowed: ContextVar[int | None] = ContextVar("allowed", default=None)
# Those of each loop that this thread is inside: any at all means that the loop is abandoned.
_failures: ContextVar[tuple[list[BaseException], ...]] = ContextVar("failures", default=())


@cache
def _cores() -> int:
    return int(joblib.cpu_count())


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="marginkit")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def _start_helpers(work: Callable[[], None], count: int) -> list[Future[None]]:
    """Once the main thread has ended the pool takes no more work, and the caller does it all."""
    jobs = []
    try:
        for _ in range(count):
            jobs.append(_pool().submit(work))
    except RuntimeError as error:
        if "shutdown" not in str(error):
            raise
    return jobs


def thread_count() -> int:
    """Threads for a loop started here. joblib and Dask cap their workers by OMP_NUM_THREADS."""
    cap = os.environ.get("OMP_NUM_THREADS", "")
    return _allowed.get() or (min(int(cap), _cores()) if cap.isdigit() else 0) or _cores()


@contextmanager
def using_threads(n_jobs: int | None = None) -> Iterator[None]:
    """Allow `n_jobs` threads (-1 is all cores), and keep BLAS from adding its own."""
    if n_jobs is not None and n_jobs < 0:
        n_jobs = max(1, _cores() + 1 + n_jobs)
    token = _allowed.set(n_jobs or _allowed.get())
    try:
        with serial_blas():
            yield
    except (KeyboardInterrupt, SystemError) as error:
        if interrupt := interrupt_behind(error):
            release_after_interrupt()
            if interrupt is not error:
                raise interrupt from None
        raise
    finally:
        _allowed.reset(token)


def stop_if_abandoned() -> None:
    """End a long piece of work whose loop was interrupted in another thread."""
    if any(_failures.get()):
        raise KeyboardInterrupt


def parallel_map(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`[function(item) for item in items]` on all allowed threads. Nested loops run serially."""
    helpers = min(thread_count(), len(items)) - 1 if len(items) > 1 else 0
    if helpers == 0:
        stop_if_abandoned()
        return [function(item) for item in items]
    waiting = deque(enumerate(items))
    results: list[Any] = [None] * len(items)
    failures: list[BaseException] = []

    def work() -> None:
        tokens = _allowed.set(1), _failures.set((*_failures.get(), failures))
        try:
            with serial_blas():  # MKL, for one, keeps a count for each thread
                while not failures:
                    try:
                        position, item = waiting.popleft()
                    except IndexError:
                        return
                    results[position] = function(item)
        except BaseException as failure:
            failures.append(failure)
        finally:
            _allowed.reset(tokens[0])
            _failures.reset(tokens[1])

    with using_threads():
        jobs = _start_helpers(work, helpers)
        try:
            work()
            for job in jobs:
                # After Ctrl-C a helper is left to end its piece, which may be a long compile.
                if not job.cancel() and not any(map(interrupt_behind, failures)):
                    job.result()
        except BaseException as failure:  # Ctrl-C while waiting
            failures.append(failure)
        if failures:
            raise failures[0]
    return results


def on_cluster() -> bool:
    """Whether the user has given joblib a back end that reaches other machines, such as Dask's."""
    backend, _ = joblib.parallel.get_active_backend()
    return bool(type(backend).__module__ != joblib.parallel.SequentialBackend.__module__)


def distributed_map(
    function: Callable[[Any], Result],
    items: Sequence[Item],
    load: Callable[[Item], Any] = lambda item: item,
) -> list[Result]:
    """`parallel_map`, or joblib's on a cluster, where the function and its arguments must pickle.

    `load` makes each argument here, when its turn comes, so that few exist at once.
    """
    if on_cluster():
        return list(joblib.Parallel(n_jobs=-1)(map(joblib.delayed(function), map(load, items))))
    return parallel_map(lambda item: function(load(item)), items)


def pieces(length: int, cost_each: float, multiple: int = 1) -> list[slice]:
    """Cut `range(length)` into slices worth a thread each."""
    cost = length * cost_each
    if cost < 2 * SHORTEST_PIECE:
        return [slice(0, length)]
    count = 2 * round(max((cost / SHORTEST_PIECE) ** 0.5 / 3, cost / LONGEST_PIECE / 2, 1))
    size = -(-length // (count * multiple)) * multiple
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]
