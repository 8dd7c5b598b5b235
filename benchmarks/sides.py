"""Each tool as a side of a case, at its default tolerance."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from sklearn import svm
from sklearn.base import clone
from sklearn.metrics.pairwise import rbf_kernel

import marginkit as mk
from benchmarks.harness import Side

CACHE_MEGABYTES = 2000
REFERENCE_SECONDS = 10


def ours(build: Callable[[], Any], solver: str = "auto", cap: float = 60.0) -> Side:
    """Building the model and proving the answer are part of our time."""
    return Side(lambda: mk.solve(build(), solver), lambda s: float(s.certificate.gap), cap=cap)


def judge(build: Callable[[], Any]) -> Callable[[Any], float]:
    return lambda answer: mk.check_kkt(build(), **answer).gap


def excess(build: Callable[[], Any], tol: float = 1e-8) -> Callable[[Any], float]:
    """How far a primal answer's objective is above the optimum."""

    @cache
    def best() -> Any:
        try:
            return mk.solve(build(), tol=tol, time_limit=REFERENCE_SECONDS)
        except mk.NotCertifiedError as error:
            return error.solution  # its objective is higher, which can only flatter a peer

    def gap(answer: Any) -> float:
        objective = mk.check_kkt(build(), beta=best().beta, **answer).objective
        return max(float(1 - best().objective / objective), 0.0)

    return gap


def _read(estimator: Any, n: int) -> dict[str, Any]:
    if getattr(estimator, "kernel", "linear") == "linear":
        w = estimator.coef_
        b = np.ravel(getattr(estimator, "intercept_", 0.0))[0]
        return {"w": np.ravel(w.toarray() if sp.issparse(w) else w), "b": b}
    beta = np.zeros(n)
    beta[estimator.support_] = np.ravel(estimator.dual_coef_)
    return {"beta": beta, "b": estimator.intercept_[0]}


def fitting(estimator: Any, X: Any, y: Any, cap: float = 60.0) -> Side:
    step = max(1, len(y) // 300)
    return Side(
        lambda: estimator.fit(X, y),
        lambda fitted: _read(fitted, len(y)),
        lambda: clone(estimator).fit(X[::step], y[::step]),
        cap,
    )


def libsvm_likes(kind: str, **settings: Any) -> dict[str, Any]:
    """scikit-learn's estimator of this name, and scikit-learn-intelex's."""
    from sklearnex import svm as intelex

    modules = {"scikit-learn": svm, "intelex": intelex}
    return {
        name: getattr(module, kind)(cache_size=CACHE_MEGABYTES, **settings)
        for name, module in modules.items()
    }


def rehline(X: Any, y: Any, C: float) -> Side:
    """The hinge, with no intercept. It takes dense X only."""
    from rehline import ReHLine

    X = X.toarray() if sp.issparse(X) else X
    U, V = -C * y[None], C * np.ones((1, len(y)))
    return Side(lambda: ReHLine(U=U, V=V).fit(X), lambda fitted: {"w": fitted.coef_}, cap=5)


def cvxpy_linear(
    X: Any, y: Any, C: float, solver: str = "CLARABEL", intercept: bool = False, signs: bool = False
) -> Side:
    def work() -> dict[str, Any]:
        w, b = cp.Variable(X.shape[1]), cp.Variable() if intercept else cp.Constant(0.0)
        xi = cp.Variable(len(y))
        constraints = [cp.multiply(y, X @ w + b) >= 1 - xi, xi >= 0, *[w >= 0] * signs]
        cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + C * cp.sum(xi)), constraints).solve(solver)
        return {"w": w.value, "b": b.value}

    return Side(work, lambda answer: answer, cap=60)


def cvxpy_kernel(X: Any, y: Any, C: float, gamma: float, loss: str, solver: str) -> Side:
    def work() -> dict[str, Any]:
        alpha = cp.Variable(len(y))
        Q = rbf_kernel(X, gamma=gamma) * np.outer(y, y)
        gain, box = cp.sum(alpha), [alpha >= 0, alpha <= C]
        if loss == "exponential":
            gain, box = gain - cp.sum(cp.rel_entr(alpha, C)), []
        if loss == "logistic":
            gain, box = -cp.sum(cp.rel_entr(alpha, C) + cp.rel_entr(C - alpha, C)), []
        objective = cp.Maximize(gain - cp.quad_form(alpha, Q, assume_PSD=True) / 2)
        cp.Problem(objective, [y @ alpha == 0, *box]).solve(solver)
        return {"alpha": alpha.value}

    return Side(work, lambda answer: answer, cap=60)
