"""Cross-validation over a grid of C and γ.

A fold is the whole model with weight zero on the rows held out. So all folds share one kernel
matrix, and the values on the held-out rows come with the certificate's pass over the data.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from formulations.data import checks
from formulations.errors import InputError, NotCertifiedError
from formulations.kernels.base import Kernel
from formulations.kernels.standard import RBF, Linear
from formulations.program.margin_model import MarginModel
from formulations.program.printing.display import Table, Tabular
from formulations.types import Array
from marginkit.selection.paths import follow, grid, require_c
from solvers.clock import Clock
from solvers.linalg.gram import Gram
from solvers.linalg.stored import Stored
from solvers.linalg.threads import on_cluster, spread_map, using_threads
from solvers.native.engine import DEFAULT_MEMORY
from solvers.results.solution import MarginSolution
from solvers.solve import as_solver, solve


@dataclass(frozen=True, repr=False, eq=False)
class Tuning(Tabular):
    """`scores` is a pandas frame with a line for each cell. `solution` is refitted on all rows."""

    scores: Any
    best_params: dict[str, float]
    best_score: float
    solution: MarginSolution

    def table(self) -> Table:
        names = [*self.best_params, "mean_score", "std_score"]
        best = self.scores.sort_values("mean_score", ascending=False, kind="stable")[names][:5]
        rows = [[f"{value:.4g}" for value in line] for line in best.to_numpy()]
        return Table(f"The best {len(rows)} of {len(self.scores)} cells", rows, names)


class Job(NamedTuple):
    """One fold at one γ: a path along C."""

    model: MarginModel
    gram: Gram | None
    train: Array
    test: Array


def tune(
    model: MarginModel,
    C: Any = None,
    gamma: Any = None,
    cv: Any = 5,
    scoring: Any = None,
    *,
    groups: Any = None,
    solver: Any = "auto",
    tol: float = 1e-6,
    time_limit: float | None = None,
    progress: bool | str = "auto",
) -> Tuning:
    """Cross-validate every (C, gamma), with each fit certified, and refit the best.

    `cv`, `groups` and `scoring` are as in scikit-learn: by default, stratified folds and accuracy,
    or plain folds and R². Ties go to the first cell. A cell that cannot be certified scores NaN.
    """
    from marginkit.selection.scoring import read_folds, read_scorer

    require_c(model)
    values = grid("C", model.C if C is None else C)
    gammas = [None] if gamma is None else grid("gamma", gamma).tolist()
    kernels = [model.kernel if g is None else with_gamma(model.kernel, g) for g in gammas]
    chosen, tol = as_solver(solver), checks.fraction("tol", tol, one_allowed=False)
    folds, scorer = read_folds(model, cv, groups), read_scorer(model, scoring)

    with Clock(time_limit, progress) as clock, using_threads(getattr(chosen, "n_jobs", None)):
        count = len(kernels) * len(folds) * len(np.unique(values))
        counter = None if on_cluster() else clock.counter(count, "fits")
        run = partial(_score_path, values, chosen, tol, scorer, clock.quiet(), counter)
        paths: list[Array] = []
        for batch in _sharing_kernels(model, kernels, getattr(chosen, "memory", DEFAULT_MEMORY)):
            paths += spread_map(run, [Job(*shared, *fold) for shared in batch for fold in folds])
            batch.clear()  # frees the matrices before the next are made
        scores = _table(np.reshape(paths, (len(gammas), len(folds), -1)), values, gammas)

        best = scores.loc[scores["mean_score"].idxmax()]
        params = {name: float(best[name]) for name in ("C", "gamma") if name in scores}
        refit = model.replace(C=params["C"], kernel=kernels[gammas.index(params.get("gamma"))])
        solution = solve(refit, solver, tol, clock.time_left, progress=False)
    return Tuning(scores, params, float(best["mean_score"]), solution)


def with_gamma(kernel: Any, gamma: float) -> Kernel:
    """The kernel with this γ, which must have exactly one place in it."""

    def count(part: Any) -> int:
        return hasattr(part, "gamma") + sum(count(inner) for inner in _parts(part).values())

    def changed(part: Any) -> Any:
        if hasattr(part, "gamma"):
            return replace(part, gamma=gamma)
        return replace(part, **{k: changed(v) for k, v in _parts(part).items() if count(v)})

    if count(kernel) != 1:
        raise InputError(
            f"gamma: {kernel!r} has {count(kernel)} gammas to tune. Give the model a kernel "
            'with one, such as kernel="rbf".'
        )
    tuned: Kernel = changed(kernel)
    return tuned


def _parts(kernel: Any) -> dict[str, Kernel]:
    named = (
        {f.name: getattr(kernel, f.name) for f in fields(kernel)} if is_dataclass(kernel) else {}
    )
    return {name: part for name, part in named.items() if isinstance(part, Kernel)}


def _sharing_kernels(
    model: MarginModel, kernels: list[Kernel], memory: float
) -> Iterator[list[tuple[MarginModel, Gram | None]]]:
    """The model under each kernel, with its matrix, in batches that fit the memory."""
    n, X = model.data.n, model.data.X
    shareable = not (model.has_explicit_features or model.limits or kernels[0].adapts)
    entry = 12 if 12 * n * n <= memory else 8  # bytes, with a float32 copy or without
    room = int(memory // (entry * n * n)) if shareable and not on_cluster() else 0
    distances = None
    if room > 1 and len(kernels) > 2 and isinstance(kernels[0], RBF) and X.size > 200 * n:
        distances, room = _squared_distances(X), room - 1
    for start in range(0, len(kernels), room or len(kernels)):
        batch = [model.replace(kernel=k) for k in kernels[start : start + (room or len(kernels))]]
        yield [(each, _stored(each, distances, entry > 8) if room else None) for each in batch]


def _squared_distances(X: Any) -> Array:
    """Worth keeping for long rows, where inner products are most of a kernel's cost."""
    X = X - X.mean(axis=0) if isinstance(X, np.ndarray) else X
    D = Linear().gram(X, X).lines(np.arange(X.shape[0]))
    norms = D.diagonal().copy()
    D *= -2
    D += norms
    D += norms[:, None]
    return D


def _stored(model: MarginModel, distances: Array | None, single: bool) -> Gram:
    features, kernel = model.features().implicit(), model.fitted_kernel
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
    values: Array, solver: Any, tol: float, scorer: Any, clock: Clock, counter: Any, job: Job
) -> Array:
    model = job.model
    weight = model.data.weight * np.bincount(job.train, minlength=model.data.n)
    try:
        fold = model.replace(sample_weight=weight)
    except InputError as error:
        raise InputError(f"cv: in one of the training folds, {error}") from error
    scores = {}
    for value, outcome in follow(fold, values, solver, tol, clock, job.gram):
        failed = isinstance(outcome, NotCertifiedError)
        if isinstance(outcome, NotCertifiedError) and outcome.reason == "limit":
            raise outcome
        scores[value] = np.nan if failed else scorer(outcome, job.test)
        if counter:
            counter()
    return np.array([scores[value] for value in values])


def _table(scores: Array, values: Array, gammas: list[Any]) -> Any:
    """One line for each cell, with C changing slowest, as in scikit-learn's grids."""
    import pandas as pd

    by_cell = scores.transpose(2, 0, 1).reshape(-1, scores.shape[1])
    columns: dict[str, Any] = {"C": np.repeat(values, len(gammas))}
    if gammas != [None]:
        columns["gamma"] = np.tile(gammas, len(values))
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
