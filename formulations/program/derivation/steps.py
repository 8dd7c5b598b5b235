"""A dual's derivation, step by step: the Lagrangian, stationarity, the dual and the KKT system."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import Any

from formulations.errors import InputError
from formulations.program import parts
from formulations.program.derivation.algebra import Algebra, degree
from formulations.program.derivation.cones import constraint_name
from formulations.program.derivation.elimination import free_part
from formulations.program.derivation.lagrangian import Conjugated, Relaxed
from formulations.program.derivation.shapes import added, along, inner, kind
from formulations.program.printing.display import Line, Math, Statement, block
from formulations.program.printing.formula import COMMA
from formulations.program.printing.printer import MOST_CONSTRAINTS, Printer
from formulations.program.program import Program, dualised
from formulations.types import cp


def derive(problem: Any) -> Derivation:
    """Derive the dual and the KKT system of a Program, a `cvxpy.Problem` or a model's primal."""
    if isinstance(problem, Program) or parts.is_problem(problem):
        return Derivation(Program.of(problem))
    if not callable(getattr(problem, "primal", None)):
        raise InputError(
            f"Give a Program, a cvxpy.Problem or a model, not {type(problem).__name__}."
        )
    return Derivation(problem.primal())


class Derivation:
    """Prints each step, and holds it in CVXPY, over the variables of `primal` and `dual`.

    `lagrangian` is an expression. `stationarity` maps each primal variable's name to an equation.
    `substitutions` gives each multiplier that `dual` lacks, by its symbol, as an equation in those
    that it has. `kkt` maps the four kinds of condition to constraints by name.
    """

    def __init__(self, primal: Program) -> None:
        self.primal = primal
        self.dual, found = dualised(primal)
        walk = self._walk = found.lagrangian

        # A square's slope is its gradient, which reads better than a multiplier of its own.
        slopes, self._conjugated = {}, []
        for c in walk.conjugated:
            if _is_plain_square(c) and c.conjugate.attained and c.variables[0].id in found.swaps:
                slopes[c.variables[0].id] = c.conjugate.attained()[1]
            else:
                self._conjugated.append(c)
        self._tidy, self._slopes, self._swaps = Algebra(slopes, walk.algebra), slopes, found.swaps

    @cached_property
    def lagrangian(self) -> Any:
        walk = self._walk
        pairs = [pair for r in walk.relaxed.values() if not r.is_inner for pair in r.pairs]
        priced = (walk.sign * inner(m, e, e.shape) for e, m in pairs)
        return self._tidy(added([self.primal.problem.objective.expr, *priced]))

    @cached_property
    def stationarity(self) -> dict[str, Any]:
        gradients = self._walk.gradients
        equations = {
            name: self._tidy.constraint(free_part(gradients[name], variable) == 0, variable)
            for name, variable in self._walk.variables.items()
        }
        return {name: c for name, c in equations.items() if c is not None}

    @cached_property
    def substitutions(self) -> dict[str, Any]:
        solved = Algebra(self._swaps, self._walk.algebra)
        gone = self._swaps.keys() - self._slopes.keys()
        return {m.name(): m == solved(m) for m in self._walk.multipliers if m.id in gone}

    @cached_property
    def kkt(self) -> dict[str, dict[str, Any]]:
        relaxed = self._walk.relaxed
        slackness = {name: _slackness(r) for name, r in relaxed.items() if r.domain}
        for c in filter(lambda c: c.variables, self._conjugated):
            slackness[parts.unused(c.variables[0].name(), slackness)] = self._attained(c)
        return {
            "stationarity": self.stationarity,
            "primal feasibility": {name: r.constraint for name, r in relaxed.items()},
            "dual feasibility": self._named(self._walk.domain),
            "complementary slackness": slackness,
        }

    def _named(self, constraints: Iterable[Any]) -> dict[str, Any]:
        named: dict[str, Any] = {}
        for constraint in constraints:
            if (tidy := self._tidy.constraint(constraint)) is not None:
                named[parts.unused(constraint_name(tidy), named)] = tidy
        return named

    def _sides(self, c: Conjugated) -> tuple[Any, Any]:
        """The weighted atom, and the affine function of its arguments whose maximum that is."""
        atom, cost = c.atom, c.conjugate.cost
        value = cp.multiply(c.weight, atom if atom.is_atom_convex() else -atom)
        terms = [cp.multiply(s, z) for s, z in zip(c.conjugate.slopes, atom.args, strict=False)]
        costs = [] if cost is None else [-cost]
        if len(terms) == 1 and getattr(atom, "axis", None) is not None:
            terms = [cp.sum(terms[0], **along(atom))]
        elif not isinstance(atom, cp.atoms.elementwise.elementwise.Elementwise):
            value, terms, costs = cp.sum(value), list(map(cp.sum, terms)), list(map(cp.sum, costs))
        return self._tidy(value), self._tidy(added([*terms, *costs]))

    def _attained(self, c: Conjugated) -> Any:
        """The condition that an atom's multiplier is its slope, or one of them at a kink."""
        left, right = c.conjugate.attained() if c.conjugate.attained else self._sides(c)
        return self._tidy(left) == self._tidy(right)

    def statements(self) -> list[Statement]:
        """The steps, with one set of letters for them all."""
        sides = [self._sides(c) for c in self._conjugated[:MOST_CONSTRAINTS]]
        conditions = [c for group in self.kkt.values() for c in group.values()]
        loose = [self.lagrangian, *self.substitutions.values(), *conditions]
        loose += [part for pair in (*sides, *self._walk.reduced) for part in pair]
        printer = Printer(self.primal, self.dual, also=loose)

        steps = {"1. The primal": printer.problem(self.primal)}
        steps["2. The Lagrangian"] = [
            Line("", Math.of("L = {}", printer.expression(self.lagrangian))),
            *block("with", self._atoms(printer, sides)),
        ]
        steps["3. Stationarity"] = [
            *(
                Line(f"in {line.name}", line.math)
                for line in printer.constraints(self.stationarity)
            ),
            *block("so", (line.math for line in printer.constraints(self.substitutions))),
        ]
        steps["4. The dual"] = printer.problem(self.dual)
        steps["5. The KKT system"] = [
            line
            for name, group in self.kkt.items()
            for line in block(name, printer.constraints(group))
        ]
        steps["Notation"] = printer.where()
        return [Statement(title, lines) for title, lines in steps.items() if lines]

    def _atoms(self, printer: Printer, sides: list[tuple[Any, Any]]) -> list[Math]:
        """How each atom that is not affine enters the Lagrangian."""
        lines = []
        for c, pair in zip(self._conjugated, sides, strict=False):
            over = [line.math for line in printer.constraints(self._named(c.conjugate.domain))]
            over = over or [printer.expression(s) for s in c.variables]
            formulas = *map(printer.expression, pair), COMMA.join(over)
            lines.append(Math.of("{} = “the maximum of ”{}“ over ”{}", *formulas))
        for atom, value in self._walk.reduced[:MOST_CONSTRAINTS]:
            best = Math.words("minimum" if atom.is_convex() else "maximum")
            formulas = printer.expression(atom), best, printer.expression(value)
            lines.append(Math.of("{} = “the ”{}“ of ”{}“ over the cones in step 5”", *formulas))
        return lines

    def __repr__(self) -> str:
        return "\n\n".join(statement.text() for statement in self.statements())

    def _repr_latex_(self) -> str:
        return "\n".join(statement.latex() for statement in self.statements())


def _is_plain_square(c: Conjugated) -> bool:
    return degree(c.atom) == 2 and len(c.variables) == 1 and c.atom.args[0].is_affine()


def _slackness(relaxed: Relaxed) -> Any:
    """Entry by entry for an inequality, and one inner product for any other cone."""
    constraint, tidy = relaxed.constraint, Algebra()
    if kind(constraint) not in ("inequality", "nonneg", "nonpos"):
        return tidy(added(inner(m, -e, e.shape) for e, m in relaxed.pairs)) == 0
    ((e, m),) = relaxed.pairs
    room = constraint.args[1] - constraint.args[0] if kind(constraint) == "inequality" else -e
    return cp.multiply(m, tidy(room)) == 0
