"""A convex problem in plain CVXPY, with its parts named."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping
from typing import Any, Self

from formulations.errors import InputError
from formulations.program import parts
from formulations.program.derivation.elimination import Dual
from formulations.program.derivation.lagrangian import Lagrangian
from formulations.program.function import Function
from formulations.program.printing.display import Stated, Statement
from formulations.program.printing.printer import Printer
from formulations.program.rewriting import Rewriter, twin
from formulations.types import cp


class Program(Stated):
    """`problem` is a `cvxpy.Problem`, and the mappings give its parts by name.

    `objective` is `cp.Minimize(...)` or `cp.Maximize(...)`. `constraints` is a mapping from names;
    in a plain list they go by their labels or their positions. `multipliers` maps a constraint's
    name to the symbol of its multiplier in the dual. Variables keep their CVXPY names, unless
    `variables` gives others.
    """

    def __init__(
        self,
        objective: Any,
        constraints: Any = None,
        multipliers: Mapping[str, str] | None = None,
        *,
        variables: Mapping[str, Any] | None = None,
        title: str = "",
    ) -> None:
        if not isinstance(objective, cp.Minimize | cp.Maximize):
            raise InputError(
                "objective must be cp.Minimize(...) or cp.Maximize(...), not "
                f"{type(objective).__name__}."
            )
        self.constraints = parts.named_constraints(constraints)
        self.multipliers = parts.multiplier_symbols(multipliers, self.constraints)
        self.problem = cp.Problem(objective, list(self.constraints.values()))
        self.variables = parts.named_variables(self.problem, variables)
        self.parameters = parts.by_name(self.problem.parameters())
        self.title = title
        self._lineage: tuple[tuple[Any, Any], ...] = ()  # its ancestors' leaves, each with ours
        parts.named_functions(self.problem)

    @staticmethod
    def of(problem: Any) -> Program:
        """A Program as it is, or a `cvxpy.Problem` with its parts named."""
        if isinstance(problem, Program):
            return problem
        if not parts.is_problem(problem):
            raise InputError(f"Give a Program or a cvxpy.Problem, not {type(problem).__name__}.")
        program = Program(problem.objective, problem.constraints)
        program.problem = problem
        return program

    @property
    def functions(self) -> dict[str, Function]:
        return parts.named_functions(self.problem)

    @property
    def sense(self) -> str:
        """ "minimise" or "maximise"."""
        return "minimise" if isinstance(self.problem.objective, cp.Minimize) else "maximise"

    def require_convex(self) -> None:
        """Refuse a problem that is not continuous, real and convex by CVXPY's rules."""
        parts.require_convex(self.problem, self.constraints)

    def dual(self) -> Program:
        """The Lagrange dual, with the same optimal value. `derive` shows the steps."""
        return dualised(self)[0]

    def modified(
        self,
        objective: Any = None,
        variables: Mapping[str, Any] | None = None,
        constraints: Mapping[str, Any] | None = None,
    ) -> Self:
        """A new Program, written in terms of this one's parts.

        `objective` is an expression, which keeps this Program's sense, or `cp.Minimize(...)`.
        `variables` names new variables. A constraint replaces the one of its name, and None
        removes it. The variant has its own copies of this Program's variables and parameters,
        so solving either leaves the other as it was.
        """
        added = parts.mapping("variables", variables, cp.Variable, "a cvxpy.Variable")
        kept = parts.changed_constraints(self.constraints, constraints)
        leaves = [*self.problem.variables(), *self.parameters.values()]
        leaves += [ours for _, ours in self._lineage]  # some may have fallen out of use
        twins = {id(leaf): (leaf, twin(leaf)) for leaf in leaves}
        lineage = (*((old, twins[id(ours)][1]) for old, ours in self._lineage), *twins.values())

        rewrite = Rewriter(lineage)
        variant = self.rewritten(rewrite, parts.objective(self.problem, objective), kept)
        added = {name: rewrite(variable) for name, variable in added.items()}
        variant.variables = parts.variant_variables(variant.problem, variant.variables, added)
        variant._lineage = lineage
        variant.require_convex()
        return variant

    def rewritten(
        self, rewrite: Rewriter, objective: Any = None, constraints: Mapping[str, Any] | None = None
    ) -> Self:
        """A copy, or one with this objective and these constraints, with every part rewritten."""
        objective = self.problem.objective if objective is None else objective
        constraints = self.constraints if constraints is None else constraints
        other = copy.copy(self)
        other.constraints = {name: rewrite(part) for name, part in constraints.items()}
        other.multipliers = {k: v for k, v in self.multipliers.items() if k in constraints}
        other.problem = cp.Problem(rewrite(objective), list(other.constraints.values()))
        other.variables = {name: rewrite(leaf) for name, leaf in self.variables.items()}
        other.parameters = {name: rewrite(leaf) for name, leaf in self.parameters.items()}
        return other

    def snapshot(self) -> Self:
        """A copy that shares nothing that can change: new variables, and fixed parameters."""
        swaps = [(leaf, parts.fixed(leaf)) for leaf in self.problem.parameters()]
        fixing = Rewriter(swaps)
        swaps += [(leaf, twin(leaf, fixing)) for leaf in self.problem.variables()]
        frozen = self.rewritten(Rewriter(swaps))
        frozen.parameters, frozen._lineage = {}, ()
        return frozen

    def statement(self) -> Statement:
        printer = Printer(self)
        return Statement(self.title, [*printer.problem(self), *printer.where()])


def dualised(program: Program, reserved: Iterable[str] = ()) -> tuple[Program, Dual]:
    """The dual, and how it was found. No atom's multiplier takes a `reserved` name."""
    program.require_convex()
    symbols = parts.all_symbols(program.constraints, program.multipliers)
    objective, constraints = program.problem.objective, program.constraints
    taken = [*program.parameters, *reserved]
    # KLDA also lists expressions among its variables.
    variables = {name: x for name, x in program.variables.items() if isinstance(x, cp.Variable)}
    found = Dual(Lagrangian(objective, constraints, symbols, variables, taken))
    return Program(found.objective, found.constraints, found.symbols, title="The dual"), found
