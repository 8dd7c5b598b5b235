"""Copies of CVXPY expressions and constraints, with some of their parts swapped for others."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from formulations.types import cp


class Rewriter:
    """Call it on an expression, an objective or a constraint. Shared parts stay shared."""

    def __init__(self, swaps: Iterable[tuple[Any, Any]]) -> None:
        # Each original is kept beside its copy, so that its id is not given to another object.
        self._copies = {id(old): (old, new) for old, new in swaps}

    def __call__(self, node: Any) -> Any:
        if id(node) not in self._copies:
            self._copies[id(node)] = node, self._copy(node)
        return self._copies[id(node)][1]

    def _copy(self, node: Any) -> Any:
        arguments = [self(argument) for argument in getattr(node, "args", ())]
        if isinstance(node, cp.Constraint):  # the last of its data is its id, which must be new
            return type(node)(*arguments, *node.get_data()[:-1])
        return node.copy(arguments) if arguments else node


def twin(leaf: Any) -> Any:
    """A new variable or parameter like this one. A parameter keeps its value."""
    attributes = {name: value for name, value in leaf.attributes.items() if value is not False}
    if isinstance(leaf, cp.Parameter):
        attributes["value"] = leaf.value
    return type(leaf)(leaf.shape, name=leaf.name(), **attributes)
