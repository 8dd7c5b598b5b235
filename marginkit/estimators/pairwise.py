"""Solving every pair of classes, on all threads or over a cluster."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from formulations.data.dataset import Dataset
from formulations.data.pairs import Pair
from formulations.errors import MarginKitError, NotSeparableError
from formulations.kernels.base import Kernel
from formulations.program.margin_model import MarginModel
from marginkit.estimators.base import Outcome, best_answer
from solvers.backends.adapters import Backend
from solvers.linalg.threads import distributed_map, using_threads
from solvers.native.engine import Native

Builder = Callable[..., MarginModel]  # from a dataset and no y


def solve_pairs(
    data: Dataset, kernel: Kernel, pairs: list[Pair], build: Builder, options: dict[str, Any]
) -> list[Outcome]:
    if len(pairs) == 1:
        return [best_answer(_model(build, pairs[0], data, kernel), **options)]
    solver = options["solver"]
    n_jobs = 1 if isinstance(solver, Backend) else None  # CVXPY is not safe in threads
    if isinstance(solver, Native):
        n_jobs, solver = solver.n_jobs, replace(solver, n_jobs=None)
    job = partial(_solve_pair, build, data.n, options | {"solver": solver})
    # The largest go first, so that no thread is left with one at the end.
    order = sorted(range(len(pairs)), key=lambda k: -len(pairs[k].rows))
    with using_threads(n_jobs):
        # Each job holds only its own rows, which is all that a cluster should be sent.
        found = distributed_map(job, order, lambda k: (pairs[k], pairs[k].data(data, kernel)))
    # Together the pairs' models would hold X once for each class, so they are rebuilt on demand.
    outcomes = []
    for pair, position in zip(pairs, np.argsort(order), strict=True):
        solution, complaint = found[position]
        model = partial(_model, build, pair, data, kernel)
        outcomes.append(Outcome(replace(solution, model=model), complaint))
    return outcomes


def _model(build: Builder, pair: Pair, data: Dataset, kernel: Kernel) -> MarginModel:
    return build(pair.data(data, kernel), None)


def _solve_pair(
    build: Builder, n: int, options: dict[str, Any], item: tuple[Pair, Dataset]
) -> Outcome:
    pair, data = item
    assert data.classes is not None
    where = "Classes {!r} and {!r}: ".format(*data.classes.tolist())
    try:
        solution, complaint = best_answer(build(data, None), **options)
    except MarginKitError as error:
        error.args = (where + str(error),)
        if isinstance(error, NotSeparableError) and error.weights is not None:
            error.weights = np.bincount(pair.rows, error.weights, n)
        raise
    return Outcome(replace(solution, model=None), complaint and where + complaint)
