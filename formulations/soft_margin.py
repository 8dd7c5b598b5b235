"""The soft margin: a classifier that pays C times a loss of each row's margin yᵢ f(xᵢ).

f is a `Function` and K a `KernelMatrix` of the rows, and y holds their classes as ±1.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from formulations.data import checks
from formulations.errors import InputError
from formulations.losses import Exponential, Hinge, Logistic, MarginLoss, SquaredHinge, as_loss
from formulations.program.function import Function, KernelMatrix
from formulations.program.margin_model import MarginModel, Parameters
from formulations.program.program import Program
from formulations.types import cp


def hinge_primal(f: Function, y: Any, C: Any, margin: float = 1.0) -> Program:
    """minimise ½‖w‖² + C Σ ξᵢ  subject to  yᵢ f(xᵢ) ≥ 1 − ξᵢ,  ξᵢ ≥ 0"""
    xi = cp.Variable(y.size, name="xi")
    return Program(
        cp.Minimize(f.squared_norm / 2 + C * cp.sum(xi)),
        {"margin": cp.multiply(y, f.values) >= margin - xi, "slack": xi >= 0},
        multipliers={"margin": "alpha", "slack": "mu"},
    )


def hinge_dual(K: KernelMatrix, y: Any, C: Any) -> Program:
    """maximise Σ αᵢ − ½ ΣΣ αᵢαⱼ yᵢyⱼ k(xᵢ, xⱼ)  subject to  0 ≤ αᵢ ≤ C,  Σ αᵢyᵢ = 0"""
    alpha = cp.Variable(K.n, name="alpha")
    return Program(
        cp.Maximize(cp.sum(alpha) - K.squared_norm(cp.multiply(y, alpha)) / 2),
        {"lower": alpha >= 0, "upper": alpha <= C, "balance": y @ alpha == 0},
    )


def squared_hinge_primal(f: Function, y: Any, C: Any) -> Program:
    """minimise ½‖w‖² + C Σ ξᵢ²  subject to  yᵢ f(xᵢ) ≥ 1 − ξᵢ"""
    xi = cp.Variable(y.size, name="xi")
    return Program(
        cp.Minimize(f.squared_norm / 2 + C * cp.sum(xi**2)),
        {"margin": cp.multiply(y, f.values) >= 1 - xi},
        multipliers={"margin": "alpha"},
    )


def exponential_primal(f: Function, y: Any, C: Any) -> Program:
    """minimise ½‖w‖² + C Σ exp(−yᵢ f(xᵢ))"""
    margins = cp.multiply(y, f.values)
    return Program(cp.Minimize(f.squared_norm / 2 + C * cp.sum(cp.exp(-margins))))


def exponential_dual(K: KernelMatrix, y: Any, C: Any) -> Program:
    """maximise Σ (αᵢ − αᵢ log(αᵢ / C)) − ½ ΣΣ αᵢαⱼ yᵢyⱼ k(xᵢ, xⱼ)

    subject to  αᵢ ≥ 0,  Σ αᵢyᵢ = 0
    """
    alpha = cp.Variable(K.n, name="alpha")
    entropy = cp.sum(alpha - cp.rel_entr(alpha, C))
    return Program(
        cp.Maximize(entropy - K.squared_norm(cp.multiply(y, alpha)) / 2),
        {"lower": alpha >= 0, "balance": y @ alpha == 0},
    )


def logistic_primal(f: Function, y: Any, C: Any) -> Program:
    """minimise ½‖w‖² + C Σ log(1 + exp(−yᵢ f(xᵢ)))"""
    margins = cp.multiply(y, f.values)
    return Program(cp.Minimize(f.squared_norm / 2 + C * cp.sum(cp.logistic(-margins))))


def logistic_dual(K: KernelMatrix, y: Any, C: Any) -> Program:
    """maximise −Σ (αᵢ log(αᵢ / C) + (C − αᵢ) log(1 − αᵢ / C)) − ½ ΣΣ αᵢαⱼ yᵢyⱼ k(xᵢ, xⱼ)

    subject to  0 ≤ αᵢ ≤ C,  Σ αᵢyᵢ = 0
    """
    alpha = cp.Variable(K.n, name="alpha")
    entropy = -cp.sum(cp.rel_entr(alpha, C) + cp.rel_entr(C - alpha, C))
    return Program(
        cp.Maximize(entropy - K.squared_norm(cp.multiply(y, alpha)) / 2),
        {"lower": alpha >= 0, "upper": alpha <= C, "balance": y @ alpha == 0},
    )


_PRIMALS: dict[type, Callable[..., Program]] = {
    SquaredHinge: squared_hinge_primal,
    Exponential: exponential_primal,
    Logistic: logistic_primal,
}
_DUALS: dict[type, Callable[..., Program]] = {
    Hinge: hinge_dual,
    Exponential: exponential_dual,
    Logistic: logistic_dual,
}


class SoftMargin(MarginModel):
    """A classifier that trades margin against a loss. The larger label in sort order is y = +1.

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

    def textbook_primal(self, f: Function, y: Any, parameters: Parameters) -> Program:
        if type(self.loss) is Hinge:
            return hinge_primal(f, y, parameters["C"], self.loss.margin)
        if written := _PRIMALS.get(type(self.loss)):
            return written(f, y, parameters["C"])
        return super().textbook_primal(f, y, parameters)

    def textbook_dual(self, K: KernelMatrix, y: Any, parameters: Parameters) -> Program | None:
        written = _DUALS.get(type(self.loss))
        if written is None or (type(self.loss) is Hinge and self.loss.margin != 1):
            return None
        return written(K, y, parameters["C"])
