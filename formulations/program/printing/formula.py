"""Formulas as sums of products, which is enough to place every sign and bracket."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

from formulations.program.printing.display import SUBSCRIPTS, Math

COMMA, SPACE = Math(", ", ", "), Math(" ", r"\, ")


class Place(IntEnum):
    """The order of the factors in a product, as in C sᵢ αᵢ yᵢ f(xᵢ)."""

    SCALAR = 0
    ARRAY = 1
    VARIABLE = 2
    LABEL = 3
    OTHER = 4
    VECTOR = 5  # and k(xᵢ, xⱼ)
    SUM = 6  # reaches to the end of its term


@dataclass(frozen=True)
class Factor:
    math: Math
    indices: frozenset[str] = frozenset()  # those that it depends on
    place: Place = Place.OTHER
    is_closed: bool = True  # whether a power of it needs no brackets


@dataclass(frozen=True)
class Term:
    coefficient: float
    factors: tuple[Factor, ...] = ()
    divisors: tuple[Factor, ...] = ()

    @property
    def is_number(self) -> bool:
        return not (self.factors or self.divisors)

    def unsigned(self) -> Math:
        size, above = abs(self.coefficient), _product(self.factors)
        if not self.factors:
            above = _number(size)
        elif size != 1:
            gap = Math("", "") if above.text.startswith("‖") else SPACE
            above = gap.join([_number(size), above])
        if not self.divisors:
            return above
        below = _product(self.divisors)
        is_closed = len(self.divisors) == 1 and self.divisors[0].is_closed
        text = f"{above.text} / {below.text if is_closed else f'({below.text})'}"
        return Math(text, rf"\frac{{{above.latex}}}{{{below.latex}}}")


@dataclass(frozen=True)
class Formula:
    """A sum of terms. With none it is 0."""

    terms: tuple[Term, ...] = ()

    @staticmethod
    def of(value: Formula | Factor | float) -> Formula:
        if isinstance(value, Formula):
            return value
        if isinstance(value, Factor):
            return Formula((Term(1.0, (value,)),))
        return Formula((Term(float(value)),) if value else ())

    @property
    def indices(self) -> frozenset[str]:
        factors = (factor for term in self.terms for factor in term.factors + term.divisors)
        return frozenset().union(*(factor.indices for factor in factors))

    @property
    def number(self) -> float | None:
        """Its value, if it holds no symbol."""
        is_number = all(term.is_number for term in self.terms)
        return sum(term.coefficient for term in self.terms) if is_number else None

    @property
    def math(self) -> Math:
        if not self.terms:
            return _number(0)
        terms = list(self.terms)
        first = next((k for k, term in enumerate(terms) if term.coefficient > 0), 0)
        terms.insert(0, terms.pop(first))  # 1 − ξ reads better than −ξ + 1
        parts = [Math.of("−" if terms[0].coefficient < 0 else ""), terms[0].unsigned()]
        for term in terms[1:]:
            parts += [Math.of(" − " if term.coefficient < 0 else " + "), term.unsigned()]
        return Math("", "").join(parts)

    def as_term(self) -> Term:
        """As one term, in brackets if it has several."""
        if len(self.terms) < 2:
            return self.terms[0] if self.terms else Term(0.0)
        sign = -1 if all(term.coefficient < 0 for term in self.terms) else 1
        return Term(sign, (Factor(Math.of("({})", (self * sign).math), self.indices),))

    def closed(self) -> Math:
        """In brackets, unless it is one symbol or has its own."""
        term = self.as_term()
        is_one = term.coefficient == 1 and len(term.factors) == 1 and not term.divisors
        if is_one and term.factors[0].is_closed:
            return term.factors[0].math
        return self.math if self.math.text.isdigit() else Math.of("({})", self.math)

    def __add__(self, other: Formula | float) -> Formula:
        return total([self, Formula.of(other)])

    def __sub__(self, other: Formula | float) -> Formula:
        return self + -other

    def __neg__(self) -> Formula:
        return Formula(tuple(replace(t, coefficient=-t.coefficient) for t in self.terms))

    def __mul__(self, other: Formula | float) -> Formula:
        other = Formula.of(other)
        for one, rest in (self, other), (other, self):
            if one.number == 0:
                return one
            if one.number in (1, -1):
                return rest if one.number == 1 else -rest
        a, b = self.as_term(), other.as_term()
        coefficient = a.coefficient * b.coefficient
        return Formula((Term(coefficient, a.factors + b.factors, a.divisors + b.divisors),))

    def __truediv__(self, other: Formula) -> Formula:
        term = other.as_term()
        if not term.coefficient:
            return self * Formula((Term(1.0, (), (Factor(other.math),)),))
        return self * Formula((Term(1 / term.coefficient, term.divisors, term.factors),))

    def __pow__(self, exponent: Formula | float) -> Formula:
        exponent = Formula.of(exponent)
        indices = self.indices | exponent.indices
        if exponent.number == 1:
            return self
        if exponent.number == -1:
            return ONE / self
        if exponent.number == 0.5:
            root = Math(f"√({self.math.text})", rf"\sqrt{{{self.math.latex}}}")
            return Formula.of(Factor(root, indices, is_closed=False))
        is_square = exponent.number == 2
        base = (-self if is_square and self.as_term().coefficient < 0 else self).closed()
        text = base.text + ("²" if is_square else f"^{exponent.closed().text}")
        math = Math(text, f"{{{base.latex}}}^{{{exponent.math.latex}}}")
        return Formula.of(Factor(math, indices, is_closed=False))


ZERO, ONE = Formula(), Formula.of(1)


def total(parts: Iterable[Formula]) -> Formula:
    """The sum, with its plain numbers added up in the place of the first."""
    terms = [term for part in parts for term in part.terms]
    first = next((k for k, term in enumerate(terms) if term.is_number), 0)
    number = Formula.of(sum(term.coefficient for term in terms if term.is_number))
    symbolic = [term for term in terms if not term.is_number]
    return Formula((*symbolic[:first], *number.terms, *symbolic[first:]))


def summed(body: Formula, over: Sequence[tuple[Formula, int]]) -> Formula:
    """Σ over each (index, size). What depends on none of the indices moves in front."""
    used = [index for index, _ in over if index.indices & body.indices]
    for index, size in over:
        body = body if index in used else body * size
    if not used:
        return body
    bound, term = frozenset().union(*(index.indices for index in used)), body.as_term()

    def those(factors: tuple[Factor, ...], inside: bool) -> tuple[Factor, ...]:
        return tuple(factor for factor in factors if bool(factor.indices & bound) == inside)

    inner = Formula((Term(1.0, those(term.factors, True), those(term.divisors, True)),))
    signs = [subscripted(Math.of("Σ"), [index]) for index in used]
    math = Math(" ", " ").join([*signs, inner.math])
    factors = *those(term.factors, False), Factor(math, inner.indices - bound, Place.SUM, False)
    return Formula((Term(term.coefficient, factors, those(term.divisors, False)),))


def enclosed(template: str, *parts: Formula, place: Place = Place.OTHER) -> Formula:
    """One factor whose template brackets its parts, such as "|{}|"."""
    indices = frozenset().union(*(part.indices for part in parts))
    return Formula.of(Factor(Math.of(template, *(part.math for part in parts)), indices, place))


def call(name: Math | str, *arguments: Formula, place: Place = Place.OTHER) -> Formula:
    name = Math.of(name) if isinstance(name, str) else name
    math = Math.of("{}({})", name, COMMA.join(argument.math for argument in arguments))
    return Formula.of(Factor(math, frozenset().union(*(a.indices for a in arguments)), place))


def subscripted(base: Math, index: Sequence[Formula]) -> Math:
    """Wᵢⱼ, or in text W[i + 1, j] where Unicode has no such subscripts."""
    parts = [position.math for position in index]
    texts = [part.text for part in parts]
    if not parts:
        return base
    is_short = all(map(str.isalpha, texts)) or len(texts) == 1
    latex = f"{base.latex}_{{{(Math('', ' ') if is_short else COMMA).join(parts).latex}}}"
    if is_short and set("".join(texts)) <= SUBSCRIPTS.keys():
        return Math(base.text + "".join(SUBSCRIPTS[letter] for letter in "".join(texts)), latex)
    return Math(f"{base.text}[{', '.join(texts)}]", latex)


def _product(factors: Sequence[Factor]) -> Math:
    if sum(factor.place == Place.SUM for factor in factors) > 1:
        factors = [_bracketed(f) if f.place == Place.SUM else f for f in factors]
    counts = Counter(sorted(factors, key=lambda factor: factor.place))
    powers = (Formula.of(factor) ** count for factor, count in counts.items())
    return SPACE.join(power.terms[0].factors[0].math for power in powers)


def _bracketed(factor: Factor) -> Factor:
    return Factor(Math.of("({})", factor.math), factor.indices)


def _number(size: float) -> Math:
    if named := {0.5: "½", 0.25: "¼", float("inf"): "∞"}.get(size):
        return Math.of(named)
    text = f"{size:.0f}" if size < 1e9 and size % 1 == 0 else f"{size:.6g}"
    digits, _, exponent = text.partition("e")
    return Math(text, rf"{digits} \cdot 10^{{{int(exponent)}}}" if exponent else text)
