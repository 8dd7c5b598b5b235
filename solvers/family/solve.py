"""How a model of the family is solved: natively or through CVXPY, and checked either way."""

from __future__ import annotations

import math
import operator
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from formulations.errors import InputError
from formulations.hard_margin import HardMargin
from formulations.kernels.standard import Polynomial
from formulations.nu import NuMargin, OneClass
from formulations.perceptron import Perceptron
from formulations.program.margin_model import MarginModel
from formulations.program.model_program import ModelProgram
from formulations.program.size import require_room
from formulations.types import EPS, Array
from solvers.backends.adapters import Backend
from solvers.backends.attempts import fastest_first, trials
from solvers.backends.gram import with_gram
from solvers.family import exchange
from solvers.family.adapters import Adapter
from solvers.family.answer import Answer
from solvers.family.constant import Constant
from solvers.family.contradiction import refute, refute_constraints
from solvers.family.polish import finalised, polish, snapped_to_bounds
from solvers.family.problem import Point, Problem, Rows
from solvers.family.report import check, solution_of
from solvers.family.steep import cleared
from solvers.family.warm_start import starting_point
from solvers.linalg.blocks import view
from solvers.native.engine import DEFAULT_MEMORY, Native
from solvers.native.systems import MOST_FEATURES
from solvers.proof.duality import Checked
from solvers.proof.reduction import Reduction
from solvers.results.function import FittedFunction
from solvers.results.solution import MarginSolution
from solvers.search import Advice, Search, absolute, decided_by_w, rank

SMALLEST = 1e-150  # whose square is safely a float64
LOST_MARGIN = Advice(
    "use a larger nu, or a kernel that tells the rows further apart (a larger gamma, on "
    "standardised X), or a model with a C",
    cause="at this nu the margin is so thin that the kernel's float64 rounding hides it, as "
    "happens when classes overlap",
)


