"""Classifiers of two classes. The larger label in sort order is y = +1."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from formulations import checks
from formulations.errors import InputError
from formulations.losses import Hard, Hinge, MarginLoss, as_loss
from formulations.models.margin import MarginModel
from formulations.penalties import L2, NO_PENALTY
from formulations.programs.model_program import ModelProgram
from formulations.programs.primal import geometric_program
from formulations.types import Array


class HardMargin(MarginModel):
    """The separator with the largest margin.

    minimise ½‖w‖²  subject to  yᵢ f(xᵢ) ≥ 1
    """

    task = "two classes"
    loss = Hard()

    def __init__(
        self,
        X: Any,
        y: Any,
        *,
        kernel: Any = "linear",
        sample_weight: Any = None,
        intercept: bool = True,
        penalty: Any = "l2",
        constraints: Any = (),
    ) -> None:
        super().__init__(X, y, kernel, sample_weight, intercept, penalty, constraints)

    def geometric(self) -> ModelProgram:
        """The problem as first posed: maximise γ subject to yᵢ f(xᵢ) ≥ γ and ‖w‖ ≤ 1."""
        if self.constraints or self.penalty != L2:
            raise InputError("geometric() needs the L2 penalty and no constraints. Use primal().")
        return geometric_program(self)


class SoftMargin(MarginModel):
    """A classifier that trades margin against a loss.

    minimise ½‖w‖² + C Σ weightᵢ·loss(yᵢ f(xᵢ))

    `loss` is "hinge", "squared_hinge", "exponential", "logistic", a `MarginLoss`, or a function
    from the margins to a CVXPY expression.
    """

    task = "two classes"
    tunable = ("C",)
    sums_losses = True

    def __init__(
        self,
        X: Any,
        y: Any,
        C: float = 1.0,
        loss: Any = "hinge",
        *,
        kernel: Any = "linear",
        sample_weight: Any = None,
        intercept: bool = True,
        penalty: Any = "l2",
        constraints: Any = (),
    ) -> None:
        if isinstance(C, float) and np.isposinf(C):
            raise InputError("C must be a finite number above 0. For C = inf, use HardMargin.")
        self.C = checks.positive("C", C)
        self.loss = as_loss(loss, MarginLoss)
        super().__init__(X, y, kernel, sample_weight, intercept, penalty, constraints)


class Perceptron(MarginModel):
    """The perceptron loss as Bennett and Mangasarian's linear programme.

    minimise  (the positives' mean of ξ) + (the negatives' mean of ξ)
    subject to  yᵢ f(xᵢ) ≥ margin − ξᵢ,  ξᵢ ≥ 0

    `margin` only sets the scale. At 0 this is the textbook loss, which w = 0, b = 0 minimises.
    """

    task = "two classes"

    def __init__(
        self,
        X: Any,
        y: Any,
        margin: float = 1.0,
        *,
        kernel: Any = "linear",
        sample_weight: Any = None,
        constraints: Any = (),
    ) -> None:
        self.margin = checks.non_negative("margin", margin)
        self.loss = Hinge(self.margin)
        super().__init__(X, y, kernel, sample_weight, True, NO_PENALTY, constraints)

    @cached_property
    def row_weight(self) -> Array:
        weight, positive = self.data.weight, self.data.y > 0
        return np.asarray(weight / np.where(positive, weight @ positive, weight @ ~positive))

    @cached_property
    def unit(self) -> float:
        return self.margin or 1.0

    def require_solvable(self) -> None:
        if self.margin == 0:
            raise InputError(
                "margin: at 0, w = 0 and b = 0 make the perceptron loss zero on any data, so the "
                "optimum says nothing. Use margin=1, which only sets the scale."
            )
        features, signed = self.features(), self.data.y * self.row_weight
        difference = features.combine(signed)
        noise = self.row_weight @ features.rounding(difference)
        if features.squared_norm(difference) <= 4 * noise:
            raise InputError(
                "X: the two classes have the same mean, so w = 0 is optimal and separates "
                "nothing. Use a kernel, or add features that tell the classes apart."
            )

    def formulas(self, form: str) -> tuple[str, ...]:
        m = f"{self.margin:g}"
        if form == "dual":
            return f"+ {m} Σᵢ αᵢ", "0 ≤ αᵢ ≤ 1 / mᵢ,  mᵢ = “the size of row i's class”"
        costs = "Σᵢ ξᵢ / mᵢ,  mᵢ = “the size of row i's class”"
        return costs, f"yᵢ f(xᵢ) ≥ {m} − ξᵢ", "ξᵢ ≥ 0"
