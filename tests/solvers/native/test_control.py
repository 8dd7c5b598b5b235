"""Limits, interruption, progress, threads and processes."""

import _thread
import multiprocessing
import operator
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import numba
import numpy as np
import pytest
from numba.core.compiler_lock import global_compiler_lock
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info

import marginkit as mk
from solvers import clock
from solvers.linalg import threads


def problem(n=2500, **options):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 6))
    return mk.SoftMargin(X, X[:, 0] * X[:, 1] + rng.normal(size=n) / 3 > 0, 10, **options)


def beta_of(model, n_jobs=2):
    return mk.solve(model, mk.Native(n_jobs=n_jobs)).beta


KINDS = [{"kernel": "rbf"}, {"kernel": "rbf", "loss": "logistic"}, {"n": 150_000}]


@pytest.mark.parametrize("options", KINDS)
@pytest.mark.usefixtures("threaded_blas")
def test_the_answer_does_not_depend_on_the_threads(options):
    model = problem(**options)
    assert_array_equal(beta_of(model, 1), beta_of(model, 2))


@pytest.mark.parametrize("options", KINDS)
@pytest.mark.parametrize("limit", [{"time_limit": 1e-9}, {"solver": mk.Native(max_iter=1)}])
def test_a_limit_raises_with_the_best_answer(options, limit):
    with pytest.raises(mk.NotCertifiedError, match="ran out") as raised:
        mk.solve(problem(**options), **limit)
    best = raised.value.solution
    assert raised.value.reason == "limit"
    assert not best.certificate.ok
    assert "NOT certified" in repr(best)


@pytest.mark.usefixtures("threaded_blas")
def test_concurrent_solves_agree_and_leave_blas_as_it_was():
    model = problem(kernel="rbf")
    expected, before = beta_of(model), threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        for beta in pool.map(beta_of, [model] * 4):
            assert_array_equal(beta, expected)
    assert threadpool_info() == before


@pytest.mark.filterwarnings("ignore:This process.*is multi-threaded")
def test_a_forked_child_can_solve():
    model = problem(kernel="rbf")
    expected = beta_of(model)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        child = pool.apply_async(mk.solve, (model, mk.Native(n_jobs=2)))
        assert_array_equal(child.get(timeout=120).beta, expected)


def test_joblib_processes():
    model = problem(kernel="rbf")
    (solution,) = joblib.Parallel(n_jobs=2)([joblib.delayed(mk.solve)(model)])
    assert_array_equal(solution.beta, beta_of(model))


def test_ctrl_c_ends_a_fit_and_the_next_one_works():
    calls = []

    def kernel(A, B):
        calls.append(len(A))
        if armed and len(calls) == 3:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return np.tanh(A) @ np.tanh(B).T

    armed = False
    model = problem(1200, kernel=kernel)
    armed, calls[:] = True, []
    with pytest.raises(KeyboardInterrupt):
        mk.solve(model, mk.Native(n_jobs=2))
    assert mk.solve(model).certificate.ok


def test_ctrl_c_during_a_compiled_call_stays_a_keyboard_interrupt():
    @numba.njit
    def arrays():
        return np.zeros(2), np.zeros(2)

    arrays()
    calls = map(operator.call, [_thread.interrupt_main, arrays])  # no bytecode runs between them
    with pytest.raises(KeyboardInterrupt), threads.using_threads():
        list(calls)


def test_ctrl_c_does_not_leave_a_helper_waiting_for_the_compiler():
    caller, taken, compiled = threading.current_thread(), threading.Event(), threading.Event()
    both = threading.Barrier(2, timeout=30)

    def work(_):
        both.wait()
        if threading.current_thread() is caller:
            global_compiler_lock.acquire()
            taken.set()
            raise KeyboardInterrupt
        taken.wait(30)
        with global_compiler_lock:
            compiled.set()

    with threads.using_threads(2), pytest.raises(KeyboardInterrupt):
        threads.parallel_map(work, [0, 1])
    assert compiled.wait(30)


def test_a_failure_in_one_thread_stops_the_others():
    def work(item):
        if item == 0:
            raise ZeroDivisionError
        while True:
            threads.stop_if_abandoned()

    with threads.using_threads(2), pytest.raises(ZeroDivisionError):
        threads.parallel_map(work, [1, 0])


def test_the_bar_shows_the_gap_and_only_when_wanted(monkeypatch, capsys):
    model = problem(kernel="rbf")
    mk.solve(model)
    capsys.readouterr()
    monkeypatch.setattr(clock, "QUIET_SECONDS", 0)
    mk.solve(model, progress=False)
    assert capsys.readouterr().err == ""
    mk.solve(model, progress=True)
    assert "gap" in capsys.readouterr().err


@pytest.mark.parametrize("options", [{"n_jobs": 0}, {"memory": 2}, {"max_iter": 0}])
def test_bad_options(options):
    with pytest.raises(mk.InputError, match=next(iter(options))):
        mk.Native(**options)
