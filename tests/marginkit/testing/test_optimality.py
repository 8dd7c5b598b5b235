"""The assertions pass only where they could have failed."""

import numpy as np
import pytest

import marginkit as mk
from marginkit.testing import assert_kkt, assert_representer, assert_strong_duality

X, y = np.array([[3, 3], [4, 3], [1, 1.0]]), [1, 1, -1]
MODEL, W, ALPHA = mk.HardMargin(X, y), [0.5, 0.5], [0.25, 0, 0.25]


@pytest.mark.parametrize("assertion", [assert_kkt, assert_representer])
def test_none_is_no_answer(assertion):
    assert assertion(MODEL, w=W, b=-2, alpha=ALPHA).ok
    with pytest.raises(AssertionError, match="None was given for b and alpha"):
        assertion(MODEL, w=W, b=None, alpha=None)
    with pytest.raises(AssertionError, match="None was given for subject"):
        assertion(None)


def test_none_is_no_solution():
    solution = mk.solve(MODEL)
    for pair in ((solution, None), (None, solution)):
        with pytest.raises(AssertionError, match="None was given"):
            assert_strong_duality(*pair)


@pytest.mark.parametrize(
    ("model", "answer", "cure"),
    [
        (MODEL, {"w": [123, -7]}, "alpha= or beta="),
        (MODEL, {"w": [0, 0]}, "alpha= or beta="),
        (MODEL, {"alpha": [9, -4, 7]}, "your own w="),
        (MODEL.replace(kernel="rbf"), {"alpha": [9, -4, 7]}, "assert_kkt"),
        (MODEL.replace(penalty="l1"), {"w": [123, -7], "alpha": ALPHA}, "L1.*assert_kkt"),
        (mk.KLDA(X, y), {"beta": [9, -4, 7]}, "your own w="),
        (mk.KLDA(X, y), {"w": [123, -7]}, "beta="),
    ],
)
def test_a_check_that_could_not_fail_says_what_to_pass(model, answer, cure):
    with pytest.raises(AssertionError, match=f"could not have failed.*{cure}"):
        assert_representer(model, **answer)


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_a_bare_w_is_enough_where_the_rows_leave_a_direction_out(scale):
    model = mk.HardMargin(scale * np.c_[X, X[:, 0]], y)
    assert assert_representer(model, w=np.array([1, 5, 1]) / scale).ok
    with pytest.raises(AssertionError, match="FAILS"):
        assert_representer(model, w=np.array([1, 5, 2]) / scale)


@pytest.mark.parametrize("answer", [{"w": W}, {"alpha": ALPHA}])
def test_half_an_answer_can_still_fail_the_kkt_conditions(answer):
    assert assert_kkt(MODEL, **answer).ok
    with pytest.raises(AssertionError, match="do not hold"):
        assert_kkt(MODEL, **{name: 2 * np.array(part) for name, part in answer.items()})
