"""The adjoints of CVXPY's affine atoms: ⟨m, A(z)⟩ = ⟨A*(m), z⟩."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from formulations.program.derivation.shapes import (
    filled,
    gathered,
    kind,
    reshaped,
    spread,
    unshaped,
)
from formulations.types import Array, cp

Pushed = list[tuple[Any, Any]]  # arguments, each with its multiplier
Adjoint = Callable[[Any, Any], Pushed]


def picked(atom: Any) -> Array:
    """The positions in its argument, column by column, of the entries that an index picks."""
    z = atom.args[0]
    positions = np.arange(z.size).reshape(z.shape, order="F")
    return np.ravel(atom.numeric([positions]), order="F").astype(int)


def index_of(node: Any) -> Any:
    """The index atom whose selection matrix this is, or None."""
    return getattr(node, "index_atom", None)


def placed(node: Any) -> tuple[Any, Any] | None:
    """An index atom and m, if the node is its adjoint: m in the picked entries, and 0 elsewhere."""
    product = unshaped(node)
    if kind(product) != "mulexpression" or kind(product.args[0]) != "transpose":
        return None
    if (index := index_of(product.args[0].args[0])) is None:
        return None
    return index, reshaped(unshaped(product.args[1]), index.shape)


def negation(atom: Any, m: Any) -> Pushed:
    return [(atom.args[0], -m)]


def summation(atom: Any, m: Any) -> Pushed:
    return [(atom.args[0], spread(m, atom))]


def addition(atom: Any, m: Any) -> Pushed:
    """Also of one argument, which is broadcast or left as it is."""
    return [(z, gathered(m, atom.shape, z.shape)) for z in atom.args]


def product(atom: Any, m: Any) -> Pushed:
    c, z = atom.args if atom.args[0].is_constant() else reversed(atom.args)
    return [(z, gathered(cp.multiply(c, m), atom.shape, z.shape))]


def quotient(atom: Any, m: Any) -> Pushed:
    z, c = atom.args
    return [(z, gathered(m / c, atom.shape, z.shape))]


def matrix_product(atom: Any, m: Any) -> Pushed:
    left, right = atom.args
    if max(left.ndim, right.ndim) > 2:
        return _batch_product(atom, m)
    if left.ndim == right.ndim == 1:
        return [(right, left * m)] if left.is_constant() else [(left, right * m)]
    m = filled(m, atom.shape)
    if left.is_constant():
        return [(right, left.T @ m if left.ndim == 2 else _outer(left, m))]
    if right.ndim == 1:
        return [(left, _outer(m, right))]
    return [(left, m @ right.T if left.ndim == 2 else right @ m)]


def _batch_product(atom: Any, m: Any) -> Pushed:
    left, right = atom.args
    A = left if left.ndim > 1 else reshaped(left, (1, left.size))
    B = right if right.ndim > 1 else reshaped(right, (right.size, 1))
    m = reshaped(filled(m, atom.shape), (A @ B).shape)
    if left.is_constant():
        z, narrow, m = right, B.shape, cp.swapaxes(A, -1, -2) @ m
    else:
        z, narrow, m = left, A.shape, m @ cp.swapaxes(B, -1, -2)
    return [(z, reshaped(gathered(m, m.shape, narrow), z.shape))]


def _outer(column: Any, row: Any) -> Any:
    return reshaped(column, (column.size, 1)) @ reshaped(row, (1, row.size))


def reshaping(atom: Any, m: Any) -> Pushed:
    z = atom.args[0]
    return [(z, reshaped(m, z.shape, atom.order) if m.shape else m)]


def transposition(atom: Any, m: Any) -> Pushed:
    if atom.axes is None or not m.shape:
        return [(atom.args[0], m.T)]
    back = np.argsort(np.mod(atom.axes, m.ndim))
    return [(atom.args[0], cp.transpose(m, tuple(back.tolist())))]


def indexing(atom: Any, m: Any) -> Pushed:
    z, rows = atom.args[0], picked(atom)
    if np.array_equal(rows, np.arange(z.size)):
        return [(z, reshaped(m, z.shape) if m.shape else m)]
    entries = np.ones(rows.size), (np.arange(rows.size), rows)
    selection = cp.Constant(sparse.csr_array(entries, shape=(rows.size, z.size)))
    selection.index_atom = atom
    return [(z, reshaped(selection.T @ reshaped(filled(m, atom.shape), (rows.size,)), z.shape))]


def stacking(atom: Any, m: Any) -> Pushed:
    if not m.shape:
        return [(z, m) for z in atom.args]
    axis = {"vstack": 0, "hstack": min(1, m.ndim - 1)}.get(kind(atom), getattr(atom, "axis", None))
    if axis is None:
        return by_jacobian(atom, m)
    pushed, start, axis = [], 0, axis % m.ndim
    for z in atom.args:
        length = z.shape[axis] if z.ndim == m.ndim else 1
        part = slice(start, start + length) if z.ndim == m.ndim else start
        pushed.append((z, reshaped(m[(*[slice(None)] * axis, part)], z.shape)))
        start += length
    return pushed


def trace(atom: Any, m: Any) -> Pushed:
    z = atom.args[0]
    if z.ndim > 2:
        return by_jacobian(atom, m)
    return [(z, m * cp.Constant(sparse.eye_array(z.shape[0], format="csr"), name="I"))]


def diagonal(atom: Any, m: Any) -> Pushed:
    z = atom.args[0]
    if atom.k or min(z.size, atom.size) == 1 or max(z.ndim, atom.ndim) > 2:
        return by_jacobian(atom, m)
    return [(z, reshaped(cp.diag(filled(m, atom.shape)), z.shape))]


def cumulative_sum(atom: Any, m: Any) -> Pushed:
    z, m = atom.args[0], filled(m, atom.shape)
    if not m.shape:
        return [(z, m)]
    axis = (atom.axis or 0) % m.ndim
    backwards = (*[slice(None)] * axis, slice(None, None, -1))
    return [(z, reshaped(cp.cumsum(m[backwards], axis)[backwards], z.shape, "C"))]


def by_jacobian(atom: Any, m: Any) -> Pushed:
    """Any other affine atom. It is linear in all its arguments, or a product of two."""
    m = reshaped(filled(m, atom.shape), (atom.size,))
    unknown = [cp.Variable(z.shape, value=np.zeros(z.shape)) for z in atom.args]
    constant = [k for k, z in enumerate(atom.args) if z.is_constant()]
    if not constant or kind(atom) == "concatenate":
        jacobians = atom.copy(unknown).grad
        pairs = zip(atom.args, unknown, strict=True)
        return [(z, reshaped(_matrix(jacobians[u]) @ m, z.shape)) for z, u in pairs]

    (k,) = constant
    c, z, u = atom.args[k], atom.args[1 - k], unknown[1 - k]

    def times(value: Any) -> Any:
        arguments = [u, cp.Constant(value)] if k else [cp.Constant(value), u]
        return _matrix(atom.copy(arguments).grad[u]) @ m

    if not c.parameters():
        return [(z, reshaped(times(c.value), z.shape))]
    units = np.eye(c.size).reshape(c.size, *c.shape)
    entries = reshaped(c, (c.size,), "C")
    return [(z, reshaped(sum(entries[j] * times(unit) for j, unit in enumerate(units)), z.shape))]


def _matrix(jacobian: Any) -> Any:
    return cp.Constant(jacobian if sparse.issparse(jacobian) else np.atleast_2d(jacobian))
