"""Each tool as a side of a case, at its default tolerance."""

from __future__ import annotations

from collections.abc import Callable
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


def ours(build: Callable[[], Any], solver: str = "auto") -> Side:
    """Building the model and proving the answer are part of our time."""
    return Side(lambda: mk.solve(build(), solver), lambda solution: float(solution.certificate.gap))


def judge(build: Callable[[], Any]) -> Callable[[Any], float]:
    return lambda answer: mk.check_kkt(build(), **answer).gap


def excess(build: Callable[[], Any]) -> Callable[[Any], float]:
    """How far a primal answer's objective is above the optimum."""
    alpha: dict[str, Any] = {}

    def gap(answer: Any) -> float:
        model = build()
        if not alpha:
            best = mk.solve(model, tol=1e-8)
            alpha.update(beta=best.beta, multipliers=dict(best.multipliers))
        return mk.check_kkt(model, **alpha, **answer).gap

    return gap


def _read(estimator: Any, n: int) -> dict[str, Any]:
    if getattr(estimator, "kernel", "linear") == "linear":
        w = estimator.coef_
        b = np.ravel(getattr(estimator, "intercept_", 0.0))[0]
        return {"w": np.ravel(w.toarray() if sp.issparse(w) else w), "b": b}
    beta = np.zeros(n)
    beta[estimator.support_] = np.ravel(estimator.dual_coef_)
    return {"beta": beta, "b": estimator.intercept_[0]}


def fitting(estimator: Any, X: Any, y: Any, patience: float = 600.0, read: bool = True) -> Side:
    step = max(1, len(y) // 300)
    return Side(
        lambda: estimator.fit(X, y),
        lambda fitted: _read(fitted, len(y)) if read else None,
        lambda: clone(estimator).fit(X[::step], y[::step]),
        patience,
    )


def libsvm_likes(kind: str, **settings: Any) -> dict[str, Any]:
    """scikit-learn's estimator of this name, and scikit-learn-intelex's."""
    from sklearnex import svm as intelex

    modules = {"scikit-learn": svm, "intelex": intelex}
    return {
        name: getattr(module, kind)(cache_size=CACHE_MEGABYTES, **settings)
        for name, module in modules.items()
    }


def rehline(X: Any, y: Any, C: float, epsilon: float | None = None, signs: bool = False) -> Side:
    """The hinge, or given ε the ε-insensitive loss, with no intercept. It takes dense X only."""
    from rehline import ReHLine

    X = X.toarray() if sp.issparse(X) else X

    def work() -> Any:
        if epsilon is None:
            U, V = -C * y[None], C * np.ones((1, len(y)))
        else:
            U, V = C * np.outer([1, -1], np.ones(len(y))), C * (np.array([-y, y]) - epsilon)
        d = X.shape[1]
        constraint = {"A": np.eye(d), "b": np.zeros(d)} if signs else {}
        return ReHLine(U=U, V=V, **constraint).fit(X)

    return Side(work, lambda fitted: {"w": fitted.coef_}, patience=20)


def cvxpy_linear(
    X: Any, y: Any, C: float, solver: str = "CLARABEL", intercept: bool = False, signs: bool = False
) -> Side:
    def work() -> dict[str, Any]:
        w, b = cp.Variable(X.shape[1]), cp.Variable() if intercept else cp.Constant(0.0)
        xi = cp.Variable(len(y))
        constraints = [cp.multiply(y, X @ w + b) >= 1 - xi, xi >= 0, *[w >= 0] * signs]
        cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + C * cp.sum(xi)), constraints).solve(solver)
        return {"w": w.value, "b": b.value}

    return Side(work, lambda answer: answer, patience=60)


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

    return Side(work, lambda answer: answer, patience=60)
