"""CVXPY expressions evaluated as they were written, each with an estimate of its float64 error."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from formulations.errors import InputError
from formulations.types import EPS, Array, cp

TINY = 1e-300


class Measured(NamedTuple):
    value: Any
    error: Any


class Evaluation:
    """Call it on an expression. `known` has, by `id`, the variables and any other measured parts.

    An argument that is outside its atom's domain is put on the edge, and `domains` collects the
    constraints that this hides.
    """

    def __init__(self, known: Mapping[int, Measured]) -> None:
        self._known = dict(known)
        self._kept: list[Any] = []  # so that no id is given to another object
        self.domains: list[Any] = []

    def __call__(self, node: Any) -> Measured:
        if id(node) not in self._known:
            with np.errstate(all="ignore"):
                self._known[id(node)] = self._measured(node)
            self._kept.append(node)
        return self._known[id(node)]

    def _measured(self, node: Any) -> Measured:
        if node.is_constant():
            return Measured(node.value, 0.0)
        if not hasattr(node, "numeric"):
            raise InputError(f"A {type(node).__name__} cannot be evaluated. Write it out in atoms.")
        arguments = [self(argument) for argument in node.args]
        if not isinstance(node, cp.atoms.affine.affine_atom.AffAtom):
            return self._curved(node, arguments)
        value = _apply(node, [argument.value for argument in arguments])
        if isinstance(node, cp.AddExpression):
            error = sum(part.error + EPS * np.abs(dense(part.value)) for part in arguments)
            return Measured(value, error + np.zeros(node.shape))
        stacks = isinstance(node, cp.atoms.affine.hstack.Hstack | cp.atoms.affine.vstack.Vstack)
        stacks |= isinstance(node, cp.atoms.affine.concatenate.Concatenate)
        sizes = [
            (0 if stacks else 1) * abs(part.value) if side.is_constant() else part.error
            for side, part in zip(node.args, arguments, strict=True)
        ]
        return Measured(value, np.abs(_apply(node, sizes)))

    def _curved(self, node: Any, arguments: list[Measured]) -> Measured:
        """Its error is the most that its arguments' errors move it, outwards or along each axis."""
        self.domains += (domain := node._domain())
        inequalities = (c.args for c in domain if isinstance(c, cp.constraints.Inequality))
        positive = {id(high) for low, high in inequalities if low.is_zero()}

        def at(direction: Any) -> Array:
            moved = [v if np.ndim(e) == 0 == e else v + direction(v) * e for v, e in arguments]
            pairs = zip(node.args, moved, strict=True)
            inside = [np.maximum(dense(v), TINY) if id(a) in positive else v for a, v in pairs]
            return _apply(node, inside)

        value = at(np.zeros_like)
        if not np.isfinite(value).all():
            return Measured(value, np.zeros(node.shape))
        shifts = at(np.sign), at(np.ones_like), at(lambda v: -np.ones_like(v))
        moves = np.nan_to_num(np.abs(np.array(shifts) - value), posinf=0.0)
        value = np.where(np.abs(value) < TINY**0.9, 0.0, value)  # all that is left of the edge
        return Measured(value, moves.max(axis=0) + EPS * np.abs(value))


def _apply(node: Any, arguments: list[Any]) -> Array:
    try:
        return np.reshape(dense(node.numeric(arguments)), node.shape)
    except (np.linalg.LinAlgError, ValueError):  # from a factorisation of NaN
        return np.full(node.shape, np.nan)


def dense(value: Any) -> Array:
    return np.array(value.toarray() if sp.issparse(value) else value, dtype=float)
