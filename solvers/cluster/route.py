"""The route of models whose rows are on a Dask cluster.

The solver and the checker are the in-memory ones. This only builds their problem, and the
solution, a block at a time.
"""

from __future__ import annotations

import copy
import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from formulations.data import checks
from formulations.data.dataset import Dataset
from formulations.errors import InputError
from formulations.family import Point, Problem, Rows
from formulations.losses import Logistic
from formulations.program.margin_model import MarginModel
from formulations.program.program import Program
from formulations.types import Array
from solvers.clock import Clock
from solvers.family.intercept import shift_intervals
from solvers.family.report import Fit, b_interval, describe_rows
from solvers.family.solve import family_stake
from solvers.linalg.blocks import each, total, view
from solvers.linalg.embedding import shared_features
from solvers.linalg.features import Features
from solvers.native.engine import Native
from solvers.native.systems import MOST_FEATURES
from solvers.proof.caveats import qualified
from solvers.proof.certificate import Certificate, Condition, objectives_apart
from solvers.proof.duality import Checked, certify
from solvers.proof.feasible import SUM_NOISE
from solvers.proof.own_loss import with_own_loss
from solvers.proof.representer import RepresenterCheck
from solvers.results.predictor import Predictor
from solvers.results.solution import MarginSolution
from solvers.routes.base import Given, Route, Solver, model_of
from solvers.search import Search


class ClusterRoute(Route):
    @staticmethod
    def takes(subject: Any, model: Any) -> bool:
        return bool(model.is_distributed)

    def solve(self, subject: Any, solver: Solver, search: Search, warm_start: Any) -> Any:
        if isinstance(subject, Program) or not isinstance(solver, Native | None):
            raise InputError('solver: only the native engine takes Dask arrays. Use solver="auto".')
        model, engine, problem = subject, solver or Native(), _problem(subject)
        start = None if warm_start is None else _point(model, problem, warm_start)
        if start is not None:
            start = start._replace(beta=each(_clipped, problem.bare, start.beta))
        for status, point in engine.candidates(problem, start, search):
            checked = with_own_loss(model, certify(problem, point, search.tol))
            certificate = qualified(model, checked.certificate)
            build, stake = _builder(model, problem, checked), family_stake(problem, checked)
            search.offer(engine.name, status, certificate, build, stake)
            if search.over:
                break
        return search.result()

    def check_kkt(self, subject: Any, given: Given, tol: float) -> Certificate:
        model = model_of(subject)
        problem = _problem(model)
        checked = certify(problem, self._answer(subject, problem, given, tol), tol)
        certificate = with_own_loss(model, checked).certificate
        return _with_array(qualified(model, certificate))

    def check_representer(self, subject: Any, given: Given, tol: float) -> RepresenterCheck:
        problem = _problem(model_of(subject))
        w, _, beta = self._answer(subject, problem, given, tol)
        size = float(np.linalg.norm(w))
        if size == 0:  # then Φᵀβ must be rounding
            size = SUM_NOISE * total(_combination_size, problem.rows, beta) / tol**0.5 or 1.0
        residual = float(np.linalg.norm(w - total(_combination, problem.rows, beta)) / size)
        note = "On a cluster, the distance from the multipliers' w stands as a bound for both."
        return RepresenterCheck(residual, residual, tol**0.5, notes=(note,))

    def _answer(self, subject: Any, problem: Problem, given: Given, tol: float) -> Point:
        model = model_of(subject)
        if subject is not model:
            return _point(model, problem, subject)
        others = given._replace(w=None, b=None)
        if (
            given.w is None
            or (model.intercept and given.b is None)
            or any(p is not None for p in others)
        ):
            raise InputError("On Dask arrays, check a solution, or an answer given as w= and b=.")
        w = checks.vector(
            "w", np.ravel(given.w), problem.size, "there are {} features", finite=False
        )
        ours = _point(model, problem, self.solve(model, None, Search(tol / 10, Clock()), None))
        return Point(w, np.full(len(ours.b), given.b, dtype=float), ours.beta)

    def both_sides(self, model: Any, solve: Callable[..., Any], solver: Any) -> tuple[Any, Any]:
        return model.primal(), model.dual()  # each refuses: CVXPY needs the rows in memory

    def differences(self, first: Any, second: Any, tol: float) -> dict[str, Condition]:
        scale = max(abs(first.objective), abs(second.objective), np.finfo(float).tiny)
        distance = float(np.linalg.norm(first.w - second.w) / (2 * scale) ** 0.5)
        return {
            "objective": objectives_apart(first.certificate, second.certificate, tol),
            "w": Condition(distance, 2 * tol**0.5),
        }


