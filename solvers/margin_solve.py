"""How a model of the family is solved: natively or through CVXPY, and checked either way."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from formulations.errors import InputError
from formulations.family import Point, Problem, Rows
from formulations.models.margin import MarginModel
from formulations.models.nu import NuMargin, OneClass
from formulations.programs.design import Design
from formulations.programs.dual import dual_program
from formulations.programs.primal import geometric_program, primal_program
from formulations.programs.program import Program
from solvers.backends import exchange
from solvers.backends.adapters import Backend, in_order
from solvers.backends.scaling import Rescaled
from solvers.contradiction import refute, refute_constraints
from solvers.native.engine import DEFAULT_MEMORY, Native
from solvers.polish import polish, settled
from solvers.proof.duality import Checked
from solvers.proof.feasible import balanced
from solvers.report import Answer, check, folded, solution_of
from solvers.search import Search
from solvers.solution import MarginSolution

BUILDERS = {"primal": primal_program, "dual": dual_program, "geometric": geometric_program}


class MarginSolve:
    """One solve of one model."""

    def __init__(self, model: MarginModel, search: Search, problem: Problem | None = None) -> None:
        model.require_solvable()
        self.model, self.search, self.problem = model, search, problem or model.problem()
        self.checked: Checked | None = None
        self._refuted = False
        if model.limits:
            refute_constraints(model, self.problem)
        if self.problem.capacity == np.inf and model.fitted_kernel.separates_all:
            self._refute()  # only repeated points can clash, and they are quick to find

    def solve_model(self, solver: Native | Backend | None, warm_start: Any) -> MarginSolution:
        engine = solver if isinstance(solver, Native) else Native()
        if not isinstance(solver, Backend) and engine.takes(self.problem):
            self.natively(engine, warm_start)
            if solver or self.search.over or self.search.exhausted or not self._fits_cvxpy():
                return self._result()
        elif isinstance(solver, Native):
            raise InputError(
                "solver: with no L2 penalty, the native engine needs explicit features, at most "
                '6,000 of them. Use solver="auto".'
            )
        model = self.model
        program = model.primal() if model.has_explicit_features else model.dual()
        self.through_cvxpy(program, solver if isinstance(solver, Backend) else None)
        return self._result()

    def solve_program(self, program: Program, solver: Backend | None) -> MarginSolution:
        self.through_cvxpy(program, solver)
        solution = self._result()
        assert self.checked is not None
        exchange.write(program, self.problem, self.checked, solution)
        objectives = {"dual": solution.certificate.bound, "primal": solution.objective}
        objective = (
            objectives.get(program.form) if program.form in objectives else 1 / solution.w_norm
        )
        return replace(solution, objective=objective, title=f"{solution.title}, {program.form}")

    def natively(self, engine: Native, warm_start: Any = None) -> None:
        self.problem = engine.prepared(self.problem)
        search = self.search
        start = None if warm_start is None else self._start(warm_start)
        try:
            for status, point in engine.candidates(self.problem, start, search):
                self._offer(engine.name, status, point)
                if search.over or search.limited:
                    return
        except FloatingPointError as error:
            search.record(engine.name, f"error: {error}")

    def _start(self, solution: Any) -> Point:
        model, problem = self.model, self.problem
        if not isinstance(solution, MarginSolution) or solution.task != model.task:
            raise InputError("warm_start must be a solution of the same kind of model.")
        if len(solution.f) != model.data.n:
            raise InputError(
                f"warm_start has {len(solution.f)} rows but X has {model.data.n}. "
                "Give a solution on the same rows."
            )
        answer = Answer.of(solution, model)
        beta = problem.rows.terms.clip(answer.dual_vector(model, problem))
        if answer.w is None or len(answer.w) != problem.rows.features.size:
            answer = replace(
                answer, w=None if problem.ridge else np.zeros(problem.rows.features.size)
            )
        return answer.point(model, problem, beta)

    def through_cvxpy(self, program: Program, solver: Backend | None) -> None:
        if solver:
            solver.require(program.problem)
        for backend in [solver] if solver else in_order(program.problem):
            twin = self._twin(program, backend)
            for scaled in self._scalings(twin):
                for settings in backend.ladder(self.search.tol):
                    status, solved = backend.run(scaled.problem, settings, self.search.clock)
                    if solved:
                        scaled.restore()
                        self._offer_twin(backend.name, status, twin, program)
                    else:
                        self.search.record(backend.name, status)
                        self._refute()
                    capped = status == "user_limit" and backend.iteration_option in backend.options
                    if self.search.over or capped:
                        self.search.limited = capped
                        return

    def _twin(self, program: Program, backend: Backend) -> Program:
        """The Program built again, on centred data and in the form that this back end likes."""
        model, design = self.model, program.design
        assert design is not None
        if model.intercept and not self.problem.totals.any():
            design = design.centred(model.data.weight)
        design = design.as_gram() if backend.takes_gram else design
        return BUILDERS[program.form](model, design)

    def _scalings(self, twin: Program) -> Sequence[Rescaled] | Any:
        """The twin in the data's own units, then in those of the best answer so far, if others."""
        problem, _ = self.problem.centred()
        unit, radius = problem.unit, problem.radius_squared**0.5
        beta_unit = float(
            np.sqrt(problem.beta_unit * min(problem.capacity, 1e4 * problem.beta_unit))
        )
        w_unit = unit / radius if not problem.ridge else min(unit / radius, beta_unit * radius)
        for stretch in (1.0, 1e4, 1e8) if problem.capacity > 1e4 * problem.beta_unit else (1.0,):
            size = min(beta_unit * stretch, problem.capacity)
            if twin.form == "dual":
                units, constraint_unit = {}, size
            elif twin.form == "primal":
                units, constraint_unit = {"w": w_unit}, unit
            else:
                units, constraint_unit, size, unit = {"w": 1.0}, radius, 1.0, radius
            by_id = {x.id: constraint_unit for x in twin.problem.variables()}
            by_id |= {twin.variables[name].id: value for name, value in units.items()}
            yield Rescaled(twin.problem, by_id, constraint_unit, unit * size)

    def _offer_twin(self, solver: str, status: str, twin: Program, program: Program) -> None:
        model, problem = self.model, self.problem
        answer, beta = exchange.read(twin, model), None
        if answer.beta is None:  # a smooth loss: the multipliers are its derivative
            point = answer.point(model, problem, np.zeros(problem.rows.features.n))
            u = problem.rows.values(point.w, point.b)
            beta = problem.rows.terms.respond(u, point.beta, 1e100)[0]
            answer = replace(answer, beta=folded(model, problem, beta)[: model.data.n])
        point = answer.point(model, problem)
        for name, variable in program.variables.items() if program.form == "primal" else ():
            if name not in ("w", "b"):  # a user's loss may have variables that we cannot derive
                variable.save_value(twin.variables[name].value)
        if all(np.isfinite(part).all() for part in point):
            exact = polish(problem, point, DEFAULT_MEMORY)
            if exact is not None and self._offer(solver, status, exact):
                return
            point = snapped_to_bounds(problem, point)
        self._offer(solver, status, point)

    def _offer(self, solver: str, status: str, point: Point) -> bool:
        model, problem = self.model, self.problem
        if isinstance(problem.rows, Rows):
            point = settled(problem, point)
        checked = check(model, problem, point, self.search.tol)
        build = partial(solution_of, model, problem, checked)
        if self.search.offer(solver, status, checked.certificate, build):
            self.checked = checked
            return True
        if checked.certificate.gap > 0.1 and not self.search.clock.expired:
            self._refute(point.beta)
        return False

    def _refute(self, suspects: Any = None) -> None:
        if not self._refuted and isinstance(self.problem.rows, Rows):
            self._refuted = True
            refute(self.model, self.problem, suspects)

    def _fits_cvxpy(self) -> bool:
        try:
            Design.of(self.model)
        except InputError:
            return False
        return True

    def _result(self) -> MarginSolution:
        if isinstance(self.model, NuMargin | OneClass) and self.search.best:
            floor = self.problem.unit * self.problem.beta_unit
            if (
                abs(self.search.best[0].bound) <= self.search.tol * floor * 1e-3
                and not self.search.clock.expired
            ):
                raise InputError(
                    f"nu = {self.model.nu:g} is so small that the best w is 0, and there is no "
                    "margin. Use a larger nu, or a richer kernel."
                )
        solution: MarginSolution = self.search.result()
        return solution


def snapped_to_bounds(problem: Problem, point: Point) -> Point:
    """The point with the multipliers that belong at a bound put there exactly."""
    terms = problem.rows.terms
    beta = terms.clip(point.beta)
    size = max(float((np.abs(beta) * terms.softness).max()), problem.beta_unit)
    response, rate = terms.respond(problem.rows.values(point.w, point.b), beta, size / problem.unit)
    return point._replace(beta=balanced(problem, np.where(rate > 0, beta, response)))
