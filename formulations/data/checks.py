"""Checks on single arguments. Each error names the argument and the cure."""

from __future__ import annotations

import math
import reprlib
import sys
from collections.abc import Mapping
from numbers import Real
from typing import Any, TypeVar

import numpy as np
import scipy.sparse as sp

from formulations.data import hooks
from formulations.data.matrices import slabs
from formulations.errors import InputError
from formulations.types import EPS, Array, Matrix

Option = TypeVar("Option")

LARGEST = 1e100  # so that squares, and their sums, stay finite


def _number(name: str, value: Any, wanted: str) -> float:
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not (is_number and abs(value) <= sys.float_info.max):
        raise InputError(f"{name} must be {wanted}, but it is {reprlib.repr(value)}.")
    return float(value)


def positive(name: str, value: Any) -> float:
    wanted = "a finite number above 0"
    if (number := _number(name, value, wanted)) <= 0:
        raise InputError(f"{name} must be {wanted}, but it is {number:g}.")
    return number


def non_negative(name: str, value: Any) -> float:
    wanted = "a finite number, 0 or more"
    if (number := _number(name, value, wanted)) < 0:
        raise InputError(f"{name} must be {wanted}, but it is {number:g}.")
    return number


def fraction(name: str, value: Any, *, one_allowed: bool = True) -> float:
    wanted = f"above 0 and {'at most' if one_allowed else 'below'} 1"
    number = _number(name, value, wanted)
    if not 0 < number <= 1 or (number == 1 and not one_allowed):
        raise InputError(f"{name} must be {wanted}, but it is {number:g}.")
    return number


def whole(name: str, value: Any, least: int = 1) -> int:
    wanted = f"a whole number, {least} or more"
    if (number := _number(name, value, wanted)) < least or number != int(number):
        raise InputError(f"{name} must be {wanted}, but it is {number:g}.")
    return int(number)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True or False, but it is {value!r}.")
    return bool(value)


def choice(name: str, value: Any, options: Mapping[str, Option]) -> Option:
    if isinstance(value, type):
        raise InputError(f"{name}: give an instance, such as {value.__name__}(), not the class.")
    if not isinstance(value, str) or value.lower() not in options:
        listed = ", ".join(f'"{option}"' for option in options)
        raise InputError(f"{name}: {reprlib.repr(value)} is not known. Choose from {listed}.")
    return options[value.lower()]


def precision_of(values: Any) -> float:
    """The rounding unit of the type that the numbers came in."""
    dtype = values.dtype if sp.issparse(values) else np.asarray(values).dtype
    return max(float(np.finfo(dtype).eps), EPS) if dtype.kind == "f" else EPS


def read_only(X: Matrix) -> Matrix:
    """X as users see it: sharing memory with ours, but unable to change it."""
    if sp.issparse(X):
        return type(X)(tuple(map(read_only, (X.data, X.indices, X.indptr))), shape=X.shape)
    view = X.view()
    view.flags.writeable = False
    return view


def _place(position: tuple[int, ...], columns: tuple[Any, ...] | None) -> str:
    if len(position) < 2:
        return f"row {position[0]}"
    return f"row {position[0]}, column {columns[position[1]] if columns else int(position[1])!r}"


def rectangular(name: str, values: Any) -> Array:
    """The values as an array of any type, not yet copied."""
    try:
        return np.asarray(values)
    except ValueError as error:
        raise InputError(f"{name}: its rows differ in length. Give a full table.") from error


def refuse_dates(name: str, frame: Any) -> None:
    """polars and pyarrow would turn dates and times into counts, in a unit that nobody chose."""
    if not hasattr(type(frame), "schema"):  # a pandas frame might have a column of that name
        return
    schema = frame.schema
    columns = schema.items() if isinstance(schema, Mapping) else ((f.name, f.type) for f in schema)
    for column, kind in columns:
        if str(kind).lower().startswith(("date", "time", "duration")):
            raise InputError(
                f"{name}: column {column!r} holds {kind}, which is not a number. Convert it to a "
                "unit of your choice, or drop that column."
            )


