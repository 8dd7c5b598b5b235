"""The dual cone of each kind of constraint, and CVXPY's reduction of any other atom to cones."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from formulations.errors import InputError
from formulations.program.derivation.shapes import kind, reshaped
from formulations.types import cp


def multiplied(constraint: Any, new: Callable[..., Any]) -> tuple[list[tuple[Any, Any]], list[Any]]:
    """Expressions e, each with a multiplier m, and the constraints on the multipliers.

    The Lagrangian gains ⟨m, e⟩, so that each m has the sign of CVXPY's `dual_value`.
    """
    name = kind(constraint)
    if name in ("equality", "zero", "inequality", "nonpos", "nonneg"):
        m = new(constraint.shape)
        e = -constraint.expr if name == "nonneg" else constraint.expr
        return [(e, m)], [] if name in ("equality", "zero") else [m >= 0]
    if name == "psd":
        m = new(constraint.shape, symmetric=True)
        return [(-constraint.expr, m)], [cp.PSD(m)]
    if name not in _DUAL_CONES:
        raise InputError(f"A {type(constraint).__name__} constraint has no known dual cone.")
    ms = [new(e.shape) for e in constraint.args]
    pairs = [(-e, m) for e, m in zip(constraint.args, ms, strict=True)]
    return pairs, [_DUAL_CONES[name](constraint, *ms)]


def in_plain_cones(constraint: Any) -> list[Any]:
    """The constraint, or CVXPY's own definition of it if it is a quadrature."""
    if not kind(constraint).endswith("relentrconequad"):
        return [constraint]
    from cvxpy.reductions.cone2cone.approx import ApproxCone2Cone

    first, others = ApproxCone2Cone.CANON_METHODS[type(constraint)](constraint, constraint.args)
    return [first, *others]


def _second_order(cone: Any, t: Any, x: Any) -> Any:
    if x.ndim == 2:
        return cp.norm(x, 2, axis=cone.axis) <= t
    return cp.norm(x, 2) <= reshaped(t, ())


def _power(cone: Any, x: Any, y: Any, z: Any) -> Any:
    alpha = reshaped(cone.alpha, x.shape)
    return cp.PowCone3D(x / alpha, y / (1 - alpha), z, alpha)


_DUAL_CONES: dict[str, Callable[..., Any]] = {
    "soc": _second_order,
    "rsoc": lambda cone, t, u, x: type(cone)(t, u, x, cone.axis),
    "expcone": lambda cone, x, y, z: cp.ExpCone(-y, -x, np.e * z),
    "powcone3d": _power,
    "powconend": lambda cone, w, z: cp.PowConeND(w / cone.alpha, z, cone.alpha, cone.axis),
}


def as_cones(atom: Any) -> tuple[Any, list[Any]]:
    """An expression in new variables, and the constraints under which its best value is the atom's.

    Only this atom is reduced, so that those inside it keep their closed forms.
    """
    from cvxpy.reductions.dcp2cone.dcp2cone import Dcp2Cone
    from cvxpy.utilities.solver_context import SolverInfo

    arguments, links = [], []
    for z in atom.args:
        arguments.append(u := z if z.is_affine() else cp.Variable(z.shape))
        if u is not z:
            links.append(z <= u if z.is_convex() else z >= u)
    cones = [cp.Zero, cp.NonNeg, cp.SOC, cp.PSD, cp.ExpCone, cp.PowCone3D, cp.PowConeND]
    reduction = Dcp2Cone(solver_context=SolverInfo(supported_constraints=frozenset(cones)))
    if type(atom) not in reduction.cone_canon_methods:
        raise InputError(f"CVXPY cannot write {type(atom).__name__} with cones, so it has no dual.")
    value, constraints = reduction.canonicalize_expr(atom, arguments, False)
    return value, [*links, *constraints]


def constraint_name(constraint: Any, source: str = "") -> str:
    """Such as alpha_upper for a bound. Any other goes by its `source`, or its first variable."""
    if kind(constraint) == "inequality":
        small, large = constraint.args
        if isinstance(large, cp.Variable) and small.is_constant():
            return f"{large.name()}_lower"
        if isinstance(small, cp.Variable) and large.is_constant():
            return f"{small.name()}_upper"
    names = [variable.name() for variable in constraint.variables()] or ["constant"]
    return source or f"{names[0]}_{'sum' if kind(constraint) == 'equality' else 'bound'}"
