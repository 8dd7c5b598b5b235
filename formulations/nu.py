"""The ν forms, scaled as in LIBSVM. N is the total weight: the number of rows, by default.

ν bounds from above the share of rows that break the margin, and from below the share of support
vectors. The margin ρ, or the tube's ε, becomes a variable.

f is a `Function` and K a `KernelMatrix` of the rows, and y holds their classes or targets.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from formulations.data import checks
from formulations.errors import InputError
from formulations.losses import EpsilonInsensitive, Hinge
from formulations.program.function import Function, KernelMatrix
from formulations.program.given import given
from formulations.program.margin_model import MarginModel, Parameters
from formulations.program.program import Program
from formulations.svr import svr_dual, svr_primal
from formulations.types import Array, cp


def nu_margin_primal(f: Function, y: Any, nu: Any, N: Any) -> Program:
    """minimise ½‖w‖² − νNρ + Σ ξᵢ  subject to  yᵢ f(xᵢ) ≥ ρ − ξᵢ,  ξᵢ ≥ 0"""
    xi, rho = cp.Variable(y.size, name="xi"), cp.Variable(name="rho")
    return Program(
        cp.Minimize(f.squared_norm / 2 - nu * N * rho + cp.sum(xi)),
        {"margin": cp.multiply(y, f.values) >= rho - xi, "slack": xi >= 0},
        multipliers={"margin": "alpha", "slack": "mu"},
    )


def nu_margin_dual(K: KernelMatrix, y: Any, nu: Any, N: Any) -> Program:
    """maximise −½ ΣΣ αᵢαⱼ yᵢyⱼ k(xᵢ, xⱼ)  subject to  0 ≤ αᵢ ≤ 1,  Σ αᵢ = νN,  Σ αᵢyᵢ = 0"""
    alpha = cp.Variable(K.n, name="alpha")
    return Program(
        cp.Maximize(-K.squared_norm(cp.multiply(y, alpha)) / 2),
        {
            "lower": alpha >= 0,
            "upper": alpha <= 1,
            "nu": cp.sum(alpha) == nu * N,
            "balance": y @ alpha == 0,
        },
    )


def one_class_primal(f: Function, nu: Any, N: Any) -> Program:
    """minimise ½‖w‖² + νNb + Σ ξᵢ  subject to  f(xᵢ) ≥ −ξᵢ,  ξᵢ ≥ 0.  The margin is ρ = −b."""
    xi = cp.Variable(f.values.size, name="xi")
    return Program(
        cp.Minimize(f.squared_norm / 2 + nu * N * f.b + cp.sum(xi)),
        {"margin": f.values >= -xi, "slack": xi >= 0},
        multipliers={"margin": "alpha", "slack": "mu"},
    )


def one_class_dual(K: KernelMatrix, nu: Any, N: Any) -> Program:
    """maximise −½ ΣΣ αᵢαⱼ k(xᵢ, xⱼ)  subject to  0 ≤ αᵢ ≤ 1,  Σ αᵢ = νN"""
    alpha = cp.Variable(K.n, name="alpha")
    return Program(
        cp.Maximize(-K.squared_norm(alpha) / 2),
        {"lower": alpha >= 0, "upper": alpha <= 1, "balance": cp.sum(alpha) == nu * N},
    )


def nu_svr_primal(f: Function, y: Any, C: Any, nu: Any, N: Any) -> Program:
    """SVR's primal with ε as a variable, which costs CνN."""
    epsilon = cp.Variable(name="epsilon")
    svr = svr_primal(f, y, C, epsilon)
    objective = svr.problem.objective.expr + C * nu * N * epsilon
    return Program(cp.Minimize(objective), svr.constraints, svr.multipliers)


def nu_svr_dual(K: KernelMatrix, y: Any, C: Any, nu: Any, N: Any) -> Program:
    """SVR's dual with Σ (αᵢ + α̂ᵢ) = CνN in place of its term in ε."""
    svr = svr_dual(K, y, C, 0)
    spent = cp.sum(svr.variables["alpha"] + svr.variables["alpha_hat"])
    return Program(svr.problem.objective, {**svr.constraints, "nu": spent == C * nu * N})


class NuModel(MarginModel):
    """A model whose multipliers sum to `budget`."""

    nu: float

    @property
    def parameters(self) -> dict[str, float]:
        return {name: getattr(self, name) for name in self.tunable}

    @property
    def budget(self) -> float:
        return float(self.C * self.nu * self.data.weight.sum())

    def _nu_and_N(self) -> tuple[Any, Any]:
        return given("nu", self.nu), given("N", self.data.weight.sum())


