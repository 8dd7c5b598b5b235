import _thread
import threading
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import marginkit as mk
from solvers.perceptron import rule

T = [[3, 3], [4, 3], [1, 1]], [1, 1, -1]
XOR = [[0, 0], [1, 1], [0, 1], [1, 0]], ["same", "same", "differ", "differ"]
FORMS = ("primal", "dual")
seeds, orders = st.integers(0, 10_000), st.sampled_from(["first", "cyclic", "random"])


def separable(seed, n=25, d=3):
    random = np.random.default_rng(seed)
    X, y = random.normal(size=(n, d)), np.arange(n) % 2 * 2 - 1
    X[:, 0] = y * (np.abs(X[:, 0]) + 0.1) + random.normal()
    return X, y


def overlapping(seed, n=40):
    """Tenths, which float64 cannot hold, on a grid so coarse that f is often exactly 0."""
    return np.random.default_rng(seed).integers(-3, 4, (n, 2)) / 10, np.arange(n) % 2 * 2 - 1


@pytest.mark.parametrize("store", [np.array, sp.csr_array])
@pytest.mark.parametrize("form", FORMS)
def test_textbook_run(form, store):
    run = mk.train_perceptron(store(T[0]), T[1], form)
    assert run.converged
    assert run.updates.tolist() == [0, 2, 2, 2, 0, 2, 2]
    assert (run.w.tolist(), run.b, run.counts.tolist()) == ([1, 1], -3, [2, 0, 5])
    assert run.predict(T[0]).tolist() == T[1]
    ws, bs = run.path()
    assert ws[:, 0].tolist() == [0, 3, 2, 1, 0, 3, 2, 1]
    assert bs.tolist() == [0, 1, 0, -1, -2, -1, -2, -3]
    assert (run.at(2).w.tolist(), run.at(2).b, run.at(2).converged) == ([2, 2], 0, False)


@given(seeds, orders)
def test_all_forms_make_the_same_updates(seed, order):
    X, y = overlapping(seed)
    options = {"order": order, "seed": seed, "rate": 0.3, "max_updates": 2_000}
    expected = mk.train_perceptron(X, y, "primal", **options).updates
    for data, form in ((X, "dual"), (sp.csr_array(X), "primal"), (sp.csr_array(X), "dual")):
        assert_array_equal(mk.train_perceptron(data, y, form, **options).updates, expected)
    given_K = mk.train_perceptron(X @ X.T, y, kernel="precomputed", **options)
    assert_array_equal(given_K.updates, expected)


@pytest.mark.parametrize("seed", range(3))
def test_updates_are_those_of_exact_arithmetic(seed):
    X, y = overlapping(seed, n=12)
    rows = np.array([[Fraction(round(10 * x), 10) for x in row] + [1] for row in X]) * y[:, None]
    w, expected, i = rows[0] * 0, [], 0
    while len(expected) < 300:
        if rows[i] @ w <= 0:
            w = w + rows[i]
            expected.append(i)
        i = (i + 1) % len(y)
    assert mk.train_perceptron(X, y, order="cyclic", max_updates=300).updates.tolist() == expected


@given(seeds, orders, st.sampled_from(["linear", "rbf"]))
def test_updates_keep_to_novikoffs_bound(seed, order, kernel):
    X, y = separable(seed)
    run = mk.train_perceptron(X, y, order=order, seed=seed, kernel=kernel, rate=0.7)
    assert run.converged
    assert mk.margins(run).functional_margin > 0
    assert len(run.updates) <= mk.novikoff_bound(X, y, kernel=kernel).bound


@pytest.mark.parametrize(
    ("X", "kernel"),
    [
        (T[0], "linear"),
        (sp.csr_array(T[0]), "linear"),
        (np.inner(T[0], T[0]), "precomputed"),
        (T[0], lambda A, B: A @ B.T),
    ],
)
def test_novikoffs_bound(X, kernel):
    found = mk.novikoff_bound(X, T[1], kernel=kernel)
    assert_allclose([found.radius, found.margin, found.bound], [26**0.5, 2**0.5 / 3, 117])


def test_a_run_can_meet_the_bound():
    data = [-1, 1], [0, 1]
    assert len(mk.train_perceptron(*data).updates) == 2 <= mk.novikoff_bound(*data).bound < 2.001


