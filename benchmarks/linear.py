"""Linear models. LIBLINEAR and ReHLine penalise an intercept, so no side has one."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale
from sklearn.svm import LinearSVC, LinearSVR

import marginkit as mk
from benchmarks import sides
from benchmarks.data import Folder, planes
from benchmarks.harness import EQUAL_GAP, OURS, Case, Side, first_within

NEAR = 1e-4  # how close to the optimum a peer must come

Problems = Callable[[Folder], Iterator[tuple[str, Any, Any]]]


def _problems(folder: Folder) -> Iterator[tuple[str, Any, Any]]:
    for name in ("phishing", "a9a", "w8a", "r8-tfidf", "cod-rna", "ijcnn1-partial", "usps"):
        sparse = name in ("phishing", "a9a", "w8a", "r8-tfidf")
        if data := folder.load(name, sparse=sparse):
            X, y = data
            commonest = np.bincount((y - y.min()).astype(int)).argmax() + y.min()
            y = np.where(y > 5 if name == "usps" else y == commonest, 1.0, -1.0)
            yield f"{name}, {len(y):,} x {X.shape[1]:,}{', sparse' * sparse}", X, y
    yield "generated, 100,000 x 50", *planes(100_000, 50)


def _dense_enough(X: Any) -> bool:
    return bool(X.shape[0] * X.shape[1] < 2e7)


def hinge(folder: Folder, problems: Problems = _problems) -> Iterator[Case]:
    for name, X, y in problems(folder):
        build = partial(mk.SoftMargin, X, y, intercept=False)
        liblinear = LinearSVC(loss="hinge", fit_intercept=False, random_state=0)
        runs = {OURS: sides.ours(build), "LIBLINEAR": sides.fitting(liblinear, X, y, 20)}
        runs |= {"ReHLine": sides.rehline(X, y, 1)} if _dense_enough(X) else {}
        yield Case(name, runs, sides.excess(build), NEAR)


def hinge_and_svr(folder: Folder) -> Iterator[Case]:
    yield from hinge(folder)
    for name in ("abalone_scale", "cpusmall", "cal_housing"):
        if data := folder.load(name, standardise=True):
            X, y = data[0], scale(data[1])
            build = partial(mk.EpsilonSVR, X, y, intercept=False)
            liblinear = LinearSVR(epsilon=0.1, fit_intercept=False, random_state=0)
            runs = {OURS: sides.ours(build), "LIBLINEAR": sides.fitting(liblinear, X, y, 20)}
            runs["ReHLine"] = sides.rehline(X, y, 1, epsilon=0.1)
            yield Case(f"{name}, SVR, {len(y):,} x {X.shape[1]}", runs, sides.excess(build), NEAR)


def logistic(folder: Folder, problems: Problems = _problems) -> Iterator[Case]:
    """Each of scikit-learn's solvers gets the loosest tolerance at which its gap is 1e-6."""
    for name, X, y in problems(folder):
        build = partial(mk.SoftMargin, X, y, loss="logistic", intercept=False)
        runs, judge = {OURS: sides.ours(build)}, sides.excess(build)
        solvers = ["lbfgs", "newton-cg", "liblinear"] + ["newton-cholesky"] * _dense_enough(X)
        for solver in solvers:
            peer = partial(LogisticRegression, solver=solver, fit_intercept=False, max_iter=9999)
            ladder = (sides.fitting(peer(tol=10.0**-k), X, y, 20) for k in range(2, 10))
            runs[solver] = first_within(ladder, judge)
        yield Case(name, runs, judge, EQUAL_GAP)


def signs(folder: Folder) -> Iterator[Case]:
    for name in ("a9a", "cod-rna"):
        if data := folder.load(name, sparse=name == "a9a"):
            X, y = data[0], np.where(data[1] > 0, 1.0, -1.0)
            bounds = [mk.WeightBounds(lower=0)]
            build = partial(mk.SoftMargin, X, y, intercept=False, constraints=bounds)
            runs = {OURS: sides.ours(build), "ReHLine": sides.rehline(X, y, 1, signs=True)}
            runs["CVXPY, Clarabel"] = sides.cvxpy_linear(X, y, 1, signs=True)
            yield Case(f"{name}, w ≥ 0", runs, sides.excess(build))


def tall(_: Folder) -> Iterator[Case]:
    X, y = planes(1_000_000, 50)
    runs = {
        OURS: sides.ours(partial(mk.SoftMargin, X, y)),
        "one X.T @ X": Side(lambda: X.T @ X, lambda _: np.nan),
    }
    yield Case("1,000,000 x 50 (400 MB)", runs, float)
