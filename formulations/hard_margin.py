"""The hard margin: the separator that is furthest from both classes.

f is a `Function` and K a `KernelMatrix` of the rows, and y holds their classes as ±1.
"""

from __future__ import annotations

from typing import Any

from formulations.errors import InputError
from formulations.losses import Hard
from formulations.penalties import L2
from formulations.program import options
from formulations.program.function import Function, KernelMatrix
from formulations.program.margin_model import MarginModel, Parameters
from formulations.program.model_program import ModelProgram
from formulations.program.program import Program
from formulations.types import cp


def geometric_primal(f: Function, y: Any) -> Program:
    """maximise γ  subject to  yᵢ f(xᵢ) ≥ γ,  ‖w‖ ≤ 1"""
    gamma = cp.Variable(name="gamma")
    return Program(
        cp.Maximize(gamma),
        {"margin": cp.multiply(y, f.values) >= gamma, "norm": f.norm <= 1},
        multipliers={"margin": "alpha"},
    )


def hard_margin_primal(f: Function, y: Any) -> Program:
    """minimise ½‖w‖²  subject to  yᵢ f(xᵢ) ≥ 1

    This is the geometric problem with w and b divided by γ, so the margin is 1 / ‖w‖.
    """
    return Program(
        cp.Minimize(f.squared_norm / 2),
        {"margin": cp.multiply(y, f.values) >= 1},
        multipliers={"margin": "alpha"},
    )


def hard_margin_dual(K: KernelMatrix, y: Any) -> Program:
    """maximise Σ αᵢ − ½ ΣΣ αᵢαⱼ yᵢyⱼ k(xᵢ, xⱼ)  subject to  αᵢ ≥ 0,  Σ αᵢyᵢ = 0"""
    alpha = cp.Variable(K.n, name="alpha")
    return Program(
        cp.Maximize(cp.sum(alpha) - K.squared_norm(cp.multiply(y, alpha)) / 2),
        {"lower": alpha >= 0, "balance": y @ alpha == 0},
    )


class HardMargin(MarginModel):
    """The separator with the largest margin. The larger label in sort order is y = +1.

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

    def textbook_primal(self, f: Function, y: Any, parameters: Parameters) -> Program:
        return hard_margin_primal(f, y)

    def textbook_dual(self, K: KernelMatrix, y: Any, parameters: Parameters) -> Program:
        return hard_margin_dual(K, y)

    def geometric(self) -> ModelProgram:
        """The problem as first posed: maximise γ subject to yᵢ f(xᵢ) ≥ γ and ‖w‖ ≤ 1."""
        if self.constraints or self.penalty != L2:
            raise InputError("geometric() needs the L2 penalty and no constraints. Use primal().")
        K, present = self.kernel_matrix(), self.data.weight > 0
        f = shown = Function(K, intercept=self.intercept)
        if not present.all():  # γ is at most the length of the longest φ(x)
            shown = options.at_rest(f, present, 2 * K.diagonal[present].max() ** 0.5 * self.data.y)
        program = geometric_primal(shown, self.given_y())
        return ModelProgram(self, "geometric", program, kernel_matrix=K, f=f.values)
