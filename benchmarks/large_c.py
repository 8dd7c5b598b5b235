"""The hinge on noisy data as C grows."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from sklearn.svm import SVC, LinearSVC

import marginkit as mk
from benchmarks import sides
from benchmarks.data import Source, described, documents, planes, waves
from benchmarks.harness import OURS, Case

NEAR = 1e-2  # how close to the optimum the peer must come
CAP, PEER_CAP = 10.0, 3.0  # seconds


def hinge(source: Source) -> Iterator[Case]:
    for kernel, (X, y) in (
        ("rbf", source.generate(waves, 3_000, 5)),
        ("linear", source.generate(planes, 20_000, 30)),
        ("linear", source.generate(documents, 10_000, 1_000)),
    ):
        linear = kernel == "linear"
        for C in (1, 1e3, 1e6):
            build = partial(mk.SoftMargin, X, y, C, kernel=kernel, intercept=not linear)
            peer = LinearSVC(loss="hinge", C=C, fit_intercept=False) if linear else SVC(C=C)
            runs = {
                OURS: sides.ours(build, cap=CAP),
                "scikit-learn": sides.fitting(peer, X, y, PEER_CAP),
            }
            judge = sides.excess(build, tol=1e-6) if linear else sides.judge(build)
            yield Case(f"{described(kernel, X)}, C {C:,.0f}", runs, judge, NEAR)
