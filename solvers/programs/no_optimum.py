"""The proofs that a Program has no optimum: it is infeasible, unbounded, or only nears its best.

A back end's word only prompts the search. What is raised has been checked to rounding.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from formulations.errors import NoOptimumError
from formulations.types import Array
from solvers.backends.adapters import Clarabel, Outcome
from solvers.backends.scaling import Scaling
from solvers.backends.sharpening import candidates
from solvers.clock import Clock
from solvers.proof.cones import Cones, Exponential
from solvers.proof.conic import ConicForm
from solvers.proof.evaluation import Measured, dense
from solvers.proof.general import Checker

PRICED = 1e-5  # a multiplier, against its natural size, from which its constraint costs something
VANISHED = 1e-5  # an exponential that may be on its way to 0
TAKES_PART = 1e-6  # of the largest part in a proof


def refute(checker: Checker, outcome: Outcome, clock: Clock) -> None:
    """Raise if the evidence of "infeasible" or "unbounded" holds, or Clarabel's own does."""
    form = checker.reduction.form
    if outcome.status.startswith("infeasible"):
        _raise_if_infeasible(checker, outcome.z)
    point = _solved(replace(form, P=sp.csr_array(form.P.shape), c=0 * form.c), clock)
    if point.status.startswith("infeasible"):
        _raise_if_infeasible(checker, point.z)
    elif outcome.status.startswith("unbounded") and form.feasible(point.x) is not None:
        ray = form.ray(outcome.x)
        ray = _ray(form.recession, clock) if ray is None else ray
        if ray is not None and not _rests_on_a_factor(checker, ray):
            raise NoOptimumError(
                f"The problem is unbounded: {_moving(checker, ray)} can move without end while "
                "every constraint holds and the objective improves. Give each a cost or a bound: "
                "is a constraint or the penalty missing?",
                "unbounded",
            )


def _solved(form: ConicForm, clock: Clock) -> Outcome:
    scaling = Scaling.natural(form)
    return scaling.back(Clarabel().run(scaling.form, {}, clock.remaining))


def _ray(cone: ConicForm, clock: Clock) -> Array | None:
    """A proven ray of a form with no constants, found as its optimum under cᵀx ≥ −1."""
    last, runs = cone.cones.inequalities.stop, cone.cones.curved
    A = sp.vstack([cone.A[:last], sp.csr_array(-cone.c[None]), cone.A[last:]], format="csr")
    runs = tuple(replace(run, rows=run.rows + 1) for run in runs)
    cones = Cones(cone.cones.zero, cone.cones.nonneg + 1, runs)
    bounded = replace(cone, A=A, b=np.insert(cone.b, last, 1.0), cones=cones)
    scaling = Scaling.natural(bounded)
    _, x, z = Clarabel().run(scaling.form, {}, clock.remaining)
    if not bounded.c @ (x * scaling.units) < -0.5:
        return None
    rays = (cone.ray(point * scaling.units) for point, _ in candidates(scaling.form, x, z))
    return next((ray for ray in rays if ray is not None), None)


def _raise_if_infeasible(checker: Checker, z: Array) -> None:
    reduction, form = checker.reduction, checker.reduction.form
    sizes = form.row_sizes(form.units)
    shares = form.cones.pooled(np.abs(z) * sizes)
    proof = form.contradiction(z * (shares > TAKES_PART * shares.max(initial=0)))
    if (proof := form.contradiction(z) if proof is None else proof) is None:
        return
    used = checker.products.by_original(reduction.multipliers(proof))
    pulled, idle = (reduction.slopes(0 * form.c, multipliers) for multipliers in (proof, 0 * proof))
    if checker.products.rests_on_a_factor({key: pulled[key] - idle[key] for key in pulled}):
        return  # the kernel itself may allow what its factor does not
    constraints = checker.program.constraints.items()
    names = [repr(name) for name, c in constraints if dense(used.get(c.id, 0.0)).any()]
    raise NoOptimumError(
        "constraints: the problem is infeasible: nothing satisfies "
        f"{' together with '.join(names) or 'the domains of its parts'}. Loosen or drop one.",
        "infeasible",
    )


def _rests_on_a_factor(checker: Checker, ray: Array) -> bool:
    """Along a β with Lᵀβ = 0, βᵀKβ may yet grow."""
    moves, variables = checker.reduction.values(ray, direction=True), checker.program.variables
    end, start = (
        checker.products.arguments(
            {id(v): Measured(k * dense(moves[v.id]), 0.0) for v in variables.values()}
        )
        for k in (1, 0)
    )
    return checker.products.rests_on_a_factor({key: end[key] - start[key] for key in end})


def _moving(checker: Checker, direction: Array) -> str:
    moves = checker.reduction.values(direction, direction=True)
    names = [k for k, v in checker.program.variables.items() if dense(moves[v.id]).any()]
    return ", ".join(map(repr, names))


def require_attained(checker: Checker, x: Array, z: Array, clock: Clock) -> None:
    """Raise if some exponential that costs something can be sent to 0 at no other cost.

    A minimiser would then be improved on, so there is none: separable classes under the logistic
    loss, with no penalty, are the usual case. (x, z) is a nearly optimal point.
    """
    form = checker.reduction.form
    runs = [run.rows for run in form.cones.curved if isinstance(run, Exponential)]
    if not runs:
        return
    cones, slack, sizes = np.vstack(runs), form.b - form.A @ x, form.row_sizes(form.units)
    exponent, divisor, value = cones.T
    is_plain = (np.diff(form.A.indptr)[divisor] == 0) & (form.b[divisor] > 0)  # not an entropy
    has_vanished = slack[exponent] < math.log(VANISHED) * slack[divisor]
    is_priced = z[value] * sizes[value] > PRICED * form.costs(form.units).min()
    if len(priced := cones[is_plain & has_vanished & is_priced]) == 0:
        return

    # Directions that lower no slack, raise no exponent, and leave the other curved cones alone.
    recession, inequalities = form.recession, np.r_[form.cones.inequalities]
    others = np.setdiff1d(np.arange(form.cones.inequalities.stop, len(z)), cones[:, [0, 2]])
    fixed = [recession.A[: recession.cones.zero], form.A[others]]
    signed = [form.A[inequalities], -form.A[cones[:, 0]], form.A[cones[:, 2]], form.c[None]]
    A = sp.vstack([sp.csr_array(part) for part in fixed + signed], format="csr")
    equalities = sum(part.shape[0] for part in fixed)
    exponents = -np.asarray(form.A[priced[:, 0]].sum(axis=0))
    linear = Cones(equalities, A.shape[0] - equalities)
    search = ConicForm(recession.P, exponents, 0.0, A, np.zeros(A.shape[0]), linear)
    if (ray := _ray(search, clock)) is not None and (moving := _moving(checker, ray)):
        raise NoOptimumError(
            f"The problem has no minimiser: the objective keeps improving as "
            f"{moving} grow without end, and never reaches its limit. Separable "
            "classes do this to a logistic or exponential loss. Add a penalty or a bound.",
            "unattained",
        )
