"""Every error that marginkit raises, under one root."""

from __future__ import annotations

from typing import Any

from formulations.program.printing.spelling import printable
from formulations.types import Array


class MarginKitError(Exception):
    """The root of marginkit's errors."""

    def __str__(self) -> str:
        return printable(super().__str__())


class InputError(MarginKitError, ValueError):
    """An argument is wrong. The message names it, and the cure."""


class MissingExtraError(InputError, ImportError):
    """An optional dependency is needed and absent."""

    @classmethod
    def of(cls, feature: str, extra: str) -> MissingExtraError:
        return cls(f'{feature} is not installed. In your clone, run: pip install ".[{extra}]"')


class NoOptimumError(InputError):
    """A Program was proved to have no optimum.

    `reason` is "infeasible", "unbounded", or "unattained" if the best value is only a limit.
    """

    def __init__(self, message: str, reason: str = "") -> None:
        super().__init__(message)
        self.reason = reason


class NotSeparableError(MarginKitError):
    """No hard margin exists, because the classes' convex hulls meet.

    `weights` is the proof: one number per row, non-negative and summing to 1 in each class, under
    which the two classes have the same mean in feature space.
    """

    def __init__(self, message: str, weights: Array | None = None) -> None:
        super().__init__(message)
        self.weights = weights


class NotCertifiedError(MarginKitError):
    """No answer passed the checker.

    `solution` is the best one found, if any; its certificate is not ok. `reason` is "rounding"
    (float64 cannot reach the tolerance), "limit" (the user's own) or "failed".
    """

    def __init__(
        self,
        message: str,
        solution: Any = None,
        reason: str = "failed",
        attempts: tuple[Any, ...] = (),
    ) -> None:
        super().__init__(message)
        self.solution = solution
        self.reason = reason
        self.attempts = attempts
