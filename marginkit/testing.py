"""Assertions for users' own test suites. A failure names the condition, the rows and the size."""

from __future__ import annotations

from typing import Any

from solvers.checking import check_kkt, check_representer
from solvers.comparison import Comparison, compare
from solvers.proof.certificate import Certificate
from solvers.proof.representer import RepresenterCheck

__all__ = ["assert_kkt", "assert_representer", "assert_strong_duality"]


def assert_kkt(subject: Any, **answer: Any) -> Certificate:
    """Fail unless `check_kkt`, given the same arguments, certifies the answer."""
    __tracebackhide__ = True
    certificate = check_kkt(subject, **answer)
    if not certificate:
        broken = ", ".join(certificate.broken) or "the gap is too large"
        raise AssertionError(f"The KKT conditions do not hold: {broken}.\n{certificate}")
    return certificate


def assert_representer(subject: Any, **answer: Any) -> RepresenterCheck:
    """Fail unless `check_representer`, given the same arguments, passes."""
    __tracebackhide__ = True
    if not (found := check_representer(subject, **answer)):
        raise AssertionError(str(found))
    return found


def assert_strong_duality(first: Any, second: Any = None, **options: Any) -> Comparison:
    """Fail unless `compare`, given the same arguments, finds agreement."""
    __tracebackhide__ = True
    if not (comparison := compare(first, second, **options)):
        raise AssertionError(str(comparison))
    return comparison
