"""From the Lagrangian to the dual, with every multiplier that the others fix substituted out.

One that stands alone in a stationarity condition is solved for. That removes w, and turns
C − α − μ = 0 with μ ≥ 0 into α ≤ C. One that is best as small as possible is set to its bound.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from formulations.program.derivation.adjoints import picked, placed
from formulations.program.derivation.algebra import Algebra, Term, negated, written
from formulations.program.derivation.cones import constraint_name
from formulations.program.derivation.lagrangian import SLOPES, Lagrangian, Origin
from formulations.program.derivation.shapes import (
    Shape,
    added,
    filled,
    is_symmetric,
    kind,
    reshaped,
    unshaped,
)
from formulations.program.parts import unused
from formulations.program.rewriting import Rewriter
from formulations.types import cp


def free_part(gradient: Any, variable: Any) -> Any:
    """The part of a gradient that must vanish: a variable's structure excuses the rest."""
    gradient = filled(gradient, variable.shape)
    if variable.attributes["diag"]:
        return gradient[np.diag_indices(variable.shape[0])]
    if variable.attributes["sparsity"]:
        return gradient[variable.sparse_idx]
    if not is_symmetric(variable):
        return gradient
    parts = [written([term], variable.shape) for term in Algebra().terms(gradient)]
    flip = cp.transpose if variable.ndim == 2 else lambda part: cp.swapaxes(part, -1, -2)
    halves = [part if part.is_symmetric() else (part + flip(part)) / 2 for part in parts]
    return filled(added(halves), variable.shape)


class Dual:
    """The dual's `objective` and its named `constraints`.

    `swaps` gives each multiplier that was substituted out, by its id, in terms of the others.
    `symbols` names the multipliers of the constraints that stand for a primal variable.
    """

    def __init__(self, lagrangian: Lagrangian) -> None:
        self.lagrangian = lagrangian
        self.swaps: dict[int, Any] = {}
        self._origins = lagrangian.origins
        self._solved_by: dict[int, str] = {}
        equations = []
        for name, variable in lagrangian.variables.items():
            left = self._solve(name, free_part(lagrangian.gradients[name], variable), variable)
            # With this sign the constraint's multiplier is the variable.
            equations += [] if left is None else [(name, -left == 0)]

        self._rows = [(self._source(c), c) for c in lagrangian.domain] + equations
        self._parts = lagrangian.constants
        self._substitute()
        while self._lower_to_bounds():
            self._substitute()

        if lagrangian.sign > 0:
            self.objective = cp.Maximize(written(self._terms))
        else:
            self.objective = cp.Minimize(written(negated(self._terms)))
        self.constraints: dict[str, Any] = {}
        self.symbols: dict[str, str] = {}
        for source, constraint in _without_implied_signs(self._rows):
            name = unused(constraint_name(constraint, source), self.constraints)
            self.constraints[name] = constraint
            if source and source not in self.symbols.values():
                self.symbols[name] = source

    def _source(self, constraint: Any) -> str:
        """The primal variable whose stationarity this constraint has taken over, if any."""
        solved = (self._solved_by.get(variable.id) for variable in constraint.variables())
        return next(filter(None, solved), "")

    def _substitute(self) -> None:
        algebra = Algebra(self.swaps, self.lagrangian.algebra)
        self._terms = algebra.joined(term for part in self._parts for term in algebra.terms(part))
        self._parts = [written([term]) for term in self._terms]
        rows: dict[int, tuple[str, Any]] = {}
        for source, constraint in self._rows:
            if (tidy := algebra.constraint(constraint)) is not None:
                rows.setdefault(algebra.key(tidy), (source, tidy))
        self._rows = list(rows.values())

    def _solve(self, name: str, gradient: Any, primal: Any) -> Any:
        """Solve gradient = 0 for multipliers where it can be. Returns what must still vanish."""
        terms = Algebra(self.swaps, self.lagrangian.algebra).terms(gradient)
        uses: dict[int, int] = defaultdict(int)
        for term in terms:
            for variable in [] if term.body is None else term.body.variables():
                uses[variable.id] += 1

        alone = []
        for term in terms:
            variable, index = _standing_alone(term, gradient.shape)
            if variable is None or uses[variable.id] > 1:
                continue
            if is_symmetric(variable) and not (is_symmetric(primal) and term.body is variable):
                continue
            if (origin := self._origins[variable.id]) != Origin.CONSTRAINT:
                alone.append((origin, term, variable, index))

        # Each takes the entries that it stands in, if no other has.
        open_, chosen = np.ones(gradient.size, dtype=bool), []
        for _, term, variable, index in sorted(alone, key=lambda found: found[0]):
            entries = np.arange(gradient.size) if index is None else picked(index)
            if open_[entries].all() and np.unique(entries).size == entries.size:
                open_[entries] = False
                chosen.append((term, variable, index))
        taken = {id(term) for term, _, _ in chosen}
        others = [term for term in terms if id(term) not in taken]
        rest, entries_of = written(others, gradient.shape), _entry_finder(others, gradient.shape)
        for term, variable, index in chosen:
            value = rest if index is None else entries_of(index)
            value = value.T if kind(term.body) == "transpose" else value
            value = reshaped(value, variable.shape)
            self.swaps[variable.id] = value / written(negated([term._replace(body=None)]))
            self._solved_by[variable.id] = name
        if not open_.any():
            return None
        return rest if open_.all() else rest[open_.reshape(gradient.shape, order="F")]

    def _lower_to_bounds(self) -> bool:
        """Set s = g where s ≥ g ≥ 0, and a greater s helps nothing. Returns whether any was."""
        pieces = [*self._parts, *(constraint for _, constraint in self._rows)]
        uses, bounds = defaultdict(list), defaultdict(list)
        for piece in pieces:
            for variable in piece.variables():
                uses[variable.id].append(piece)
            if kind(piece) == "inequality" and isinstance(piece.args[1], cp.Variable):
                bounds[piece.args[1].id].append(piece)
        signed = {
            key: bound.args[1] for key in bounds for bound in bounds[key] if bound.args[0].is_zero()
        }

        changed: set[int] = set()
        for key, found in bounds.items():
            s, origin = found[0].args[1], self._origins[key]
            floors = [bound.args[0] for bound in found if not bound.args[0].is_zero()]
            if origin == Origin.CONSTRAINT or len(floors) != (origin in SLOPES):
                continue
            g = floors[0] if floors else cp.Constant(np.zeros(s.shape))
            is_signed = isinstance(g, cp.Variable) and g.id in signed
            if g.shape != s.shape or not (is_signed or g.is_nonneg()):
                continue
            if changed & set(map(id, uses[key])) or key in {v.id for v in g.variables()}:
                continue
            others = [piece for piece in uses[key] if all(piece is not b for b in found)]
            if _prefers_less(others, s, signed if g.is_affine() else {}):
                keep_name = is_signed and self._origins[g.id] in SLOPES
                self.swaps.update({g.id: s} if keep_name else {key: g})
                changed |= {id(piece) for v in (s, *g.variables()) for piece in uses[v.id]}
        return bool(changed)


