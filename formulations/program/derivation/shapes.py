"""Broadcasting and its adjoint. A scalar stands for the same value in every entry."""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np

from formulations.types import cp

Shape = tuple[int, ...]


def kind(node: Any) -> str:
    """The name of a node's CVXPY class, as it is in every version."""
    return _plain(type(node).__name__)


@cache
def _plain(name: str) -> str:
    return name.removesuffix("Approx").removesuffix("Atom").lower()


def is_symmetric(variable: Any) -> bool:
    return any(variable.attributes[name] for name in ("symmetric", "PSD", "NSD"))


def reshaped(value: Any, shape: Shape, order: Any = "F") -> Any:
    return value if value.shape == shape else cp.reshape(value, shape, order=order)


def unshaped(node: Any) -> Any:
    """The same entries, column by column, before any `reshaped`."""
    while kind(node) == "reshape" and node.order == "F":
        node = node.args[0]
    return node


def filled(value: Any, shape: Shape) -> Any:
    """The value with every entry written out."""
    if value.shape == shape:
        return value
    if value.size == math.prod(shape):
        return reshaped(value, shape)
    if value.size == 1:
        return cp.promote(reshaped(value, ()), shape)
    if len(shape) != 2:
        return cp.broadcast_to(value, shape)
    # broadcast_to would send CVXPY to its slower compiler, with a warning.
    if value.shape == (shape[0], 1):
        return value @ np.ones((1, shape[1]))
    return np.ones((shape[0], 1)) @ reshaped(value, (1, shape[1]))


def gathered(value: Any, wide: Shape, narrow: Shape) -> Any:
    """The adjoint of broadcasting from `narrow` to `wide`."""
    if wide == narrow:
        return value
    if value.shape == ():
        return value * (math.prod(wide) // math.prod(narrow))
    if math.prod(narrow) == 1:
        return cp.sum(value)
    padded = (1,) * (len(wide) - len(narrow)) + narrow
    for axis in reversed(range(len(wide))):
        if padded[axis] != wide[axis]:
            value = cp.sum(value, axis=axis)
    return reshaped(value, narrow)


def spread(value: Any, atom: Any) -> Any:
    """A value for each result of an atom, repeated along the axes that the atom reduces."""
    shape, axis = atom.args[0].shape, getattr(atom, "axis", ())
    if value.size == 1 or axis is None:
        return reshaped(value, ())
    axes = np.atleast_1d(axis) % len(shape)
    kept = tuple(1 if k in axes else size for k, size in enumerate(shape))
    return filled(reshaped(value, kept), shape)


def along(atom: Any) -> dict[str, Any]:
    """The arguments that make another atom reduce the same axes."""
    return {"axis": atom.axis, "keepdims": atom.keepdims}


def added(parts: Iterable[Any]) -> Any:
    """The sum as one node. Python's `sum` would take quadratic time."""
    return cp.atoms.affine.add_expr.AddExpression(list(parts) or [cp.Constant(0.0)])


def inner(left: Any, right: Any, shape: Shape) -> Any:
    """Σ left ∘ right over the entries of `shape`."""
    return cp.sum(filled(cp.multiply(left, right), shape))
