"""A CVXPY problem in conic form, by CVXPY's own reduction, and the way back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np
import scipy.sparse as sp

from formulations.errors import InputError
from formulations.types import EPS, Array, cp
from solvers.linalg.locks import ForkSafeLock
from solvers.proof.centring import Centring
from solvers.proof.cones import Cones
from solvers.proof.conic import ConicForm

LARGEST = 1e150  # so that squares stay finite
CLEARANCE = 16
_COMPILING = ForkSafeLock()  # CVXPY keeps its compiler's state in the whole process


class Reduction:
    """`form` is the problem, centred. Values and multipliers go by CVXPY's ids.

    `probes` are variables of the problem that are held at 0, and left out of the form. Adding one
    to an expression shows how the Lagrangian depends on that expression.
    """

    def __init__(self, problem: Any, probes: Sequence[Any] = ()) -> None:
        self._whole = self._compiled(problem)
        self._probed = np.zeros(len(self._whole.c), dtype=bool)
        columns = np.arange(len(self._probed), dtype=float)
        places = self._inverted(columns).primal_vars if probes else {}
        self._places = {probe.id: places[probe.id].astype(int) for probe in probes}
        for place in self._places.values():
            self._probed[place] = True
        form, kept = self._whole, np.flatnonzero(~self._probed)
        if probes:
            form = replace(form, P=form.P[kept][:, kept], c=form.c[kept], A=form.A[:, kept])
        self._centring = Centring.of(form)
        self.form = self._centring.form

    def _compiled(self, problem: Any) -> ConicForm:
        # A copy takes CVXPY's caches, and the compiler needs at least one variable.
        spare = [] if problem.variables() else [cp.Variable() == 0]
        scratch = cp.Problem(problem.objective, problem.constraints + spare)
        try:
            with _COMPILING:
                data, self._chain, self._inverse = scratch.get_problem_data(
                    cp.CLARABEL, ignore_dpp=True, solver_opts={}, canon_backend=_compiler(problem)
                )
        except (ValueError, NotImplementedError, cp.SolverError) as error:
            raise InputError(f"CVXPY cannot state this problem: {error}") from error
        c, b, size = data["c"], data["b"], len(data["c"])
        P, A = sp.csr_array(data.get("P", (size, size))), sp.csr_array(data["A"])
        P.eliminate_zeros()
        if not (binds := b != np.inf).all():  # a bound of inf becomes 0 ≤ 1
            A, b = sp.csr_array(sp.diags_array(1.0 * binds) @ A), np.where(binds, b, 1.0)
        offset = float(self._inverse[-1]["offset"])
        if not all((np.abs(part) < LARGEST).all() for part in (P.data, c, A.data, b, offset)):
            raise InputError(
                f"The objective or a constraint holds NaN, inf or a number beyond {LARGEST:g}. "
                "Check its constants."
            )
        return ConicForm(P, c, offset, A, b, Cones.of(data["dims"]))

    def _inverted(self, x: Array | None = None, z: Array | None = None) -> Any:
        x = np.zeros(len(self._whole.c)) if x is None else x
        z = np.zeros(len(self._whole.b)) if z is None else z
        found = SimpleNamespace(status="Solved", x=x, z=z, obj_val=0, solve_time=0, iterations=0)
        with _COMPILING:
            return self._chain.invert(found, self._inverse)

    def _padded(self, x: Array) -> Array:
        whole = np.zeros(len(self._probed))
        whole[~self._probed] = x
        return whole

    def by_variable(self, numbers: Array) -> dict[int, Any]:
        """A number for each column of the form, in the shapes of the variables."""
        return dict(self._inverted(x=self._padded(numbers)).primal_vars)

    def by_constraint(self, numbers: Array) -> dict[int, Any]:
        """A number for each row of the form, in the shapes of the constraints' multipliers."""
        return dict(self._inverted(z=numbers).dual_vars)

    def values(self, x: Array, *, direction: bool = False) -> dict[int, Any]:
        return self.by_variable(self._centring.point(x, direction=direction))

    def multipliers(self, z: Array) -> dict[int, Any]:
        return self.by_constraint(self._centring.multipliers(z))

    def tightened(self, x: Array) -> ConicForm:
        """The form with each inequality moved in by a few times its rounding as it was written."""
        whole, rows, b = self._whole, self.form.cones.inequalities, self.form.b.copy()
        terms = abs(whole.A) @ np.abs(self._padded(self._centring.point(x))) + np.abs(whole.b)
        b[rows] -= CLEARANCE * EPS * terms[rows]
        return replace(self.form, b=b)

    def slopes(self, x: Array, z: Array) -> dict[int, Array]:
        """The Lagrangian's gradient along each probe."""
        x, z = self._padded(self._centring.point(x)), self._centring.multipliers(z)
        gradient = self._whole.gradient(x, z)
        return {key: gradient[place] for key, place in self._places.items()}


def _compiler(problem: Any) -> str | None:
    """The compiler that CVXPY would fall back on, named so that it does not warn of that."""
    parts = [problem.objective, *problem.constraints]
    return None if all(side._all_support_cpp() for p in parts for side in p.args) else "SCIPY"
