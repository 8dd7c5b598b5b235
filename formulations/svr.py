"""Support vector regression, and the other losses of the residual f(xᵢ) − yᵢ.

f is a `Function` and K a `KernelMatrix` of the rows, and y holds their targets. A symbol with no
hat belongs to f above the target, and one with a hat to f below it.
"""

from __future__ import annotations

from typing import Any

from formulations.data import checks
from formulations.losses import (
    EpsilonInsensitive,
    HardTube,
    Quantile,
    RegressionLoss,
    SquaredEpsilonInsensitive,
    as_loss,
)
from formulations.program.function import Function, KernelMatrix
from formulations.program.margin_model import MarginModel, Parameters
from formulations.program.program import Program
from formulations.types import cp


def svr_primal(f: Function, y: Any, C: Any, epsilon: Any) -> Program:
    """minimise ½‖w‖² + C Σ (ξᵢ + ξ̂ᵢ)

    subject to  f(xᵢ) − yᵢ ≤ ε + ξᵢ,  yᵢ − f(xᵢ) ≤ ε + ξ̂ᵢ,  ξᵢ ≥ 0,  ξ̂ᵢ ≥ 0
    """
    xi, xi_hat = cp.Variable(y.size, name="xi"), cp.Variable(y.size, name="xi_hat")
    return Program(
        cp.Minimize(f.squared_norm / 2 + C * cp.sum(xi + xi_hat)),
        {
            "tube": f.values - y <= epsilon + xi,
            "tube_hat": y - f.values <= epsilon + xi_hat,
            "slack": xi >= 0,
            "slack_hat": xi_hat >= 0,
        },
        multipliers={
            "tube": "alpha",
            "tube_hat": "alpha_hat",
            "slack": "mu",
            "slack_hat": "mu_hat",
        },
    )


def svr_dual(K: KernelMatrix, y: Any, C: Any, epsilon: Any) -> Program:
    """maximise Σ yᵢβᵢ − ε Σ (αᵢ + α̂ᵢ) − ½ ΣΣ βᵢβⱼ k(xᵢ, xⱼ),  where β = α̂ − α

    subject to  0 ≤ αᵢ ≤ C,  0 ≤ α̂ᵢ ≤ C,  Σ βᵢ = 0
    """
    alpha, alpha_hat = cp.Variable(K.n, name="alpha"), cp.Variable(K.n, name="alpha_hat")
    beta = alpha_hat - alpha
    return Program(
        cp.Maximize(y @ beta - epsilon * cp.sum(alpha + alpha_hat) - K.squared_norm(beta) / 2),
        {
            "lower": alpha >= 0,
            "upper": alpha <= C,
            "lower_hat": alpha_hat >= 0,
            "upper_hat": alpha_hat <= C,
            "balance": cp.sum(beta) == 0,
        },
    )


def hard_tube_primal(f: Function, y: Any, epsilon: Any) -> Program:
    """minimise ½‖w‖²  subject to  f(xᵢ) − yᵢ ≤ ε,  yᵢ − f(xᵢ) ≤ ε"""
    return Program(
        cp.Minimize(f.squared_norm / 2),
        {"tube": f.values - y <= epsilon, "tube_hat": y - f.values <= epsilon},
        multipliers={"tube": "alpha", "tube_hat": "alpha_hat"},
    )


def squared_svr_primal(f: Function, y: Any, C: Any, epsilon: Any) -> Program:
    """minimise ½‖w‖² + C Σ (ξᵢ² + ξ̂ᵢ²), under SVR's tube. No slack gains by being negative."""
    xi, xi_hat = cp.Variable(y.size, name="xi"), cp.Variable(y.size, name="xi_hat")
    return Program(
        cp.Minimize(f.squared_norm / 2 + C * cp.sum(xi**2 + xi_hat**2)),
        {"tube": f.values - y <= epsilon + xi, "tube_hat": y - f.values <= epsilon + xi_hat},
        multipliers={"tube": "alpha", "tube_hat": "alpha_hat"},
    )


def quantile_primal(f: Function, y: Any, C: Any, tau: float) -> Program:
    """minimise ½‖w‖² + C Σ ((1 − τ) ξᵢ + τ ξ̂ᵢ), under SVR's constraints with ε = 0."""
    svr = svr_primal(f, y, C, 0)
    cost = cp.sum((1 - tau) * svr.variables["xi"] + tau * svr.variables["xi_hat"])
    return Program(cp.Minimize(f.squared_norm / 2 + C * cost), svr.constraints, svr.multipliers)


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

    def textbook_primal(self, f: Function, y: Any, parameters: Parameters) -> Program:
        if type(self.loss) is EpsilonInsensitive:
            return svr_primal(f, y, **parameters)
        if type(self.loss) is SquaredEpsilonInsensitive:
            return squared_svr_primal(f, y, **parameters)
        if type(self.loss) is HardTube:
            return hard_tube_primal(f, y, parameters["epsilon"])
        if type(self.loss) is Quantile:
            return quantile_primal(f, y, parameters["C"], self.loss.tau)
        return super().textbook_primal(f, y, parameters)

    def textbook_dual(self, K: KernelMatrix, y: Any, parameters: Parameters) -> Program | None:
        return svr_dual(K, y, **parameters) if type(self.loss) is EpsilonInsensitive else None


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
