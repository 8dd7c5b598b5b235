"""A solution as JSON and plain arrays, and back. docs/saving.md describes the format.

Only the types listed here, and those that the caller of `decode` lists, can be built. So a file
never names code to run. Renaming a record's field needs a new version of the format.
"""

from __future__ import annotations

import datetime
import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from formulations import constraints, losses
from formulations.data.dataset import Schema, column_names
from formulations.errors import InputError
from formulations.kernels.base import Custom, Kernel, Product, Scaled, Sum
from formulations.kernels.lowrank import LowRank, Nystroem
from formulations.kernels.objects import ObjectSchema
from formulations.kernels.standard import RBF, Laplacian, Linear, Monomials, Polynomial, Precomputed
from formulations.penalties import ElasticNet, Penalty
from formulations.types import Array
from solvers.backends.adapters import ECOS, OSQP, Backend, Clarabel
from solvers.discriminant.solution import DiscriminantSolution
from solvers.native.engine import Native
from solvers.programs.variant import DualVariantSolution, VariantSolution
from solvers.proof.certificate import Certificate, Condition
from solvers.results.function import FittedFunction
from solvers.results.pairs import PairAnswers
from solvers.results.predictor import Predictor
from solvers.results.program import ProgramSolution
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
    "pair_answers": PairAnswers,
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
PARAMETERS: dict[str, type[Any]] = {  # their fields are their constructors' arguments
    "low_rank": LowRank,
    "hinge": losses.Hinge,
    "squared_hinge": losses.SquaredHinge,
    "exponential": losses.Exponential,
    "logistic": losses.Logistic,
    "epsilon_insensitive": losses.EpsilonInsensitive,
    "squared_epsilon_insensitive": losses.SquaredEpsilonInsensitive,
    "squared": losses.Squared,
    "huber": losses.Huber,
    "quantile": losses.Quantile,
    "hard_tube": losses.HardTube,
    "dual_term": losses.DualTerm,
    "penalty": Penalty,
    "elastic_net": ElasticNet,
    "weight_bounds": constraints.WeightBounds,
    "monotone": constraints.Monotone,
    "weight_constraint": constraints.WeightConstraint,
    "value_constraint": constraints.ValueConstraint,
    "native": Native,
    "osqp": OSQP,
    "ecos": ECOS,
    "clarabel": Clarabel,
}
NAMES = {kind: name for name, kind in (RECORDS | PARAMETERS).items()}
Builders = Mapping[str, Callable[..., Any]]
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
        return tagged(NAMES[type(value)], **_fields(value))
    if hasattr(type(value), "as_record"):
        name, parts = value.as_record()
        return tagged(name, **parts)
    if sp.issparse(value):
        X = sp.csr_array(value)
        name = "csr_matrix" if sp.isspmatrix(value) else "csr"
        return tagged(name, data=X.data, indices=X.indices, indptr=X.indptr, shape=X.shape)
    if names := column_names(value):  # a constraint's columns go by name
        return tagged("frame", columns=names, values=np.asarray(value))
    if hasattr(value, "to_dict") and hasattr(value, "index"):
        return tagged("series", index=list(value.index), values=np.asarray(value))
    if hasattr(value, "__array__"):
        array = np.asarray(value)  # gathers a Dask array
        if array.dtype.hasobject:  # which .npy would pickle
            return tagged("strings" if array.dtype.kind == "T" else "objects", items=array.tolist())
        return tagged("array", file=store(array))
    for name, kind in DATES.items():
        if isinstance(value, kind):
            return tagged(name, value=value.isoformat())
    raise _refusal(value)


def _fields(value: Any) -> Mapping[str, Any]:
    if isinstance(value, Backend):
        return value.options
    names = inspect.signature(type(value)).parameters
    return {name: getattr(value, name) for name in names if name not in LEFT_BEHIND}


def _refusal(value: Any) -> InputError:
    if isinstance(value, np.random.RandomState):
        return InputError("random_state has no effect, and cannot be saved. Set it to None.")
    if callable(value) or isinstance(value, ObjectSchema | constraints.Constraint):
        is_class = isinstance(value, Kernel | losses.Loss | constraints.Constraint)
        own = is_class and not isinstance(value, Custom | losses._Given)
        kind = f"a {type(value).__name__}" if own else "a Python function"
        return InputError(
            f"This model holds {kind}, and a saved file holds no code. Use the built-in losses and "
            "kernels, their sums and products, or Precomputed(); or pickle it."
        )
    return InputError(
        f"This model holds {value!r}, a {type(value).__name__}, which a saved file cannot. "
        "Use labels that are numbers, text or dates."
    )


def decode(value: Any, fetch: Callable[[str], Array], builders: Builders) -> Any:
    """The reverse of `encode`. Lists come back as tuples. `builders` undo `as_record`."""
    if isinstance(value, list):
        return tuple(decode(item, fetch, builders) for item in value)
    if not isinstance(value, dict):
        return value
    parts = {name: decode(part, fetch, builders) for name, part in value.items()}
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
        case "csr" | "csr_matrix":
            X = sp.csr_array((parts["data"], parts["indices"], parts["indptr"]), parts["shape"])
            X.check_format(full_check=True)  # compiled code trusts the indices
            return X if kind == "csr" else sp.csr_matrix(X)
        case "frame" | "series":
            import pandas as pd

            return (pd.DataFrame if kind == "frame" else pd.Series)(
                parts.pop("values"), **{name: list(labels) for name, labels in parts.items()}
            )
        case "date" | "datetime":
            return DATES[kind].fromisoformat(parts["value"])
    known: Builders = {**RECORDS, **PARAMETERS, **builders}
    built = known[kind](**current(parts))
    if isinstance(built, Predictor):
        _require_matching(built)
    return built


def _require_matching(predictor: Predictor) -> None:
    """Compiled code does not check its bounds."""
    inner: Any = predictor.kernel
    while hasattr(inner, "kernel") and not hasattr(inner, "landmarks"):
        inner = inner.kernel
    sets = [(predictor.points, predictor.coefficients)] if predictor.points is not None else []
    sets += [(inner.landmarks, inner.inverse_factor)] if hasattr(inner, "landmarks") else []
    if any(rows.shape != (len(weights), predictor.schema.width) for rows, weights in sets):
        raise ValueError("its arrays do not match in shape")


def current(parts: Mapping[str, Any]) -> dict[str, Any]:
    """A record's fields, less those of version 1 that are gone.

    Its `floor` only served to widen a gap, and a solution with no model had null for a model's.
    """
    gone = {"floor"}
    if "predictor" in parts and parts["predictor"] is None:
        gone |= {"task", "classes", "predictor", "beta", "b"}
    return {name: part for name, part in parts.items() if name not in gone}
