"""The Lagrangian, regrouped as a constant plus a linear function of each primal variable.

One walk pushes a multiplier down every expression. An affine atom passes it on by its adjoint. A
convex atom is a maximum of affine functions, whose slope is a new multiplier. The Lagrangian is
bounded below only if what reaches each variable sums to zero, which is stationarity.
"""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from typing import Any

import numpy as np

from formulations.program.atoms import atom_of
from formulations.program.derivation.adjoints import by_jacobian
from formulations.program.derivation.algebra import Algebra, degree, written
from formulations.program.derivation.cones import (
    as_cones,
    constraint_name,
    in_plain_cones,
    multiplied,
)
from formulations.program.derivation.conjugates import Conjugate
from formulations.program.derivation.shapes import filled, gathered, inner, is_symmetric, kind
from formulations.program.parts import unused
from formulations.types import cp

_GREEK = "alpha", "beta", "gamma", "delta", "eta", "theta", "kappa", "s"


class Origin(IntEnum):
    """Where a multiplier comes from. Of two that could be substituted out, the lower is."""

    SQUARE = 0  # of a variable, such as ‖w‖²
    PENALTY = 1  # any other atom of a variable
    SIGN = 2  # such as ξ ≥ 0
    BOUND = 3
    LOSS = 4  # an atom of anything else
    CONSTRAINT = 5  # never substituted out


SLOPES = Origin.SQUARE, Origin.PENALTY, Origin.LOSS


@dataclass(frozen=True)
class Relaxed:
    """A constraint, its expressions each with their multiplier, and the multipliers' own cone."""

    constraint: Any
    pairs: list[tuple[Any, Any]]
    domain: list[Any]
    is_inner: bool  # it is part of an atom that CVXPY reduced to cones


@dataclass(frozen=True)
class Conjugated:
    """An atom, its weight, its conjugate, and the variables that this brought."""

    atom: Any
    weight: Any
    conjugate: Conjugate
    variables: list[Any]


