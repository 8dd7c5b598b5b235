"""Kernel models: fitting, predicting, tuning, and small problems."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from joblib.externals.loky import get_reusable_executor
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import scale
from sklearn.svm import SVC

import marginkit as mk
from benchmarks import sides
from benchmarks.data import Folder, planes, waves
from benchmarks.harness import OURS, Case, Side
from marginkit import estimators


def _problems(folder: Folder) -> Iterator[tuple[str, str, Any, Any, float, float]]:
    """(name, estimator, X, y, C, γ)."""
    for name, C, gamma, step in (
        ("splice", 10, 0.02, 1),
        ("phishing", 10, 0.05, 1),
        ("a9a", 1, 0.05, 1),
        ("ijcnn1-partial", 32, 2, 1),
        ("cod-rna", 10, 1, 2),
    ):
        if data := folder.load(name):
            yield name, "SVC", data[0][::step].copy(), data[1][::step], C, gamma
    if data := folder.load("usps"):
        yield "usps, low against high digits", "SVC", data[0], np.sign(data[1] - 5.5), 10, 0.01
    for name, C, gamma in (
        ("abalone_scale", 10, 0.25),
        ("cpusmall", 10, 0.1),
        ("cal_housing", 10, 0.25),
    ):
        if data := folder.load(name, standardise=True):
            yield f"{name}, SVR", "SVR", data[0], scale(data[1]), C, gamma
    yield "generated", "SVC", *waves(20_000, 20), 1, 0.05


def fit(folder: Folder, problems: Callable[[Folder], Iterator[Any]] = _problems) -> Iterator[Case]:
    for name, kind, X, y, C, gamma in problems(folder):
        model = mk.SoftMargin if kind == "SVC" else mk.EpsilonSVR
        build = partial(model, X, y, C, kernel=mk.RBF(gamma))
        peers = sides.libsvm_likes(kind, C=C, gamma=gamma)
        fits = {peer: sides.fitting(estimator, X, y) for peer, estimator in peers.items()}
        title = f"{name}, {len(y):,} x {X.shape[1]}, C {C}, γ {gamma}"
        yield Case(title, {OURS: sides.ours(build), **fits}, sides.judge(build))


def predict(folder: Folder) -> Iterator[Case]:
    """Each side fits up to 8,000 random rows, and predicts them."""
    for name, kind, X, y, C, gamma in _problems(folder):
        if name.split(",")[0] in ("a9a", "cod-rna", "usps", "cal_housing", "generated"):
            rows = np.sort(np.random.default_rng(0).permutation(len(y))[:8000])
            X, y = X[rows], y[rows]
            tools = {OURS: getattr(estimators, kind)(C=C, gamma=gamma)}
            tools |= sides.libsvm_likes(kind, C=C, gamma=gamma)
            runs = {
                tool: Side(partial(each.predict, X), warm_up=partial(each.fit, X, y))
                for tool, each in tools.items()
            }
            yield Case(name, runs)


def multiclass(folder: Folder) -> Iterator[Case]:
    for name, C, gamma, rows in (
        ("letter", 10, 0.1, 16_000),
        ("usps", 10, 0.01, None),
        ("satimage.scale", 10, 1, None),
        ("phishing", 10, 0.05, None),
    ):
        if data := folder.load(name, standardise=name == "letter"):
            X, y = data[0][:rows], data[1][:rows]
            tools = {OURS: estimators.SVC(C=C, gamma=gamma)}
            tools |= sides.libsvm_likes("SVC", C=C, gamma=gamma)
            fits = {tool: sides.fitting(each, X, y, read=False) for tool, each in tools.items()}
            yield Case(f"{name}, {len(y):,} rows, {len(set(y))} classes", fits)


def small(_: Folder) -> Iterator[Case]:
    for kernel, make in (("rbf", waves), ("linear", planes)):
        for n in (100, 300, 1000):
            X, y = make(n, 10)
            build = partial(mk.SoftMargin, X, y, kernel=kernel)
            runs = {
                OURS: sides.ours(build),
                "scikit-learn": sides.fitting(SVC(kernel=kernel), X, y),
            }
            yield Case(f"{kernel}, {n:,} x 10", runs, sides.judge(build))


def against_cvxpy(folder: Folder) -> Iterator[Case]:
    X, y = folder.load("splice") or waves(2000, 60)
    X, y = X[:2000], y[:2000]
    for loss in ("hinge", "logistic", "exponential"):
        build = partial(mk.SoftMargin, X, y, 10, loss, kernel=mk.RBF(0.02))
        peer = sides.cvxpy_kernel(X, y, 10, 0.02, loss, "CLARABEL")
        yield Case(loss, {OURS: sides.ours(build), "CVXPY, Clarabel": peer}, sides.judge(build))


def programs(_: Folder) -> Iterator[Case]:
    (X, y), (Z, t) = planes(3000, 30), waves(600, 10)
    linear, kernel = partial(mk.SoftMargin, X, y), partial(mk.SoftMargin, Z, t, kernel=mk.RBF(0.1))
    for solver in ("OSQP", "CLARABEL"):
        runs = {
            OURS: sides.ours(lambda: linear().primal(), solver),
            "hand-written": sides.cvxpy_linear(X, y, 1, solver, intercept=True),
        }
        yield Case(f"linear primal, 3,000 x 30, {solver}", runs, sides.excess(linear))
        runs = {
            OURS: sides.ours(lambda: kernel().dual(), solver),
            "hand-written": sides.cvxpy_kernel(Z, t, 1, 0.1, "hinge", solver),
        }
        yield Case(f"RBF dual, 600 x 10, {solver}", runs, sides.judge(kernel))


def tune(folder: Folder) -> Iterator[Case]:
    for name, rows in (("splice", 3000), ("phishing", 10_000)):
        if data := folder.load(name):
            yield _grid(f"{name}, {rows:,} rows", data[0][:rows], data[1][:rows])
    yield _grid("generated, 3,000 x 10", *waves(3000, 10))


def _grid(name: str, X: Any, y: Any) -> Case:
    grid = {
        "C": np.logspace(-1, 2, 10),
        "gamma": np.logspace(-1, 1, 5) / (X.shape[1] * X.var()) / 3,
    }
    search = GridSearchCV(SVC(cache_size=sides.CACHE_MEGABYTES), grid, n_jobs=-1)

    def ours(step: int = 1) -> Any:
        return mk.tune(mk.SoftMargin(X[::step], y[::step], kernel="rbf"), **grid)

    def score(fitted: Any) -> float:
        get_reusable_executor().shutdown()  # or the process waits five minutes for idle workers
        return float(fitted.best_score_)

    runs = {
        OURS: Side(ours, lambda tuning: tuning.best_score, partial(ours, 30)),
        "GridSearchCV": Side(lambda: search.fit(X, y), score),
    }
    return Case(name, runs, float, measure="score")


def growth(_: Folder) -> Iterator[Case]:
    for n in (6_000, 60_000):
        build = partial(mk.SoftMargin, *waves(n, 20), kernel=mk.RBF(0.05))
        yield Case(f"RBF hinge, {n:,} x 20", {OURS: sides.ours(build)}, float)
    for n in (100_000, 1_000_000):
        X, y = planes(n, 50)
        runs = {OURS: sides.ours(partial(mk.SoftMargin, X, y))}
        yield Case(f"linear hinge, {n:,} x 50", runs, float)
