"""Kernel models: fitting, predicting, many classes and tuning."""

from __future__ import annotations

import pickle
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from joblib.externals.loky import get_reusable_executor
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import scale
from sklearn.svm import SVC

import marginkit as mk
from benchmarks import sides
from benchmarks.data import Source, blobs, described, waves
from benchmarks.harness import OURS, Case, Side
from marginkit import estimators


def _problems(source: Source, most_rows: int) -> Iterator[tuple[str, str, Any, Any, float, float]]:
    """(name, estimator, X, y, C, γ)."""
    for name, gamma, standardise in (
        ("svmguide1.t", 0.5, True),
        ("satimage.scale", 0.5, False),
        ("letter", 0.1, True),
        ("w8a", 0.05, False),
    ):
        if data := source.two_classes(name, most_rows, standardise=standardise):
            yield name, "SVC", *data, 10, gamma
    if data := source.load("cal_housing", most_rows // 2, standardise=True):
        yield "cal_housing, SVR", "SVR", data[0], scale(data[1]), 3, 0.5
    yield "generated, SVR", "SVR", *source.generate(waves, most_rows // 2, 6, labels=False), 3, 0.2
    yield "generated", "SVC", *source.generate(waves, 3 * most_rows // 4, 50), 5, 0.02


def fit(source: Source) -> Iterator[Case]:
    for name, kind, X, y, C, gamma in _problems(source, 14_000):
        model = mk.SoftMargin if kind == "SVC" else mk.EpsilonSVR
        build = partial(model, X, y, C, kernel=mk.RBF(gamma))
        peers = sides.libsvm_likes(kind, C=C, gamma=gamma)
        fits = {peer: sides.fitting(estimator, X, y) for peer, estimator in peers.items()}
        title = f"{described(name, X)}, C {C}, γ {gamma}"
        yield Case(title, {OURS: sides.ours(build), **fits}, sides.judge(build))


def _estimators(kind: str, **settings: Any) -> dict[str, Any]:
    return {OURS: getattr(estimators, kind)(**settings), **sides.libsvm_likes(kind, **settings)}


def _predicting(estimator: Any, X: Any, y: Any, rows: slice = slice(None)) -> Side:
    return Side(partial(estimator.predict, X[rows]), warm_up=partial(estimator.fit, X, y))


def predict(source: Source) -> Iterator[Case]:
    """Each side predicts the rows that it was fitted to."""
    for name, kind, X, y, C, gamma in _problems(source, 5_000):
        tools = _estimators(kind, C=C, gamma=gamma)
        yield Case(described(name, X), {t: _predicting(each, X, y) for t, each in tools.items()})


def _many_classes(source: Source) -> Iterator[tuple[str, Any, Any, dict[str, Any]]]:
    """Each set with both estimators. scikit-learn-intelex is the slower peer on many classes."""
    sets = {
        "generated": source.generate(blobs, 2_000, 20, classes=100),
        "letter": source.load("letter", 16_000, standardise=True),
        "usps.t": source.load("usps.t"),
    }
    for name, data in sets.items():
        if data:
            X, y = data
            tools = {OURS: estimators.SVC(C=10), "scikit-learn": SVC(C=10)}
            yield f"{described(name, X)}, {len(set(y))} classes", X, y, tools


def _pickled_megabytes(fitted: Any) -> float:
    return len(pickle.dumps(fitted)) / 1e6


def classes(source: Source) -> Iterator[Case]:
    for name, X, y, tools in _many_classes(source):
        fits = {t: Side(partial(each.fit, X, y), _pickled_megabytes) for t, each in tools.items()}
        yield Case(name, fits, quality="pickle {:.2f} MB")


def one_row(source: Source) -> Iterator[Case]:
    for name, X, y, tools in _many_classes(source):
        yield Case(name, {tool: _predicting(each, X, y, slice(1)) for tool, each in tools.items()})


def tune(source: Source) -> Iterator[Case]:
    if data := source.two_classes("satimage.scale", 3_000):
        yield _grid("satimage.scale", *data)
    yield _grid("generated", *source.generate(waves, 2_000, 15))


def _grid(name: str, X: Any, y: Any) -> Case:
    grid = {
        "C": np.logspace(-1, 2, 10),
        "gamma": np.logspace(-1, 1, 5) / (X.shape[1] * X.var()) / 3,
    }
    search = GridSearchCV(SVC(cache_size=sides.CACHE_MEGABYTES), grid, n_jobs=-1)

    def ours(rows: int | None = None) -> Any:
        return mk.tune(mk.SoftMargin(X[:rows], y[:rows], kernel="rbf"), **grid)

    def score(fitted: Any) -> float:
        get_reusable_executor().shutdown()  # or the process waits five minutes for idle workers
        return float(fitted.best_score_)

    runs = {
        OURS: Side(ours, lambda tuning: float(tuning.best_score), partial(ours, 100)),
        "GridSearchCV": Side(partial(search.fit, X, y), score, partial(search.fit, X[:50], y[:50])),
    }
    return Case(described(name, X), runs, quality="score {:.4f}")
