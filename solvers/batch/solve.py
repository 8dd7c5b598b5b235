"""Solving a batch, and reading one of its answers as a solution.

A batch makes one attempt at each problem, and keeps an answer only where `solve` would have
stopped at it. The caller solves the others one at a time.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from formulations import losses
from formulations.penalties import L2
from formulations.program.margin_model import MarginModel
from formulations.program.model import Model
from formulations.types import Array
from solvers.backends.adapters import Backend
from solvers.batch.working_set import State, improve, most_steps
from solvers.clock import Clock
from solvers.family.adapters import adapt
from solvers.family.problem import Point, Problem, Rows
from solvers.family.report import solution_of
from solvers.family.terms import Terms
from solvers.linalg.batch import BatchFeatures
from solvers.linalg.features import Implicit
from solvers.linalg.stored import Stored
from solvers.native.engine import Native
from solvers.proof.batch import Figures, Verdicts, certify_batch
from solvers.proof.caveats import qualified
from solvers.proof.duality import Checked
from solvers.proof.feasible import balanced
from solvers.results.solution import Attempt, MarginSolution
from solvers.search import SLACK

AIM = 0.5  # of tol


class Answers(NamedTuple):
    """A line for each problem. Only those that are `kept` mean anything."""

    kept: Array
    beta: Array
    b: Array
    steps: Array
    verdicts: Verdicts

    def solution(self, k: int, model: MarginModel, tol: float) -> MarginSolution:
        figures = Figures(*(float(part[k]) for part in self.verdicts.figures))
        u, steps = self.verdicts.u[:, k], int(self.steps[k])
        return solution_from(model, self.beta[k], self.b[k], u, figures, steps, tol)


def can_batch(model: Model, solver: Native | Backend | None) -> bool:
    """Whether this is a plain sum of built-in losses that SMO takes, with no limit on its steps."""
    if isinstance(solver, Backend) or (solver and solver.max_iter) or model.is_distributed:
        return False
    if not (isinstance(model, MarginModel) and model.sums_losses and model.penalty == L2):
        return False
    is_built_in = type(model.loss).__module__ == losses.__name__
    term = model.loss.dual() if is_built_in else None
    return bool(term and not term.entropy and not model.limits)


def solve_apart(
    features: Implicit, points: Array, tables: Array, tol: float, clock: Clock
) -> Answers:
    """Classifiers with an intercept, each on its line of `points`. Rows of weight 0 pad a line."""
    state, gram = _at_zero(points, tables, 1), Stored.cache(features.gram, 8 * features.n**2)
    if len(points) * points.shape[1] > 16 * features.n:  # then nearly every line is wanted
        gram.slots(features.points)
    improve(gram, state, 1.0, AIM * tol, clock)
    return _judged(features, state, tol)


def solve_in_turn(problems: Sequence[Problem], gram: Stored, tol: float, clock: Clock) -> Answers:
    """Problems on the same rows, whose K is `gram`, each started from the one before."""
    features = problems[0].rows.features.implicit().fresh(gram)
    tables = np.array([problem.rows.terms.table for problem in problems])
    points = np.tile(features.points, (len(problems), 1))
    state = _at_zero(points, tables, len(problems[0].totals))
    for k, problem in enumerate(problems):
        if k:
            earlier, terms = state.beta[k - 1], problem.rows.terms
            state.beta[k] = balanced(problem, _carried(earlier, problems[k - 1].rows.terms, terms))
            state.u[k] = state.u[k - 1] + features.product(state.beta[k] - earlier)
        one = State(*(part[k : k + 1] for part in state))
        improve(gram, one, problem.unit, AIM * tol, clock)
        if state.steps[k] >= most_steps(features.n):
            break  # and those that follow are likely to be harder
    return _judged(features, state, tol)


def _carried(beta: Array, old: Terms, new: Terms) -> Array:
    """A row at its bound most likely stays there, wherever a new C has put the bound."""
    return new.clip(np.select([beta == old.lower, beta == old.upper], [new.lower, new.upper], beta))


def _at_zero(points: Array, tables: Array, intercepts: int) -> State:
    b, steps = np.zeros((len(points), intercepts)), np.zeros(len(points), int)
    return State(points, tables, np.zeros(points.shape), np.zeros(points.shape), b, steps)


def _judged(features: Implicit, state: State, tol: float) -> Answers:
    points, tables, beta, _, b, steps = state
    n, intercepts = beta.shape[1], b.shape[1]
    terms, A = Terms(tables.transpose(1, 2, 0)), np.ones((intercepts, n, 1))
    problem = Problem(Rows(BatchFeatures.on(features, points.T), terms, A), n, np.zeros(intercepts))
    verdicts = certify_batch(problem, b.T, beta.T, tol)
    # `solve` goes on if the gap is large beside what w decides, or leaves room for w = 0.
    figures, share = verdicts.figures, min(SLACK * tol, 0.25)
    is_sharp = figures.gap + figures.rounding < share * verdicts.squared_norm / figures.scale
    return Answers(verdicts.ok & is_sharp, beta, b, steps, verdicts)


def solution_from(
    model: MarginModel, beta: Array, b: Array, u: Array, figures: Figures, steps: int, tol: float
) -> MarginSolution:
    """An answer that was kept, as its model's solution. Only the support vectors' X is read."""
    adapter = adapt(model)
    features, terms, _ = adapter.problem.rows
    if not features.is_explicit:
        features.implicit().remember(beta, u - b.sum())
    certificate = qualified(model, figures.certificate(tol, terms, u, beta))
    solution = solution_of(adapter, Checked(certificate, Point(features.combine(beta), b, beta), u))
    attempt = Attempt(Native.name, f"SMO in a batch, {steps} steps", 0.0, figures.gap, True, steps)
    return replace(solution, solver=Native.name, attempts=(attempt,))
