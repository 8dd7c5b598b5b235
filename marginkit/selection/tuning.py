"""Cross-validation over a grid of parameters.

A fold is the whole model with weight zero on the rows held out. So all folds share one kernel
matrix, and the values on the held-out rows come with the certificate's pass over the data.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice, product
from typing import Any, NamedTuple

import numpy as np

from formulations.data import checks
from formulations.errors import InputError, NotCertifiedError
from formulations.kernels.standard import RBF, Linear
from formulations.program.margin_model import MarginModel
from formulations.program.printing.display import Table, Tabular
from formulations.types import Array
from marginkit.selection.parameters import CHECKS, OF_KERNEL, Cell, Tunable, at, read_grid
from marginkit.selection.paths import follow
from solvers.batch.solve import can_batch, solve_in_turn
from solvers.clock import Clock
from solvers.discriminant.solution import DiscriminantSolution
from solvers.family.adapters import adapt
from solvers.linalg.embedding import features_of
from solvers.linalg.gram import Gram
from solvers.linalg.kernels import gram_of
from solvers.linalg.stored import Stored
from solvers.linalg.threads import distributed_map, on_cluster, thread_count, using_threads
from solvers.native.engine import DEFAULT_MEMORY
from solvers.results.solution import MarginSolution
from solvers.solve import as_solver, solve


@dataclass(frozen=True, repr=False, eq=False)
class Tuning(Tabular):
    """`scores` is a pandas frame with a line for each cell. `solution` is refitted on all rows."""

    scores: Any
    best_params: dict[str, float]
    best_score: float
    solution: MarginSolution | DiscriminantSolution

    def table(self) -> Table:
        names = [*self.best_params, "mean_score", "std_score"]
        best = self.scores.sort_values("mean_score", ascending=False, kind="stable")[names][:5]
        rows = [[f"{value:.4g}" for value in line] for line in best.to_numpy()]
        return Table(f"The best {len(rows)} of {len(self.scores)} cells", rows, names)


class Job(NamedTuple):
    """One fold under one kernel: a path through the model's own parameters."""

    model: Tunable
    gram: Gram | None
    train: Array
    test: Array


def tune(
    model: Tunable,
    C: Any = None,
    gamma: Any = None,
    cv: Any = 5,
    scoring: Any = None,
    *,
    nu: Any = None,
    epsilon: Any = None,
    ridge: Any = None,
    degree: Any = None,
    groups: Any = None,
    solver: Any = "auto",
    tol: float = 1e-6,
    time_limit: float | None = None,
    progress: bool | str = "auto",
) -> Tuning:
    """Cross-validate every combination of the values, with each fit certified, and refit the best.

    `cv`, `groups` and `scoring` are as in scikit-learn: by default, stratified folds and accuracy,
    or plain folds and R². Ties go to the first cell. A cell that cannot be certified scores NaN.
    """
    from marginkit.selection.scoring import read_folds, read_scorer

    if C is None and isinstance(model, MarginModel):
        C = model.parameters.get("C")
    grid = read_grid(model, C=C, gamma=gamma, nu=nu, epsilon=epsilon, ridge=ridge, degree=degree)
    if not grid:
        raise InputError(f"There is nothing to tune. Give values for any of {', '.join(CHECKS)}.")
    distinct = {name: np.unique(values) for name, values in grid.items()}
    own = _cells({name: v for name, v in distinct.items() if name not in OF_KERNEL})
    kernels = _cells({name: v for name, v in distinct.items() if name in OF_KERNEL})
    chosen, tol = as_solver(solver), checks.fraction("tol", tol, one_allowed=False)
    folds, scorer = read_folds(model, cv, groups), read_scorer(model, scoring)

    with Clock(time_limit, progress) as clock, using_threads(getattr(chosen, "n_jobs", None)):
        count = len(kernels) * len(folds) * len(own)
        counter = (lambda: None) if on_cluster() else clock.counter(count, "fits")
        run = partial(_score_path, own, chosen, tol, scorer, clock.quiet(), counter)
        paths: list[Array] = []
        for batch in _sharing_kernels(model, kernels, chosen):
            paths += distributed_map(
                run, [Job(*shared, *fold) for shared in batch for fold in folds]
            )
            batch.clear()  # frees the matrices before the next are made
        by_cell = np.reshape(paths, (len(kernels), len(folds), -1)).swapaxes(1, 2)
        solved = [{**kernel, **cell} for kernel in kernels for cell in own]
        scores = _table(_cells(grid), solved, by_cell.reshape(len(solved), -1))

        best = scores["mean_score"].idxmax()
        params = {name: scores[name][best].item() for name in grid}
        solution = solve(at(model, params), solver, tol, clock.time_left, progress=False)
    return Tuning(scores, params, float(scores["mean_score"][best]), solution)


def _cells(grid: dict[str, Array]) -> list[Cell]:
    """Every combination, with the first parameter changing slowest, as in scikit-learn's grids."""
    combinations = product(*(values.tolist() for values in grid.values()))
    return [dict(zip(grid, values, strict=True)) for values in combinations]


