"""Programs, expressions and constraints, as text and as LaTeX."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from formulations.program.atoms import atom_of
from formulations.program.function import function_of, kernel_matrix_of
from formulations.program.printing import kernels, relations
from formulations.program.printing.display import Line, Math, block
from formulations.program.printing.entries import Entries, Notation, leaf
from formulations.program.printing.nonlinear import function_call
from formulations.program.printing.symbols import Symbols
from formulations.types import cp

MOST_CONSTRAINTS = 50  # a loop may have made thousands
_APART = Math.of(",  ")


class Printer:
    """One set of letters for some Programs, and for any other expressions or constraints (`also`).

    Call `where` last: it explains the letters that were printed.
    """

    def __init__(self, *programs: Any, also: Iterable[Any] = ()) -> None:
        roots = [part for p in programs for part in (p.problem.objective, *p.problem.constraints)]
        nodes = _nodes([*roots, *also])
        names = {id(v): name for program in programs for name, v in program.variables.items()}
        matrices = list(filter(None, map(kernel_matrix_of, nodes)))
        is_leaf = cp.Variable | cp.Parameter | cp.Constant
        leaves = [n for n in nodes if isinstance(n, is_leaf) and not kernel_matrix_of(n)]
        self.symbols = Symbols(leaves, names)
        self.entries = Entries(self.symbols, _notation)
        kernels.reserve_letters(self.symbols, matrices, filter(None, map(function_of, leaves)))
        lengths = {p.shape[:1] for p in nodes if isinstance(p, cp.Variable | cp.Constraint)}
        rows = [n for K in matrices for n in (K.data.n, K.n) if (n,) in lengths]
        for count in range(2 if rows else 0):  # i and j are for the rows
            self.symbols.reserve_index(rows[0], count)

    def expression(self, expression: Any) -> Math:
        """A scalar, or the typical entry of an array."""
        return _unless_too_deep(lambda: relations.sides(self.entries, expression)[0])

    def constraint(self, constraint: Any) -> Math:
        return _unless_too_deep(lambda: relations.relation(self.entries, constraint))

    def constraints(self, named: Mapping[str, Any]) -> list[Line]:
        """One line for each, but one for both bounds of a variable."""
        waiting, lines = dict(list(named.items())[:MOST_CONSTRAINTS]), []
        while waiting:
            name = next(iter(waiting))
            constraint = waiting.pop(name)
            for other in waiting:
                pair = constraint, waiting[other]
                if chain := _chain(*pair) or _chain(*pair[::-1]):
                    names = (name, other) if _chain(*pair) else (other, name)
                    lines.append(
                        Line("", relations.between(self.entries, *chain), ", ".join(names))
                    )
                    del waiting[other]
                    break
            else:
                lines.append(Line("", self.constraint(constraint), name))
        if (more := len(named) - MOST_CONSTRAINTS) > 0:
            lines.append(Line("", Math.words(f"and {more:,} more")))
        return lines

    def problem(self, program: Any) -> list[Line]:
        """The objective and the constraints, with those that the variables carry."""
        objective = Line(program.sense, self.expression(program.problem.objective.expr))
        lines: list[Line | Math] = [*self.constraints(program.constraints)]
        for variable in program.problem.variables():
            lines += relations.attributes(self.entries, variable)
        return [objective, *block("subject to", lines)]

    def where(self, *, sizes: bool = True) -> list[Line]:
        """What the letters mean. Without `sizes`, the ranges of the indices are left out."""
        functions = [kernels.definition(self.entries, *f) for f in self.symbols.functions.items()]
        ranges = self.symbols.ranges(self.entries.used) if sizes else []
        short = [_APART.join(parts) for parts in (self.symbols.values.values(), ranges) if parts]
        return block("where", [*functions, *self.symbols.meanings.values(), *short])


def _notation(node: Any) -> Notation:
    if kernel_matrix_of(node):
        return kernels.feature_matrix
    if function_of(node):
        return kernels.weights
    if isinstance(node, cp.Variable | cp.Parameter | cp.Constant):
        return leaf
    atom = atom_of(node)
    return atom.notation if atom else function_call


def _nodes(roots: list[Any]) -> list[Any]:
    """Every node once, from left to right."""
    found: dict[int, Any] = {}
    waiting = roots[::-1]
    while waiting:
        node = waiting.pop()
        if id(node) not in found:
            found[id(node)] = node
            waiting += getattr(node, "args", [])[::-1]
    return list(found.values())


def _chain(lower: Any, upper: Any) -> tuple[Any, Any, Any] | None:
    """a, x and b, if these are a ≤ x and x ≤ b for constant a and b."""
    if not kernels.kind(lower) == kernels.kind(upper) == "Inequality":
        return None
    (low, middle), (same, high) = lower.args, upper.args
    is_chain = middle is same and lower.shape == upper.shape
    return (low, middle, high) if is_chain and low.is_constant() and high.is_constant() else None


def _unless_too_deep(write: Callable[[], Math]) -> Math:
    try:
        return write()
    except RecursionError:
        return Math.words("an expression that is nested too deeply to print")
