import numpy as np
import pytest

import marginkit as mk
from marginkit.testing import assert_at_most, assert_equal, grade


@pytest.mark.parametrize(
    ("assertion", "left", "right", "message"),
    [
        (assert_equal, [1, 2.5], [1, 2], "does not hold at entry 1: 2.5 is not 2"),
        (assert_equal, [1e9, 1], [1e9, 2], "at entry 1"),
        (assert_equal, 1, [1, 1], "shape"),
        (assert_equal, [[1], [1]], [1, 1], "shape"),
        (assert_equal, None, 0, "None"),
        (assert_equal, [], 0, "empty"),
        (assert_equal, "one", 1, "needs numbers"),
        (assert_at_most, 0, [1, -1], "at entry 1: 0 is above -1"),
        (assert_at_most, [np.nan], 1, "NaN"),
    ],
)
def test_a_failure_names_its_condition(assertion, left, right, message):
    assertion("mine", [1, 1 + 1e-9], 1)
    with pytest.raises(AssertionError, match=f"^mine.*{message}"):
        assertion("mine", left, right)


def two(answer):
    assert_equal("1 + 1 = 2", answer(), 2)


def stub():
    raise NotImplementedError


def test_a_grade_reports_and_does_not_raise():
    assert grade(two, lambda: 2)
    for answer, message in [
        (stub, "not written yet"),
        (lambda: 3, "1 + 1 = 2 does not hold"),
        (lambda: mk.RBF(-1), "gamma must be"),
    ]:
        assert not (found := grade(two, answer))
        assert f"two: {message}" in str(found)


def test_a_bug_keeps_its_traceback():
    with pytest.raises(ZeroDivisionError):
        grade(two, lambda: 1 / 0)