class _FreeMargin(NuModel):
    loss = Hinge(0.0)

    @cached_property
    def typical_margin(self) -> float:
        """No margin is given, so take what one typical multiplier does to f."""
        weight = self.data.weight
        return float(weight @ self.embedding.diagonal / weight.sum() * self.typical_alpha) or 1.0

    @property
    def typical_alpha(self) -> float:
        """The size that a typical α can reach."""
        weight = self.data.weight
        return min(float(weight.sum() / np.count_nonzero(weight)), self.budget)


def require_feasible_nu(nu: float, sizes: Array) -> None:
    """Refuse a ν that is too large for some pair of the classes that have these weights."""
    largest = 2 * sizes.min() / (sizes.min() + sizes.max())
    if nu > largest * (1 + 1e-15):
        raise InputError(
            f"nu = {nu:g} is infeasible: it can be at most twice the smaller class's share of "
            f"two classes' rows, which is {largest:.6g}. Lower it."
        )


class NuMargin(_FreeMargin):
    """minimise ½‖w‖² − νNρ + Σ weightᵢ·ξᵢ  subject to  yᵢ f(xᵢ) ≥ ρ − ξᵢ,  ξᵢ ≥ 0

    LIBSVM solves the same problem, and reports f / ρ.
    """

    task = "two classes"

    def __init__(
        self,
        X: Any,
        y: Any,
        nu: float = 0.5,
        *,
        kernel: Any = "linear",
        sample_weight: Any = None,
        constraints: Any = (),
    ) -> None:
        self.nu = checks.fraction("nu", nu)
        super().__init__(X, y, kernel, sample_weight, constraints=constraints)

    def textbook_primal(self, f: Function, y: Any, parameters: Parameters) -> Program:
        return nu_margin_primal(f, y, *self._nu_and_N())

    def textbook_dual(self, K: KernelMatrix, y: Any, parameters: Parameters) -> Program:
        return nu_margin_dual(K, y, *self._nu_and_N())

    def _check_data(self) -> None:
        require_feasible_nu(self.nu, np.bincount(self.data.y > 0, self.data.weight))


class OneClass(_FreeMargin):
    """minimise ½‖w‖² − νNρ + Σ weightᵢ·ξᵢ  subject to  w·φ(xᵢ) ≥ ρ − ξᵢ,  ξᵢ ≥ 0

    f(x) = w·φ(x) − ρ, and outliers, where it is negative, are predicted as −1.
    """

    task = "unlabelled"

    def __init__(
        self,
        X: Any,
        nu: float = 0.5,
        *,
        kernel: Any = "linear",
        sample_weight: Any = None,
        constraints: Any = (),
    ) -> None:
        self.nu = checks.fraction("nu", nu)
        super().__init__(X, None, kernel, sample_weight, constraints=constraints)

    def textbook_primal(self, f: Function, y: Any, parameters: Parameters) -> Program:
        return one_class_primal(f, *self._nu_and_N())

    def textbook_dual(self, K: KernelMatrix, y: Any, parameters: Parameters) -> Program:
        return one_class_dual(K, *self._nu_and_N())


class NuRegression(NuModel):
    """minimise ½‖w‖² + C (νNε + Σ weightᵢ·(ξᵢ + ξ̂ᵢ)), under the constraints of `EpsilonSVR`."""

    task = "regression"
    tunable = ("C",)
    loss = EpsilonInsensitive(0.0)

    def __init__(
        self,
        X: Any,
        y: Any,
        C: float = 1.0,
        nu: float = 0.5,
        *,
        kernel: Any = "linear",
        sample_weight: Any = None,
        constraints: Any = (),
    ) -> None:
        self.C, self.nu = checks.positive("C", C), checks.fraction("nu", nu)
        super().__init__(X, y, kernel, sample_weight, constraints=constraints)

    def textbook_primal(self, f: Function, y: Any, parameters: Parameters) -> Program:
        return nu_svr_primal(f, y, parameters["C"], *self._nu_and_N())

    def textbook_dual(self, K: KernelMatrix, y: Any, parameters: Parameters) -> Program:
        return nu_svr_dual(K, y, parameters["C"], *self._nu_and_N())
