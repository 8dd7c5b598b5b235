"""Solving every pair of classes, on all threads or over a cluster."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from formulations.data import checks
from formulations.data.dataset import Dataset
from formulations.data.pairs import Pair, pair_at
from formulations.errors import MarginKitError, NotSeparableError
from formulations.kernels.base import Kernel
from formulations.program.margin_model import MarginModel
from marginkit.estimators.base import Outcome, best_answer
from marginkit.estimators.batches import Batched, solve_in_batches
from solvers.backends.adapters import Backend
from solvers.batch.solve import can_batch
from solvers.linalg.threads import distributed_map, using_threads
from solvers.native.engine import DEFAULT_MEMORY, Native
from solvers.proof.batch import Figures
from solvers.proof.certificate import Certificate
from solvers.proof.joint import Part, Rest, joint
from solvers.solve import as_solver

Builder = Callable[..., MarginModel]  # from a dataset and no y

BATCHES_FROM = 6  # classes: fewer pairs do not repay compiling the batches' loops


def solve_pairs(
    data: Dataset, kernel: Kernel, build: Builder, options: dict[str, Any]
) -> tuple[Batched, dict[int, Outcome]]:
    """The pairs that batches certify, and by number the others, which are each solved alone."""
    assert data.classes is not None
    count, solver, pair = len(data.classes), as_solver(options["solver"]), pair_at(data, 0)
    batched = Batched.none(count, data.n)
    if count == 2:
        return batched, {0: best_answer(_model(build, pair, data, kernel), **options)}
    n_jobs = 1 if isinstance(solver, Backend) else None  # CVXPY is not safe in threads
    if isinstance(solver, Native):
        n_jobs, options = solver.n_jobs, options | {"solver": replace(solver, n_jobs=None)}
    with _naming(pair, part := pair.data(data, kernel), data.n):
        model = build(part, None)
    with using_threads(n_jobs):
        if count >= BATCHES_FROM and can_batch(model, solver):
            tol = checks.fraction("tol", options["tol"], one_allowed=False)
            solve_in_batches(data, model, tol, getattr(solver, "memory", DEFAULT_MEMORY), batched)
        left = {k: pair_at(data, k) for k in np.flatnonzero(~batched.kept).tolist()}
        return batched, _each_alone(data, kernel, left, build, options)


def _each_alone(
    data: Dataset, kernel: Kernel, pairs: dict[int, Pair], build: Builder, options: dict[str, Any]
) -> dict[int, Outcome]:
    # The largest go first, so that no thread is left with one at the end.
    order = sorted(pairs, key=lambda k: -len(pairs[k].rows))
    # Each job holds only its own rows, which is all that a cluster should be sent.
    job = partial(_solve_pair, build, data.n, options)
    found = distributed_map(job, order, lambda k: (pairs[k], pairs[k].data(data, kernel)))
    # Together the pairs' models would hold X once for each class, so they are rebuilt on demand.
    outcomes = {}
    for k, (solution, complaint) in sorted(zip(order, found, strict=True)):
        model = partial(_model, build, pairs[k], data, kernel)
        outcomes[k] = Outcome(replace(solution, model=model), complaint)
    return outcomes


def joint_certificate(data: Dataset, batched: Batched, solutions: Sequence[Any]) -> Certificate:
    """One for all pairs. Of those that were batched, only the worst are read."""
    assert data.classes is not None
    figures, others, rest = Figures(*batched.figures), batched.kept.copy(), None
    if others.any():
        for badness in (figures.gap + figures.rounding, figures.gap, figures.imbalance):
            others[badness.argmax()] = False
        sums = float(figures.objective[others].sum()), float(figures.bound[others].sum())
        rest = Rest(int(others.sum()), *sums, batched.row_gaps.max(axis=0))
    parts = []
    for k in np.flatnonzero(~others).tolist():
        pair = pair_at(data, k)
        parts.append(Part(pair.name(data.classes), pair.rows, solutions[k].certificate))
    return joint(parts, data.n, rest)


def _model(build: Builder, pair: Pair, data: Dataset, kernel: Kernel) -> MarginModel:
    return build(pair.data(data, kernel), None)


def _solve_pair(
    build: Builder, n: int, options: dict[str, Any], item: tuple[Pair, Dataset]
) -> Outcome:
    pair, data = item
    with _naming(pair, data, n) as where:
        solution, complaint = best_answer(build(data, None), **options)
    return Outcome(replace(solution, model=None), complaint and where + complaint)


@contextmanager
def _naming(pair: Pair, data: Dataset, n: int) -> Iterator[str]:
    """Make an error name the pair's classes, and its rows among all n."""
    assert data.classes is not None
    where = "Classes {!r} and {!r}: ".format(*data.classes.tolist())
    try:
        yield where
    except MarginKitError as error:
        error.args = (where + str(error),)
        if isinstance(error, NotSeparableError) and error.weights is not None:
            error.weights = np.bincount(pair.rows, error.weights, n)
        raise
