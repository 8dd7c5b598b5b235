import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from threadpoolctl import threadpool_limits

import marginkit as mk
from solvers.linalg import blas, threads

ROOT = Path(__file__).parents[3]


@pytest.mark.parametrize("first_to_start", ["main", "other"])
def test_overlapping_solves_keep_blas_serial_and_leave_it_as_it_was(threaded_blas, first_to_start):
    first_in, second_in, first_out = threading.Event(), threading.Event(), threading.Event()
    seen = set()

    def solve(arrived, awaited):
        def kernel(B, A):
            if model is not None:
                arrived.set()
                assert awaited.wait(60)
                seen.update(threaded_blas())
            return B @ A.T

        model = None
        model = mk.SoftMargin([0, 1, 3, 5], [0, 0, 1, 1], kernel=kernel)
        mk.solve(model)

    def first():
        solve(first_in, second_in)
        first_out.set()

    def second():
        assert first_in.wait(60)
        solve(second_in, first_out)

    here, there = (first, second) if first_to_start == "main" else (second, first)
    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(there)
        here()
        job.result()
        assert seen == {1}
        assert threaded_blas() == {2}


def test_a_solve_does_not_keep_other_threads_from_setting_blas(threaded_blas):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(mk.solve, mk.SoftMargin([0, 1, 3, 5], [0, 0, 1, 1])).result()
        with threadpool_limits(1, "blas"):
            assert threaded_blas() == {1}


def test_a_count_that_the_user_sets_meanwhile_stays(threaded_blas):
    with threads.using_threads():
        threadpool_limits(3, "blas")
    assert threaded_blas() == {3}


def test_a_blas_that_counts_by_thread_is_limited_and_restored_in_each(monkeypatch):
    class MKL(threading.local):
        internal_api, count = "mkl", 4

        def get_num_threads(self):
            return self.count

        def set_num_threads(self, count):
            self.count = count

    library, both = MKL(), threading.Barrier(2, timeout=60)
    monkeypatch.setattr(blas, "_libraries", lambda: [library])

    def work(_):
        both.wait()
        return library.count

    def overlapping(_):
        with threads.using_threads():
            during = work(_)
        return during, library.count

    with threads.using_threads(2):
        assert threads.parallel_map(work, [0, 1]) == [1, 1]
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(overlapping, [0, 1])) == [(1, 4), (1, 4)]


def test_a_thread_that_outlives_the_main_one_can_solve():
    script = """
import threading, numpy as np, marginkit as mk

def late():
    threading.main_thread().join()
    X = np.random.default_rng(0).normal(size=(600, 4))
    print(mk.solve(mk.KLDA(X, X[:, 0] > 0, kernel="rbf"), mk.Native(n_jobs=2)).certificate.ok)

threading.Thread(target=late).start()
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True) == "True\n"
