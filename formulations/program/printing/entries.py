"""The entries of an expression, as formulas.

An index has one position for each axis. A position is a formula, such as i, 0 or i + 1, or a colon,
which leaves its axis whole: with colons the entry wⱼ becomes w, and Wⱼₖ becomes W[j, :] or W.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp

from formulations.program.printing.display import Math
from formulations.program.printing.formula import (
    ZERO,
    Factor,
    Formula,
    Place,
    subscripted,
    summed,
)
from formulations.program.printing.symbols import Symbols, given_name
from formulations.types import cp

Index: TypeAlias = tuple[Formula, ...]
Partial: TypeAlias = Sequence[Formula | None]  # None for each axis that is still to be run over
Notation: TypeAlias = Callable[["Entries", Any, Index], Formula]


class NeedsIndicesError(Exception):
    """This expression cannot be written with an axis left whole."""


def colon(axis: int, text: str = ":") -> Formula:
    return Formula.of(Factor(Math(text, f"{{{text}}}"), frozenset({f":{axis}"})))


def colons(*formulas: Formula) -> frozenset[str]:
    """The whole axes that these depend on."""
    return frozenset(name for formula in formulas for name in formula.indices if name[0] == ":")


def require_indices(*index: Formula) -> None:
    if colons(*index):
        raise NeedsIndicesError


def is_whole(index: Index) -> bool:
    return index == tuple(map(colon, range(len(index))))


def filled(partial: Partial, positions: Sequence[Formula]) -> Index:
    rest = iter(positions)
    return tuple(next(rest) if position is None else position for position in partial)


def element(base: Math, index: Index, place: Place = Place.OTHER) -> Formula:
    """The entry of the array that is written `base`."""
    if (len(index) == 1 and index[0].math.text == ":") or is_whole(index):
        math = base
    elif len(index) == 2 and is_whole(index[::-1]):
        math = Math(f"{base.text}ᵀ", rf"{{{base.latex}}}^\top ")
    else:
        order = [min(colons(position)) for position in index if colons(position)]
        if order != sorted(order):
            raise NeedsIndicesError
        math = subscripted(base, index)
    return Formula.of(Factor(math, frozenset().union(*(p.indices for p in index)), place))


class Entries:
    """Walks down an expression with an index. `notation` gives the rule for each node."""

    def __init__(self, symbols: Symbols, notation: Callable[[Any], Notation]) -> None:
        self.symbols, self._notation = symbols, notation
        self._busy: list[str] = []
        # A norm may try two notations, and should not write what is inside it twice.
        self._scalars: dict[tuple[Any, ...], tuple[Any, Formula]] = {}
        self.used: set[str] = set()  # the indices that were handed out

    def at(self, node: Any, index: Index = ()) -> Formula:
        """One entry. The index may be that of a larger shape, to which the node is broadcast."""
        index = index[len(index) - node.ndim :]
        index = tuple(
            ZERO if size == 1 and not colons(position) else position
            for position, size in zip(index, node.shape, strict=True)
        )
        if index:
            return self._notation(node)(self, node, index)
        key = id(node), *self._busy
        if key not in self._scalars:  # the node is kept, so that no other takes its id
            self._scalars[key] = node, self._notation(node)(self, node, index)
        return self._scalars[key][1]

    @contextmanager
    def running(self, sizes: Sequence[int]) -> Iterator[Index]:
        """New indices for axes of these sizes, which nothing inside the block will take."""
        before, index = len(self._busy), []
        for size in sizes:
            if size == 1:
                index.append(ZERO)
                continue
            letter = self.symbols.index(size, self._busy)
            self._busy.append(letter.text)
            index.append(Formula.of(Factor(letter, frozenset({letter.text}))))
        try:
            yield tuple(index)
            self.used.update(self._busy[before:])
        finally:
            del self._busy[before:]

    def sum(self, sizes: Sequence[int], body: Callable[..., Formula]) -> Formula:
        """Σ body(i, j, …)."""
        with self.running(sizes) as index:
            return summed(body(*index), list(zip(index, sizes, strict=True)))

    def without_indices(self, node: Any, partial: Partial | None = None) -> Formula | None:
        """The node in the notation of vectors and matrices, if it has one."""
        partial = [None] * node.ndim if partial is None else partial
        axes = [colon(axis) for axis in range(partial.count(None))]
        with suppress(NeedsIndicesError):
            formula = self.at(node, filled(partial, axes))
            if colons(formula) == colons(*axes):
                return formula
        return None

    def whole(self, node: Any, partial: Partial | None = None) -> Formula:
        """The same, or else as the family of its entries, (aᵢ bᵢ)ᵢ."""
        partial = [None] * node.ndim if partial is None else partial
        if (formula := self.without_indices(node, partial)) is not None:
            return formula
        with self.running(open_sizes(node, partial)) as index:
            entry = self.at(node, filled(partial, index))
        if not (bound := frozenset().union(*(position.indices for position in index))):
            return entry
        math = subscripted(Math.of("({})", entry.math), index)
        return Formula.of(Factor(math, entry.indices - bound))


def open_sizes(node: Any, partial: Partial) -> list[int]:
    return [size for size, position in zip(node.shape, partial, strict=True) if position is None]


def sealed(formula: Formula, is_closed: bool = True) -> Formula:
    """A function of whole arrays, such as a norm, as one factor with no axis of theirs."""
    indices = formula.indices - colons(formula)
    return Formula.of(Factor(formula.math, indices, is_closed=is_closed))


def looked_up(entries: Entries, positions: Any, index: Index) -> Formula:
    """positions[index], by a rule if there is a simple one, and otherwise under a letter."""
    positions = np.asarray(positions)
    if not positions.size:
        return ZERO
    varying = [k for k in range(positions.ndim) if np.diff(positions, axis=k).any()]
    positions = positions[tuple(slice(None) if k in varying else 0 for k in range(positions.ndim))]
    index = tuple(index[k] for k in varying)
    if not varying:
        return Formula.of(int(positions))
    if len(varying) == 1 and not np.diff(positions, 2).any():
        return index[0] * int(positions[1] - positions[0]) + int(positions[0])
    return element(entries.symbols.positions(positions), index)


def leaf(entries: Entries, node: Any, index: Index) -> Formula:
    """A symbol, or a number if it is a nameless constant whose entries are all the same."""
    is_nameless = isinstance(node, cp.Constant) and not given_name(node)
    if is_nameless and (number := _common_value(node.value)) is not None:
        return Formula.of(number)
    math, place = entries.symbols.leaf(node)
    place = Place.VECTOR if colons(*index) else place
    shown = [p for p, size in zip(index, node.shape, strict=True) if size > 1 or colons(*index)]
    return element(math, tuple(shown), place)


def _common_value(value: Any) -> float | None:
    if sp.issparse(value):
        return None if value.count_nonzero() else 0.0
    value = np.asarray(value)
    if np.iscomplexobj(value) or not value.size:
        return None
    first = value.flat[0]
    return float(first) if value.flat[-1] == first and (value == first).all() else None
