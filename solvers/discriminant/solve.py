"""How a `KLDA` is solved: by a factorisation or through CVXPY, and checked either way."""

from __future__ import annotations

from functools import partial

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
from solvers.proof.eigen import Witness, certify_directions
from solvers.proof.reduction import Reduction
from solvers.search import Advice, Search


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
        solution = self._result('mk.solve(model) with solver="auto"')
        return exchange.with_contents(solution, program, {})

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

    def _result(self, other_way: str = "") -> DiscriminantSolution:
        advice = Advice("standardise X, or raise the ridge", other_way)
        solution: DiscriminantSolution = self.search.result(advice)
        return solution
