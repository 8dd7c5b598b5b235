"""Dask arrays, on a real cluster of two worker processes."""

import logging
import multiprocessing
import os

import dask
import dask.array as da
import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

import marginkit as mk
from marginkit import estimators
from solvers.clock import Clock

rng = np.random.default_rng(0)
X = rng.normal(size=(3000, 5)) + np.array([0, 0, 0, 0, 50])
target = X[:, 0] - X[:, 1] + rng.normal(size=3000)
labels = np.where(target > 0, "up", "down")
weight = np.r_[np.zeros(7), rng.integers(0, 3, 2993)]
UNEVEN = (7, 0, 2000, 993, 0)

MODELS = {
    "hinge": lambda X: mk.SoftMargin(X, labels, sample_weight=weight),
    "logistic": lambda X: mk.SoftMargin(X, labels, loss="logistic"),
    "exponential": lambda X: mk.SoftMargin(X, labels, loss="exponential", intercept=False),
    "svr": lambda X: mk.EpsilonSVR(X, target),
    "low rank": lambda X: mk.SoftMargin(X, labels, loss="logistic", kernel=mk.LowRank("rbf", 20)),
}


def chunked(array=X):
    return da.from_array(array, chunks=(UNEVEN, (2, 3)))


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.CRITICAL}
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "3s"}),  # to a killed worker
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def cluster(client):
    with client.as_current(), dask.config.set(scheduler=client):
        yield client


def on_cluster(test):
    """Keeps the cluster's tests in one process, so that it starts once."""
    return pytest.mark.xdist_group("cluster")(pytest.mark.usefixtures("cluster")(test))


@on_cluster
@pytest.mark.parametrize("name", MODELS)
def test_the_answer_equals_the_one_in_memory(name):
    there, here = mk.solve(MODELS[name](chunked()), tol=1e-10), mk.solve(MODELS[name](X), tol=1e-10)
    assert there.objective == pytest.approx(here.objective, rel=2e-10)
    assert_allclose(there.w, here.w, atol=1e-4)
    assert isinstance(there.alpha, da.Array)
    assert_allclose(there.f.compute(), here.f, atol=1e-3)


@on_cluster
def test_tuning_and_multiclass_fits_go_through_joblib(client):
    def on_workers():
        return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

    model, classes = (
        mk.SoftMargin(X[:300], labels[:300], kernel="rbf"),
        np.digitize(target, [-1, 1]),
    )
    jobs = (
        lambda: mk.tune(model, [0.1, 1], [0.1, 1], cv=2).scores,
        lambda: estimators.SVC().fit(X[:300], classes[:300]).decision_function(X[:20]),
    )
    for job in jobs:
        expected, before = job(), on_workers()
        with joblib.parallel_config(backend="dask", client=client):
            assert_allclose(job(), expected, atol=1e-6)
        assert on_workers() > before


@on_cluster
def test_a_worker_killed_in_mid_solve(client, monkeypatch):
    workers, show_gap = set(client.run(os.getpid).values()), Clock.show_gap
    victims = [next(child for child in multiprocessing.active_children() if child.pid in workers)]

    def kill_after_a_round(self, gap, tol):
        if victims:
            victims.pop().kill()
        show_gap(self, gap, tol)

    monkeypatch.setattr(Clock, "show_gap", kill_after_a_round)
    solution = mk.solve(MODELS["hinge"](chunked()))
    assert not victims
    assert mk.check_kkt(MODELS["hinge"](X), w=solution.w, b=solution.b).ok


def test_a_solution_on_dask_arrays_does_all_that_others_do(tmp_path):
    model, here = MODELS["hinge"](chunked()), mk.solve(MODELS["hinge"](X))
    solution = mk.solve(model)
    assert mk.check_kkt(solution).ok
    assert mk.check_representer(solution).ok
    assert mk.compare(solution, here).ok
    assert not mk.check_kkt(model, w=solution.w, b=solution.b + 0.1).ok
    assert_array_equal(solution.predict(chunked()).compute(), solution.predict(X))
    assert_array_equal(solution.support.compute(), np.flatnonzero(solution.to_frame()["alpha"]))
    solution.save(tmp_path / "model")
    assert_array_equal(mk.load(tmp_path / "model").predict(X), solution.predict(X))
    assert mk.path(model, [2, 1])[1].objective == pytest.approx(here.objective, rel=2e-6)


def test_a_bad_value_is_named_by_its_row_in_the_whole_array():
    damaged = X.copy()
    damaged[2500, 3] = np.nan
    with pytest.raises(mk.InputError, match="X: row 2500, column 3 is NaN"):
        mk.SoftMargin(chunked(damaged), labels)
    with pytest.raises(mk.InputError, match="y has 10 values but X has 3000 rows"):
        mk.SoftMargin(chunked(), labels[:10])


@pytest.mark.parametrize(
    "attempt",
    [
        lambda: mk.SoftMargin(chunked(), labels, kernel="rbf"),
        lambda: mk.SoftMargin(chunked(), labels, penalty="l1"),
        lambda: mk.SoftMargin(chunked(), labels).primal(),
        lambda: mk.solve(mk.SoftMargin(chunked(), labels), "osqp"),
        lambda: mk.tune(mk.SoftMargin(chunked(), labels), [1]),
        lambda: mk.HardMargin(chunked(), labels),
        lambda: mk.NuRegression(chunked(), target),
        lambda: mk.KLDA(chunked(), labels),
        lambda: mk.ZeroOneMargin(chunked(), labels),
        lambda: mk.train_perceptron(chunked(), labels),
    ],
)
def test_what_needs_the_rows_in_memory_says_so(attempt):
    with pytest.raises(mk.InputError, match=r"Dask|in memory"):
        attempt()