def _sharing_kernels(
    model: Tunable, kernels: list[Cell], solver: Any
) -> Iterator[list[tuple[Tunable, Gram | None]]]:
    """The model under each kernel, with its matrix, in batches that fit the memory."""
    n, X, first = model.data.n, model.data.X, at(model, kernels[0])
    shareable = isinstance(model, MarginModel) and not (
        model.has_explicit_features or model.limits or first.kernel.adapts
    )
    memory = getattr(solver, "memory", DEFAULT_MEMORY)
    # An entry's bytes, with a float32 copy or without. A batch never reads the copy.
    entry = 12 if 12 * n * n <= memory and not can_batch(model, solver) else 8
    room = int(memory // (entry * n * n)) if shareable and not on_cluster() else 0
    distances = None
    if room > 1 and len(kernels) > 2 and isinstance(first.kernel, RBF) and X.size > 200 * n:
        distances, room = _squared_distances(X), room - 1
    room = min(room, thread_count())  # more would keep no more threads busy
    models = chain([first], (at(model, kernel) for kernel in kernels[1:]))
    while batch := list(islice(models, room or None)):
        yield [(each, _stored(each, distances, entry > 8) if room else None) for each in batch]


def _squared_distances(X: Any) -> Array:
    """Worth keeping for long rows, where inner products are most of a kernel's cost."""
    X = X - X.mean(axis=0) if isinstance(X, np.ndarray) else X
    D = gram_of(Linear(), X, X).lines(np.arange(X.shape[0]))
    norms = D.diagonal().copy()
    D *= -2
    D += norms
    D += norms[:, None]
    return D


def _stored(model: MarginModel, distances: Array | None, single: bool) -> Gram:
    features, kernel = features_of(model).implicit(), model.fitted_kernel
    gram = features.gram
    if isinstance(gram, Stored):
        return gram
    if distances is not None and isinstance(kernel, RBF) and gram.amplification > 1:
        K = np.multiply(distances, -float(kernel.gamma))
        np.exp(K, out=K)
    else:
        K = features.kernel_matrix()
    stored = Stored.given(K, amplification=gram.amplification)
    return stored.with_single() if single else stored


def _score_path(
    cells: list[Cell], solver: Any, tol: float, scorer: Any, clock: Clock, counter: Any, job: Job
) -> Array:
    model = job.model
    weight = model.data.weight * np.bincount(job.train, minlength=model.data.n)
    model, scores = _fold(model, weight, cells), np.full(len(cells), np.nan)
    left = np.arange(len(cells))
    if isinstance(job.gram, Stored) and can_batch(model, solver):
        models = [at(model, cell) for cell in cells]
        answers = solve_in_turn([adapt(each).problem for each in models], job.gram, tol, clock)
        for k in np.flatnonzero(answers.kept).tolist():
            solution = partial(answers.solution, k, models[k], tol)
            scores[k] = scorer(answers.verdicts.u[:, k], solution, job.test)
            counter()
        left = left[~answers.kept]
    outcomes = follow(model, [cells[k] for k in left], solver, tol, clock, job.gram)
    for k, (_, outcome) in zip(left.tolist(), outcomes, strict=True):
        failed = isinstance(outcome, NotCertifiedError)
        if failed and outcome.reason == "limit":
            raise outcome
        if not failed:
            scores[k] = scorer(outcome.f, outcome, job.test)
        counter()
    return scores


def _fold(model: Tunable, weight: Array, cells: list[Cell]) -> Tunable:
    """The model on its training rows. A fold's classes may allow a smaller ν than the whole's."""
    if "nu" in cells[0]:
        model = at(model, {"nu": max(cell["nu"] for cell in cells)})
    try:
        return model.replace(sample_weight=weight)
    except InputError as error:
        raise InputError(f"cv: in one of the training folds, {error}") from error


def _table(cells: list[Cell], solved: list[Cell], scores: Array) -> Any:
    """One line for each of the user's cells, from the `scores` of the distinct ones."""
    import pandas as pd

    line_of = {frozenset(cell.items()): line for line, cell in enumerate(solved)}
    by_cell = scores[[line_of[frozenset(cell.items())] for cell in cells]]
    columns: dict[str, Any] = {name: [cell[name] for cell in cells] for name in cells[0]}
    columns |= {"mean_score": by_cell.mean(axis=1), "std_score": by_cell.std(axis=1)}
    columns |= {f"fold_{k}": fold for k, fold in enumerate(by_cell.T)}
    missing = int(np.isnan(columns["mean_score"]).sum())
    message = (
        f"{missing} of {len(by_cell)} cells have no score: a fit was not certified, or the "
        "scorer gave NaN. Standardise X, or lower C."
    )
    if missing == len(by_cell):
        raise NotCertifiedError(message)
    if missing:
        warnings.warn(message, stacklevel=3)
    return pd.DataFrame(columns)
