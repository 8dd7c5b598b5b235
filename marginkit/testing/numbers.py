"""Equations and inequalities that have a name."""

from __future__ import annotations

from typing import Any

import numpy as np

from formulations.data import checks
from formulations.types import Array


def assert_equal(condition: str, left: Any, right: Any, tol: float = 1e-6) -> None:
    """Fail unless each entry of `left` equals that of `right`, or `right` itself if it is a number.

    An entry may be off by `tol` times its size, or by `tol` if its size is below 1.
    """
    __tracebackhide__ = True
    left, right = _sides(condition, left, right)
    _require_small(condition, np.abs(left - right), left, "is not", right, tol)


def assert_at_most(condition: str, left: Any, right: Any, tol: float = 1e-6) -> None:
    """Fail unless `left` ≤ `right`, within `tol` as above. Either side may be a number."""
    __tracebackhide__ = True
    if np.isscalar(left):
        left = np.full(np.shape(right), left)
    left, right = _sides(condition, left, right)
    _require_small(condition, left - right, left, "is above", right, tol)


def _sides(condition: str, left: Any, right: Any) -> tuple[Array, Array]:
    __tracebackhide__ = True
    try:
        left, right = np.asarray(left, float), np.asarray(right, float)
    except (TypeError, ValueError) as error:
        raise AssertionError(f"{condition}: this needs numbers. {error}") from None
    if right.ndim and left.shape != right.shape:
        raise AssertionError(f"{condition}: the shape is {left.shape}, and not {right.shape}.")
    if not (left.size and np.isfinite(left).all() and np.isfinite(right).all()):
        raise AssertionError(f"{condition}: a side is empty, or holds None, NaN or inf.")
    return left, np.broadcast_to(right, left.shape)


def _require_small(
    condition: str, excess: Array, left: Array, verb: str, right: Array, tol: float
) -> None:
    __tracebackhide__ = True
    share = excess / np.maximum(np.maximum(np.abs(left), np.abs(right)), 1)
    if share.max() > checks.non_negative("tol", tol):
        worst = np.unravel_index(share.argmax(), share.shape)
        place = f" at entry {', '.join(map(str, worst))}" if worst else ""
        raise AssertionError(
            f"{condition} does not hold{place}: {left[worst]:.8g} {verb} {right[worst]:.8g}."
        )
