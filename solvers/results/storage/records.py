"""A solution as JSON and plain arrays, and back. docs/saving.md describes the format.

Only the types in `RECORDS` can be written or built, so a file never names code to run. A record's
fields are its dataclass's: renaming one needs a new version of the format.
"""

from __future__ import annotations

import datetime
import math
from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from formulations.data.dataset import Schema
from formulations.errors import InputError
from formulations.kernels.base import Custom, Kernel, Product, Scaled, Sum
from formulations.kernels.lowrank import Nystroem
from formulations.kernels.standard import RBF, Laplacian, Linear, Monomials, Polynomial, Precomputed
from formulations.types import Array
from solvers.discriminant.solution import DiscriminantSolution
from solvers.programs.variant import DualVariantSolution, VariantSolution
from solvers.proof.certificate import Certificate, Condition
from solvers.results.predictor import Predictor
from solvers.results.program import FittedFunction, ProgramSolution
from solvers.results.solution import Attempt, MarginSolution
from solvers.results.standardising import Scaling, ScalingPredictor
from solvers.zero_one.solve import ZeroOneSolution

VERSION = 2  # a field that an earlier version lacks takes its default
RECORDS: dict[str, type[Any]] = {
    "margin_solution": MarginSolution,
    "variant_solution": VariantSolution,
    "program_solution": ProgramSolution,
    "dual_variant_solution": DualVariantSolution,
    "discriminant_solution": DiscriminantSolution,
    "zero_one_solution": ZeroOneSolution,
    "certificate": Certificate,
    "condition": Condition,
    "attempt": Attempt,
    "predictor": Predictor,
    "function": FittedFunction,
    "scaling_predictor": ScalingPredictor,
    "scaling": Scaling,
    "schema": Schema,
    "linear": Linear,
    "precomputed": Precomputed,
    "rbf": RBF,
    "laplacian": Laplacian,
    "polynomial": Polynomial,
    "monomials": Monomials,
    "nystroem": Nystroem,
    "multiple": Scaled,
    "sum": Sum,
    "product": Product,
}
NAMES = {kind: name for name, kind in RECORDS.items()}
LEFT_BEHIND = ("model", "program")  # the problem, which holds the training data
DATES: dict[str, Any] = {"datetime": datetime.datetime, "date": datetime.date}


def without_problem(solution: Any) -> Any:
    """The solution without the fields that hold the training data."""
    names = (field.name for field in fields(solution) if field.name in LEFT_BEHIND)
    return replace(solution, **dict.fromkeys(names))


def encode(value: Any, store: Callable[[Array], str]) -> Any:
    """The value as strict JSON. `store` takes an array, and gives the name to find it under."""

    def tagged(kind: str, /, **parts: Any) -> dict[str, Any]:
        return {"type": kind, **{name: encode(part, store) for name, part in parts.items()}}

    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return tagged("float", value=str(value))
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, bytes):
        return tagged("bytes", value=value.hex())
    if isinstance(value, tuple | list):
        return [encode(item, store) for item in value]
    if isinstance(value, Mapping):
        return tagged("mapping", items=list(value.items()))
    if type(value) in NAMES:
        kept = (field.name for field in fields(value) if field.name not in LEFT_BEHIND)
        return tagged(NAMES[type(value)], **{name: getattr(value, name) for name in kept})
    if sp.issparse(value):
        X = sp.csr_array(value)
        return tagged("csr", data=X.data, indices=X.indices, indptr=X.indptr, shape=X.shape)
    if hasattr(value, "__array__"):
        array = np.asarray(value)  # gathers a Dask array
        if array.dtype.hasobject:  # which .npy would pickle
            return tagged("strings" if array.dtype.kind == "T" else "objects", items=array.tolist())
        return tagged("array", file=store(array))
    for name, kind in DATES.items():
        if isinstance(value, kind):
            return tagged(name, value=value.isoformat())
    raise _refusal(value)


def _refusal(value: Any) -> InputError:
    if isinstance(value, Kernel):
        kind = "a Python function" if isinstance(value, Custom) else f"a {type(value).__name__}"
        return InputError(
            f"This solution's kernel is {kind}, and a saved file holds no code. Use the built-in "
            "kernels, their sums and products, or Precomputed(); or pickle the solution."
        )
    return InputError(
        f"This solution holds {value!r}, a {type(value).__name__}, which a saved file cannot. "
        "Use labels that are numbers, text or dates."
    )


def decode(value: Any, fetch: Callable[[str], Array]) -> Any:
    """The reverse of `encode`. Lists come back as tuples."""
    if isinstance(value, list):
        return tuple(decode(item, fetch) for item in value)
    if not isinstance(value, dict):
        return value
    parts = {name: decode(part, fetch) for name, part in value.items()}
    match kind := parts.pop("type"):
        case "float":
            return float(parts["value"])
        case "mapping":
            return dict(parts["items"])
        case "array":
            return fetch(parts["file"])
        case "objects" | "strings":
            return np.array(parts["items"], dtype=object if kind == "objects" else "T")
        case "bytes":
            return bytes.fromhex(parts["value"])
        case "csr":
            X = sp.csr_array((parts["data"], parts["indices"], parts["indptr"]), parts["shape"])
            X.check_format(full_check=True)  # compiled code trusts the indices
            return X
        case "date" | "datetime":
            return DATES[kind].fromisoformat(parts["value"])
    return RECORDS[kind](**current(parts))


def current(parts: Mapping[str, Any]) -> dict[str, Any]:
    """A record's fields, less version 1's `floor`, which only served to widen a gap."""
    return {name: part for name, part in parts.items() if name != "floor"}
