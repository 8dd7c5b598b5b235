"""What a pickle holds of a solution, or of a kernel, loss, penalty, constraint or solver.

Each becomes a call of `restore` with a record of the saved format, so a pickle names none of our
modules but `marginkit.pickles`. Only these exact types do: a user's subclass pickles as usual.
"""

from __future__ import annotations

import copyreg
import inspect
from collections.abc import Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Any

from formulations import losses
from formulations.data.dataset import Dataset, Schema
from formulations.errors import InputError
from formulations.hard_margin import HardMargin
from formulations.kernels.base import Custom
from formulations.kernels.definite import Rounding
from formulations.kernels.objects import ObjectSchema
from formulations.klda import KLDA
from formulations.nu import NuMargin, NuRegression, OneClass
from formulations.perceptron import Perceptron
from formulations.program.model import Model
from formulations.soft_margin import SoftMargin
from formulations.svr import EpsilonSVR, Regression
from formulations.zero_one import ZeroOneMargin
from solvers.backends.adapters import Backend
from solvers.results.solution import Solution
from solvers.results.storage.records import PARAMETERS, RECORDS, VERSION, current

WITH_CODE: dict[str, type[Any]] = {  # which only a pickle can hold
    "kernel_function": Custom,
    "loss_function": losses._Given,
    "object_schema": ObjectSchema,
}
TYPES = RECORDS | PARAMETERS | WITH_CODE
ROUNDED = ("precomputed", "kernel_function")  # once fitted, they hold what the checker must count
MODELS: dict[str, type[Model]] = {
    "Perceptron": Perceptron,
    "HardMargin": HardMargin,
    "SoftMargin": SoftMargin,
    "NuMargin": NuMargin,
    "ZeroOneMargin": ZeroOneMargin,
    "OneClass": OneClass,
    "Regression": Regression,
    "EpsilonSVR": EpsilonSVR,
    "NuRegression": NuRegression,
    "KLDA": KLDA,
}


def restore(version: int, kind: str, fields: Mapping[str, Any]) -> Any:
    """The object that a record describes. Pickles call this, so its name and arguments stay."""
    require_readable(version)
    if isinstance(model := fields.get("model"), dict):
        # Building a model may test or factor its kernel, so that waits until it is read.
        fields = {**fields, "model": partial(_built, **model)}
    if kind in ROUNDED and "rounding" in fields:
        kernel = TYPES[kind](**{name: v for name, v in fields.items() if name != "rounding"})
        vars(kernel)["rounding"] = Rounding(*fields["rounding"])
        return kernel
    return TYPES[kind](**current(fields))


restore.__module__ = "marginkit.pickles"


def require_readable(version: int) -> None:
    if version > VERSION:
        raise InputError(
            f"This pickle is in version {version} of the format, and this marginkit reads up to "
            f"version {VERSION}. Upgrade to a newer marginkit."
        )


@cache
def _arguments(kind: str) -> tuple[str, ...]:
    return tuple(inspect.signature((TYPES | MODELS)[kind]).parameters)


def _reduced(kind: str, value: Any) -> tuple[Any, ...]:
    if isinstance(value, Backend):
        return restore, (VERSION, kind, value.options)
    fields = {name: getattr(value, name) for name in _arguments(kind)}
    if kind in ROUNDED and "rounding" in vars(value):
        fields["rounding"] = tuple(value.rounding)
    if isinstance(value, Solution):
        fields = {name: dict(v) if isinstance(v, dict) else v for name, v in fields.items()}
        fields["model"] = _described(value.model)
    return restore, (VERSION, kind, fields)


def _described(model: Any) -> Any:
    """A solution's model as its constructor's arguments. Rows on a cluster are left there."""
    names = [name for name, kind in MODELS.items() if type(model) is kind]
    if not names:
        return model
    if model.is_distributed:
        return None
    arguments = {name: getattr(model, name) for name in _arguments(names[0])}
    data = model.data
    return {"name": names[0], "schema": data.schema, "precision": data.precision, **arguments}


def _built(
    name: str,
    schema: Schema,
    precision: float,
    X: Any,
    sample_weight: Any,
    y: Any = None,
    **settings: Any,
) -> Model:
    kind: Any = MODELS[name]
    data = replace(Dataset.read(X, y, sample_weight, kind.task), schema=schema, precision=precision)
    targets = () if kind.task == "unlabelled" else (None,)
    model: Model = kind(data, *targets, **settings)
    return model


def register() -> None:
    """Tell `pickle`, and with it joblib and `copy`, to use the records."""
    for name, kind in TYPES.items():
        copyreg.pickle(kind, partial(_reduced, name))
