"""How any convex Program is solved: in conic form, rescaled, and checked as it was written."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from formulations.program.model_program import ModelProgram
from formulations.program.program import Program
from formulations.program.size import require_problem_room
from formulations.types import Array
from solvers.backends.adapters import ECOS, OSQP, Backend, Clarabel, Outcome
from solvers.backends.attempts import Trial, trials
from solvers.backends.sharpening import candidates
from solvers.family.exchange import plain, plain_dual
from solvers.family.solve import cure_for
from solvers.programs.no_optimum import refute, require_attained
from solvers.programs.variant import in_model_terms
from solvers.proof.evaluation import dense
from solvers.proof.general import Checker, Evidence, Verdict
from solvers.results.function import FittedFunction
from solvers.results.program import ProgramSolution
from solvers.results.solution import Solution
from solvers.search import SLACK, Advice, Search, decided_by_w, rank

ROW_CONSTRAINTS = frozenset({"margin", "slack", "tube", "tube_hat", "slack_hat"})  # of a model


class ProgramSolve:
    """One solve, on a snapshot, so that the user's Program changes only if it succeeds."""

    def __init__(self, program: Program, search: Search) -> None:
        program.require_convex()
        require_problem_room(program.problem)
        self.program, self.search = program.snapshot(), search
        self.checker = Checker(self.program, _by_row(self.program))
        self.evidence: list[Evidence] = []  # from each answer so far
        self._best: Outcome | None = None
        self._suspected: set[str] = set()

    def solve(self, solver: Backend | None) -> Any:
        # Exact zeros need a sharp guess of the rows that bind, which OSQP is slow to give.
        order = Clarabel(), ECOS(), OSQP()
        for trial in trials(self.checker.reduction.form, solver, order, self.search):
            self._check(trial)
        if self._best is not None and not self.search.clock.expired:
            require_attained(self.checker, *self._best[1:], self.search.clock)
        cure = "rescale the data, so that the problem's numbers are nearer 1"
        if isinstance(self.program, ModelProgram):
            cure = cure_for(self.program.model)
        return self.search.result(Advice(cure, 'solver="auto"' if solver else ""))

    @np.errstate(all="ignore")  # a failed run may leave anything, and the checker sees it
    def _check(self, trial: Trial) -> None:
        search, (solver, outcome, scaling) = self.search, trial
        if not trial.is_answer:
            search.record(solver, outcome.status)
            suspicion = outcome.status.removesuffix("_inaccurate")
            if suspicion in {"infeasible", "unbounded"} - self._suspected and not search.certified:
                self._suspected.add(suspicion)
                refute(self.checker, scaling.back(outcome), search.clock)
            return
        # One run is one attempt, so only the best of its points is put forward.
        points = (scaling.back(Outcome("", *p))[1:] for p in candidates(scaling.form, *outcome[1:]))
        verdicts = []
        for verdict in (verdict for x, z in points for verdict in self._verdicts(x, z)):
            verdicts.append(verdict)
            if verdict.certificate.ok:
                break
        best = min(verdicts, key=lambda verdict: rank(verdict.certificate))
        build = partial(self._solution, best)
        search.offer(solver, outcome.status, best.certificate, build, self._w_part(best))
        if search.best and search.best[0] is best.certificate:
            self._best = scaling.back(outcome)._replace(z=best.evidence.bound.z)

    def _verdicts(self, x: Array, z: Array) -> Iterator[Verdict]:
        """On x made exactly feasible, then clear of costly kinks, then as it is."""
        reduction = self.checker.reduction
        self.evidence.append(evidence := self.checker.evidence(x, z))
        if (feasible := reduction.form.feasible(x)) is not None:
            yield (verdict := self._verdict(feasible, evidence))
            if verdict.certificate.rounding > self.search.tol / 2:
                cleared = reduction.tightened(feasible).feasible(feasible)
                yield from () if cleared is None else [self._verdict(cleared, evidence)]
        if feasible is None or not np.array_equal(feasible, x):
            yield self._verdict(x, evidence)

    def _verdict(self, x: Array, evidence: Evidence) -> Verdict:
        found, variables = self.checker.reduction.values(x), self.program.variables.items()
        values = {name: _within_domain(v, found[v.id]) for name, v in variables}
        return self.checker.certify(values, evidence, self.search.tol)

    def _w_part(self, verdict: Verdict) -> float:
        """What the functions decide of the objective: see `decided_by_w`."""
        _, values, _, reading = verdict
        w_part = 0.0 if reading.multipliers else math.inf
        names = {variable.id: name for name, variable in self.program.variables.items()}
        for name, f in self.program.functions.items():
            w = values[names[f.w.id]]
            w_part += float(np.sum(dense(self.checker.curvature[f.w.id]) * w**2))
            w_part += decided_by_w(
                reading.multipliers[name].ravel(), (f.kernel_matrix.matrix @ w).ravel()
            )
        return w_part / SLACK or math.inf  # one more run costs little beside the compile

    def _solution(self, verdict: Verdict) -> Solution:
        certificate, values, evidence, reading = verdict
        program, functions = self.program, {}
        by_id = {variable.id: values[name] for name, variable in program.variables.items()}
        for name, f in program.functions.items():
            b = by_id.get(f.b.id if f.intercept else None, plain(np.zeros(f.b.shape)))
            coefficients, prices = reading.coefficients[name], reading.multipliers[name]
            functions[name] = FittedFunction.at(f, coefficients, b, prices)
        found = ProgramSolution(
            title=program.title or "Program",
            form=program.sense,
            objective=certificate.objective,
            certificate=certificate,
            values=values,
            multipliers={k: _multiplier(c, evidence) for k, c in program.constraints.items()},
            functions=functions,
            program=program,
        )
        if not isinstance(program, ModelProgram):
            return found
        w = program.inherited.get("w")
        curvature = np.min(self.checker.curvature.get(w.id, 0.0)) if w is not None else 0.0
        found = replace(found, form=program.form)
        return in_model_terms(program, found, reading.multipliers, float(curvature))


def _by_row(program: Program) -> frozenset[str]:
    """A model's constraints with an entry for each row of X, and any put in their places."""
    if not isinstance(program, ModelProgram) or program.f is None:
        return frozenset()
    names = ROW_CONSTRAINTS & program.intact.keys() & program.constraints.keys()
    return frozenset(k for k in names if program.constraints[k].shape == program.f.shape)


def _multiplier(constraint: Any, evidence: Evidence) -> Any:
    if constraint.id not in evidence.multipliers:
        return plain(np.zeros(constraint.shape))
    constraint.save_dual_value(evidence.multipliers[constraint.id])
    return plain_dual(constraint.dual_value)


def _within_domain(variable: Any, value: Any) -> Any:
    """A matrix is left alone: projected on its cone, it would be exactly singular."""
    is_semidefinite = variable.attributes["PSD"] or variable.attributes["NSD"]
    return plain(value if is_semidefinite else variable.project(value))
