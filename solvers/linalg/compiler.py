"""How inner loops are compiled: serial, without the GIL, and cached on disk.

Numba's own parallel layers abort under fork or under Python threads, so `threads` supplies the
parallelism.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, event
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic

from solvers.linalg.disk_cache import DiskCache

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_INTERPRETED = numba.config.DISABLE_JIT


def _jit(function: Function, **options: Any) -> Function:
    if _INTERPRETED:
        return np.errstate(all="ignore")(function)  # compiled code does not warn either
    dispatcher = numba.njit(**_OPTIONS, **options)(function)
    with suppress(RuntimeError, OSError):  # no writable cache folder
        dispatcher._cache = DiskCache(function)
    return cast(Function, dispatcher)


def compiled(function: Function) -> Function:
    """Compile a loop whose sums may be reordered. Infinities and NaN keep their meaning."""
    return _jit(function, fastmath={"contract", "reassoc", "nsz"})


def compiled_in_order(function: Function) -> Function:
    """Compile code that depends on the order of its additions."""
    return _jit(function, fastmath={"contract"})


def inlined(function: Function) -> Function:
    """Paste a function into its compiled caller. Otherwise what it calls is optimised once more."""
    return cast(Function, numba.njit(inline="always")(function))


def interrupt_behind(error: BaseException | None) -> KeyboardInterrupt | None:
    """Ctrl-C during a compiled call that returns an array surfaces as a SystemError."""
    while isinstance(error, SystemError):
        error = error.__cause__
    return error if isinstance(error, KeyboardInterrupt) else None


def release_after_interrupt() -> None:
    """Numba keeps its lock if an interrupt lands just as it is taken, and other threads hang."""
    while global_compiler_lock.is_locked():  # by this thread
        global_compiler_lock.release()


def _reinterpretation(counterpart: dict[Any, Any]) -> Any:
    def typer(_context: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.bitcast(arguments[0], context.get_value_type(signature.return_type))

        return counterpart[value](value), emit

    def interpreted(value: Any) -> Any:
        number = np.asarray(value)[()]
        return number.view(counterpart[numba.typeof(number)].name)

    return interpreted if _INTERPRETED else intrinsic(typer)


bits_of = _reinterpretation({types.float64: types.int64, types.float32: types.int32})
float_from = _reinterpretation({types.int64: types.float64, types.int32: types.float32})


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch(_context: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        offset = context.cast(builder, arguments[1], signature.args[1], types.intp)
        address = builder.bitcast(builder.gep(data, [offset]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        call = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(call, [address, *map(cgutils.int32_t, (0, 3, 1))])  # read, keep, data

    return types.void(array, index), emit


# Asks for the cache line of `array[index]`, so that a later read does not wait for it.
prefetch = (lambda array, index: None) if _INTERPRETED else _prefetch


class _Notice(event.Listener):  # type: ignore[misc]
    """Explains the pause of a first run, once."""

    shown = False

    def on_start(self, started: Any) -> None:
        module = started.data["dispatcher"].py_func.__module__ or ""
        if not self.shown and module.startswith(("formulations.", "solvers.")):
            self.shown = True
            print("marginkit: compiling inner loops; later runs reuse them.", file=sys.stderr)

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Notice())
