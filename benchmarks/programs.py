"""marginkit beside problems that are written by hand in CVXPY."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import marginkit as mk
from benchmarks import sides
from benchmarks.data import Source, described, planes, waves
from benchmarks.harness import OURS, Case


def same_solver(source: Source) -> Iterator[Case]:
    (X, y), (Z, t) = source.generate(planes, 2_000, 30), source.generate(waves, 600, 10)
    linear, kernel = partial(mk.SoftMargin, X, y), partial(mk.SoftMargin, Z, t, kernel=mk.RBF(0.1))
    for solver in ("OSQP", "CLARABEL"):
        runs = {
            OURS: sides.ours(lambda: linear().primal(), solver),
            "hand-written": sides.cvxpy_linear(X, y, 1, solver, intercept=True),
        }
        yield Case(f"{described('linear primal', X)}, {solver}", runs, sides.excess(linear))
        runs = {
            OURS: sides.ours(lambda: kernel().dual(), solver),
            "hand-written": sides.cvxpy_kernel(Z, t, 1, 0.1, "hinge", solver),
        }
        yield Case(f"{described('RBF dual', Z)}, {solver}", runs, sides.judge(kernel))


def native_engine(source: Source) -> Iterator[Case]:
    """Models that scikit-learn does not have."""
    X, y = source.generate(waves, 1_200, 20)
    for loss in ("logistic", "exponential"):
        build = partial(mk.SoftMargin, X, y, 10, loss, kernel=mk.RBF(0.05))
        peer = sides.cvxpy_kernel(X, y, 10, 0.05, loss, "CLARABEL")
        runs = {OURS: sides.ours(build), "hand-written": peer}
        yield Case(described(f"RBF, {loss} loss", X), runs, sides.judge(build))
    X, y = source.generate(planes, 10_000, 25)
    build = partial(mk.SoftMargin, X, y, intercept=False, constraints=[mk.WeightBounds(lower=0)])
    runs = {OURS: sides.ours(build), "hand-written": sides.cvxpy_linear(X, y, 1, signs=True)}
    yield Case(described("linear hinge, w ≥ 0", X), runs, sides.excess(build))
