"""A check's verdict on an answer, for a notebook that must run on whether it passes or not."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from formulations.errors import MarginKitError


@dataclass(frozen=True, repr=False)
class Grade:
    """True when the answer passed. Otherwise `message` says why it did not."""

    name: str
    ok: bool
    message: str = ""

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return f"✓ {self.name} passes." if self.ok else f"✗ {self.name}: {self.message}"


def grade(check: Callable[[Any], object], answer: Any) -> Grade:
    """Run `check(answer)`, which fails by an assertion or by one of marginkit's errors.

    `NotImplementedError` marks a stub. Any other error is a bug, and keeps its traceback.
    """
    name = getattr(check, "__name__", "the answer")
    try:
        check(answer)
    except NotImplementedError as error:
        return Grade(name, False, str(error) or "not written yet.")
    except (AssertionError, MarginKitError) as error:
        return Grade(name, False, str(error) or "an assertion failed.")
    return Grade(name, True)
