"""`restore`, which pickles call, and `upgrade`, for those that marginkit 0.1.0 wrote.

0.1.0's pickles name its internal classes. `upgrade` imports none of them: it reads each object as
a plain record, and restates that in the saved format, whose version 1 has the same fields.
"""

from __future__ import annotations

import io
import os
import pickle
import pkgutil
from contextlib import nullcontext
from typing import IO, Any, ClassVar

import joblib
import numpy as np
from joblib.compressor import _COMPRESSORS
from joblib.numpy_pickle import NumpyUnpickler

import marginkit
from formulations.errors import InputError
from solvers.results.storage.archive import replacing
from solvers.results.storage.pickles import restore

__all__ = ["restore", "upgrade"]

# The tables below describe 0.1.0, and do not follow the source.
OLD_MODULES = ("formulations.", "solvers.", "marginkit.estimators.")
OLD_ESTIMATORS = ("SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM", "KernelLDA")
OLD_RECORDS = {
    "MarginSolution": "margin_solution",
    "VariantSolution": "variant_solution",
    "DiscriminantSolution": "discriminant_solution",
    "ZeroOneSolution": "zero_one_solution",
    "Certificate": "certificate",
    "Condition": "condition",
    "Attempt": "attempt",
    "Predictor": "predictor",
    "ScalingPredictor": "scaling_predictor",
    "Scaling": "scaling",
    "Schema": "schema",
    "Linear": "linear",
    "Precomputed": "precomputed",
    "RBF": "rbf",
    "Laplacian": "laplacian",
    "Polynomial": "polynomial",
    "Monomials": "monomials",
    "Nystroem": "nystroem",
    "Scaled": "multiple",
    "Sum": "sum",
    "Product": "product",
    "Custom": "kernel_function",
    "LowRank": "low_rank",
    "Hinge": "hinge",
    "SquaredHinge": "squared_hinge",
    "Exponential": "exponential",
    "Logistic": "logistic",
    "EpsilonInsensitive": "epsilon_insensitive",
    "SquaredEpsilonInsensitive": "squared_epsilon_insensitive",
    "Squared": "squared",
    "Huber": "huber",
    "Quantile": "quantile",
    "DualTerm": "dual_term",
    "ElasticNet": "elastic_net",
    "WeightBounds": "weight_bounds",
    "Monotone": "monotone",
    "WeightConstraint": "weight_constraint",
    "ValueConstraint": "value_constraint",
    "Native": "native",
    "OSQP": "osqp",
    "ECOS": "ecos",
    "Clarabel": "clarabel",
}
OLD_BOUNDARY = 1e-11  # OneClassSVM's, as a share of ρ


def upgrade(old: str | os.PathLike[str], new: str | os.PathLike[str]) -> None:
    """Write a pickle or joblib file of 0.1.0 again as a current one, compressed as it was.

    `old` is unpickled, which can run any code: give only a file that you trust.
    """
    if os.path.lexists(new):  # `upgrade *.pkl` would put one model in the place of another
        raise InputError(f"{new} exists, and is never overwritten. Give a new name.")
    with open(old, "rb") as file:
        start = file.peek()
        packing = next((c for c in _COMPRESSORS.values() if start.startswith(c.prefix)), None)
        try:
            contents = _read(
                io.BufferedReader(packing.decompressor_file(file)) if packing else file
            )
        except InputError as error:
            raise InputError(f"{old} {error}") from error
        except Exception as error:  # unpickling can raise anything
            raise InputError(
                f"{old} is damaged, or is not a pickle or joblib file ({type(error).__name__}: "
                f"{error}). A file from solution.save needs no upgrade."
            ) from error
    with replacing(new) as out, packing.compressor_file(out) if packing else nullcontext(out) as to:
        for dump, content in contents:
            dump(content, to)


