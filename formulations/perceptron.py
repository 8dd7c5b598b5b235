"""The perceptron's problem, as a linear programme. `train_perceptron` is its update rule.

f is a `Function` and K a `KernelMatrix` of the rows, y holds their classes as ±1, and mᵢ is the
size of row i's class.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from formulations.data import checks
from formulations.errors import InputError
from formulations.losses import Hinge
from formulations.penalties import NO_PENALTY
from formulations.program.function import Function, KernelMatrix
from formulations.program.given import given
from formulations.program.margin_model import MarginModel, Parameters
from formulations.program.program import Program
from formulations.types import Array, cp


def perceptron_primal(f: Function, y: Any, m: Any, margin: float = 1.0) -> Program:
    """minimise Σ ξᵢ / mᵢ  subject to  yᵢ f(xᵢ) ≥ margin − ξᵢ,  ξᵢ ≥ 0"""
    xi = cp.Variable(y.size, name="xi")
    return Program(
        cp.Minimize(cp.sum(xi / m)),
        {"margin": cp.multiply(y, f.values) >= margin - xi, "slack": xi >= 0},
        multipliers={"margin": "alpha", "slack": "mu"},
    )


def perceptron_dual(K: KernelMatrix, y: Any, m: Any, margin: float = 1.0) -> Program:
    """maximise margin·Σ αᵢ  subject to  0 ≤ αᵢ ≤ 1 / mᵢ,  Σ αᵢyᵢ = 0,  Σ αᵢyᵢ φ(xᵢ) = 0"""
    alpha = cp.Variable(K.n, name="alpha")
    return Program(
        cp.Maximize(margin * cp.sum(alpha)),
        {
            "lower": alpha >= 0,
            "upper": alpha <= 1 / m,
            "balance": y @ alpha == 0,
            "stationarity": K.combination(cp.multiply(y, alpha)) == 0,
        },
    )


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

    def textbook_primal(self, f: Function, y: Any, parameters: Parameters) -> Program:
        return perceptron_primal(f, y, self._given_m(), self.margin)

    def textbook_dual(self, K: KernelMatrix, y: Any, parameters: Parameters) -> Program:
        return perceptron_dual(K, y, self._given_m(), self.margin)

    def _given_m(self) -> Any:
        return given("m", self._class_sizes, "holds the size of each row's class")

    @property
    def _class_sizes(self) -> Array:
        weight, positive = self.data.weight, self.data.y > 0
        return np.where(positive, weight @ positive, weight @ ~positive)

    @cached_property
    def row_weight(self) -> Array:
        return np.asarray(self.data.weight / self._class_sizes)

    @property
    def typical_margin(self) -> float:
        return self.margin or 1.0

    def require_solvable(self) -> None:
        if self.margin == 0:
            raise InputError(
                "margin: at 0, w = 0 and b = 0 make the perceptron loss zero on any data, so the "
                "optimum says nothing. Use margin=1, which only sets the scale."
            )
