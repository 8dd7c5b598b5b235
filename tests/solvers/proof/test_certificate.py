"""The one rule: `ok` is about the two numbers that a certificate prints."""

from dataclasses import replace

import numpy as np
import pytest

import marginkit as mk
from solvers.proof.certificate import ZERO_OPTIMUM, Certificate, Condition, Gap
from solvers.proof.joint import Part, joint

P, q = np.array([[3, 3], [4, 3], [1, 1.0]]), np.array([1, 1, -1])
GOOD = Certificate("a test", 6e-7, 1e-6, 1.0, 1 - 6e-7, {"one": Condition(0.0, 1.0)})


@pytest.mark.parametrize(
    ("numbers", "gap"),
    [
        ((4, 3, 0, 0), 0.25),
        ((3, 4, 0, 0), 0.25),
        ((-3, -4, 0, 0), 0.25),
        ((4, 4, 2, 0), 0.5),
        ((1e-30, 0, 0, 1), 1),
        ((1, -np.inf, np.inf, 0), np.inf),
        ((1, 1, 0, np.nan), np.inf),
    ],
)
def test_the_gap_has_no_floor(numbers, gap):
    assert Gap.of(*numbers).gap == gap


def test_zero_must_cover_the_rounding_too():
    assert Gap.of(1e-17, 0, 0, 1e-16, zero=1e-15).notes
    assert Gap.of(0, 0, 0, 1.0, zero=1e-15) == (0, 1, 1, ())


@pytest.mark.parametrize(
    "change",
    [
        {"rounding": 6e-7},
        {"gap": np.nan},
        {"matrix_rounding": 2e-3},
        {"conditions": {"one": Condition(np.nan, 1.0)}},
    ],
)
def test_any_one_shortfall_spoils_a_certificate_and_a_joint_one(change):
    bad, wider = replace(GOOD, **{"gap": 5e-7} | change), replace(GOOD, gap=9e-7)
    assert not bad.ok
    rows = np.arange(2)
    assert joint([Part("a", rows, GOOD), Part("b", rows, wider)], 2).ok
    assert not joint([Part("a", rows, wider), Part("b", rows, bad)], 2).ok


def test_a_joint_optimum_is_zero_only_if_every_part_is():
    exact, rows = replace(GOOD, gap=0.0), np.arange(2)
    zero = Part("a", rows, replace(exact, notes=(ZERO_OPTIMUM,)))
    assert joint([zero, zero], 2).is_zero
    assert not joint([zero, Part("b", rows, exact)], 2).is_zero


def test_a_comparison_shows_the_objectives_that_it_compares():
    model = mk.HardMargin(P, q)
    row = mk.compare(mk.solve(model.geometric()), mk.solve(model)).table().rows[0]
    assert row[1:3] == pytest.approx((0.25, 0.25))


def test_a_comparison_has_no_floor():
    X, y = np.array([0, 1, 3, 5.0]), [0, 0, 1, 1]
    first, second = (mk.solve(mk.NuMargin(1e6 + X, y, nu)) for nu in (0.5, 0.51))
    differences = mk.compare(first, second).differences
    assert [name for name, difference in differences.items() if difference.ok] == []


def test_the_representer_check_has_no_floor():
    X, y = np.c_[[1e6, -1e6, 1e6, -1e6], [0, 0, 1, 1]], [0, 0, 1, 1]
    model = mk.NuMargin(X, y)
    best = mk.solve(model)
    assert mk.check_representer(best).ok
    assert not mk.check_representer(model, w=1.1 * best.w, alpha=best.alpha).ok
    assert not mk.check_representer(model, w=[0, 0], alpha=best.alpha).ok


@pytest.mark.parametrize("kernel", ["linear", mk.Polynomial(1, 1.0)])
def test_a_w_of_zero_has_the_representer_form(kernel):
    X, y = [0.1, 0.3, 0.7, 0.9, 1.3, 1.7], [1, 1, 0, 1, 1, 1]
    solution = mk.solve(mk.SoftMargin(X, y, kernel=kernel))
    assert solution.w_norm == 0
    assert mk.check_representer(solution).ok


def test_an_offset_neither_fails_nor_widens_the_representer_check():
    random = np.random.default_rng(0)
    X = 1e-4 * random.normal(size=(30, 1)) + 1e9
    best = mk.solve(mk.SoftMargin(X, random.random(30) < 0.5, loss="logistic"))
    assert mk.check_representer(best).ok
    assert not mk.check_representer(best.model, w=1.01 * best.w, alpha=best.alpha).ok


def test_the_representer_check_names_nan():
    assert "NaN" in repr(mk.check_representer(mk.HardMargin(P, q), w=[np.nan, 1]))


def test_slacks_are_held_against_the_objective_alone():
    primal = mk.SoftMargin(P * 1e-3, q, C=1e8, sample_weight=[1, 1e-8, 1]).primal()
    mk.solve(primal)
    primal.variables["xi"].value = primal.variables["xi"].value + np.array([0, 1e3, 0])
    assert "slacks" in mk.check_kkt(primal).broken
