"""The Lagrangian, regrouped as a constant plus a linear function of each primal variable.

One walk pushes a multiplier down every expression. An affine atom passes it on by its adjoint. A
convex atom is a maximum of affine functions, whose slope is a new multiplier. The Lagrangian is
bounded below only if what reaches each variable sums to zero, which is stationarity.
"""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from formulations.programs.derivation.adjoints import adjoint
from formulations.programs.derivation.algebra import Algebra, negated, written
from formulations.programs.derivation.cones import as_cones, multiplied
from formulations.programs.derivation.conjugates import CONJUGATES, Conjugate
from formulations.programs.derivation.shapes import filled, gathered, inner, kind
from formulations.programs.parts import unused
from formulations.types import cp

_GREEK = "alpha", "beta", "gamma", "delta", "eta", "theta", "kappa"


class Origin(IntEnum):
    """Where a multiplier comes from. Of two that could be substituted out, the lower is."""

    SQUARE = 0
    ATOM = 1
    SIGN = 2  # such as ξ ≥ 0
    BOUND = 3
    CONSTRAINT = 4  # never substituted out


@dataclass(frozen=True)
class Relaxed:
    """A constraint, its expressions each with their multiplier, and the multipliers' own cone."""

    constraint: Any
    pairs: list[tuple[Any, Any]]
    domain: list[Any]


@dataclass(frozen=True)
class Conjugated:
    """An atom, its weight, its conjugate, and the variables that this brought."""

    atom: Any
    weight: Any
    conjugate: Conjugate
    variables: list[Any]


class Lagrangian:
    """For minimising `objective`. The dual maximises Σ `constants` over `domain`, given that each
    of `gradients` is zero. Multipliers take `symbols`, and avoid the names in `taken`.
    """

    def __init__(
        self,
        objective: Any,
        constraints: Mapping[str, Any],
        symbols: Mapping[str, str],
        variables: Mapping[str, Any],
        taken: Iterable[str] = (),
    ) -> None:
        self.constants: list[Any] = []
        self.domain: list[Any] = []
        self.relaxed: dict[str, Relaxed] = {}
        self.conjugated: list[Conjugated] = []
        self.reduced: list[tuple[Any, Any]] = []  # atoms, each with its value in terms of cones
        self.origins: dict[int, Origin] = {}
        self.variables = dict(variables)
        self._names = {variable.id: name for name, variable in variables.items()}
        self._taken = {*taken, *variables, *symbols.values()}
        self._algebra = Algebra()
        self._waiting: dict[int, list[Any]] = {}
        self._queue: list[tuple[int, int, Any]] = []
        self._heights: dict[int, tuple[Any, int]] = {}
        self._arrivals = itertools.count()
        self._reached: dict[str, list[Any]] = {name: [] for name in variables}

        self._push(objective, cp.Constant(1.0))
        for name, constraint in constraints.items():
            self._relax(name, constraint, symbols[name])
        for name, variable in variables.items():
            self._relax_attributes(name, variable)
        while self._queue:
            *_, node = heapq.heappop(self._queue)
            self._descend(node, _total(self._waiting.pop(id(node)), self._algebra))
        self.gradients = {
            name: _total(parts, self._algebra) for name, parts in self._reached.items()
        }

    def _name(self, *wanted: str) -> str:
        name = next((w for w in wanted if w not in self._taken), unused(wanted[-1], self._taken))
        self._taken.add(name)
        return name

    def _multiplier(self, name: str, origin: Origin, shape: Any, **attributes: bool) -> Any:
        variable = cp.Variable(shape, name=name, **attributes)
        self.origins[variable.id] = origin
        return variable

    def _relax(self, name: str, constraint: Any, symbol: str, origin: Origin | None = None) -> None:
        origin = _origin(constraint) if origin is None else origin
        names = itertools.chain([symbol], iter(lambda: self._name(symbol), None))
        pairs, domain = multiplied(
            constraint, lambda shape, **given: self._multiplier(next(names), origin, shape, **given)
        )
        self.relaxed[unused(name, self.relaxed)] = Relaxed(constraint, pairs, domain)
        self.domain += domain
        for expression, m in pairs:
            self._push(expression, m)

    def _relax_attributes(self, name: str, variable: Any) -> None:
        for constraint in variable.domain:
            symbol = self._name("mu")
            self._relax(f"{name}_bound", constraint, symbol, min(_origin(constraint), Origin.BOUND))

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
        self.constants.append(inner(node, m, node.shape))

    def _descend(self, node: Any, m: Any) -> None:
        if isinstance(node, cp.Variable):
            self._reach(node, m)
        elif kind(node) == "partialproblem":
            problem = node.args[0]
            self._reduce(node, problem.objective.expr, problem.constraints, m)
        elif isinstance(node, cp.atoms.affine.affine_atom.AffAtom):
            for argument, share in adjoint(node, m):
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
        rule, made = CONJUGATES.get(kind(atom)), []
        is_square = kind(atom) == "quad_over_lin" or getattr(atom, "p_used", None) == 2

        def new(shape: Any) -> Any:
            # The Greek letters are kept for multipliers that are likely to stay.
            name = self._name("v") if _is_variable(atom.args[0]) else self._name(*_GREEK, "s")
            made.append(self._multiplier(name, Origin.SQUARE if is_square else Origin.ATOM, shape))
            return made[-1]

        weight = m if atom.is_atom_convex() else written(negated(self._algebra.terms(m)))
        if rule is None or (conjugate := rule(atom, weight, new)) is None:
            return False
        self.conjugated.append(Conjugated(atom, weight, conjugate, made))
        self.domain += conjugate.domain
        if conjugate.cost is not None:
            self.constants.append(-cp.sum(conjugate.cost))
        for argument, slope in zip(atom.args, conjugate.slopes, strict=False):
            self._push(argument, gathered(slope, slope.shape or argument.shape, argument.shape))
        return True

    def _reduce(self, atom: Any, value: Any, constraints: list[Any], m: Any) -> None:
        self.reduced.append((atom, value))
        for constraint in constraints:
            self._relax(kind(atom), constraint, self._name("z"), Origin.ATOM)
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


def _origin(constraint: Any) -> Origin:
    if kind(constraint) not in ("inequality", "nonneg", "nonpos", "psd"):
        return Origin.CONSTRAINT
    terms = Algebra().terms(constraint.expr)
    unknown = [term for term in terms if not term.is_constant]
    if len(unknown) != 1 or not _is_variable(unknown[0].body):
        return Origin.CONSTRAINT
    return Origin.SIGN if len(terms) == 1 else Origin.BOUND