class Lagrangian:
    """The dual maximises Σ `constants` over `domain`, given that each of `gradients` is zero.

    That is for minimising `sign` times the objective. The constraints' multipliers are called by
    `symbols`, and the others avoid the names in `taken`.
    """

    def __init__(
        self,
        objective: Any,
        constraints: Mapping[str, Any],
        symbols: Mapping[str, str],
        variables: Mapping[str, Any],
        taken: Iterable[str] = (),
    ) -> None:
        self.sign = 1 if isinstance(objective, cp.Minimize) else -1
        self.constants: list[Any] = []
        self.domain: list[Any] = []
        self.relaxed: dict[str, Relaxed] = {}
        self.conjugated: list[Conjugated] = []
        self.reduced: list[tuple[Any, Any]] = []  # atoms, each with its value in terms of cones
        self.multipliers: list[Any] = []
        self.origins: dict[int, Origin] = {}
        self.variables = dict(variables)
        self._names = {variable.id: name for name, variable in variables.items()}
        self._taken = {*taken, *variables, *symbols.values()}
        self.algebra = Algebra()
        self._waiting: dict[int, list[Any]] = {}
        self._queue: list[tuple[int, int, Any]] = []
        self._heights: dict[int, tuple[Any, int]] = {}
        self._arrivals = itertools.count()
        self._reached: dict[str, list[Any]] = {name: [] for name in variables}

        self._push(objective.expr, cp.Constant(self.sign))
        for name, constraint in constraints.items():
            self._relax(name, constraint, symbols[name])
        for name, variable in variables.items():
            self._relax_attributes(name, variable)
        while self._queue:
            *_, node = heapq.heappop(self._queue)
            shares = self._waiting.pop(id(node))
            self._descend(node, shares[0] if len(shares) == 1 else _total(shares, self.algebra))
        self.gradients = {
            name: _total(parts, self.algebra) for name, parts in self._reached.items()
        }

    def _name(self, *wanted: str) -> str:
        name = next((w for w in wanted if w not in self._taken), unused(wanted[-1], self._taken))
        self._taken.add(name)
        return name

    def _multiplier(self, names: Iterator[str], origin: Origin, shape: Any, **given: bool) -> Any:
        variable = cp.Variable(shape, name=next(names), **given)
        self.multipliers.append(variable)
        self.origins[variable.id] = origin
        return variable

    def _relax(self, name: str, constraint: Any, symbol: str, origin: Origin | None = None) -> None:
        names = itertools.chain([symbol], iter(lambda: self._name(symbol), None))
        for cone in in_plain_cones(constraint):
            new = partial(
                self._multiplier, names, _origin(self.algebra, cone) if origin is None else origin
            )
            pairs, domain = multiplied(cone, new)
            is_inner = bool(self.reduced)
            self.relaxed[unused(name, self.relaxed)] = Relaxed(cone, pairs, domain, is_inner)
            self.domain += domain
            for expression, m in pairs:
                self._push(expression, m)

    def _relax_attributes(self, name: str, variable: Any) -> None:
        for constraint in variable.domain:
            origin = min(_origin(self.algebra, constraint), Origin.BOUND)
            self._relax(constraint_name(constraint, name), constraint, self._name("mu"), origin)

    def _height(self, node: Any) -> int:
        if id(node) not in self._heights:
            below = _arguments(node) if not node.is_constant() else []
            self._heights[id(node)] = node, 1 + max(map(self._height, below), default=0)
        return self._heights[id(node)][1]

    def _push(self, node: Any, m: Any) -> None:
        """Add ⟨m, node⟩. The tallest node goes first, so one that is shared is visited once."""
        if not node.size:
            return
        if node.is_constant():
            self._add_constant(node, m)
            return
        if id(node) not in self._waiting:
            heapq.heappush(self._queue, (-self._height(node), next(self._arrivals), node))
        self._waiting.setdefault(id(node), []).append(m)

    def _add_constant(self, node: Any, m: Any) -> None:
        value = None if node.parameters() else node.value
        if isinstance(value, np.ndarray | np.generic | float) and np.isinf(value).any():
            # An infinite bound never binds.
            infinite = np.isinf(value)
            self.domain.append(m[infinite] == 0 if m.shape else m == 0)
            node = cp.Constant(np.where(infinite, 0.0, value))
        if self.algebra.terms(node):
            self.constants.append(inner(node, m, node.shape))

    def _descend(self, node: Any, m: Any) -> None:
        if isinstance(node, cp.Variable):
            self._reach(node, m)
        elif kind(node) == "partialproblem":
            problem = node.args[0]
            self._reduce(node, problem.objective.expr, problem.constraints, m)
        elif isinstance(node, cp.atoms.affine.affine_atom.AffAtom):
            entry = atom_of(node)
            for argument, share in ((entry and entry.adjoint) or by_jacobian)(node, m):
                self._push(argument, share)
        elif not self._conjugate(node, m):
            self._reduce(node, *as_cones(node), m)

    def _reach(self, variable: Any, m: Any) -> None:
        if variable.id not in self._names:  # one of CVXPY's own
            name = self._names[variable.id] = self._name("t")
            self.variables[name], self._reached[name] = variable, []
            self._relax_attributes(name, variable)
        self._reached[self._names[variable.id]].append(m)

    def _conjugate(self, atom: Any, m: Any) -> bool:
        entry = atom_of(atom)
        if entry is None or entry.conjugate is None:
            return False
        atom, is_square = self._as_residual(atom), degree(atom) == 2
        z, origin, made = atom.args[0], Origin.LOSS, []
        # The slope of ‖Z‖² is symmetric if Z is.
        is_mirrored = (
            is_square and atom.size == 1 and isinstance(z, cp.Variable) and is_symmetric(z)
        )
        if _has_one_variable(self.algebra, z):
            origin = Origin.SQUARE if is_square else Origin.PENALTY

        def new(shape: Any) -> Any:
            # The Greek letters are kept for multipliers that are likely to stay.
            letters = {Origin.SQUARE: "u", Origin.PENALTY: "v"}.get(origin, _GREEK)
            name = self._name(*letters)
            symmetric = is_mirrored and shape == z.shape
            made.append(self._multiplier(iter([name]), origin, shape, symmetric=symmetric))
            return made[-1]

        weight = _total([m if atom.is_atom_convex() else -m], self.algebra)
        if (conjugate := entry.conjugate(atom, weight, new)) is None:
            return False
        self.conjugated.append(Conjugated(atom, weight, conjugate, made))
        self.domain += conjugate.domain
        if conjugate.cost is not None:
            self.constants.append(-cp.sum(conjugate.cost))
        for argument, slope in zip(atom.args, conjugate.slopes, strict=False):
            self._push(argument, gathered(slope, slope.shape or argument.shape, argument.shape))
        return True

    def _as_residual(self, atom: Any) -> Any:
        """|f − y| as |y − f|, whose multiplier has the sign that gives w = Σᵢ βᵢφ(xᵢ)."""
        z = atom.args[0]
        if not (degree(atom) or kind(atom) == "huber") or not z.is_affine():
            return atom
        unknown = [term for term in self.algebra.terms(z) if not term.is_constant]
        if all(_is_variable(term.body) for term in unknown) or any(t.number < 0 for t in unknown):
            return atom
        return atom.copy([-z, *atom.args[1:]])

    def _reduce(self, atom: Any, value: Any, constraints: list[Any], m: Any) -> None:
        self.reduced.append((atom, value))
        for constraint in constraints:
            self._relax(kind(atom), constraint, self._name("z"), Origin.PENALTY)
        self._push(filled(cp.Expression.cast_to_const(value), atom.shape), m)


def _arguments(node: Any) -> list[Any]:
    return [] if kind(node) == "partialproblem" else list(node.args)


def _total(parts: list[Any], algebra: Algebra) -> Any:
    return written(algebra.joined(term for part in parts for term in algebra.terms(part)))


def _is_variable(node: Any) -> bool:
    """Whether this is a variable, or some of its entries."""
    while kind(node) in ("reshape", "transpose", "index", "special_index", "negexpression"):
        node = node.args[0]
    return isinstance(node, cp.Variable)


def _has_one_variable(algebra: Algebra, node: Any) -> bool:
    """Whether this is a multiple of a variable, plus a constant."""
    unknown = [term for term in algebra.terms(node) if not term.is_constant]
    return len(unknown) == 1 and _is_variable(unknown[0].body)


def _origin(algebra: Algebra, constraint: Any) -> Origin:
    is_order = kind(constraint) in ("inequality", "nonneg", "nonpos", "psd")
    if not (
        is_order
        and len(constraint.variables()) == 1
        and _has_one_variable(algebra, constraint.expr)
    ):
        return Origin.CONSTRAINT
    return Origin.SIGN if len(algebra.terms(constraint.expr)) == 1 else Origin.BOUND
