"""The parts of a CVXPY problem: their names, and the checks on them."""

from __future__ import annotations

import itertools
import re
import sys
from collections.abc import Container, Iterable, Mapping
from typing import Any

import numpy as np

from formulations.errors import InputError
from formulations.program.function import Function, function_of
from formulations.types import cp


def is_problem(value: Any) -> bool:
    """Whether this is a `cvxpy.Problem`, found without importing CVXPY."""
    return "cvxpy" in sys.modules and isinstance(value, cp.Problem)


def mapping(argument: str, given: Any, kind: Any, wanted: str) -> dict[str, Any]:
    given = {} if given is None else given
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
        raise InputError(f'{argument} must map names to values, as in {{"name": ...}}.')
    for name, value in given.items():
        if not isinstance(value, kind):
            raise InputError(f"{argument}: {name!r} must be {wanted}, not {type(value).__name__}.")
    return dict(given)


def unused(name: str, taken: Container[str]) -> str:
    """The name, or if that is taken the first of name_2, name_3 and so on that is not."""
    numbered = (f"{name}_{count}" for count in itertools.count(2))
    return next(found for found in itertools.chain([name], numbered) if found not in taken)


def by_name(leaves: Iterable[Any], named: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """`named`, and the other variables or parameters under their CVXPY names."""
    found = dict(named or {})
    known = {leaf.id for leaf in found.values()}
    for leaf in sorted(leaves, key=lambda leaf: leaf.id):
        if leaf.id not in known:
            found[unused(leaf.name(), found)] = leaf
    return found


def named_constraints(given: Any) -> dict[str, Any]:
    if isinstance(given, list | tuple):
        listed, given = given, {}
        for position, constraint in enumerate(listed):
            label = getattr(constraint, "label", None)
            given[unused(label or f"constraint {position}", given)] = constraint
    named = mapping("constraints", given, cp.Constraint, "one CVXPY constraint")
    # One constraint that is listed twice has one multiplier.
    first = {constraint.id: name for name, constraint in reversed(named.items())}
    return {name: c for name, c in named.items() if first[c.id] == name}


def changed_constraints(constraints: Mapping[str, Any], given: Any) -> dict[str, Any]:
    changes = mapping("constraints", given, cp.Constraint | None, "one CVXPY constraint")
    for name, change in changes.items():
        if change is None and name not in constraints:
            raise InputError(
                f"constraints: there is no {name!r} to remove. There are {list(constraints)}."
            )
    return named_constraints({k: c for k, c in {**constraints, **changes}.items() if c is not None})


def multiplier_symbols(given: Any, constraints: Mapping[str, Any]) -> dict[str, str]:
    symbols = mapping("multipliers", given, str, 'a symbol such as "alpha"')
    for name in symbols.keys() - constraints.keys():
        raise InputError(f"multipliers: {name!r} is not among the constraints {list(constraints)}.")
    if len(set(symbols.values()) - {""}) < len(symbols):
        raise InputError("multipliers: give each constraint a symbol of its own.")
    return symbols


def all_symbols(constraints: Mapping[str, Any], given: Mapping[str, str]) -> dict[str, str]:
    """A symbol for each multiplier: the one given, or else its constraint's name or number."""
    symbols, taken = dict(given), set(given.values())
    for name in constraints:
        if name not in symbols:
            symbols[name] = unused(re.sub(r"^constraint (\d+)$", r"lambda_\1", name), taken)
            taken.add(symbols[name])
    return symbols


def named_variables(problem: Any, given: Any) -> dict[str, Any]:
    named = mapping("variables", given, cp.Variable, "a cvxpy.Variable")
    used = {variable.id for variable in problem.variables()}
    for name, variable in named.items():
        if variable.id not in used:
            raise InputError(f"variables: {name!r} is in neither the objective nor a constraint.")
    return by_name(problem.variables(), named)


def variant_variables(
    problem: Any, inherited: Mapping[str, Any], added: Mapping[str, Any]
) -> dict[str, Any]:
    """The parent's variables that are still in use, and the new ones."""
    used = {variable.id for variable in problem.variables()}
    named = {name: variable for name, variable in inherited.items() if variable.id in used}
    for name, variable in added.items():
        if named.setdefault(name, variable) is not variable:
            raise InputError(f"variables: the name {name!r} is taken. Choose another.")
    known = {variable.id for variable in named.values()}
    for variable in problem.variables():
        if variable.id not in known and variable.name() in named:
            raise InputError(
                f"There are two variables called {variable.name()!r}. Each call of primal() or "
                "dual() makes new ones, so take all parts from one Program, or name yours in "
                "variables=."
            )
    return named_variables(problem, named)


def named_functions(problem: Any) -> dict[str, Function]:
    functions: dict[str, Function] = {}
    for function in filter(None, map(function_of, problem.variables())):
        if functions.setdefault(function.name, function) is not function:
            raise InputError(
                f'There are two functions called {function.name!r}. Give one name="g". Each call '
                "of primal() makes a new one, so take all parts from one Program."
            )
    return functions


def objective(problem: Any, given: Any) -> Any:
    """A new objective for the problem. A bare expression keeps its sense."""
    if given is None:
        return problem.objective
    if isinstance(given, cp.Minimize | cp.Maximize):
        return given
    if not (isinstance(given, cp.Expression) and given.is_scalar()):
        raise InputError(
            "objective must be one CVXPY expression with a single value, such as "
            "program.penalty + program.risk. Use cp.sum on one with many."
        )
    return type(problem.objective)(given)


def fixed(parameter: Any) -> Any:
    """The parameter's current value, as a constant of its name."""
    if (value := parameter.value) is None:
        raise InputError(f"The parameter {parameter.name()} has no value. Set its .value.")
    constant = cp.Constant(value.copy() if np.ndim(value) else value, name=parameter.name())
    return cp.psd_wrap(constant) if parameter.attributes["PSD"] else constant


def require_convex(problem: Any, constraints: Mapping[str, Any]) -> None:
    for variable in problem.variables():
        if variable.attributes["boolean"] or variable.attributes["integer"]:
            raise InputError(
                f"variables: {variable.name()!r} is an integer or boolean variable, so the problem "
                "is not convex, and multipliers would prove nothing. Relax it, or see "
                "ZeroOneMargin."
            )
    if any(leaf.is_complex() for leaf in (*problem.variables(), *problem.constants())):
        raise InputError("The problem must be real. Write a complex number as its two parts.")
    parts = {"objective": problem.objective}
    parts |= {f"constraints: {name!r}": constraint for name, constraint in constraints.items()}
    for name, part in parts.items():
        if _has_indicator(part):
            raise InputError(f"{name} holds an indicator. Give its constraints in constraints=.")
        if isinstance(part, cp.FiniteSet) or not part.is_dcp():
            raise InputError(
                f"{name} is not convex by CVXPY's rules (DCP), so no optimum can be certified. "
                "Rewrite it with CVXPY's atoms, such as cp.norm(w) for cp.sqrt(cp.sum_squares(w))."
            )


def _has_indicator(node: Any) -> bool:
    """CVXPY evaluates one with a fixed tolerance, which the checker could not see past."""
    below = node if isinstance(node, list) else node.args  # a partial problem holds a list
    return isinstance(node, cp.transforms.indicator) or any(map(_has_indicator, below))
