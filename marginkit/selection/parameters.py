"""The parameters that `path` and `tune` vary, and how each is set on a model."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np

from formulations.data import checks
from formulations.errors import InputError
from formulations.kernels.base import Kernel
from formulations.klda import KLDA
from formulations.nu import NuModel
from formulations.program.margin_model import MarginModel
from formulations.types import Array

Tunable = MarginModel | KLDA
Cell = dict[str, float]  # a value for each of some parameters

CHECKS: dict[str, Callable[[str, Any], float]] = {
    "C": checks.positive,
    "degree": checks.whole,
    "epsilon": checks.non_negative,
    "gamma": checks.positive,
    "nu": checks.fraction,
    "ridge": checks.positive,
}
OF_KERNEL = {"degree": "poly", "gamma": "rbf"}  # each with a kernel that has it


def read_grid(model: Any, **lists: Any) -> dict[str, Array]:
    """The values to try for each parameter that was given, in the order of the names."""
    if not isinstance(model, Tunable):
        raise InputError(f"This needs a convex margin model or a KLDA, not {type(model).__name__}.")
    grid = {}
    for name in sorted(name for name, values in lists.items() if values is not None):
        if name not in OF_KERNEL and not _has(model, name):
            raise InputError(
                f"{name}: this needs a model that has one, and {type(model).__name__} has none."
            )
        given = np.ravel(np.array(lists[name], object))
        if len(given) == 0:
            raise InputError(f"{name} is empty. Give at least one value.")
        grid[name] = np.array([CHECKS[name](name, value) for value in given])
    return grid


def _has(model: Tunable, name: str) -> bool:
    return isinstance(model, NuModel) if name == "nu" else name in model.parameters


def at(model: Tunable, cell: Cell) -> Any:
    """The model with these values."""
    changes: dict[str, Any] = {"nu": cell["nu"]} if "nu" in cell else {}
    for name in cell.keys() & OF_KERNEL:
        changes["kernel"] = _kernel_at(changes.get("kernel", model.kernel), name, cell[name])
    own = {name: value for name, value in cell.items() if name in model.parameters}
    model = model.with_parameters(own) if own else model
    return model.replace(**changes) if changes else model


def describe(cell: Cell) -> str:
    return ", ".join(f"{name} = {value:g}" for name, value in cell.items())


def _kernel_at(kernel: Any, name: str, value: float) -> Kernel:
    """The kernel with this value, which must have exactly one place in it."""

    def count(part: Any) -> int:
        return hasattr(part, name) + sum(count(inner) for inner in _parts(part).values())

    def changed(part: Any) -> Any:
        if hasattr(part, name):
            return replace(part, **{name: value})
        return replace(part, **{k: changed(v) for k, v in _parts(part).items() if count(v)})

    if count(kernel) != 1:
        raise InputError(
            f"{name}: {kernel!r} has {count(kernel)} {name}s to vary. Give the model a kernel "
            f'with one, such as kernel="{OF_KERNEL[name]}".'
        )
    tuned: Kernel = changed(kernel)
    return tuned


def _parts(kernel: Any) -> dict[str, Kernel]:
    named = (
        {f.name: getattr(kernel, f.name) for f in fields(kernel)} if is_dataclass(kernel) else {}
    )
    return {name: part for name, part in named.items() if isinstance(part, Kernel)}
