"""Copies of CVXPY expressions and constraints, with some of their parts swapped for others."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from formulations.program.function import function_of
from formulations.types import cp


class Rewriter:
    """Call it on an expression, an objective or a constraint. Shared parts stay shared.

    A variable that takes the place of a function's w gets a function of its own.
    """

    def __init__(self, swaps: Iterable[tuple[Any, Any]]) -> None:
        # Each original is kept beside its copy, so that its id is not given to another object.
        self._copies = {id(old): (old, new) for old, new in swaps}
        for old, new in list(self._copies.values()):
            function = function_of(old)
            if function and isinstance(new, cp.Variable) and not function_of(new):
                function.rewritten(self)

    def swap(self, old: Any, new: Any) -> None:
        self._copies[id(old)] = old, new

    def __call__(self, node: Any) -> Any:
        if id(node) not in self._copies:
            self._copies[id(node)] = node, self._copy(node)
        return self._copies[id(node)][1]

    def _copy(self, node: Any) -> Any:
        arguments = [self(argument) for argument in getattr(node, "args", ())]
        if isinstance(node, cp.Constraint):
            data = node.get_data()[:-1]  # the last is its id, which must be new
            data = [self(part) if isinstance(part, cp.Expression) else part for part in data]
            return type(node)(*arguments, *data)
        return node.copy(arguments) if arguments else node


def twin(leaf: Any, rewrite: Callable[[Any], Any] = lambda bound: bound) -> Any:
    """A new variable or parameter like this one. A parameter keeps its value."""
    attributes = {name: value for name, value in leaf.attributes.items() if value is not False}
    if attributes.get("bounds") is not None:
        attributes["bounds"] = [rewrite(bound) for bound in attributes["bounds"]]
    if isinstance(leaf, cp.Parameter):
        attributes["value"] = leaf.value
    return type(leaf)(leaf.shape, name=leaf.name(), **attributes)
