"""The letters of one statement: for its variables, constants, kernels and indices."""

from __future__ import annotations

import hashlib
import itertools
import re
from collections.abc import Container, Hashable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp

from formulations.program.printing.display import ACCENTS, GREEK, Math
from formulations.program.printing.formula import COMMA, Formula, Place
from formulations.types import cp

_LETTERS = "|".join([*GREEK, f"[A-Za-z{''.join(GREEK.values())}]"])
_NAME = re.compile(rf"({_LETTERS})(?:_({'|'.join(ACCENTS)}))?(_\w+|[0-9]+)?")
_INDICES = "ijklmprstuvhn"
_VARIABLES, _VECTORS, _MATRICES, _POSITIONS = "uvzst", "acdegh", "ABDEGHMPQ", "pq"


def symbol(name: str) -> Math:
    """xi_hat is ξ̂, and w_g is w with the tag g. Any other name stays a word."""
    if not (match := _NAME.fullmatch(name)):
        return Math.words(name if name.isidentifier() else f"“{name}”")
    letter, accent, tag = match.groups("")
    base = Math.of(GREEK.get(letter, letter) + ACCENTS.get(accent, ""))
    if not tag:
        return base
    return Math(base.text + tag, f"{base.latex}^{{({Math.words(tag.lstrip('_')).latex})}}")


def given_name(leaf: Any) -> str | None:
    """None if CVXPY made the name up."""
    name: str | None = leaf._name
    return None if not name or re.fullmatch(r"(var|param)\d+", name) else name


def _hash(value: Any) -> Hashable:
    if sp.issparse(value):
        value = value.tocoo()
    arrays = (value.data, *value.coords) if sp.issparse(value) else (value,)
    return np.shape(value), *(hashlib.sha256(np.ascontiguousarray(a).data).digest() for a in arrays)


class Symbols:
    """Gives each thing one symbol of its own, and keeps the lines that explain them.

    Names that the user chose come first, so no letter is handed out that one of them needs.
    """

    def __init__(self, leaves: Iterable[Any], names: Mapping[int, str]) -> None:
        self._names = names
        self._symbols: dict[Hashable, Math] = {}
        self._taken: set[str] = set()
        self._hashes: dict[int, tuple[Any, Hashable]] = {}
        self._sizes: dict[Math, int] = {}  # of each index
        self.points: list[tuple[Any, Math]] = []  # each X, with its letter
        self.functions: dict[Math, Any] = {}
        self.meanings: dict[Hashable, Math] = {}
        self.values: dict[Hashable, Math] = {}
        for leaf in leaves:
            if name := self._name(leaf):
                self.claim(self._key(leaf), [name])

    def claim(self, key: Hashable, names: Iterable[str]) -> Math:
        """The symbol of `key`: the first of the names that is free, or else a numbered one."""
        if key not in self._symbols:
            free = (s for s in map(symbol, _numbered(list(names))) if s.text not in self._taken)
            self._symbols[key] = next(free)
            self._taken.add(self._symbols[key].text)
        return self._symbols[key]

    def leaf(self, leaf: Any) -> tuple[Math, Place]:
        """The symbol of a variable, parameter or constant, and its place in a product."""
        key, name = self._key(leaf), self._name(leaf)
        if isinstance(leaf, cp.Variable):
            letters = _VARIABLES.upper() if leaf.ndim > 1 else _VARIABLES
            math = self.claim(key, [name] if name else letters)
            if not name:
                self.explain(key, math, f"is an unknown {_shape(leaf.shape)}")
            return math, Place.VARIABLE
        value = leaf.value
        is_signs = leaf.ndim == 1 and isinstance(value, np.ndarray) and (abs(value) == 1).all()
        letters = _MATRICES if leaf.ndim > 1 else "y" * bool(is_signs) + _VECTORS
        math = self.claim(key, [name] if name else letters)
        if meaning := getattr(leaf, "meaning", ""):
            self.explain(key, math, meaning)
        elif leaf.ndim == 0 and value is not None and np.isrealobj(value):
            self.values[key] = Math.of("{} = {}", math, Formula.of(float(value)).math)
        else:
            self.explain(
                key, math, f"is a given {_shape(leaf.shape)}{', each ±1' * bool(is_signs)}"
            )
        place = Place.LABEL if math.text == "y" else Place.ARRAY
        return math, place if leaf.ndim else Place.SCALAR

    def positions(self, array: Any) -> Math:
        """The symbol of an array that indexes another."""
        key = "positions", self.contents(array)
        first = ", ".join([*map(str, array.flat[:4]), *["…"] * (array.size > 4)])
        math = self.claim(key, _POSITIONS)
        self.explain(key, math, f"holds the positions {first}")
        return math

    def explain(self, key: Hashable, math: Math, words: str) -> None:
        self.meanings.setdefault(key, Math.of("{}{}", math, Math.words(f" {words}")))

    def index(self, size: int, busy: Container[str]) -> Math:
        """An index below `size`. A letter keeps one range throughout the statement."""
        for count in itertools.count():
            math = self.reserve_index(size, count)
            if math.text not in busy:
                break
        return math

    def reserve_index(self, size: int, count: int) -> Math:
        math = self.claim(("index", size, count), _INDICES)
        self._sizes[math] = size
        return math

    def ranges(self, used: Container[str]) -> list[Math]:
        """Such as i, j = 0, …, 9."""
        by_size: dict[int, list[Math]] = {}
        for letter, size in self._sizes.items():
            if letter.text in used:
                by_size.setdefault(size, []).append(letter)
        return [
            Math.of(f"{{}} = 0, {'…, ' * (size > 2)}{size - 1}", COMMA.join(letters))
            for size, letters in by_size.items()
        ]

    def _name(self, leaf: Any) -> str | None:
        name = self._names.get(id(leaf))
        return given_name(leaf) if name in (None, leaf._name) else name

    def _key(self, leaf: Any) -> Hashable:
        if not isinstance(leaf, cp.Constant):
            return "leaf", leaf.id
        return self._name(leaf), self.contents(leaf.value)

    def contents(self, array: Any) -> Hashable:
        """The same for equal arrays, since CVXPY wraps each use of one anew."""
        if id(array) not in self._hashes:  # the array is kept, so that no other takes its id
            self._hashes[id(array)] = array, _hash(array)
        return self._hashes[id(array)][1]


def _numbered(names: list[str]) -> Iterator[str]:
    yield from names
    yield from (f"{names[0]}_{count}" for count in itertools.count(2))


def _shape(shape: tuple[int, ...]) -> str:
    if len(shape) < 2:
        return f"vector of {shape[0]:,}" if shape else "number"
    return f"{' x '.join(f'{size:,}' for size in shape)} {'matrix' if len(shape) == 2 else 'array'}"
