"""The route of models whose rows are on a Dask cluster.

The solver and the checker are the in-memory ones. This only builds their problem, and the
solution, a block at a time.
"""

from __future__ import annotations

import operator
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from formulations.data import checks
from formulations.errors import InputError
from formulations.program.margin_model import MarginModel
from formulations.program.program import Program
from formulations.types import Array
from solvers.backends.adapters import Backend
from solvers.clock import Clock
from solvers.family.adapters import Adapter
from solvers.family.problem import Point, Problem, Rows
from solvers.family.report import check, solution_of
from solvers.family.rows import RowSettings, loss_terms
from solvers.family.solve import cure_for, part_decided_by_w
from solvers.linalg.blocks import each, total, view
from solvers.linalg.embedding import shared_features
from solvers.linalg.features import Features
from solvers.native.engine import Native
from solvers.native.systems import MOST_FEATURES
from solvers.proof.certificate import Certificate, Condition, objectives_apart
from solvers.proof.duality import Checked
from solvers.proof.feasible import SUM_NOISE
from solvers.proof.representer import RepresenterCheck
from solvers.results.solution import MarginSolution
from solvers.search import Advice, Search
from solvers.subject import model_of


def solve(subject: Any, solver: Native | Backend | None, search: Search, warm_start: Any) -> Any:
    if isinstance(subject, Program) or not isinstance(solver, Native | None):
        raise InputError('solver: only the native engine takes Dask arrays. Use solver="auto".')
    model, engine, adapter = subject, solver or Native(), ClusterAdapter(subject)
    problem = adapter.problem
    start = None if warm_start is None else _point(model, problem, warm_start)
    if start is not None:
        start = start._replace(beta=each(_clipped, problem.featureless, start.beta))
    for status, point in engine.candidates(problem, start, search):
        checked = check(adapter, point, search.tol)
        build, w_part = partial(_solution, adapter, checked), part_decided_by_w(problem, checked)
        search.offer(engine.name, status, checked.certificate, build, w_part)
        if search.over:
            break
    return search.result(Advice(cure_for(model)))


def check_kkt(subject: Any, given: Mapping[str, Any], tol: float) -> Certificate:
    adapter = ClusterAdapter(model_of(subject))
    point = _answer(subject, adapter.problem, given, tol)
    return _with_array(check(adapter, point, tol).certificate)


def check_representer(subject: Any, given: Mapping[str, Any], tol: float) -> RepresenterCheck:
    problem = ClusterAdapter(model_of(subject)).problem
    w, _, beta = _answer(subject, problem, given, tol)
    size = float(np.linalg.norm(w))
    if size == 0:  # then Φᵀβ must be rounding
        size = SUM_NOISE * total(_combination_size, problem.rows, beta) / tol**0.5 or 1.0
    residual = float(np.linalg.norm(w - total(_combination, problem.rows, beta)) / size)
    note = "On a cluster, the distance from the multipliers' w stands as a bound for both."
    return RepresenterCheck(residual, residual, tol**0.5, notes=(note,))


def _answer(subject: Any, problem: Problem, given: Mapping[str, Any], tol: float) -> Point:
    model = model_of(subject)
    if subject is not model:
        return _point(model, problem, subject)
    needed = {"w", "b"} if model.intercept else {"w"}
    if not needed <= given.keys() <= {"w", "b"}:
        raise InputError("On Dask arrays, check a solution, or an answer given as w= and b=.")
    w = checks.vector(
        "w", np.ravel(given["w"]), problem.size, "there are {} features", finite=False
    )
    ours = _point(model, problem, solve(model, None, Search(tol / 10, Clock()), None))
    return Point(w, np.full(len(ours.b), given.get("b"), dtype=float), ours.beta)


def differences(first: Any, second: Any, tol: float) -> dict[str, Condition]:
    scale = max(abs(first.objective), abs(second.objective), np.finfo(float).tiny)
    distance = float(np.linalg.norm(first.w - second.w) / (2 * scale) ** 0.5)
    return {
        "objective": objectives_apart(first.certificate, second.certificate, tol),
        "w": Condition(distance, 2 * tol**0.5),
    }


class ClusterAdapter(Adapter):
    """A sum of losses, whose rows stay on the workers in blocks."""

    def _problem(self) -> Problem:
        model, data = self.model, self.model.data
        size = model.fitted_kernel.explicit().transform(np.zeros((1, data.d))).shape[1]
        if size > MOST_FEATURES:
            raise InputError(
                f"X has {size:,} features, and on a cluster the limit is {MOST_FEATURES:,}, since "
                "each step sums a matrix of that order. Use fewer, or a sparse matrix in memory."
            )
        stored = each(_featureless_rows, self.settings, model.intercept, data.y, data.weight)
        rows, unit = (
            view(_with_features, stored, shared_features(model.embedding)),
            self.settings.unit,
        )
        return Problem(
            rows, size, self._totals(), unit, capacity=self._capacity(), stored_featureless=stored
        )

    def columns(self, by_block: dict[str, Any]) -> dict[str, Any]:
        """Each is a Dask array."""
        arrays: dict[str, Any] = {}
        for name, dtype in total(_dtypes, by_block)[0].items():
            column: Any = view(operator.getitem, by_block, name)
            arrays[name] = None if dtype is None else column.array(dtype)
        return arrays


def _featureless_rows(settings: RowSettings, intercept: bool, y: Array, weight: Array) -> Rows:
    features: Any = None
    return Rows(features, loss_terms(settings, y, weight), np.ones((int(intercept), len(y))))


def _with_features(rows: Rows, features: Features) -> Rows:
    return rows._replace(features=features)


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


def _solution(adapter: Adapter, checked: Checked) -> MarginSolution:
    return solution_of(adapter, checked._replace(certificate=_with_array(checked.certificate)))


def _dtypes(columns: dict[str, Any]) -> list[dict[str, Any]]:
    return [{name: getattr(values, "dtype", None) for name, values in columns.items()}]
