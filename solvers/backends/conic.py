"""Any convex CVXPY problem in conic form: there, rescaled for a back end, and back."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import splu

from formulations.errors import InputError
from formulations.types import EPS, Array, cp
from solvers.backends.adapters import quietly
from solvers.proof.cones import Cones, Run, unpacking
from solvers.proof.conic import ConicForm

MOST_GUESSES = 5
REFINEMENTS = 8
REGULARISATION = 1e-9


class Compiled:
    """`form` is CVXPY's own reduction of a problem."""

    def __init__(self, problem: Any) -> None:
        with quietly():
            scratch = cp.Problem(problem.objective, problem.constraints)  # takes CVXPY's caches
            try:
                data, self._chain, self._inverse = scratch.get_problem_data(
                    cp.CLARABEL, solver_opts={}
                )
            except (ValueError, cp.SolverError) as error:
                raise InputError(f"CVXPY cannot state this problem: {error}") from error
        c, b, size = data["c"], data["b"], len(data["c"])
        P = sp.csr_array(data.get("P", (size, size)))
        binds = b != np.inf  # a bound of inf becomes 0 ≤ 1
        A, b = sp.csr_array(sp.diags_array(1.0 * binds) @ data["A"]), np.where(binds, b, 1.0)
        if not all(np.isfinite(part).all() for part in (P.data, c, A.data, b)):
            raise InputError("The objective or a constraint holds NaN or inf. Check its constants.")
        offset = float(self._inverse[-1]["offset"])
        self.form = ConicForm(P, c, offset, A, b, Cones.of(data["dims"]))

    def solution(self, x: Array, z: Array) -> Any:
        """A conic point as the problem's `Solution`, with `primal_vars` and `dual_vars`."""
        found = SimpleNamespace(status="Solved", x=x, z=z, obj_val=0, solve_time=0, iterations=0)
        return self._chain.invert(found, self._inverse)


class Restated:
    """The conic form as a CVXPY problem whose numbers are near 1, so any back end can take it.

    `units` are the variables', and `worth` is the objective's.
    """

    def __init__(self, form: ConicForm, units: Array, worth: float) -> None:
        bend = form.P.diagonal()
        # A variable that the objective holds near 0 is smaller than the constraints suggest.
        self.units = units / np.maximum(units * np.sqrt(bend / worth) / 10, 1)
        columns, self.cones = sp.diags_array(self.units), form.cones
        sizes = np.sqrt(form.cones.pooled(form.A.power(2) @ self.units**2 + form.b**2))
        rows = 1 / np.where(sizes > 0, sizes, 1)
        self.prices = worth * rows
        self.P, self.c = columns @ form.P @ columns / worth, self.units * form.c / worth
        self.A, self.b = sp.csr_array(sp.diags_array(rows) @ form.A @ columns), rows * form.b

        self.x = cp.Variable(len(self.c))
        self._priced, memberships = self._constraints()
        objective = cp.Minimize(self.c @ self.x + self._quadratic())
        self.problem = cp.Problem(objective, self._priced + memberships)

    def _quadratic(self) -> Any:
        used = np.flatnonzero(self.P.diagonal())
        P = sp.csr_array(self.P)[used][:, used]
        if P.count_nonzero() > len(used):
            return cp.quad_form(self.x[used], P.toarray() / 2, assume_PSD=True)
        scales = np.sqrt(P.diagonal() / 2)
        return cp.sum_squares(cp.multiply(scales, self.x[used])) if len(used) else 0

    def _constraints(self) -> tuple[list[Any], list[Any]]:
        """Those whose multipliers make up z, in order, and those that keep slacks in cones."""
        A, b, x, cones = self.A, self.b, self.x, self.cones
        priced, memberships = [], []
        if cones.zero:
            priced.append(A[: cones.zero] @ x == b[: cones.zero])
        if cones.nonneg:
            priced.append(A[cones.inequalities] @ x <= b[cones.inequalities])
        for run in cones.curved:
            slack, rows = cp.Variable(run.rows.shape), run.rows.ravel()
            priced.append(A[rows] @ x + cp.vec(slack, order="C") == b[rows])
            memberships += _membership(run, slack)
        return priced, memberships

    def multipliers(self) -> Array | None:
        """z in the form's units. After "infeasible", some back ends leave their proof here."""
        parts = [constraint.dual_value for constraint in self._priced]
        if any(part is None for part in parts):
            return None
        return np.asarray(self.prices * np.concatenate([[], *map(np.ravel, parts)]))

    def candidates(self) -> list[tuple[Array, Array]]:
        """The back end's (x, z) in the form's units: first with exact zeros, then as it came."""
        x, given = np.array(self.x.value), self.multipliers()
        if given is None or not (np.isfinite(x).all() and np.isfinite(given).all()):
            return []
        z = given / self.prices
        points = [] if self.cones.curved else [self._polished(x, z)]
        points += [(x, z * self._binding(x, z)), (x, z)]
        return [(self.units * x, self.prices * z) for x, z in points]

    def _binding(self, x: Array, z: Array) -> Array:
        """All rows but the inequalities whose slack is above their multiplier."""
        binding, rows = np.ones(len(z), dtype=bool), self.cones.inequalities
        binding[rows] = (z > self.b - self.A @ x)[rows]
        return binding

    def _polished(self, x: Array, z: Array) -> tuple[Array, Array]:
        """Guess the rows that bind, solve their KKT equations, and repeat until that stands."""
        binding = self._binding(x, z)
        for _ in range(MOST_GUESSES):
            A = self.A[np.flatnonzero(binding)]
            system = sp.block_array([[self.P, A.T], [A, None]], format="csc")
            shift = REGULARISATION * np.r_[np.ones(len(x)), -np.ones(A.shape[0])]
            factors = splu(sp.csc_array(system + sp.diags_array(shift)), "MMD_AT_PLUS_A")
            point, right = np.r_[x, z[binding]], np.r_[-self.c, self.b[binding]]
            for _ in range(REFINEMENTS):
                point += factors.solve(right - system @ point)
            x, z = point[: len(x)], np.zeros(len(z))
            z[binding] = point[len(x) :]
            previous, binding = binding, self._binding(x, z)
            if np.array_equal(previous, binding):
                break
        return _without_dust(x), _without_dust(z)


def _without_dust(values: Array) -> Array:
    """Zero for what is only the rounding of the other entries."""
    return np.where(np.abs(values) > 10 * EPS * np.abs(values).max(initial=0), values, 0.0)


def _membership(run: Run, slack: Any) -> list[Any]:
    """Each line of `slack` is in the run's cone."""
    if run.kind == "second order":
        return [cp.SOC(slack[:, 0], slack[:, 1:], axis=1) if slack.shape[1] > 1 else slack >= 0]
    if run.kind == "exponential":
        return [cp.ExpCone(slack[:, 0], slack[:, 1], slack[:, 2])]
    if run.kind == "power":
        exponents = np.tile(run.shape, (len(run.rows), 1))
        return [cp.PowConeND(slack[:, :-1], slack[:, -1], exponents, axis=1)]
    index, factor = unpacking(run.shape)
    matrices = (cp.reshape(line[index.ravel()], index.shape, order="C") for line in slack)
    return [cp.multiply(factor, matrix) >> 0 for matrix in matrices]
