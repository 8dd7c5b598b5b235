"""Branch and bound gives a lower bound; the answer itself comes from the native engine.

SCIP's tolerances, times a big M, can let a row through that does not clear the margin. That only
lowers its bound, which stays valid. So the rows it keeps are solved again as a hard margin, and
what that proves about them goes back to SCIP as a cut, until the two meet.
"""

from __future__ import annotations

import contextlib
import math
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from formulations.errors import NotCertifiedError, NotSeparableError
from formulations.program.margin_model import MarginModel
from formulations.soft_margin import SoftMargin
from formulations.types import EPS, Array
from formulations.zero_one import ZeroOneMargin
from solvers.clock import Clock
from solvers.family.adapters import adapt
from solvers.family.answer import Answer
from solvers.family.report import assemble
from solvers.family.solve import MarginSolve
from solvers.linalg.embedding import features_of
from solvers.proof.caveats import qualified
from solvers.proof.certificate import Certificate, Condition, Gap
from solvers.results.solution import MarginSolution
from solvers.search import Advice, Search
from solvers.zero_one.branching import LARGEST_M, Tree, require_scip, unseen_length

BRANCH_AND_BOUND = "the gap to SCIP's branch-and-bound bound"
NOTE = "The objective is computed from the data. The bound is SCIP's word: there is no dual."
MOST_ROUNDS = 50


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ZeroOneSolution(MarginSolution):
    """The hard margin on all rows but the `violations`. `alpha` and `support` are that margin's."""

    @property
    def violations(self) -> Array:
        """The rows that are paid for: those with y·f < 1."""
        return np.flatnonzero(self.slack)

    def summary(self) -> list[tuple[str, Any]]:
        return [*super().summary(), ("rows paid for", len(self.violations))]


class Candidate(NamedTuple):
    """A classifier, the rows that it was made to keep, and its objective on the data.

    The two roundings are those of a `Certificate`, in the objective's units.
    """

    answer: Answer
    f: Array
    w_norm: float
    kept: Array
    objective: float
    rounding: float = 0.0
    matrix_rounding: float = 0.0


