"""How a `KLDA` is solved: by a factorisation or through CVXPY, and checked either way."""

from __future__ import annotations

from functools import partial

from formulations.errors import NotCertifiedError
from formulations.klda import KLDA
from formulations.program.model_program import ModelProgram
from formulations.program.scatter import Scatter
from formulations.types import Array
from solvers.backends.adapters import Backend
from solvers.backends.attempts import fastest_first, trials
from solvers.backends.sharpening import candidates
from solvers.clock import Clock
from solvers.discriminant.factorisation import directions, witnesses
from solvers.discriminant.solution import DiscriminantSolution, project, solution_of
from solvers.family import exchange
from solvers.proof.caveats import qualified
from solvers.proof.certificate import MOST_MATRIX_ROUNDING
from solvers.proof.eigen import Witness, certify_directions
from solvers.proof.reduction import Reduction
from solvers.search import Search


class DiscriminantSolve:
    """One solve of one model."""

    def __init__(self, model: KLDA, scatter: Scatter, search: Search) -> None:
        self.model, self.search, self.scatter = model, search, scatter

    def natively(self) -> DiscriminantSolution:
        for method, witness in witnesses(self.scatter, self.model.ridge, self.search.clock):
            if self._offer("native", method, witness.X, witness):
                break
        self.search.exhausted = True  # a direct method has no other way to fall short
        return self._result()

    def through_cvxpy(self, program: ModelProgram, solver: Backend | None) -> DiscriminantSolution:
        """The answer is the back end's. The factorisation only gives the bound to hold it to."""
        _, witness = next(witnesses(self.scatter, self.model.ridge, Clock()))
        reduction, (variable,) = Reduction(program.problem), program.problem.variables()
        for trial in trials(reduction.form, solver, fastest_first(reduction.form), self.search):
            status, x, prices = trial.outcome
            if not trial.is_answer:
                self.search.record(trial.solver, status)
                continue
            x, _ = next(candidates(trial.scaling.form, x, prices))
            z = reduction.values(x * trial.scaling.units)[variable.id].reshape(
                self.scatter.between.shape
            )
            if self._offer(trial.solver, status, z, witness):
                self._write(program, z)
        return self._result()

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
        certificate = qualified(
            model,
            certify_directions(scatter, model.ridge, z, projections, witness, self.search.tol),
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
