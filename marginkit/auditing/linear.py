"""scikit-learn's linear models: LIBLINEAR's, and the other solvers of `LogisticRegression`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from formulations.data.dataset import Dataset
from formulations.errors import InputError
from formulations.penalties import NO_PENALTY, ElasticNet, Penalty
from formulations.program.function import Function
from formulations.program.program import Program
from formulations.program.size import MOST_ENTRIES
from formulations.types import Array, cp
from marginkit import liblinear
from marginkit.auditing.judging import judge
from solvers.linalg import matrices
from solvers.proof.certificate import Gap
from solvers.proof.joint import Part
from solvers.search import best_found
from solvers.solve import solve


def linear_svc(estimator: Any, data: Dataset, tol: float) -> Iterator[Part]:
    problems = liblinear.classification(estimator, data)
    return _judged(estimator, problems, liblinear.constant_of(estimator), tol)


def linear_svr(estimator: Any, data: Dataset, tol: float) -> Iterator[Part]:
    problems = liblinear.regression(estimator, data)
    return _judged(estimator, problems, liblinear.constant_of(estimator), tol)


def logistic_regression(estimator: Any, data: Dataset, tol: float) -> Iterator[Part]:
    C, penalty = _logistic_settings(estimator)
    factors = liblinear.class_weights(estimator.class_weight, data)
    is_liblinear = getattr(estimator, "solver_", estimator.solver) == "liblinear"
    form = getattr(estimator, "multi_class", None)  # gone in scikit-learn 1.8
    if form == "multinomial" or (len(factors) > 2 and form != "ovr" and not is_liblinear):
        return iter([_multinomial(estimator, data, C * factors, penalty, tol)])
    if len(factors) > 2 and not is_liblinear:  # which weighs every row by its own class
        weight = data.weight * factors[data.y.astype(int)]
        data, factors = data.replace("classes", {"sample_weight": weight}), np.ones(len(factors))
    constant = liblinear.constant_of(estimator) if is_liblinear else 0.0
    problems = liblinear.one_against_rest(
        liblinear.with_constant(data, constant),
        factors,
        C=C,
        loss="logistic",
        penalty=penalty,
        intercept=estimator.fit_intercept and not is_liblinear,
    )
    return _judged(estimator, problems, constant, tol)


def _logistic_settings(estimator: Any) -> tuple[float, Penalty]:
    named = getattr(estimator, "penalty", "deprecated")  # l1_ratio replaces it in scikit-learn 1.8
    ratio = {"l2": 0.0, "l1": 1.0}.get(named, estimator.l1_ratio or 0.0)
    C: Any = getattr(estimator, "C", "deprecated")
    if C == "deprecated":  # alpha replaces it in 1.10
        C = 1 / estimator.alpha if estimator.alpha else np.inf
    return (1.0, NO_PENALTY) if named is None or np.isposinf(C) else (C, ElasticNet(ratio))


def _answers(estimator: Any) -> tuple[Array, Array]:
    """A row of W, and a b, for each function."""
    W = np.atleast_2d(matrices.dense(estimator.coef_)).astype(float)
    return W, np.zeros(len(W)) + estimator.intercept_


def _judged(
    estimator: Any, problems: liblinear.Problems, constant: float, tol: float
) -> Iterator[Part]:
    """With a `constant` column, b is that column's weight."""
    W, intercepts = _answers(estimator)
    if constant:
        W, intercepts = np.column_stack([W, intercepts / constant]), np.zeros(len(W))
    for (name, model), w, b in zip(problems, W, intercepts, strict=True):
        yield Part(name, np.arange(model.data.n), judge(model, w, tol, b=float(b)))


def _multinomial(estimator: Any, data: Dataset, costs: Array, penalty: Penalty, tol: float) -> Part:
    """minimise penalty(W) + Σ costᵢ (log Σₖ exp fₖ(xᵢ) − f_yᵢ(xᵢ)), where `costs` go by class."""
    count, own = len(costs), data.y.astype(int)
    if (entries := (data.X.size + 12 * data.n) * count) > MOST_ENTRIES:
        raise InputError(
            f"The multinomial loss is audited through CVXPY, and on these rows and {count} classes "
            f"it has {entries:,} entries. The limit is {MOST_ENTRIES:,}. Fit to fewer rows, or "
            "use OneVsRestClassifier."
        )
    rows = np.flatnonzero(cost := costs[own] * data.weight)
    f = Function(data.X[rows], outputs=count, intercept=estimator.fit_intercept)
    right = cp.sum(cp.multiply(np.eye(count)[own[rows]], f.values), axis=1)
    risk = cost[rows] @ (cp.log_sum_exp(f.values, axis=1) - right)
    program = Program(cp.Minimize(penalty.expression(f.w, cp.vec(f.w, order="F")) + risk))
    best, _ = best_found(lambda: solve(program, tol=tol / 100))
    W, b = _answers(estimator)
    if count == 2:  # only the second class's function is kept
        W, b = np.vstack([-W, W]), np.r_[-b, b]
    f.w.value = W.T
    if estimator.fit_intercept:
        f.b.value = b
    # With no constraints, the objective and a proven bound are the whole proof.
    proof, objective = best.certificate, float(program.problem.objective.value)
    gap = Gap.of(objective, proof.bound, 0.0, proof.rounding * abs(proof.objective))
    found = replace(proof, objective=objective, gap=gap.gap, rounding=gap.rounding, tol=tol)
    return Part("", rows, replace(found, conditions={}, row_gaps=None, notes=()))