def _as_floats(name: str, values: Any, columns: tuple[Any, ...] | None) -> Array:
    """The values as numbers, not yet copied."""
    refuse_dates(name, values)
    array = rectangular(name, values)
    if np.ma.is_masked(values):
        return np.asarray(values.astype(float).filled(np.nan))
    if array.dtype.kind in "biuf":
        return array
    if array.dtype.kind not in "OUS" or array.ndim == 0:
        kind = array.dtype if array.ndim else type(values).__name__
        raise InputError(f"{name} must hold real numbers, not {kind}.")
    try:
        return array.astype(float)
    except (TypeError, ValueError) as error:
        for position, value in np.ndenumerate(array):
            try:
                float(value)
            except (TypeError, ValueError):
                shown = value.item() if isinstance(value, np.generic) else value
                raise InputError(
                    f"{name}: {_place(position, columns)} holds {shown!r}, which is not a "
                    "number. Encode or fill it, or drop that column."
                ) from error
        raise


def _refuse_value(name: str, value: float, place: str) -> InputError:
    cure = "Rescale the data" if math.isfinite(value) else "Drop that row, or fill in a number"
    return InputError(f"{name}: {place} is {'NaN' if math.isnan(value) else value}. {cure}.")


def _finite(name: str, array: Array, columns: tuple[Any, ...] | None, copy: bool = True) -> Array:
    """The array as float64 in C order, checked in the same pass that copies it."""
    copy = copy or not (array.dtype == float and array.flags.carray)
    result = np.empty(array.shape) if copy else array
    size = 0.0
    # Once woken, BLAS's own threads spin for 0.1 s, on cores that the solve is about to need.
    with np.errstate(all="ignore"), hooks.serial_blas():
        for rows in slabs(len(array), math.prod(array.shape[1:])):
            if copy:
                result[rows] = array[rows]
            size += np.vdot(result[rows], result[rows])
    if size < LARGEST**2:
        return result
    for position in np.argwhere(~(np.abs(result) < LARGEST))[:1]:
        raise _refuse_value(name, result[tuple(position)], _place(tuple(position), columns))
    return result


def matrix(
    name: str, values: Any, columns: tuple[Any, ...] | None = None, *, copy: bool = True
) -> Matrix:
    """A float64 matrix, dense and C-ordered or CSR. A flat list is one column.

    It is private, unless `copy` is False: for rows that are used at once and not kept.
    """
    sparse = sp.issparse(values)
    X = values if sparse else _as_floats(name, values, columns)
    if X.ndim == 1:
        X = X.reshape((-1, 1))
    if X.ndim != 2:
        raise InputError(f"{name} must be a table of rows and columns, but has shape {X.shape}.")
    if 0 in X.shape:
        missing = "rows" if X.shape[0] == 0 else "columns"
        raise InputError(f"{name} has no {missing}. Check what loaded or filtered it.")
    if not sparse:
        return _finite(name, X, columns, copy)
    if X.dtype.kind == "c":
        raise InputError(f"{name} must hold real numbers, not {X.dtype}.")
    X = sp.csr_array(X)
    index = np.int32 if max(X.nnz, X.shape[1]) < 2**31 else np.int64
    parts = X.data.astype(float), X.indices.astype(index), X.indptr.astype(index)
    X = sp.csr_array(parts, shape=X.shape)
    X.sum_duplicates()
    if X.nnz and not max(X.data.max(), -X.data.min()) < LARGEST:
        k = int(np.argmin(np.abs(X.data) < LARGEST))
        row = int(np.searchsorted(X.indptr, k, side="right")) - 1
        raise _refuse_value(name, X.data[k], _place((row, X.indices[k]), columns))
    return X


def flat(name: str, array: Array, length: int | None, counted: str = "X has {} rows") -> Array:
    """One value per row. A single column is flattened."""
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise InputError(f"{name} must be one flat list of values, but has shape {array.shape}.")
    if length is not None and len(array) != length:
        raise InputError(
            f"{name} has {len(array)} values but {counted.format(length)}. Give one for each."
        )
    return array


def vector(
    name: str,
    values: Any,
    length: int | None,
    counted: str = "X has {} rows",
    *,
    finite: bool = True,
) -> Array:
    """A private float64 copy of a flat list of numbers."""
    array = flat(name, _as_floats(name, values, None), length, counted)
    return _finite(name, array, None) if finite else array.astype(float)
