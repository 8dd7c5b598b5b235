"""The checker of any convex CVXPY problem, at the values that its variables hold.

The objective and the constraints are evaluated as the user wrote them. The bound on the optimum
comes from `conic`. The gap is the distance between the two, once each violation is paid for.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.special import rel_entr

from formulations.types import Array, cp
from solvers.proof.certificate import KKT_RESIDUALS, Certificate, Condition
from solvers.proof.conic import Bound
from solvers.proof.duality import Worst

BY_ROW = ("margin", "slack", "tube", "tube_hat", "slack_hat")


class Evidence(NamedTuple):
    """What the conic form says. `prices` go by a constraint's id, and `sizes` by a variable's."""

    bound: Bound
    prices: Mapping[int, Any]
    sizes: Mapping[int, Array]


class _Entries:
    """One number for each entry of each constraint, with the names of the largest."""

    def __init__(self, n: int) -> None:
        self.n, self.worst, self.total = n, Worst(), 0.0
        self.parts: list[tuple[str, int]] = []

    def add(self, name: str, values: Any) -> None:
        values = np.nan_to_num(np.ravel(values), nan=np.finfo(float).max)
        self.worst, self.total = self.worst + Worst.of(values), self.total + float(values.sum())
        self.parts.append((name, len(values)))

    def naming(self, entry: int) -> int | str:
        for name, size in self.parts:
            if entry < size:
                is_row = name in BY_ROW and size == self.n
                return entry if is_row else name if size == 1 else f"{name}[{entry}]"
            entry -= size
        raise IndexError(entry)


def certify_general(
    problem: Any, constraints: Mapping[str, Any], n: int, evidence: Evidence, tol: float
) -> Certificate:
    """Judge the variables' values. `constraints` names the problem's, and X has n rows."""
    bound, root = evidence.bound, math.sqrt(tol)
    sense = 1 if isinstance(problem.objective, cp.Minimize) else -1
    outside, unspent, owed = _Entries(n), _Entries(n), 0.0
    with np.errstate(all="ignore"):
        objective = sense * float(np.asarray(problem.objective.expr.value).item())
        for name, constraint in _with_domains(problem, constraints):
            excess = _excess(constraint)
            violation, price = np.maximum(excess, 0), _price(constraint, excess, evidence)
            size = sum(_size(side, evidence.sizes) for side in _sides(constraint, excess))
            size = size if np.shape(size) == excess.shape else np.max(size)
            outside.add(name, np.where(violation == 0, 0, violation / size))
            unspent.add(name, np.where(price == 0, 0, price * np.abs(excess)))
            owed += float(np.sum(price * violation))

    # An objective below the bound was bought with violations, whatever their prices say.
    gap = max(objective + owed - bound.value, bound.value - objective, owed)
    scale = max(abs(objective), bound.floor_at(objective)) if math.isfinite(gap) else bound.floor
    conditions = {
        "primal_feasibility": outside.worst.condition(outside.worst.largest, tol, outside.naming),
        "dual_feasibility": Condition(bound.outside / scale, root),
        "stationarity": Condition(math.sqrt(bound.descent / scale), root),
        "complementary_slackness": unspent.worst.condition(
            math.sqrt(unspent.total / scale), root, unspent.naming
        ),
    }
    return Certificate(
        KKT_RESIDUALS,
        gap=gap / scale if math.isfinite(gap) else math.inf,
        tol=tol,
        objective=sense * objective,
        bound=sense * bound.value,
        conditions=conditions,
        rounding=bound.rounding / scale,
    )


def _with_domains(problem: Any, constraints: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """The constraints, and those that atoms and variables imply, such as x ≥ 0 for log x."""
    yield from constraints.items()
    for name, part in (("the objective", problem.objective), *constraints.items()):
        for side in part.args:
            yield from ((f"the domain of {name}", implied) for implied in side.domain)


def _excess(constraint: Any) -> Array:
    """How far each entry is from holding. A plain inequality with room to spare is negative."""
    if isinstance(constraint, cp.constraints.Inequality):
        return np.asarray(constraint.expr.value, dtype=float)
    values = [np.asarray(side.value) for side in constraint.args]
    if not all(np.isfinite(value).all() for value in values if value.dtype != object):
        return np.array(np.nan)
    # CVXPY measures the next three by calling a solver.
    if isinstance(constraint, cp.ExpCone):
        x, y, z = values
        return np.asarray(np.max([x + rel_entr(np.maximum(y, 0), np.abs(z)), -y, -z], axis=0))
    if isinstance(constraint, cp.PowCone3D):
        exponent = np.ravel(constraint.alpha.value)
        bases = np.array([values[0].ravel(), values[1].ravel()])
        return _power_excess(bases, np.array([exponent, 1 - exponent]), values[2].ravel(), 0)
    if isinstance(constraint, cp.PowConeND):
        return _power_excess(values[0], constraint.alpha.value, values[1], constraint.axis)
    return np.asarray(np.abs(constraint.residual), dtype=float)


def _power_excess(bases: Array, exponents: Array, z: Array, axis: int) -> Array:
    mean = np.prod(np.maximum(bases, 0) ** exponents, axis=axis)
    return np.asarray(np.maximum(np.abs(z) - mean, -bases.min(axis=axis)))


def _sides(constraint: Any, excess: Array) -> list[Any]:
    """The sides that can be added up entry by entry."""
    return [side for side in constraint.args if side.shape in ((), excess.shape)] or [
        constraint.args[0]
    ]


def _price(constraint: Any, excess: Array, evidence: Evidence) -> Any:
    """Each entry's multiplier. A cone's is its largest, and counts only against a violation."""
    price = np.abs(evidence.prices.get(constraint.id, 0.0))
    return price if price.shape == excess.shape else price.max() * (excess > 0)


def _size(expression: Any, sizes: Mapping[int, Array]) -> Any:
    """The expression's value if nothing in it cancelled, and each variable had its natural size."""
    if isinstance(expression, cp.Variable):
        return sizes[expression.id]
    keeps_units = cp.atoms.affine.affine_atom.AffAtom | cp.Pnorm
    if expression.args and (isinstance(expression, keeps_units) or expression.is_pwl()):
        parts = [_size(argument, sizes) for argument in expression.args]
        return abs(expression.numeric(parts))
    return abs(expression.value)
