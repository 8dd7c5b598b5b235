"""How any convex Program is solved: in conic form, rescaled, and checked as it was written."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from formulations.errors import InputError
from formulations.programs.model_program import ModelProgram
from formulations.programs.rewriting import Rewriter
from formulations.types import Array, cp
from solvers.backends.adapters import OSQP, Backend, in_order
from solvers.backends.conic import Compiled, Restated
from solvers.proof.certificate import Certificate
from solvers.proof.general import Evidence, certify_general
from solvers.search import Search
from solvers.variant_report import F_LINK, VariantSolution, reports_alpha, variant_solution

NEARLY_OPTIMAL = 1e-2


class VariantSolve:
    """One solve, on a snapshot, so that the user's Program changes only if it succeeds."""

    def __init__(self, program: ModelProgram, search: Search) -> None:
        self.program, self.search = program.snapshot(), search
        self._linked = _linked(self.program)
        self.compiled = Compiled(self._linked.problem)
        self.evidence: list[Evidence] = []  # from each answer so far
        self._best: tuple[Array, float] | None = None  # an answer's x and its objective's size

    def solve(self, solver: Backend | None) -> VariantSolution:
        search, first = self.search, next(self._scalings())
        if solver:
            solver.require(first.problem)
        # The polish needs a sharp guess of the rows that bind, which OSQP is slow to give.
        backends = in_order(first.problem)
        backends = backends[::-1] if isinstance(backends[0], OSQP) else backends
        for backend in [solver] if solver else backends:
            for restated in self._scalings(first):
                for settings in backend.ladder(search.tol):
                    status = self._attempt(backend, restated, settings)
                    capped = backend.iteration_option in backend.options
                    search.limited = capped and status == "user_limit"
                    if search.over or search.limited:
                        return self._result()
        return self._result()

    def _scalings(self, first: Restated | None = None) -> Iterator[Restated]:
        """In the problem's natural units, then in those of the best answer so far."""
        form = self.compiled.form
        yield first or Restated(form, form.units, float(np.median(form.costs)))
        if self._best is None:
            yield Restated(form, form.units, float(form.costs.min()))
        if self._best is not None:
            x, size = self._best
            yield Restated(
                form, form.reach(x), max(size / len(form.costs), 1e-6 * form.costs.min())
            )

    def _attempt(self, backend: Backend, restated: Restated, settings: dict[str, Any]) -> str:
        status, solved = backend.run(restated.problem, settings, self.search.clock)
        candidates = restated.candidates() if solved else []
        if not candidates:
            self.search.record(backend.name, status)
        if status.startswith("infeasible"):
            self._refute(restated)
        for x, z in candidates:
            if self._offer(backend.name, status, x, z):
                break
        return status

    def _offer(self, solver: str, status: str, x: Array, z: Array) -> bool:
        form, program = self.compiled.form, self.program
        found, bound = self.compiled.solution(x, z), form.bound(x, z)
        prices = {
            constraint.id: found.dual_vars.get(self._linked.constraints[name].id, 0.0)
            for name, constraint in program.constraints.items()
        }
        evidence = Evidence(bound, prices, self._by_variable(form.reach(x)))
        self.evidence.append(evidence)
        values = {name: found.primal_vars[v.id] for name, v in program.variables.items()}
        certificate = self.certify(values, self.search.tol, evidence)
        duals = {name: found.dual_vars.get(c.id) for name, c in self._linked.constraints.items()}
        curvature = self._by_variable(form.curvature)
        floor = bound.floor_at(certificate.objective)
        build = partial(variant_solution, program, certificate, values, duals, curvature, floor)
        certified = self.search.offer(solver, status, certificate, build)
        if self.search.best and self.search.best[0] is certificate and certificate.gap < np.inf:
            self._best = x, abs(certificate.objective - form.offset)
        return certified

    def _by_variable(self, values: Array) -> dict[int, Array]:
        found = self.compiled.solution(values, np.zeros(len(self.compiled.form.b)))
        return {key: abs(value) for key, value in found.primal_vars.items()}

    def certify(self, values: dict[str, Any], tol: float, evidence: Evidence) -> Certificate:
        """Judge any values of the variables against the evidence."""
        program = self.program
        for name, variable in program.variables.items():
            variable.save_value(values[name])
        model, named = program.model, program.constraints
        certificate: Certificate = model.qualified(
            certify_general(program.problem, named, model.data.n, evidence, tol)
        )
        return certificate

    def _refute(self, restated: Restated) -> None:
        form, z = self.compiled.form, restated.multipliers()
        if z is None or not form.is_refuted_by(z):
            return
        share = np.abs(z / restated.prices)
        proof = self.compiled.solution(form.units, 1.0 * (share > 1e-6 * share.max())).dual_vars
        names = [
            repr(name)
            for name in self.program.constraints
            if np.any(proof.get(self._linked.constraints[name].id, 0))
        ]
        raise InputError(
            "constraints: the problem is infeasible: nothing satisfies "
            f"{' together with '.join(names) or 'the domains of its parts'}. Loosen or drop one."
        )

    def _result(self) -> VariantSolution:
        search = self.search
        # A nearly optimal answer outweighs a solver's word that there is none.
        if not (search.limited or (search.best and search.best[0].gap < NEARLY_OPTIMAL)):
            for attempt in (attempt for attempt in search.attempts if attempt.status in _CURES):
                raise InputError(
                    f"There is no optimum to certify: {attempt.solver} reports that the problem "
                    f"is {attempt.status}. {_CURES[attempt.status]}"
                )
        solution: VariantSolution = search.result()
        return solution


_CURES = {
    "infeasible": "Loosen or drop a constraint.",
    "unbounded": "Give every variable a cost or a bound: was a constraint or the penalty removed?",
}


def _linked(program: ModelProgram) -> ModelProgram:
    """The Program with Φw as a variable, if only the multiplier that links the two can give β."""
    if program.f is None or reports_alpha(program):
        return program
    function = program.functions["f"]
    product = function.values.args[0] if function.intercept else function.values
    copy = cp.Variable(product.shape)
    linked = program.rewritten(Rewriter([(product, copy)]))
    return linked.rewritten(Rewriter([]), None, {**linked.constraints, F_LINK: copy == product})
