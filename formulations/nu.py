"""The ν forms, scaled as in LIBSVM. N is the total weight: the number of rows, by default.

ν bounds from above the share of rows that break the margin, and from below the share of support
vectors. The margin ρ, or the tube's ε, becomes a variable.

f is a `Function` and K a `KernelMatrix` of the rows, and y holds their classes or targets.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from formulations.data import checks
from formulations.errors import InputError
from formulations.family import CENTRE_BEYOND, Problem
from formulations.losses import EpsilonInsensitive, Hinge
from formulations.program.function import Function, KernelMatrix
from formulations.program.given import given
from formulations.program.margin_model import MarginModel, Parameters
from formulations.program.program import Program
from formulations.svr import svr_dual, svr_primal
from formulations.terms import Terms
from formulations.types import Array, cp
from solvers.linalg.embedding import features_of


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
    def unit(self) -> float:
        """No margin is given, so take what one typical multiplier does to f."""
        weight = self.data.weight
        return float(weight @ features_of(self).diagonal / weight.sum() * self._capacity) or 1.0

    @property
    def _capacity(self) -> float:
        """The size that a typical α can reach."""
        weight = self.data.weight
        return min(float(weight.sum() / np.count_nonzero(weight)), self.budget)

    def problem(self, *, split: bool = False) -> Problem:
        """The unit is taken about the data's mean, where the intercept can take up an offset."""
        problem = super().problem(split=split)
        unit = problem.centred(CENTRE_BEYOND)[0].radius_squared * self._capacity
        return replace(problem, unit=unit, capacity=self._capacity)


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

    def data_rows(self, split: bool) -> tuple[Terms, Array, Array]:
        classes = np.array([self.sign > 0, self.sign < 0], dtype=float)
        return super().data_rows(False)[0], classes, np.array([0.5, -0.5]) * self.budget

    def intercepts(self, b: Array) -> dict[str, float]:
        return {"b": float(b[0] + b[1]) / 2, "rho": float(b[1] - b[0]) / 2}

    def family_intercepts(self, named: Mapping[str, Any]) -> Array | None:
        b, rho = named.get("b"), named.get("rho")
        return None if b is None or rho is None else np.array([b - rho, b + rho])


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

    def data_rows(self, split: bool) -> tuple[Terms, Array, Array]:
        return *super().data_rows(False)[:2], np.array([self.budget])

    def intercepts(self, b: Array) -> dict[str, float]:
        return {"b": float(b[0]), "rho": -float(b[0])}


def top_up(room: Array, unspent: float) -> Array:
    """What to add to both α and α̂ of each row to spend the rest of ν-SVR's budget, if it fits."""
    room = np.maximum(room, 0)
    return np.asarray(room * (unspent / 2 / room.sum() if 0 < unspent / 2 <= room.sum() else 0.0))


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

    def topped_up(
        self, beta: Any, halves: tuple[Array, Array] | None = None
    ) -> tuple[Array, Array]:
        """α and α̂, raised together until they spend the budget.

        Where the tube closes (ε = 0) β alone may spend less, and a row then has both.
        """
        alpha, alpha_hat = halves or (np.maximum(-beta, 0), np.maximum(beta, 0))
        unspent = self.budget - alpha.sum() - alpha_hat.sum()
        extra = top_up(self.C * self.data.weight - np.maximum(alpha, alpha_hat), unspent)
        return alpha + extra, alpha_hat + extra

    def data_rows(self, split: bool) -> tuple[Terms, Array, Array]:
        sides = np.repeat(np.eye(2), self.data.n, axis=1)
        return super().data_rows(True)[0], sides, np.array([-0.5, 0.5]) * self.budget

    def intercepts(self, b: Array) -> dict[str, float]:
        return {"b": float(b[0] + b[1]) / 2, "epsilon": float(b[1] - b[0]) / 2}

    def family_intercepts(self, named: Mapping[str, Any]) -> Array | None:
        b, epsilon = named.get("b"), named.get("epsilon")
        return None if b is None or epsilon is None else np.array([b - epsilon, b + epsilon])
