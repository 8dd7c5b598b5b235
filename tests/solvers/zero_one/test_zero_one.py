import itertools
import sys

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import marginkit as mk

pytest.importorskip("pyscipopt")

OUTLIER = [0, 1, 3, 5, -4], [-1, -1, 1, 1, 1]


def noisy(seed, n=7):
    y = np.arange(n) % 2 * 2 - 1
    return np.random.default_rng(seed).normal(size=(n, 2)) + y[:, None] / 2, y


def by_enumeration(X, y, C, kernel, weight):
    """The best over all choices of rows to keep, cheapest first, until no choice can win."""
    best = np.inf
    choices = map(np.array, itertools.product([0, 1], repeat=len(y)))
    for kept in sorted(choices, key=lambda kept: -weight @ kept):
        if (cost := C * weight @ (1 - kept)) >= best:
            break
        try:
            if len(set(y[kept > 0])) == 2:
                cost += mk.solve(mk.HardMargin(X, y, kernel=kernel, sample_weight=kept)).objective
        except mk.NotSeparableError:
            continue
        best = min(best, cost)
    return best


@pytest.mark.parametrize("store", [np.array, sp.csr_array])
def test_an_outlier_is_given_up(store):
    solution = mk.solve(mk.ZeroOneMargin(store(np.c_[OUTLIER[0]]), OUTLIER[1], C=2))
    assert_allclose([*solution.w, solution.b, solution.objective], [1, -2, 2.5])
    assert solution.violations.tolist() == [4]
    assert "branch-and-bound" in solution.certificate.basis
    assert mk.check_representer(solution)


@settings(max_examples=15)
@given(
    st.integers(0, 10_000),
    st.sampled_from([0.3, 3, 100]),
    st.sampled_from([mk.Linear(), mk.RBF(0.5)]),
    st.sampled_from([1, 30]),
)
def test_against_enumeration(seed, C, kernel, scale):
    (X, y), weight = noisy(seed), np.random.default_rng(seed).integers(1, 3, 7)
    X = X * scale + 10
    solution = mk.solve(mk.ZeroOneMargin(X, y, C, kernel=kernel, sample_weight=weight))
    assert solution.objective == pytest.approx(by_enumeration(X, y, C, kernel, weight), rel=2e-6)
    paid = y * solution.decision_function(X) < 1  # with no tolerance
    assert np.flatnonzero(paid).tolist() == solution.violations.tolist()
    assert solution.objective == pytest.approx(solution.w_norm**2 / 2 + C * weight @ paid)
    assert (solution.margins >= 1 - solution.model.big_m(solution.objective) - 1e-9).all()


@pytest.mark.parametrize("scale", [1e3, 1e5])
def test_a_large_m_lets_no_row_through(scale):
    X, y = noisy(3, n=8)
    expected = by_enumeration(X * scale, y, 1, "linear", np.ones(8))
    assert expected > 1
    assert mk.solve(mk.ZeroOneMargin(X * scale, y)).objective == pytest.approx(expected)


def test_an_m_beyond_scips_tolerance_is_refused():
    with pytest.raises(mk.NotCertifiedError, match="Standardise") as caught:
        mk.solve(mk.ZeroOneMargin(np.array(OUTLIER[0]) * 1e9, OUTLIER[1]))
    assert caught.value.reason == "rounding"


@pytest.mark.parametrize("X", [OUTLIER[0], [1] * 5])
def test_a_whole_class_can_be_given_up(X):
    solution = mk.solve(mk.ZeroOneMargin(X, OUTLIER[1], C=0.01))
    assert (solution.w.tolist(), solution.b, solution.objective) == ([0], 1, 0.02)


def test_a_row_without_weight_is_free():
    solution = mk.solve(mk.ZeroOneMargin(*OUTLIER, C=2, sample_weight=[1, 1, 1, 1, 0]))
    assert solution.objective == pytest.approx(0.5)
    assert len(solution.violations) == 0


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_the_program_is_filled_in_and_is_plain_cvxpy(kernel):
    program = mk.ZeroOneMargin(*OUTLIER, C=2, kernel=kernel).primal()
    solution = mk.solve(program)
    assert program.problem.value == pytest.approx(solution.objective)
    assert np.max(program.constraints["margin"].violation()) < 1e-9
    assert program.problem.solve("SCIP") == pytest.approx(solution.objective, rel=1e-4)


def test_two_solutions_compare_by_objective():
    first, second = (mk.solve(mk.ZeroOneMargin(*OUTLIER, C)) for C in (2, 3))
    assert mk.compare(first, first)
    assert not mk.compare(first, second)


def test_running_out_of_time_gives_the_best_so_far_uncertified():
    with pytest.raises(mk.NotCertifiedError) as caught:
        mk.solve(mk.ZeroOneMargin(*noisy(0, n=100), C=10), time_limit=0.05)
    best = caught.value.solution
    assert (caught.value.reason, best.certificate.ok) == ("limit", False)
    assert best.certificate.bound < best.objective < 500


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.dual(), "no dual"),
        (lambda model: mk.compare(model), "no dual"),
        (lambda model: mk.check_kkt(mk.solve(model)), "branch-and-bound"),
        (lambda model: mk.solve(model, "osqp"), "mixed-integer"),
        (lambda model: mk.ZeroOneMargin(*noisy(0, n=101)), "limit for the 0/1 loss is 100"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(mk.InputError, match=message):
        call(mk.ZeroOneMargin(*OUTLIER))


def test_without_scip_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyscipopt", None)
    with pytest.raises(ImportError, match=r"\[mip\]"):
        mk.solve(mk.ZeroOneMargin(*OUTLIER))


def test_a_time_limit_beyond_scips_largest_is_no_limit():
    model = mk.ZeroOneMargin(*OUTLIER)
    assert mk.solve(model, time_limit=1e30).objective == mk.solve(model).objective


def test_what_a_factor_of_k_drops_counts_against_the_bound():
    """K's rounding hides the second column, which separates the classes at a cost of 2."""
    y = np.arange(12) % 2
    X = np.c_[np.full(12, 1.7e9), y]
    with pytest.raises(mk.NotCertifiedError, match="too few digits") as raised:
        mk.solve(mk.ZeroOneMargin(X, y, kernel=mk.Polynomial(1, 1.0)))
    assert raised.value.solution.certificate.bound <= 2


def test_a_given_matrixs_rounding_is_carried():
    X, y = noisy(0)
    K = np.exp(-((X[:, None] - X) ** 2).sum(axis=2))
    exact, rounded = (
        mk.solve(mk.ZeroOneMargin(given, y, 3, kernel="precomputed")).certificate
        for given in (K, K.astype("f4"))
    )
    assert exact.matrix_rounding == 0
    assert abs(rounded.objective / exact.objective - 1) <= rounded.matrix_rounding < 1e-5
