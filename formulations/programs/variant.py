"""A Program with another objective, or other variables and constraints."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from formulations.errors import InputError
from formulations.programs.rewriting import Rewriter, twin
from formulations.types import cp

if TYPE_CHECKING:
    from formulations.programs.program import Program


def variant_of(program: Program, objective: Any, variables: Any, constraints: Any) -> Program:
    """See `Program.modified`."""
    if not hasattr(program.model, "limits") or program.problem.is_mixed_integer():
        raise InputError(
            f"A Program of {type(program.model).__name__} has no variants. Start from a convex "
            "margin model, or build on program.problem in plain CVXPY."
        )
    variables = _named("variables", variables, cp.Variable, "a cvxpy.Variable")
    changes = _named("constraints", constraints, cp.Constraint | None, "one CVXPY constraint")
    for name in changes.keys() - program.constraints.keys():
        if changes[name] is None:
            raise InputError(
                f"constraints: there is no {name!r} to remove. There are "
                f"{list(program.constraints)}."
            )
    for name in changes.keys() & program.model.limits.keys():
        raise InputError(f"constraints: the model's own {name!r} has that name. Choose another.")
    leaves = [*program.variables.values(), *program.parameters.values()]
    leaves += [ours for _, ours in program.lineage]  # `risk` may hold some that fell out of use
    twins = {id(leaf): twin(leaf) for leaf in leaves}
    lineage = [(old, twins[id(new)]) for old, new in program.lineage]
    lineage += {id(leaf): (leaf, twins[id(leaf)]) for leaf in leaves}.values()

    rewrite = Rewriter(lineage)
    kept = {name: c for name, c in {**program.constraints, **changes}.items() if c is not None}
    variant = rewritten(program, rewrite, _objective(program, objective), kept)
    variant = replace(
        variant,
        variables=_all_variables(variant, {name: rewrite(v) for name, v in variables.items()}),
        changes=(*(program.changes or ()), *["objective"] * (objective is not None), *changes),
        lineage=tuple(lineage),
    )
    _require_convex(variant)
    return variant


def rewritten(
    program: Program, rewrite: Rewriter, objective: Any, constraints: Mapping[str, Any]
) -> Program:
    """The Program with this objective and these constraints, and every part rewritten."""
    constraints = {name: rewrite(constraint) for name, constraint in constraints.items()}
    return replace(
        program,
        problem=cp.Problem(rewrite(objective), list(constraints.values())),
        variables={name: rewrite(variable) for name, variable in program.variables.items()},
        constraints=constraints,
        parameters={name: rewrite(parameter) for name, parameter in program.parameters.items()},
        f=rewrite(program.f),
        penalty=rewrite(program.penalty),
        risk=rewrite(program.risk),
    )


def snapshot(program: Program) -> Program:
    """A copy that shares nothing that can change: its variables are new, its parameters fixed."""
    model, problem = program.current_model(), program.problem
    swaps = [(variable, twin(variable)) for variable in problem.variables()]
    for parameter in problem.parameters():
        if parameter.value is None:
            raise InputError(f"The parameter {parameter.name()} has no value. Set its .value.")
        swaps.append(
            (parameter, cp.Constant(parameter.value.copy() if parameter.ndim else parameter.value))
        )
    copy = rewritten(program, Rewriter(swaps), problem.objective, program.constraints)
    return replace(copy, model=model, parameters={}, lineage=(), variables=_all_variables(copy, {}))


def _named(argument: str, given: Any, kind: Any, wanted: str) -> Mapping[str, Any]:
    given = {} if given is None else given
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
        raise InputError(f'{argument} must map names to values, as in {{"name": ...}}.')
    for name, value in given.items():
        if not isinstance(value, kind):
            raise InputError(f"{argument}: {name!r} must be {wanted}, not {type(value).__name__}.")
    return given


def _objective(program: Program, objective: Any) -> Any:
    if objective is None:
        return program.problem.objective
    if isinstance(objective, cp.Minimize | cp.Maximize):
        return objective
    if not (isinstance(objective, cp.Expression) and objective.is_scalar()):
        raise InputError(
            "objective must be one CVXPY expression with a single value, such as "
            "program.penalty + program.risk. Use cp.sum on one with many."
        )
    return type(program.problem.objective)(objective)


def _all_variables(variant: Program, added: Mapping[str, Any]) -> dict[str, Any]:
    """The variables that the problem uses. One that was given no name here keeps CVXPY's."""
    used = {variable.id: variable for variable in variant.problem.variables()}
    named = {name: v for name, v in variant.variables.items() if v.id in used}
    for name, variable in added.items():
        if variable.id not in used:
            raise InputError(f"variables: {name!r} is in neither the objective nor a constraint.")
        if name in ("w", "b") or named.setdefault(name, variable) is not variable:
            raise InputError(f"variables: the name {name!r} is taken. Choose another.")
    for key in sorted(used.keys() - {variable.id for variable in named.values()}):
        if (name := used[key].name()) in ("w", "b", *named):
            raise InputError(
                f"There are two variables called {name!r}. Each call of primal() or dual() makes "
                "new ones, so take all parts from one Program, or name yours in variables=."
            )
        named[name] = used[key]
    return named


def _require_convex(variant: Program) -> None:
    problem = variant.problem
    if problem.is_mixed_integer():
        raise InputError(
            "variables: an integer or boolean variable makes the problem non-convex, and KKT "
            "residuals would prove nothing. Relax it, or see ZeroOneMargin."
        )
    if any(variable.is_complex() for variable in problem.variables()):
        raise InputError("variables: they must be real. Use one for each part of a complex number.")
    parts = {"objective": problem.objective}
    parts |= {f"constraints: {name!r}": c for name, c in variant.constraints.items()}
    for name, part in parts.items():
        if _has_indicator(part):
            raise InputError(f"{name} holds an indicator. Give its constraints in constraints=.")
        if not part.is_dcp():
            raise InputError(
                f"{name} is not convex by CVXPY's rules (DCP), so no optimum can be certified. "
                "Rewrite it with CVXPY's atoms, such as cp.norm(w) for cp.sqrt(cp.sum_squares(w))."
            )
    needed = {"alpha", "beta"} if variant.form == "dual" else {"w"}
    if not needed & variant.variables.keys():
        raise InputError(
            f"The variant does not use {' or '.join(sorted(needed))}, so it has nothing to "
            "predict with. Build it from this Program's own variables."
        )


def _has_indicator(node: Any) -> bool:
    """CVXPY evaluates one with a fixed tolerance, which the checker could not see past."""
    return isinstance(node, cp.transforms.indicator) or any(map(_has_indicator, node.args))
