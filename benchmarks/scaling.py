"""Many rows, low-rank kernels, and data larger than a Dask cluster's memory."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression, RidgeClassifier, SGDClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import marginkit as mk
from benchmarks import sides
from benchmarks.data import Source, planes, waves
from benchmarks.harness import EQUAL_GAP, OURS, Case, Side, first_within

BLOCK_ROWS, COLUMNS = 125_000, 50
WORKER_MEMORY = "1GB"


def growth(_: Source) -> Iterator[Case]:
    for n in (6_000, 60_000):
        build = partial(mk.SoftMargin, *waves(n, 20, 1), kernel=mk.RBF(0.05))
        yield Case(f"RBF hinge, {n:,} x 20", {OURS: sides.ours(build)})
    for n in (100_000, 1_000_000):
        build = partial(mk.SoftMargin, *planes(n, 50, 1))
        yield Case(f"linear hinge, {n:,} x 50", {OURS: sides.ours(build)})


def low_rank(_: Source) -> Iterator[Case]:
    X, y = waves(550_000, 20, 1)
    (X, X_test), (y, y_test) = np.split(X, [500_000]), np.split(y, [500_000])

    def accuracy(fitted: Any) -> float:
        return float(np.mean(fitted.predict(X_test) == y_test))

    kernel = mk.LowRank(mk.RBF(0.05), rank=500)
    runs = {OURS: Side(lambda: mk.solve(mk.SoftMargin(X, y, kernel=kernel)), accuracy)}
    for solver in (
        LinearSVC(dual=False),
        LogisticRegression(C=10, solver="newton-cholesky"),
        RidgeClassifier(),
        SGDClassifier(alpha=1 / len(y), random_state=0),
    ):
        pipeline = make_pipeline(Nystroem(gamma=0.05, n_components=500, random_state=0), solver)
        runs[type(solver).__name__] = Side(partial(pipeline.fit, X, y), accuracy, cap=120)
    yield Case("500,000 x 20, rank 500", runs, quality="{:.4f}")


def _block(number: int, rows: int = BLOCK_ROWS) -> Any:
    return np.random.default_rng(number).standard_normal((rows, COLUMNS))


def _labels(X: Any) -> Any:
    noise = np.random.default_rng(int(abs(X[0, 0]) * 1e9)).standard_normal(len(X))
    return (X @ np.linspace(-1, 1, COLUMNS) / 4 + noise / 2 > 0).astype(float)


def _data(blocks: int, rows: int = BLOCK_ROWS) -> tuple[Any, Any]:
    import dask
    import dask.array as da

    parts = [dask.delayed(_block)(k, rows) for k in range(blocks)]
    X = da.concatenate([da.from_delayed(part, (rows, COLUMNS), float) for part in parts])
    return X, X.map_blocks(_labels, drop_axis=1, dtype=float)


def _on_cluster(
    fit: Callable[[Any, Any], Any], shape: tuple[int, int], memory: str, loaded: bool
) -> Side:
    """Time a fit on two workers, of data `loaded` beforehand or not.

    `shape` is the blocks, and the rows in each. The memory is the client's and the scheduler's.
    """
    running, data = ExitStack(), list[Any]()

    def start() -> None:
        from distributed import Client, LocalCluster, wait

        options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.ERROR}
        cluster = LocalCluster(n_workers=2, threads_per_worker=1, memory_limit=memory, **options)
        client = running.enter_context(Client(running.enter_context(cluster)))
        fit(*_data(2))
        data[:] = _data(*shape)
        if loaded:
            data[:] = client.persist(data)
            wait(data)

    def stop(result: Any) -> Any:
        running.close()
        return result

    return Side(lambda: fit(*data), stop, start, enough=0)


def _ours(X: Any, y: Any, **settings: Any) -> float:
    return float(mk.solve(mk.SoftMargin(X, y, **settings)).certificate.gap)


def out_of_core(_: Source) -> Iterator[Case]:
    blocks = 50
    for loss, rows in (("logistic", 625_000), ("logistic", 6_250_000), ("hinge", 6_250_000)):
        shape = blocks, rows // blocks
        side = _on_cluster(partial(_ours, loss=loss), shape, WORKER_MEMORY, loaded=False)
        name = f"{loss}, {rows:,} x {COLUMNS} ({rows * COLUMNS * 8e-9:.2f} GB)"
        yield Case(name, {OURS: side})


def _dask_ml(solver: str, tol: float, X: Any, y: Any) -> dict[str, Any]:
    from dask_ml.linear_model import LogisticRegression as Peer

    return {"w": Peer(solver=solver, tol=tol, fit_intercept=False).fit(X, y).coef_}


def against_dask_ml(_: Source) -> Iterator[Case]:
    """With no intercept, which dask-ml would penalise. Its ADMM takes minutes, and is left out."""
    blocks, settings = 16, {"loss": "logistic", "intercept": False}

    def gap(answer: Any) -> float:
        X = np.vstack([_block(k) for k in range(blocks)])
        y = np.concatenate([_labels(part) for part in np.split(X, blocks)])
        return mk.check_kkt(mk.SoftMargin(X, y, **settings), **answer).gap

    def side(fit: Callable[..., Any], *arguments: Any) -> Side:
        return _on_cluster(partial(fit, *arguments), (blocks, BLOCK_ROWS), "4GB", loaded=True)

    runs = {OURS: side(partial(_ours, **settings))}
    for solver in ("lbfgs", "newton"):
        tolerances = (1e4, 1e3, 1e2, 10, 1, 0.1) if solver == "lbfgs" else (1, 0.1, 0.01, 1e-3)
        runs[f"dask-ml, {solver}"] = first_within(
            (side(_dask_ml, solver, t) for t in tolerances), gap
        )
    yield Case(f"logistic, {blocks * BLOCK_ROWS:,} x {COLUMNS}", runs, gap, bar=EQUAL_GAP)
