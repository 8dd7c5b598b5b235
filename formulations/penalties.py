"""Penalties on w."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from formulations.data import checks
from formulations.errors import InputError
from formulations.types import cp


@dataclass(frozen=True)
class Penalty:
    """(ridge / 2)‖w‖² + l1·‖w‖₁.

    Its conjugate at v is the least ‖v + λ‖² / (2 ridge) over |λⱼ| ≤ l1. So the L1 part joins the
    dual as one more multiplier for each feature.
    """

    ridge: float
    l1: float

    def expression(self, w: Any, copy: Any) -> Any:
        """In CVXPY. The L1 part is of `copy`, which is w or a variable that is held equal to it."""
        parts = [self.ridge / 2 * cp.sum_squares(w)] if self.ridge else []
        parts += [self.l1 * cp.norm1(copy)] if self.l1 else []
        return sum(parts[1:], parts[0]) if parts else cp.Constant(0.0)

    def __repr__(self) -> str:
        return "'l1'" if self.l1 else "'l2'" if self.ridge else "None"


class ElasticNet(Penalty):
    """ratio·‖w‖₁ + (1 − ratio)·½‖w‖², as in scikit-learn."""

    def __init__(self, ratio: float = 0.5) -> None:
        if checks.non_negative("ratio", ratio) > 1:
            raise InputError(f"ratio must be between 0 (L2) and 1 (L1), but it is {ratio:g}.")
        super().__init__(ridge=1 - float(ratio), l1=float(ratio))

    @property
    def ratio(self) -> float:
        return self.l1

    def __repr__(self) -> str:
        return f"ElasticNet({self.ratio:g})"


L2, L1, NO_PENALTY = Penalty(1.0, 0.0), Penalty(0.0, 1.0), Penalty(0.0, 0.0)


def as_penalty(penalty: Any) -> Penalty:
    if isinstance(penalty, Penalty):
        return penalty
    return checks.choice("penalty", penalty, {"l2": L2, "l1": L1})