class ZeroOneSolve:
    """One solve of one model."""

    def __init__(self, model: ZeroOneMargin, search: Search) -> None:
        require_scip()
        self.model, self.search = model, search
        self.hard = model.hard_margin()
        self.best = self._constant()
        self.cuts: list[tuple[Array, float]] = []  # for `Tree.learn`

    def run(self) -> ZeroOneSolution:
        model, search, bound = self.model, self.search, 0.0
        self._start()
        for _ in range(MOST_ROUNDS):
            upper = self.best.objective
            if model.big_m(upper).max() > LARGEST_M:
                self._offer("M is too large", bound)
                return self._result("‖w‖ times the spread of X may be too large for SCIP")
            tree = Tree(model, upper, search.tol)
            for cut in self.cuts:
                tree.learn(*cut)
            outcome, known = tree.solve(search.clock.remaining), len(self.cuts)
            if outcome.kept is not None:
                self._try(model.rows[outcome.kept])
            bound = max(bound, outcome.bound)
            if self._offer(outcome.status, bound) or search.clock.expired:
                return self._result()
            if len(self.cuts) == known:
                break
        if (2 * upper) ** 0.5 * unseen_length(model) > search.tol:
            return self._result("the kernel matrix has too few digits")
        return self._result("SCIP's tolerances leave a gap")

    def _start(self) -> None:
        """A good answer to begin with makes M small. Try the rows that the hinge gets right."""
        model = self.model
        self._try(model.rows)
        for C in (model.C, model.C / 10):
            soft = SoftMargin(self.hard.data, None, C, kernel=self.hard.kernel)
            with contextlib.suppress(NotCertifiedError):
                margins = self._solved(soft).margins[model.rows]
                for level in (0.0, 0.5, 0.999):
                    self._try(model.rows[margins > level])

    def _solved(self, model: MarginModel) -> MarginSolution:
        return MarginSolve(adapt(model), Search(self.search.tol / 4, Clock())).solve_model(
            None, None
        )

    def _constant(self) -> Candidate:
        data = self.model.data
        b, nothing = 1.0 if data.weight @ data.y >= 0 else -1.0, np.zeros(data.n)
        answer = Answer(np.zeros(features_of(self.model).size), nothing, {"b": b})
        return self._priced(answer, nothing + b, 0.0, np.flatnonzero(data.weight * (data.y == b)))

    def _priced(self, answer: Answer, f: Array, w_norm: float, kept: Array) -> Candidate:
        data = self.model.data
        risk = self.model.C * float(data.weight @ (data.y * f < 1))
        return Candidate(answer, f, w_norm, kept, w_norm**2 / 2 + risk)

    def _try(self, kept: Array) -> None:
        """Fit a hard margin to these rows, and note what it proves."""
        data = self.model.data
        if len(np.unique(data.y[kept])) < 2:
            return  # the constant classifier is the best of these
        weight = np.bincount(kept, minlength=data.n)
        try:
            solution = self._solved(self.hard.replace(sample_weight=weight))
        except NotSeparableError as error:
            self._note(np.flatnonzero(weight if error.weights is None else error.weights), math.inf)
            return
        except NotCertifiedError:
            return
        proof = solution.certificate
        self._note(solution.support, proof.bound)
        candidate = self._clearing(solution, kept)._replace(
            rounding=proof.rounding * proof.objective,
            matrix_rounding=proof.matrix_rounding * proof.objective,
        )
        self.best = min(self.best, candidate, key=lambda one: one.objective)

    def _note(self, rows: Array, penalty: float) -> None:
        places = np.searchsorted(self.model.rows, rows)
        if not any(np.array_equal(places, known) for known, _ in self.cuts):
            self.cuts.append((places, penalty))

    def _clearing(self, solution: MarginSolution, kept: Array) -> Candidate:
        """The solution, scaled so that the kept rows have y·f ≥ 1 however its sums are rounded."""
        features, y = features_of(self.model), self.model.data.y
        w = solution.beta if solution.w is None else solution.w
        noise = 4 * (features.rounding(w) + EPS * (1 + abs(solution.b)))
        scale = 1 / float((y * (features.values(w) + solution.b) - noise)[kept].min())
        w, b = scale * w, scale * solution.b
        f = features.values(w) + b
        w_norm = features.squared_norm(w) ** 0.5
        return self._priced(Answer(w, scale * solution.beta, {"b": b}), f, w_norm, kept)

    def _offer(self, status: str, bound: float) -> bool:
        _, f, _, kept, objective, rounding, matrix_rounding = self.best
        short = 1 - (self.model.data.y * f)[kept]
        gap = Gap.of(objective, bound, 0.0, rounding)
        certificate = qualified(
            self.model,
            Certificate(
                BRANCH_AND_BOUND,
                gap.gap,
                self.search.tol,
                objective,
                bound,
                {"primal_feasibility": Condition(max(float(short.max()), 0.0), 0.0)},
                gap.rounding,
                notes=(NOTE,),
                matrix_rounding=matrix_rounding / objective,
            ),
        )
        return self.search.offer(
            "scip", status, certificate, partial(self._built, self.best, certificate)
        )

    def _built(self, best: Candidate, certificate: Certificate) -> ZeroOneSolution:
        answer, f, w_norm = best[:3]
        solution = assemble(adapt(self.hard), certificate, answer, f, w_norm, answer.beta != 0)
        # Here even a rounding-sized slack is paid for, so none is dropped.
        slack = np.maximum(1 - solution.margins, 0) * (self.model.data.weight > 0)
        own: dict[str, Any] = {"model": self.model, "title": self.model.title(), "slack": slack}
        return ZeroOneSolution(**vars(solution) | own)

    def _result(self, cause: str = "") -> ZeroOneSolution:
        solution: ZeroOneSolution = self.search.result(
            Advice("standardise X, or lower C", "", cause)
        )
        return solution
