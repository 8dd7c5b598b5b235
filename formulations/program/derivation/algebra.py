"""CVXPY expressions as a person would write them: like terms joined, signs and factors folded.

Variables, parameters and named constants are kept as the same objects.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from formulations.program.derivation.adjoints import placed
from formulations.program.derivation.shapes import (
    Shape,
    added,
    along,
    filled,
    is_symmetric,
    kind,
    reshaped,
)
from formulations.types import EPS, cp


class Term(NamedTuple):
    """number × scalars × body. The scalars are constants with names, each with a whole power.

    The body has the shape of the whole sum, or is a scalar for every entry. None stands for 1.
    """

    number: float
    scalars: tuple[tuple[Any, int], ...] = ()
    body: Any = None

    @property
    def is_constant(self) -> bool:
        return self.body is None or bool(self.body.is_constant())

    def times(self, other: Term, power: int = 1) -> Term:
        """This term times a power of the other's number and scalars."""
        powers = {id(scalar): (scalar, k) for scalar, k in self.scalars}
        for scalar, k in other.scalars:
            powers[id(scalar)] = scalar, powers.get(id(scalar), (scalar, 0))[1] + k * power
        scalars = tuple(pair for pair in powers.values() if pair[1])
        return Term(self.number * other.number**power, scalars, self.body)


def degree(atom: Any) -> int:
    """k, if the atom is f with f(cz) = |c|ᵏ f(z) for every number c. Otherwise 0."""
    name = kind(atom)
    if name == "quad_over_lin" or (name == "power" and atom.p_used == 2):
        return 2
    is_norm = name in ("abs", "norm1", "norm_inf", "normnuc", "sigma_max")
    return int(is_norm or (name == "pnorm" and atom.p > 1))


def negated(terms: Iterable[Term]) -> list[Term]:
    return [Term(-term.number, term.scalars, term.body) for term in terms]


def written(terms: Iterable[Term], shape: Shape = ()) -> Any:
    """The sum as an expression, led by a positive term. If all are scalars it takes `shape`."""
    terms = list(terms)
    if len(terms) == 1 and terms[0].number < 0:
        terms = [_sign_inside(terms[0])]
    first = next((k for k, term in enumerate(terms) if term.number > 0), 0)
    terms[: first + 1] = terms[first : first + 1] + terms[:first]
    parts = [_product(term) for term in terms] or [cp.Constant(0.0)]
    shape = max((part.shape for part in parts), key=len) or shape
    parts = [filled(part, shape) for part in parts]
    return parts[0] if len(parts) == 1 else added(parts)


def _sign_inside(term: Term) -> Term:
    """−A(a − b) as A(b − a)."""
    if kind(term.body) != "mulexpression" or kind(term.body.args[1]) != "addexpression":
        return term
    matrix, parts = term.body.args[0], term.body.args[1].args
    if not (plus := [part.args[0] for part in parts if kind(part) == "negexpression"]):
        return term
    minus = [-part for part in parts if kind(part) != "negexpression"]
    return Term(-term.number, term.scalars, matrix @ added([*plus, *minus]))


def _product(term: Term) -> Any:
    size = abs(term.number)
    above = [scalar for scalar, k in term.scalars for _ in range(k)]
    below = [scalar for scalar, k in term.scalars for _ in range(-k)]
    above += [] if term.body is None else [term.body]
    if above and 1 / size in (2, 3, 4, 8):
        below.insert(0, cp.Constant(1 / size))
    elif size != 1 or not above:
        above.insert(0, cp.Constant(size))
    value = math.prod(above[1:], start=above[0])
    value = value / math.prod(below[1:], start=below[0]) if below else value
    return value if term.number > 0 else -value


def _number(constant: Any) -> float | None:
    """The one value in a constant that has no name."""
    value = constant.value
    if constant._name is not None or not isinstance(value, np.ndarray | np.generic | float):
        return None
    entries = np.asarray(value).flat
    same = constant.size == 1 or (entries[0] == entries[-1] and np.all(value == entries[0]))
    return float(entries[0]) if same else None


def _ones_or(body: Any, shape: Shape) -> Any:
    return cp.Constant(np.ones(shape)) if body is None else filled(body, shape)


