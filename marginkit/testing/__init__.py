"""Assertions for tests and exercises. A failure names the condition, the rows and the size."""

from marginkit.testing.grading import Grade, grade
from marginkit.testing.numbers import assert_at_most, assert_equal
from marginkit.testing.optimality import assert_kkt, assert_representer, assert_strong_duality

__all__ = [
    "Grade",
    "assert_at_most",
    "assert_equal",
    "assert_kkt",
    "assert_representer",
    "assert_strong_duality",
    "grade",
]
