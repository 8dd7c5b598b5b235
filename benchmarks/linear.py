"""Linear models. LIBLINEAR and ReHLine penalise an intercept, so no side has one."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC, l1_min_c

import marginkit as mk
from benchmarks import sides
from benchmarks.data import Data, Source, described, documents, planes
from benchmarks.harness import EQUAL_GAP, OURS, Case, first_within

NEAR = 1e-4  # how close to the optimum a peer at its default tolerance must come
CAP = 3.0  # seconds for a peer's fit
TOLERANCES = [10.0**-k for k in range(2, 10)]
L1_STRENGTH = 100  # C, over the C at which the first weight leaves 0


def _present(sets: Mapping[str, Data | None]) -> Iterator[tuple[str, Any, Any]]:
    return ((described(name, data[0]), *data) for name, data in sets.items() if data)


def _problems(source: Source) -> Iterator[tuple[str, Any, Any]]:
    names = "svmguide1.t", "satimage.scale", "letter"
    yield from _present({name: source.two_classes(name, standardise=True) for name in names})
    yield from _present({"a9a.t": source.two_classes("a9a.t", sparse=True)})
    yield from _present({"generated": source.generate(planes, 50_000, 25)})
    yield from _present({"generated": source.generate(documents, 10_000, 30_000)})


def _dense_enough(X: Any) -> bool:
    return bool(X.shape[1] < 1_000)


def hinge(source: Source) -> Iterator[Case]:
    for name, X, y in _problems(source):
        build = partial(mk.SoftMargin, X, y, intercept=False)
        liblinear = LinearSVC(loss="hinge", fit_intercept=False, random_state=0)
        runs = {OURS: sides.ours(build), "LIBLINEAR": sides.fitting(liblinear, X, y, CAP)}
        runs |= {"ReHLine": sides.rehline(X, y, 1)} if _dense_enough(X) else {}
        yield Case(name, runs, sides.excess(build), NEAR)


def _at_equal_gap(name: str, build: Any, X: Any, y: Any, peers: Mapping[str, Any]) -> Case:
    """Each peer gets the loosest tolerance at which it is within 1e-6 of the optimum."""
    runs, judge = {OURS: sides.ours(build)}, sides.excess(build)
    for tool, peer in peers.items():
        ladder = (sides.fitting(peer(tol=tol), X, y, CAP) for tol in TOLERANCES)
        runs[tool] = first_within(ladder, judge)
    return Case(name, runs, judge, EQUAL_GAP)


def logistic(source: Source) -> Iterator[Case]:
    for name, X, y in _problems(source):
        build = partial(mk.SoftMargin, X, y, loss="logistic", intercept=False)
        solvers = ["lbfgs", "newton-cg", "liblinear"] + ["newton-cholesky"] * _dense_enough(X)
        peer = partial(LogisticRegression, fit_intercept=False, max_iter=9999)
        yield _at_equal_gap(name, build, X, y, {s: partial(peer, solver=s) for s in solvers})


def l1(source: Source) -> Iterator[Case]:
    import skglm

    sets = {
        "a9a.t": source.two_classes("a9a.t", sparse=True),
        "usps.t": source.two_classes("usps.t"),
        "generated text": source.generate(documents, 10_000, 50_000),
        "generated": source.generate(planes, 500, 4_000, used=30),
    }
    common = {"fit_intercept": False, "max_iter": 9999}
    for name, X, y in _present(sets):
        C = L1_STRENGTH * l1_min_c(X, y, loss="log", fit_intercept=False)
        liblinear = partial(LogisticRegression, C=C, l1_ratio=1, solver="liblinear", random_state=0)
        peers = {
            "LIBLINEAR": partial(liblinear, **common),
            "skglm": partial(skglm.SparseLogisticRegression, 1 / (C * len(y)), **common),
        }
        peers["skglm"]().fit(X[:100], y[:100])  # it compiles in every process, so do that here
        build = partial(mk.SoftMargin, X, y, C, "logistic", penalty="l1", intercept=False)
        yield _at_equal_gap(f"logistic, {name}", build, X, y, peers)

        C = L1_STRENGTH * l1_min_c(X, y, fit_intercept=False)
        peers = {"LIBLINEAR": partial(LinearSVC, "l1", C=C, random_state=0, **common)}
        build = partial(mk.SoftMargin, X, y, C, "squared_hinge", penalty="l1", intercept=False)
        yield _at_equal_gap(f"squared hinge, {name}", build, X, y, peers)
