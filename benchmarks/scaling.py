"""Low-rank kernels, and data larger than a Dask cluster's memory."""

from __future__ import annotations

import logging
import time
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
from benchmarks.data import Folder, waves
from benchmarks.harness import OURS, Case, Side

BLOCK_ROWS, COLUMNS = 125_000, 50
WORKER_MEMORY = "1GB"


def low_rank(_: Folder) -> Iterator[Case]:
    X, y = waves(550_000, 20)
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
        runs[type(solver).__name__] = Side(partial(pipeline.fit, X, y), accuracy, patience=120)
    yield Case("500,000 x 20, rank 500", runs, float, measure="accuracy")


def _block(number: int) -> Any:
    return np.random.default_rng(number).standard_normal((BLOCK_ROWS, COLUMNS))


def _labels(X: Any) -> Any:
    noise = np.random.default_rng(int(abs(X[0, 0]) * 1e9)).standard_normal(len(X))
    return (X @ np.linspace(-1, 1, COLUMNS) / 4 + noise / 2 > 0).astype(float)


def _data(blocks: int) -> tuple[Any, Any]:
    import dask
    import dask.array as da

    parts = [dask.delayed(_block)(k) for k in range(blocks)]
    X = da.concatenate([da.from_delayed(part, (BLOCK_ROWS, COLUMNS), float) for part in parts])
    return X, X.map_blocks(_labels, drop_axis=1, dtype=float)


def _on_cluster(fit: Callable[[Any, Any], Any], blocks: int, memory: str) -> Side:
    """Time a fit on two workers. The memory reported is the client's."""
    running = ExitStack()

    def start() -> None:
        from distributed import Client, LocalCluster

        options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.ERROR}
        cluster = LocalCluster(n_workers=2, threads_per_worker=1, memory_limit=memory, **options)
        running.enter_context(Client(running.enter_context(cluster)))
        fit(*_data(2))
        time.sleep(1)

    def stop(result: Any) -> Any:
        running.close()
        return result

    return Side(lambda: fit(*_data(blocks)), stop, start, most_runs=1)


def _ours(loss: str, X: Any, y: Any) -> float:
    return float(mk.solve(mk.SoftMargin(X, y, loss=loss)).certificate.gap)


def out_of_core(_: Folder) -> Iterator[Case]:
    for loss, blocks in (("logistic", 6), ("logistic", 60), ("hinge", 60)):
        size = (
            f"{blocks * BLOCK_ROWS:,} x {COLUMNS} ({blocks * BLOCK_ROWS * COLUMNS * 8e-9:.1f} GB)"
        )
        yield Case(
            f"{loss}, {size}",
            {OURS: _on_cluster(partial(_ours, loss), blocks, WORKER_MEMORY)},
            float,
        )


def _dask_ml(solver: str, tol: float, X: Any, y: Any) -> dict[str, Any]:
    from dask_ml.linear_model import LogisticRegression as Peer

    X, y = X.persist(), y.persist()
    return {"w": Peer(solver=solver, tol=tol, fit_intercept=False).fit(X, y).coef_}


def against_dask_ml(_: Folder) -> Iterator[Case]:
    """With no intercept, which dask-ml would penalise."""
    blocks = 16

    def ours(X: Any, y: Any) -> float:
        model = mk.SoftMargin(X, y, loss="logistic", intercept=False)
        return float(mk.solve(model).certificate.gap)

    def gap(answer: Any) -> float:
        X = np.vstack([_block(k) for k in range(blocks)])
        y = np.concatenate([_labels(part) for part in np.split(X, blocks)])
        return mk.check_kkt(mk.SoftMargin(X, y, loss="logistic", intercept=False), **answer).gap

    runs = {OURS: _on_cluster(ours, blocks, "4GB")}
    for solver in ("lbfgs", "newton", "admm"):
        runs[f"dask-ml, {solver}"] = _on_cluster(partial(_dask_ml, solver, 1e-4), blocks, "4GB")
    yield Case(f"logistic, {blocks * BLOCK_ROWS:,} x {COLUMNS}", runs, gap, bar=1e-6)