class Algebra:
    """Call it on an expression. `swaps` maps the ids of variables to what takes their place.

    What holds none of them is left to `plain`, an Algebra with no swaps, which may know it already.
    """

    def __init__(
        self, swaps: Mapping[int, Any] | None = None, plain: Algebra | None = None
    ) -> None:
        self._swaps, self._plain = swaps or {}, plain
        self._touched: dict[int, tuple[Any, bool]] = {}
        # Each node is kept beside its result, so that its id is not given to another object.
        self._terms: dict[int, tuple[Any, list[Term]]] = {}
        self._keys: dict[int, tuple[Any, int]] = plain._keys if plain else {}
        self._forms: dict[Hashable, int] = plain._forms if plain else {}

    def __call__(self, node: Any) -> Any:
        return written(self.terms(node), node.shape)

    def terms(self, node: Any) -> list[Term]:
        if id(node) not in self._terms:
            if self._plain and not self._is_touched(node):
                return self._plain.terms(node)
            self._terms[id(node)] = node, self._expand(node) if node.size else []
        return self._terms[id(node)][1]

    def joined(self, terms: Iterable[Term]) -> list[Term]:
        """With like terms added up."""
        terms = list(terms)
        if len(terms) < 2:
            return terms
        alike: dict[Hashable, list[Term]] = {}
        for term in terms:
            alike.setdefault((self.key(term.body), self._scalars(term)), []).append(term)
        joined = []
        for group in alike.values():
            total = math.fsum(term.number for term in group)
            if math.isinf(total) or abs(total) > 2 * EPS * max(abs(term.number) for term in group):
                joined.append(group[0]._replace(number=total))
        return joined

    def key(self, node: Any) -> int:
        """A number that two nodes share only if they are the same formula."""
        if id(node) not in self._keys:
            form: Hashable = id(node)
            if kind(node) == "constant" and (number := _number(node)) is not None:
                form = node.shape, number
            elif getattr(node, "args", None) and kind(node) != "partialproblem":
                data = (node.get_data() or [])[: -1 if isinstance(node, cp.Constraint) else None]
                plain = int, float, str, tuple, slice, type(None)
                if kind(node) != "special_index" and all(isinstance(d, plain) for d in data):
                    form = type(node), repr(data), *map(self.key, node.args)
            self._keys[id(node)] = node, self._forms.setdefault(form, len(self._forms))
        return self._keys[id(node)][1]

    def constraint(self, constraint: Any, subject: Any = None) -> Any:
        """With its unknowns on one side and no needless minus sign. None if it always holds.

        If the variable `subject` is one of its terms, that stands alone on the left.
        """
        name = kind(constraint)
        if name not in ("equality", "inequality"):
            return type(constraint)(*map(self, constraint.args), *constraint.get_data()[:-1])
        terms = self.terms(constraint.expr)
        if not terms:
            return None
        unknown = [term for term in terms if not term.is_constant] or terms
        unknown = [
            term for term in unknown if subject is not None and term.body is subject
        ] or unknown
        sign = 1 if any(term.number > 0 for term in unknown) else -1
        left = [term for term in unknown if sign * term.number > 0]
        right = [term for term in terms if not any(term is other for other in left)]
        sizes = {abs(term.number) for term in unknown}
        unit = Term(sign / (abs(left[0].number) if len(left) == 1 or len(sizes) == 1 else 1))
        lhs = written(term.times(unit) for term in left)
        rhs = written(negated(term.times(unit) for term in right))
        if name == "equality":  # turned round, it would change the sign of its multiplier
            return lhs == rhs if sign > 0 or subject is not None else rhs == lhs
        small, large = (lhs, rhs) if sign > 0 else (rhs, lhs)
        return None if small.is_nonpos() and large.is_nonneg() else small <= large

    def _is_touched(self, node: Any) -> bool:
        if id(node) not in self._touched:
            is_swapped = kind(node) == "variable" and node.id in self._swaps
            below = getattr(node, "args", ())
            self._touched[id(node)] = node, is_swapped or any(map(self._is_touched, below))
        return self._touched[id(node)][1]

    def _scalars(self, term: Term) -> Hashable:
        return frozenset((self.key(scalar), k) for scalar, k in term.scalars)

    def _factored(self, node: Any) -> Term:
        """The node as one term, with what its terms have in common taken out."""
        terms = self.terms(node)
        if len(terms) <= 1:
            return terms[0] if terms else Term(0.0)
        sizes = {abs(term.number) for term in terms}
        sign = 1 if any(term.number > 0 for term in terms) else -1
        shared = terms[0].scalars if len(set(map(self._scalars, terms))) == 1 else ()
        common = Term(sign * (sizes.pop() if len(sizes) == 1 else 1.0), shared)
        return self._leaf(written(term.times(common, -1) for term in terms)).times(common)

    def _leaf(self, node: Any) -> Term:
        is_scalar = node.shape == () and node.is_constant()
        return Term(1.0, ((node, 1),)) if is_scalar else Term(1.0, (), node)

    def _scaled(self, node: Any, *factors: Term) -> list[Term]:
        """A node that is already tidy, times the numbers and scalars of some terms."""
        term = self._leaf(node)
        (self._plain or self)._terms.setdefault(id(node), (node, [term]))
        for factor in factors:
            term = term.times(factor)
        return [term]

    def _expand(self, node: Any) -> list[Term]:
        name = kind(node)
        if name == "variable" and node.id in self._swaps:
            return self.terms(self._swaps[node.id])
        if name == "constant" and (number := _number(node)) is not None:
            return [Term(number)] if number else []
        if not node.args or name in ("partialproblem", "suppfunc") or name.endswith("_wrap"):
            return self._scaled(node)
        if name == "negexpression":
            return negated(self.terms(node.args[0]))
        if name == "broadcast_to" and node.ndim != 2 and node.args[0].size > 1:
            return self._rearranged(node)
        if name in ("addexpression", "promote", "broadcast_to"):
            return self.joined(t for z in node.args for t in self.terms(_within(z, node)))
        if name in ("multiply", "divexpression"):
            left, right = (_within(z, node) for z in node.args)
            return self._multiply(left, right, 1 if name == "multiply" else -1)
        if name == "mulexpression":
            return self._matrix_product(node)
        if name == "sum":
            return self.joined(
                t for term in self.terms(node.args[0]) for t in self._sum(term, node)
            )
        if name in ("reshape", "transpose", "index", "special_index"):
            return self._rearranged(node)
        return self._atom(node)

    def _multiply(self, left: Any, right: Any, power: int) -> list[Term]:
        a, b = self._factored(left), self._factored(right)
        if a.number == 0 or (b.number == 0 and power > 0):
            return []
        if b.body is None:
            return [term.times(b, power) for term in self.terms(left)]
        if a.body is None and power > 0:
            return [term.times(a) for term in self.terms(right)]
        if power < 0:
            quotient = (1 if a.body is None else a.body) / b.body
            return [self._leaf(quotient).times(a).times(b, -1)]
        return self._scaled(cp.multiply(a.body, b.body), a, b)

    def _matrix_product(self, node: Any) -> list[Term]:
        left, right = node.args
        if left.ndim == right.ndim == 1:
            return self.terms(cp.sum(cp.multiply(left, right)))
        a, b = self._factored(left), self._factored(right)
        if a.number == 0 or b.number == 0:
            return []
        if max(left.ndim, right.ndim) == 2:
            # A product with a vector of ones is a sum.
            for ones, z, other, axis in (a, left, right, 0), (b, right, left, left.ndim - 1):
                if ones.body is None and z.size == other.shape[axis]:
                    total = self.terms(reshaped(cp.sum(other, axis=axis), node.shape))
                    return [term.times(ones) for term in total]
        factors = _ones_or(a.body, left.shape), _ones_or(b.body, right.shape)
        return self._scaled(node.copy(list(factors)), a, b)

    def _sum(self, term: Term, node: Any) -> list[Term]:
        body, count = term.body, node.args[0].size // node.size
        if body is None or body.shape == ():
            return [term.times(Term(count))]
        if node.size > 1:
            return self._scaled(cp.sum(body, **along(node)), term)
        while kind(body) in ("sum", "reshape", "transpose"):
            body = body.args[0]
        if kind(body) == "power" and body.p_used == 2:
            return self._scaled(cp.sum_squares(body.args[0]), term)
        if found := placed(body):
            return [part.times(term) for part in self.terms(cp.sum(found[1]))]
        return self._scaled(cp.sum(body) if body.shape else body, term)

    def _rearranged(self, node: Any) -> list[Term]:
        name, z = kind(node), node.args[0]
        if name == "reshape" and z.shape == node.shape:
            return self.terms(z)
        term = self._factored(z)
        body = term.body
        if body is None or body.shape == ():
            return self.terms(z)
        if name == kind(body) == "reshape" and node.order == body.order:
            undone = reshaped(body.args[0], node.shape, node.order)
            if undone is body.args[0]:
                return [part.times(term) for part in self.terms(undone)]
            return self._scaled(undone, term)
        if name == kind(body) == "transpose" and node.axes is body.axes is None:
            return [part.times(term) for part in self.terms(body.args[0])]
        return self._scaled(node.copy([body]), term)

    def _atom(self, node: Any) -> list[Term]:
        name, z = kind(node), node.args[0]
        if degree(node):
            term = self._factored(z)
            if term.body is not None and all(scalar.is_nonneg() for scalar, _ in term.scalars):
                is_entrywise = name not in ("normnuc", "sigma_max")
                body = term.body.args[0] if is_entrywise and kind(term.body) == "abs" else term.body
                if degree(node) == 2 and kind(body) == "variable" and is_symmetric(body):
                    body = cp.reshape(body, body.shape, order="F")  # CVXPY 1.9 squares it wrongly
                atom = node.copy([filled(body, z.shape), *map(self, node.args[1:])])
                return self._scaled(atom, *[term._replace(number=abs(term.number))] * degree(node))
        if name == "rel_entr":
            x, y = (self.terms(z) for z in node.args)
            if len(y) == 1 and y[0].body is None and y[0][:2] == (1, ()):
                return negated(self._scaled(cp.entr(written(x, node.shape))))
            if len(x) == 1 and x[0].body is None and x[0][:2] == (1, ()):
                return negated(self._scaled(cp.log(written(y, node.shape))))
        atom = node.copy([self(z) for z in node.args])
        is_number = atom.is_constant() and all(
            not term.scalars and term.body is None for z in node.args for term in self.terms(z)
        )
        return self.terms(cp.Constant(atom.value)) if is_number else self._scaled(atom)


def _within(z: Any, node: Any) -> Any:
    """An argument that the node broadcasts, as a scalar or in the node's shape."""
    if z.shape in ((), node.shape):
        return z
    return reshaped(z, ()) if z.size == 1 else filled(z, node.shape)