class MarginSolve:
    """One solve of one model."""

    def __init__(self, adapter: Adapter, search: Search) -> None:
        self.model = model = adapter.model
        adapter.require_solvable()
        self.adapter, self.problem, self.search = adapter, adapter.problem, search
        self.checked: Checked | None = None
        self._refuted, self._bound = False, -math.inf  # the highest that any answer proved
        _require_range(self.problem)
        if model.limits:
            refute_constraints(model, self.problem)
        if self.problem.capacity == np.inf and model.fitted_kernel.separates_all:
            self._refute()  # only repeated points can clash, and they are quick to find

    def solve_model(self, solver: Native | Backend | None, warm_start: Any) -> MarginSolution:
        model, search, other_way = self.model, self.search, 'solver="auto"' if solver else ""
        engine = solver if isinstance(solver, Native) else Native()
        if not isinstance(solver, Backend) and engine.takes(self.problem):
            self._natively(engine, warm_start)
            hopeless = search.exhausted and search.rounding_matters  # for a back end too
            hopeless |= self._margin_is_lost()
            if solver or search.certified or search.over or hopeless or not self._fits_cvxpy():
                return self._result(other_way)
        elif isinstance(solver, Native):
            raise InputError(
                "solver: with no penalty, the native engine needs explicit features, at most "
                f'{MOST_FEATURES:,} of them. Use solver="auto".'
            )
        program = model.primal() if model.has_explicit_features else model.dual()
        assert isinstance(program, ModelProgram)
        self._through_cvxpy(program, solver if isinstance(solver, Backend) else None)
        return self._result(other_way)

    def solve_program(self, program: ModelProgram, solver: Backend | None) -> MarginSolution:
        """The solution's `objective` is the Program's own: P, D, or the margin γ."""
        values, duals = self._through_cvxpy(program, solver)
        if not (solver or self.search.over or self.search.certified):
            # Both forms have the one answer, and the other may be the better conditioned.
            other = self.model.primal() if program.form == "dual" else self.model.dual()
            assert isinstance(other, ModelProgram)
            values, duals = {}, {}
            self._through_cvxpy(other, None, f", from the {other.form}")
        solution = self._result('mk.solve(model) with solver="auto"')
        assert self.checked is not None
        if values:  # a loss may have variables of its own, which only a back end can fill
            exchange.fill(program, values, duals, solution.objective)
        exchange.write(program, self.adapter, self.checked, solution)
        objective = solution.certificate.bound if program.form == "dual" else solution.objective
        objective = 1 / solution.w_norm if program.form == "geometric" else objective
        scale = objective if program.form == "geometric" else 1.0
        answer = self.adapter.answer(self.checked.point)
        assert answer.w is not None
        w, b, beta = scale * answer.w, scale * solution.b, scale * answer.with_prices(self.model)
        functions = {k: FittedFunction.at(f, w, b, beta) for k, f in program.functions.items()}
        title = f"{solution.title}, {program.form}"
        solution = replace(solution, objective=objective, title=title, form=program.form)
        return exchange.with_contents(solution, program, functions)

    def _natively(self, engine: Native, warm_start: Any) -> None:
        problem = engine.prepared(self.problem)
        if problem.has_kernel:  # the checker reads past a cache, but would read a copy of X
            self.adapter, self.problem = self.adapter.with_problem(problem), problem
        start = None
        if warm_start is not None:
            start = starting_point(self.adapter.with_problem(problem), warm_start)
        try:
            with np.errstate(all="ignore"):  # an overflow spoils an answer, and the checker sees it
                for status, point in engine.candidates(problem, start, self.search):
                    self._offer(engine.name, status, point)
                    if self.search.over:
                        return
        except (ArithmeticError, np.linalg.LinAlgError) as error:
            self.search.record(engine.name, f"error: {error}")

    def _through_cvxpy(
        self, program: ModelProgram, solver: Backend | None, note: str = ""
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Offer each back end's answers. Gives the last one's values and multipliers, by name."""
        search, reduction, values, duals = (
            self.search,
            Reduction(with_gram(program.problem)),
            {},
            {},
        )
        for trial in trials(reduction.form, solver, fastest_first(reduction.form), search):
            status, x, z = trial.scaling.back(trial.outcome)
            if not trial.is_answer:
                search.record(trial.solver, status + note)
                self._refute()
                continue
            found, prices = reduction.values(x), reduction.multipliers(z)
            values = {name: found[variable.id] for name, variable in program.variables.items()}
            duals = {name: prices[part.id] for name, part in program.constraints.items()}
            with np.errstate(all="ignore"):  # a failed run may leave anything
                point = self._point(exchange.answer_of(program, self.model, values, duals))
                self._polish_and_offer(trial.solver, status + note, point)
        return values, duals

    def _point(self, answer: Answer) -> Point:
        adapter, problem = self.adapter, self.problem
        if answer.beta is None:  # a smooth loss: the multipliers are its derivative
            w, b, zeros = adapter.point(answer, np.zeros(problem.rows.features.n))
            beta = problem.rows.terms.respond(problem.rows.values(w, b), zeros, 1e100)[0]
            answer = replace(answer, beta=adapter.by_row(beta))
        return adapter.point(answer)

    def _polish_and_offer(self, solver: str, status: str, point: Point) -> None:
        if all(np.isfinite(part).all() for part in point):
            exact = polish(self.problem, point, DEFAULT_MEMORY, self.search.clock)
            if exact is not None and self._offer(solver, status, exact):
                return
            point = snapped_to_bounds(self.problem, point)
        self._offer(solver, status, point)

    def _offer(self, solver: str, status: str, point: Point) -> bool:
        """Check a point. True if it ends the search."""
        adapter, problem, search = self.adapter, self.problem, self.search
        checked = check(adapter, finalised(problem, point), search.tol)
        if not checked.certificate.ok and (moved := cleared(problem, checked.point, checked.u)):
            checked = min(checked, check(adapter, moved, search.tol), key=_rank)
        w_part = part_decided_by_w(problem, checked)
        self._bound = max(self._bound, checked.certificate.bound)
        if checked.certificate.is_zero and (problem.ridge or problem.l1):
            # Only w = 0 has no penalty. Any other would predict its own rounding.
            beta = checked.point.beta
            constant = Point(np.zeros(problem.size), self._constant.b, beta)
            checked = check(adapter, self._constant.proven_near(beta) or constant, search.tol)
            w_part, status = math.inf, f"{status}, constant"
        elif self._may_be_constant(checked, w_part) and not search.clock.expired:
            near = self._constant.proven_near(point.beta)
            if near and (proven := check(adapter, near, search.tol)).certificate.ok:
                checked, w_part, status = proven, math.inf, f"{status}, constant"
        build = partial(solution_of, adapter, checked)
        finished = search.offer(solver, status, checked.certificate, build, w_part)
        if search.best and search.best[0] is checked.certificate:
            self.checked = checked
        if checked.certificate.gap > 0.1 and not (search.certified or search.clock.expired):
            self._refute(point.beta)
        return finished

    @cached_property
    def _constant(self) -> Constant:
        return Constant(self.problem)

    def _may_be_constant(self, checked: Checked, w_part: float) -> bool:
        """Whether the gap leaves room for w = 0, which is at least ½‖w‖² better if optimal."""
        problem, certificate = self.problem, checked.certificate
        if not (problem.ridge or problem.l1) or math.isnan(certificate.objective):
            return False
        excess = absolute(certificate, certificate.gap + certificate.rounding)
        if w_part > max(0.1 * abs(certificate.objective), 100 * excess):
            return False
        return problem.ridge * problem.squared_norm(checked.point.w) <= 4 * excess

    def _refute(self, suspects: Array | None = None) -> None:
        if not self._refuted:
            self._refuted = True
            refute(self.model, self.problem, suspects)

    def _fits_cvxpy(self) -> bool:
        try:
            require_room(self.model.embedding)
        except InputError:
            return False
        return not 1 / SMALLEST < self.problem.capacity < math.inf

    def _result(self, other_way: str) -> MarginSolution:
        lost = not self.search.certified and self._margin_is_lost()
        advice = LOST_MARGIN if lost else Advice(cure_for(self.model), other_way)
        with np.errstate(all="ignore"):  # the best of a failed search may have overflowed
            solution: MarginSolution = self.search.result(advice)
        return solution

    def _margin_is_lost(self) -> bool:
        """Whether a ν form's optimum, −½‖w‖², is proven too small for a kernel sum to show."""
        problem = self.problem
        if not (problem.has_kernel and problem.has_free_margin):
            return False
        rounding = EPS * np.abs(problem.totals).sum() ** 2 * problem.radius_squared
        return bool(-2 * self._bound * self.search.tol < rounding)


def cure_for(model: MarginModel) -> str:
    """What would make this model better conditioned."""
    cure = "standardise X"
    if isinstance(model, HardMargin):
        cure += ", or use SoftMargin"
    elif isinstance(model, NuMargin | OneClass):
        cure += ", or raise nu"
    elif not isinstance(model, Perceptron):
        cure += ", or lower C"
    kernel = model.fitted_kernel
    if not (isinstance(kernel, Polynomial) and model.penalty.ridge):
        return cure
    if math.comb(model.data.d + kernel.degree, kernel.degree) > MOST_FEATURES:
        return cure
    # K has the square of the features' condition number.
    return (
        f"{cure}, or work in the kernel's own features with kernel=model.fitted_kernel.explicit()"
    )


def _require_range(problem: Problem) -> None:
    """Refuse a problem whose squares underflow, where any w would look like 0."""
    features = problem.rows.features
    vanishing = features.diagonal.max() < SMALLEST**2
    if vanishing and features.is_explicit and abs(features.matrix).max() > 0:
        raise InputError(f"X: its entries are all below {SMALLEST:g} in size. Standardise X.")
    if (size := problem.beta_unit * problem.radius_squared**0.5) < SMALLEST:
        raise InputError(
            f"C and X give w a size of about {size:.0e}, and float64 cannot square a number "
            f"below {SMALLEST:g}. Raise C, nu or the weights, or standardise X."
        )


def _rank(checked: Checked) -> tuple[bool, float]:
    return rank(checked.certificate)


def part_decided_by_w(problem: Problem, checked: Checked) -> float:
    """What w decides of the objective: its penalty, and its part in the data's rows."""
    (w, b, beta), data = checked.point, problem.data_rows
    values = view(_without_intercepts, problem.featureless, checked.u, b, data)
    w_part = decided_by_w(view(operator.getitem, beta, data), values)
    if budget := problem.totals.sum():
        # One class: most of ‖w‖² may be common to all rows, and only their order decides.
        weight = problem.rows.terms.weight[data]
        return w_part + decided_by_w(weight * (budget / weight.sum()), values)
    penalty = problem.ridge * problem.squared_norm(w) + problem.l1 * float(np.abs(w).sum())
    return w_part + penalty


def _without_intercepts(rows: Rows, u: Array, b: Array, data: slice) -> Array:
    return np.asarray(u - b @ rows.A)[data]