def test_overlapping_classes_have_no_bound():
    with pytest.raises(mk.NotSeparableError):
        mk.novikoff_bound(*XOR)


@pytest.mark.parametrize("kernel", ["linear", mk.RBF(0.01)])
def test_overlap_ends_and_gives_the_best_iterate(kernel):
    X, y = separable(0, n=60)
    y[:6] *= -1
    run = mk.train_perceptron(X, y, order="cyclic", kernel=kernel, max_updates=5_000)
    assert (run.converged, len(run.updates)) == (False, 5_000)
    assert "NOT converge" in repr(run)
    for step in (0, 1, 2048, 2049, 5_000):
        assert run.errors[step] == (run.at(step).predict(X) != y).sum()
    assert (run.best.predict(X) != y).sum() == run.errors.min() < run.errors.mean()


def test_the_last_allowed_update_can_converge():
    assert mk.train_perceptron(*T, max_updates=7).converged
    assert not mk.train_perceptron(*T, max_updates=6).converged


def test_a_kernel_learns_xor_in_either_form():
    runs = [mk.train_perceptron(*XOR, form, kernel=mk.Polynomial(2, 1.0, 1)) for form in FORMS]
    assert_array_equal(runs[0].updates, runs[1].updates)
    assert runs[0].predict(XOR[0]).tolist() == runs[1].predict(XOR[0]).tolist() == XOR[1]
    assert runs[1].w is None
    assert_allclose(runs[1].path()[0][-1], runs[1].alpha * [1, 1, -1, -1])


@pytest.mark.parametrize("form", FORMS)
def test_a_run_can_be_continued_from_its_start(form):
    half = mk.train_perceptron(*T, form, rate=0.5, max_updates=3)
    rest = mk.train_perceptron(*T, form, rate=0.5, start=(half.w, half.b))
    assert rest.updates.tolist() == [2, 0, 2, 2]
    assert (rest.w.tolist(), rest.b) == ([0.5, 0.5], -1.5)


def test_tiny_features_are_not_taken_for_rounding():
    assert mk.train_perceptron([-1e-12, 1e-12], [0, 1]).converged


def test_the_seed_sets_the_order():
    data = overlapping(0)
    runs = [mk.train_perceptron(*data, order="random", seed=s, max_updates=50) for s in (1, 1, 2)]
    assert runs[0].updates.tolist() == runs[1].updates.tolist() != runs[2].updates.tolist()


def test_small_buffers_change_nothing(monkeypatch):
    options = {"form": "dual", "order": "random", "max_updates": 500}
    expected = mk.train_perceptron(*overlapping(0), **options).updates
    monkeypatch.setattr(rule, "CACHE_BYTES", 1_000)
    monkeypatch.setattr(rule, "UPDATES_PER_CALL", 7)
    assert_array_equal(mk.train_perceptron(*overlapping(0), **options).updates, expected)


def test_ctrl_c_ends_an_endless_run():
    mk.train_perceptron(*T)
    X, y = np.random.default_rng(0).normal(size=(1_000, 50)), np.arange(1_000) % 2
    timer = threading.Timer(0.2, _thread.interrupt_main)
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        mk.train_perceptron(X, y, max_updates=10**12)


def test_textbook_loss():
    assert mk.perceptron_loss(*T, [0, 0], 0) == 0
    assert mk.perceptron_loss(*T, [1, 0], -5) == 3
    assert mk.perceptron_loss(*T, [3, 3], 1) == 7


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"form": "both"}, "form"),
        ({"form": "primal", "kernel": "rbf"}, 'Use form="dual"'),
        ({"order": "last"}, "order"),
        ({"rate": 0}, "rate"),
        ({"start": [1, 2, 3]}, "pair"),
        ({"start": ([1], 0)}, "there are 2 features"),
        ({"max_updates": -1}, "max_updates"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(mk.InputError, match=message):
        mk.train_perceptron(*T, **options)


def test_a_path_too_big_to_hold_is_refused():
    run = mk.train_perceptron(sp.csr_array((2, 10_000)), [0, 1], max_updates=10_000)
    with pytest.raises(mk.InputError, match=r"run\.at"):
        run.path()


def test_an_earlier_iterate_does_not_blame_the_classes():
    assert "overlap" not in repr(mk.train_perceptron(*T).at(3))
    assert "overlap" in repr(mk.train_perceptron(*XOR, max_updates=9).at(9))
