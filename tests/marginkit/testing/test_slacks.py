"""Answers worked out by hand, with their ξ and μ."""

import numpy as np
import pytest

import marginkit as mk
from marginkit.testing import assert_kkt

SOFT = mk.SoftMargin([0, 3, 4, 4], [-1, -1, 1, 1], C=1)
ANSWER = {"w": [1], "b": -3, "alpha": [0, 1, 0.5, 0.5], "slack": [0, 1, 0, 0]}
ANSWER["mu"] = [1, 0, 0.5, 0.5]
SVR = mk.EpsilonSVR([0, 2], [0, 4], C=0.25, epsilon=0.5)
TUBE = {"w": [0.5], "b": 1.5, "alpha": [0.25, 0], "alpha_hat": [0, 0.25]}
TUBE |= {"slack": [1, 0], "slack_hat": [0, 1], "mu": [0, 0.25], "mu_hat": [0.25, 0]}


@pytest.mark.parametrize(
    ("model", "answer", "change", "broken"),
    [
        (SOFT, ANSWER, {"slack": [0, 0.5, 0, 0]}, "primal_feasibility of slack"),
        (SOFT, ANSWER, {"slack": [-2, 1, 0, 0]}, "primal_feasibility of slack"),
        (SOFT, ANSWER, {"slack": [2, 1, 0, 0]}, "complementary_slackness of slack"),
        (SOFT, ANSWER, {"mu": [0, 0, 0.5, 0.5]}, "stationarity of mu"),
        (SOFT, ANSWER, {"mu": [-1, 0, 0.5, 0.5]}, "dual_feasibility of mu, stationarity of mu"),
        (SOFT, ANSWER, {"mu": [np.nan, 0, 0.5, 0.5]}, "dual_feasibility of mu, stationarity of mu"),
        (SOFT, ANSWER, {"alpha": [0.5, 0.5, 0.5, 0.5]}, "stationarity, .*"),
        (SVR, TUBE, {"slack_hat": [0, 0]}, "primal_feasibility of slack_hat"),
        (SVR, TUBE, {"mu_hat": [0, 0.25]}, "stationarity of mu_hat"),
    ],
)
def test_the_broken_condition_is_named(model, answer, change, broken):
    assert assert_kkt(model, **answer).ok
    with pytest.raises(AssertionError, match=f"do not hold: {broken}\\.\n"):
        assert_kkt(model, **answer | change)


def test_a_small_slack_counts_where_it_is_dear():
    model, answer = mk.SoftMargin([0, 2], [-1, 1], C=1e6), {"w": [1], "b": -1}
    assert assert_kkt(model, **answer, slack=[0, 0]).ok
    with pytest.raises(AssertionError, match="larger than its row needs"):
        assert_kkt(model, **answer, slack=[0, 1e-4])


def test_an_unbalanced_alpha_is_told_from_one_out_of_range():
    with pytest.raises(AssertionError, match="Σ αᵢyᵢ = 0"):
        assert_kkt(SOFT, alpha=[0, 1, 1, 1])
    with pytest.raises(AssertionError, match="outside its range"):
        assert_kkt(SOFT, alpha=[0, 2, 1, 1])


@pytest.mark.parametrize(
    ("model", "names", "message"),
    [
        (SOFT, "w slack", "Give b="),
        (SOFT, "w b mu", "Give alpha="),
        (SOFT.replace(loss="logistic"), "w b slack", "whose primal has slacks"),
        (SOFT.replace(loss="squared_hinge"), "alpha mu", "has none"),
    ],
)
def test_a_part_that_cannot_be_judged_is_refused(model, names, message):
    with pytest.raises(mk.InputError, match=message):
        assert_kkt(model, **{name: ANSWER[name] for name in names.split()})