def _entry_finder(terms: list[Term], shape: Shape) -> Callable[[Any], Any]:
    """What gives some entries of the sum, without the terms that are placed elsewhere.

    A loop of n constraints on single entries makes n such terms, and would otherwise cost n².
    """
    everywhere, at = [], defaultdict(list)
    for term in terms:
        if term.body is None or (found := placed(term.body)) is None or term.body.shape != shape:
            everywhere.append(term)
        else:
            at[picked(found[0]).tobytes()].append((term, found[1]))
    owners = defaultdict(list)
    for key in at if len(at) > 1 else ():
        for entry in np.frombuffer(key, dtype=int).tolist():
            owners[entry].append(key)

    def entries_of(index: Any) -> Any:
        own = picked(index)
        near = (
            dict.fromkeys(key for entry in own.tolist() for key in owners[entry]) if owners else at
        )
        same = [term._replace(body=reshaped(m, index.shape)) for term, m in at[own.tobytes()]]
        overlapping = [term for key in near if key != own.tobytes() for term, _ in at[key]]
        wide = reshaped(written([*everywhere, *overlapping], shape), index.args[0].shape)
        return index.copy([wide]) + written(same, index.shape)

    return entries_of


def _without_implied_signs(rows: list[tuple[str, Any]]) -> list[tuple[str, Any]]:
    """‖v‖ ≤ s says that s ≥ 0."""
    floors = [c.args for _, c in rows if kind(c) == "inequality"]
    signed = {id(s) for g, s in floors if g.is_nonneg() and not g.is_zero()}
    return [
        (source, c)
        for source, c in rows
        if not (kind(c) == "inequality" and id(c.args[1]) in signed and c.args[0].is_zero())
    ]


def _standing_alone(term: Term, shape: tuple[int, ...]) -> tuple[Any, Any]:
    """The variable that is this term's body, and the index atom for the entries it stands in."""
    body, index = term.body, None
    if body is None or body.shape != shape:
        return None, None
    if any(scalar.parameters() or scalar.value == 0 for scalar, _ in term.scalars):
        return None, None
    if kind(body) == "transpose" and body.axes is None:
        body = body.args[0]
    else:
        index, body = placed(body) or (None, body)
        body = unshaped(body)
    return (body, index) if isinstance(body, cp.Variable) else (None, None)


def _prefers_less(pieces: list[Any], s: Any, signed: dict[int, Any]) -> bool:
    """Whether, for s ≥ 0, these terms of the objective fall and these constraints tighten with s.

    That is when CVXPY's rules let a convex function stand in for s. `signed` are known to be ≥ 0.
    """
    if any(isinstance(piece, cp.Constraint) and kind(piece) != "inequality" for piece in pieces):
        return False
    known = {v.id: v for piece in pieces for v in piece.variables() if v.id in signed}
    swaps = [(v, cp.Variable(v.shape, nonneg=True)) for v in known.values()]
    probe = Rewriter([*swaps, (s, cp.abs(cp.Variable(s.shape)))])
    return all(
        probe(piece).is_dcp() if isinstance(piece, cp.Constraint) else probe(piece).is_concave()
        for piece in pieces
    )
