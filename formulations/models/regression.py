"""Models of a numeric target."""

from __future__ import annotations

from typing import Any

from formulations import checks
from formulations.losses import EpsilonInsensitive, RegressionLoss, as_loss
from formulations.models.margin import MarginModel


class Regression(MarginModel):
    """minimise ½‖w‖² + C Σ weightᵢ·loss(f(xᵢ) − yᵢ)

    `loss` is "epsilon_insensitive", "squared_epsilon_insensitive", "squared", "huber", "quantile",
    a `RegressionLoss`, or a function from the residuals to a CVXPY expression.
    """

    task = "regression"
    tunable = ("C",)
    sums_losses = True

    def __init__(
        self,
        X: Any,
        y: Any,
        C: float = 1.0,
        loss: Any = "epsilon_insensitive",
        *,
        kernel: Any = "linear",
        sample_weight: Any = None,
        intercept: bool = True,
        penalty: Any = "l2",
        constraints: Any = (),
    ) -> None:
        self.C = checks.positive("C", C)
        self.loss = as_loss(loss, RegressionLoss)
        super().__init__(X, y, kernel, sample_weight, intercept, penalty, constraints)


class EpsilonSVR(Regression):
    """Support vector regression.

    minimise ½‖w‖² + C Σ weightᵢ·(ξᵢ + ξ̂ᵢ)
    subject to  f(xᵢ) − yᵢ ≤ ε + ξᵢ,  yᵢ − f(xᵢ) ≤ ε + ξ̂ᵢ,  ξᵢ ≥ 0,  ξ̂ᵢ ≥ 0
    """

    def __init__(
        self,
        X: Any,
        y: Any,
        C: float = 1.0,
        epsilon: float = 0.1,
        *,
        kernel: Any = "linear",
        sample_weight: Any = None,
        intercept: bool = True,
        penalty: Any = "l2",
        constraints: Any = (),
    ) -> None:
        self.epsilon = checks.non_negative("epsilon", epsilon)
        self.C, self.loss = checks.positive("C", C), EpsilonInsensitive(self.epsilon)
        MarginModel.__init__(self, X, y, kernel, sample_weight, intercept, penalty, constraints)
