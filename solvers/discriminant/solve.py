"""How a `KLDA` is solved: by a factorisation or through CVXPY, and checked either way."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from formulations.errors import NotCertifiedError
from formulations.models.discriminant import KLDA
from formulations.programs.model_program import ModelProgram
from formulations.types import Array, cp
from solvers.backends import exchange
from solvers.backends.adapters import Backend, in_order
from solvers.clock import Clock
from solvers.discriminant.factorisation import directions, witnesses
from solvers.discriminant.solution import DiscriminantSolution, project, solution_of
from solvers.proof.certificate import MOST_MATRIX_ROUNDING
from solvers.proof.eigen import Witness, certify_directions
from solvers.search import Search


class DiscriminantSolve:
    """One solve of one model."""

    def __init__(self, model: KLDA, search: Search) -> None:
        self.model, self.search, self.scatter = model, search, model.scatter()

    def natively(self) -> DiscriminantSolution:
        for method, witness in witnesses(self.scatter, self.model.ridge, self.search.clock):
            if self._offer("native", method, witness.X, witness):
                break
        self.search.exhausted = True  # a direct method has no other way to fall short
        return self._result()

    def through_cvxpy(self, program: ModelProgram, solver: Backend | None) -> DiscriminantSolution:
        """The answer is the back end's. The factorisation only gives the bound to hold it to."""
        if solver:
            solver.require(program.problem)
        search = self.search
        _, witness = next(witnesses(self.scatter, self.model.ridge, Clock()))
        problem, z = self._rescaled(witness)
        for backend in [solver] if solver else in_order(program.problem):
            for settings in backend.ladder(search.tol):
                status, solved = backend.run(problem, settings, search.clock)
                if not solved or not np.isfinite(z.value).all():
                    search.record(backend.name, status)
                elif self._offer(backend.name, status, z.value, witness):
                    self._write(program, z.value)
                capped = status == "user_limit" and backend.iteration_option in backend.options
                if search.over or capped:
                    search.limited = capped
                    return self._result()
        return self._result()

    def _rescaled(self, witness: Witness) -> tuple[Any, Any]:
        """The primal in units in which N has a unit diagonal and each column's optimum is 1."""
        G, B, ridge = self.scatter.within, self.scatter.between, self.model.ridge
        units = 1 / np.sqrt(np.einsum("ij,ij->j", G, G) + ridge)[:, None]
        B = B / np.sqrt((witness.T**2).sum(axis=0) + ridge * (witness.X**2).sum(axis=0))
        u = cp.Variable(B.shape)
        within = cp.sum_squares((G * units.T) @ u) + cp.sum_squares(
            cp.multiply(ridge**0.5 * units, u)
        )
        separation = cp.sum(cp.multiply(B * units, u), axis=0) == 1
        return cp.Problem(cp.Minimize(within), [separation]), cp.multiply(units, u)

    def _write(self, program: ModelProgram, z: Array) -> None:
        """Fill in the user's Program, at the scale that its constraint sets."""
        G, B, (variable,) = self.scatter.within, self.scatter.between, program.problem.variables()
        z = 2 * z / (B * z).sum(axis=0)
        costs = ((G @ z) ** 2).sum(axis=0) + self.model.ridge * (z**2).sum(axis=0)
        values = {variable.name(): z.reshape(variable.shape)}
        duals = {"separation": -costs.reshape(variable.shape[1:])}
        exchange.fill(program, values, duals, costs.sum())

    def _offer(self, solver: str, status: str, span: Array, witness: Witness) -> bool:
        model, scatter = self.model, self.scatter
        z = directions(scatter, model.ridge, span)
        projections = project(model, scatter.weights(z))
        certificate = model.qualified(
            certify_directions(scatter, model.ridge, z, projections, witness, self.search.tol)
        )
        build = partial(solution_of, model, scatter, z, projections, certificate)
        return self.search.offer(solver, status, certificate, build)

    def _result(self) -> DiscriminantSolution:
        try:
            solution: DiscriminantSolution = self.search.result()
        except NotCertifiedError as error:
            if error.reason != "rounding":
                raise
            certificate = error.solution.certificate
            if certificate.matrix_rounding > MOST_MATRIX_ROUNDING:
                message = (
                    "The kernel matrix K has too few digits: its own rounding can move an "
                    f"eigenvalue by {certificate.matrix_rounding:.1e} of itself. Compute K in "
                    "float64 and do not round it, or raise the ridge."
                )
            else:
                each = certificate.conditions.get("top_eigenvalues")
                gap = max(certificate.gap + certificate.rounding, each.residual if each else 0)
                message = (
                    f"float64 rounding keeps this problem from tol = {self.search.tol:g}: the "
                    f"reachable gap is about {gap:.1e}. Standardise X, or raise the ridge, or "
                    "pass a larger tol."
                )
            raise NotCertifiedError(message, error.solution, error.reason, error.attempts) from None
        return solution