def _read(file: io.BufferedReader) -> list[tuple[Any, Any]]:
    """Each object in the file, in today's classes, with the function that had dumped it."""
    contents: list[tuple[Any, Any]] = []
    while not contents or file.peek(1):
        reader, restated = _Reader(file), io.BytesIO()
        _Restater(restated).dump(reader.load())
        contents.append((reader.dump, pickle.loads(restated.getbuffer())))
    return contents


class _Old:
    """Stands for a class or a function that a pickle names. An instance only keeps its state."""

    old_name: ClassVar[str]
    estimator: ClassVar[type | None]
    state: Any

    def __init__(self, *arguments: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return {} if name == "state" else _Old  # a bound method, in a model that is left behind


def _stand_in(name: str, estimator: type | None = None) -> type[_Old]:
    return type(name, (_Old,), {"old_name": name, "estimator": estimator})


class _Reader(NumpyUnpickler):  # type: ignore[misc]
    """joblib's unpickler, which reads plain pickles too."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__("", file, ensure_native_byte_order=True)
        self.dump: Any = pickle.dump

    def find_class(self, module: str, name: str) -> Any:
        from marginkit import estimators

        if module.startswith(OLD_MODULES):
            today = getattr(estimators, name) if name in OLD_ESTIMATORS else None
            return dict if name == "Named" else _stand_in(name, today)
        if module == "joblib.numpy_pickle":
            self.dump = joblib.dump
        try:
            found = super().find_class(module, name)
        except (ImportError, AttributeError) as error:
            if module.startswith("cvxpy."):  # of another version, in a Program that is left behind
                return _stand_in(name)
            raise InputError(
                f"needs {name} from the module {module}, which cannot be imported ({error}). Put "
                "it on PYTHONPATH, or call marginkit.pickles.upgrade(OLD, NEW) where it is defined."
            ) from error
        ours = tuple(getattr(estimators, name) for name in OLD_ESTIMATORS)
        is_estimator = isinstance(found, type) and issubclass(found, ours)
        return _stand_in(name, found) if is_estimator else found


class _Restater(pickle.Pickler):
    """Pickles each stand-in as the record that it is today."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, _Old):
            if value.estimator:
                return object.__new__, (value.estimator,), _estimator_state(value)
            if value.old_name in OLD_RECORDS:
                return restore, (1, OLD_RECORDS[value.old_name], _fields(value))
        elif not (isinstance(value, type) and issubclass(value, _Old)):
            return NotImplemented
        elif value.estimator:
            return pkgutil.resolve_name, (f"{value.estimator.__module__}:{value.old_name}",)
        elif value.old_name in marginkit.__all__:
            return pkgutil.resolve_name, (f"marginkit:{value.old_name}",)
        raise InputError(
            f"holds a {value.old_name}, and only estimators, solutions and their parameters can be "
            "upgraded. Pickle those alone under marginkit 0.1.0, and build the rest again."
        )


def _fields(old: _Old) -> dict[str, Any]:
    if old.old_name == "ElasticNet":
        return {"ratio": old.state["l1"]}
    if old.old_name == "Custom":
        return {name: old.state[name] for name in ("function", "sampled")}
    if old.old_name in ("OSQP", "ECOS", "Clarabel"):
        return dict(old.state["_options"])
    return {name: value for name, value in old.state.items() if name not in ("model", "program")}


def _estimator_state(old: _Old) -> dict[str, Any]:
    """An estimator's attributes in version 2 of the format."""
    state = dict(old.state)
    if "_format_version" in state or "solutions_" not in state:
        return state
    state.pop("_fitted_kernel", None)
    state.pop("_factors", None)
    if functions := state.pop("_functions", None):
        state["_predictor"] = None if "shares" in functions.state else functions
        each = [solution.state["predictor"].state for solution in state["solutions_"]]
        state["_is_constant"] = np.array([not pair["coefficients"].any() for pair in each])
    solution = state["solutions_"][0].state
    if solution["task"] == "unlabelled":
        solution["boundary_tolerance"] = OLD_BOUNDARY * abs(solution["b"])
    return state | {"_format_version": 2}