def _problem(model: MarginModel) -> Problem:
    data, features = model.data, shared_features(model.embedding)
    size = model.fitted_kernel.explicit().transform(np.zeros((1, data.d))).shape[1]
    if size > MOST_FEATURES:
        raise InputError(
            f"X has {size:,} features, and on a cluster the limit is {MOST_FEATURES:,}, since "
            "each step sums a matrix of that order. Use fewer, or a sparse matrix in memory."
        )
    bare = each(_bare_rows, _template(model), data.y, data.weight)
    mass, live = total(_weight_sums, data.weight)
    capacity = model.C * mass / live * model.term.reach(model.unit)
    rows, totals = view(_with_features, bare, features), np.zeros(int(model.intercept))
    return Problem(rows, size, totals, model.unit, capacity=capacity, stored_bare=bare)


def _template(model: MarginModel) -> MarginModel:
    """The model without its rows, small enough to send to every worker."""
    template, none = copy.copy(model), np.zeros(0)
    data = Dataset(None, none, none, model.data.schema, none, model.data.classes)
    kept = {"data": data, "unit": model.unit}
    vars(template).update(dict.fromkeys(("embedding", "X", "y", "sample_weight")) | kept)
    return template


def _on_block(template: MarginModel, y: Array, weight: Array) -> MarginModel:
    model = copy.copy(template)
    vars(model)["data"] = replace(template.data, y=y, weight=weight)
    return model


def _bare_rows(template: MarginModel, y: Array, weight: Array) -> Rows:
    features: Any = None
    return Rows(features, *_on_block(template, y, weight).data_rows(False)[:2])


def _with_features(bare: Rows, features: Features) -> Rows:
    return bare._replace(features=features)


def _weight_sums(weight: Array) -> tuple[float, int]:
    return weight.sum(), int(np.count_nonzero(weight))


def _clipped(rows: Rows, beta: Array) -> Array:
    return rows.terms.clip(beta)


def _combination(rows: Rows, beta: Array) -> Array:
    return rows.features.combine(beta)


def _combination_size(rows: Rows, beta: Array) -> float:
    return float(np.abs(beta) @ np.sqrt(rows.features.diagonal))


def _point(model: MarginModel, problem: Problem, solution: Any) -> Point:
    from solvers.cluster.blocks import DaskBlocks
    from solvers.cluster.data import as_rows

    if getattr(solution, "w", None) is None or len(solution.w) != problem.size:
        raise InputError("warm_start must be a solution on the same rows and features.")
    beta: Any = DaskBlocks.of(as_rows("warm_start", solution.beta, model.X))
    return Point(np.array(solution.w), np.full(len(problem.totals), solution.b), beta)


def _with_array(certificate: Certificate) -> Certificate:
    gaps: Any = certificate.row_gaps
    return certificate if gaps is None else replace(certificate, row_gaps=gaps.array())


def _builder(
    model: MarginModel, problem: Problem, checked: Checked
) -> Callable[[], MarginSolution]:
    def build() -> MarginSolution:
        """Per-row fields are Dask arrays, which stay on the workers."""
        certificate, (w, intercepts, beta), u = checked
        data, b = model.data, model.intercepts(intercepts)["b"]
        described = view(_describe, _template(model), data.y, data.weight, problem.bare, beta, u)
        fields: dict[str, Any] = {}
        for name, dtype in total(_dtypes, described)[0].items():
            column: Any = view(operator.getitem, described, name)
            fields[name] = None if dtype is None else column.array(dtype)
        ends = np.array(total(_intervals, problem.bare, u, beta))
        intervals = np.column_stack([ends[..., 0].max(axis=0), ends[..., 1].min(axis=0)])
        return MarginSolution(
            title=model.title(),
            task=model.task,
            classes=model.classes,
            is_logistic=isinstance(model.loss, Logistic),
            model=model,
            predictor=Predictor.of(model, w, b),
            certificate=_with_array(qualified(model, certificate)),
            objective=certificate.objective,
            w=w,
            w_norm=float(np.linalg.norm(w)),
            b=b,
            b_interval=b_interval(intervals, b),
            extra_beta=np.zeros(0),
            support=np.flatnonzero(model.sample_weight if model.term.entropy else fields["beta"]),
            **fields,
        )

    return build


def _describe(
    template: MarginModel, y: Array, weight: Array, rows: Rows, beta: Array, u: Array
) -> dict[str, Any]:
    fit = Fit(np.zeros(0), 0.0, 0.0, u, beta, rows.terms.kinked & rows.terms.is_free(beta))
    return describe_rows(_on_block(template, y, weight), fit) | {"f": u, "beta": beta}


def _dtypes(described: dict[str, Any]) -> list[dict[str, Any]]:
    return [{name: getattr(values, "dtype", None) for name, values in described.items()}]


def _intervals(rows: Rows, u: Array, beta: Array) -> list[Array]:
    return [shift_intervals(rows, u, beta)]
