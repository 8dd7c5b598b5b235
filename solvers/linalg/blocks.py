"""Per-row data that is either here, whole, or distributed over a cluster in blocks of rows.

Code that touches rows only through `view`, `each` and `total` runs in both settings. In memory
they are plain calls: that is the case of one block.
"""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import reduce
from typing import Any, TypeVar, cast

Result = TypeVar("Result")


class Blocks(ABC):
    """One value for each block of rows, held elsewhere."""

    @abstractmethod
    def view(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Blocks:
        """`function` of each block, which gets its own part of any `Blocks` argument."""

    @abstractmethod
    def stored(self) -> Blocks:
        """The same values, computed once and kept."""

    @abstractmethod
    def total(self) -> Any:
        """The sum of the blocks' values, by `add`."""


def in_blocks(value: Any) -> bool:
    return Blocks in type(value).__mro__  # several times quicker than isinstance on an ABC


def view(function: Callable[..., Result], *arguments: Any) -> Result:
    """A per-row result that is cheap to make again, and so is not kept."""
    for argument in arguments:
        if Blocks in type(argument).__mro__:
            return cast(Result, argument.view(function, arguments))
    return function(*arguments)


def each(function: Callable[..., Result], *arguments: Any) -> Result:
    """A per-row result, which is kept beside its rows."""
    result: Any = view(function, *arguments)
    return cast(Result, result.stored() if in_blocks(result) else result)


def total(function: Callable[..., Result], *arguments: Any) -> Result:
    """A small result, summed over the blocks."""
    result: Any = view(function, *arguments)
    return cast(Result, result.total() if in_blocks(result) else result)


def add(*parts: Any) -> Any:
    """Sum values, and tuples of values field by field."""
    first = parts[0]
    if not isinstance(first, tuple):
        return reduce(operator.add, parts)
    fields = [add(*field) for field in zip(*parts, strict=True)]
    return type(first)(*fields) if hasattr(first, "_fields") else tuple(fields)
