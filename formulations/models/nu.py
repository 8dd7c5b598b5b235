"""The ν forms, scaled as in LIBSVM. N is the total weight: the number of rows, by default.

ν bounds from above the share of rows that break the margin, and from below the share of support
vectors. The margin ρ, or the tube's ε, becomes a variable.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from formulations import checks
from formulations.errors import InputError
from formulations.family import CENTRE_BEYOND, Problem
from formulations.losses import TUBE_FORM, Epigraph, EpsilonInsensitive, Hinge, tube
from formulations.models.margin import MarginModel
from formulations.programs.dual import Multipliers
from formulations.programs.primal import without_absent_rows
from formulations.terms import Terms
from formulations.types import Array, cp


class NuModel(MarginModel):
    """A model whose multipliers sum to `budget`."""

    nu: float

    @property
    def parameters(self) -> dict[str, float]:
        return {name: getattr(self, name) for name in self.tunable}

    @property
    def budget(self) -> float:
        return float(self.C * self.nu * self.data.weight.sum())

    def multipliers(self, parameters: Mapping[str, Any]) -> Multipliers:
        plain = super().multipliers(parameters)
        spent = sum(cp.sum(variable) for variable in plain.variables.values())
        budget = parameters.get("C", 1.0) * self.nu * self.data.weight.sum()
        return replace(plain, constraints={**plain.constraints, "nu": spent == budget})


class _FreeMargin(NuModel):
    loss = Hinge(0.0)

    @cached_property
    def unit(self) -> float:
        """No margin is given, so take what one typical multiplier does to f."""
        weight = self.data.weight
        return float(weight @ self.embedding.diagonal / weight.sum() * self._capacity) or 1.0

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

    def risk(self, f: Any, parameters: Mapping[str, Any]) -> Epigraph:
        rho = cp.Variable(name="rho")
        hinge = self.loss.primal(without_absent_rows(self, cp.multiply(self.sign, f) - rho))
        cost = self.data.weight @ hinge.cost - self.budget * rho
        return Epigraph(cost, {**hinge.variables, "rho": rho}, hinge.constraints)

    def formulas(self, form: str) -> tuple[str, ...]:
        if form == "dual":
            return "", "0 ≤ αᵢ ≤ 1", "Σᵢ αᵢ = νN"
        z = "w·φ(xᵢ)" if self.task == "unlabelled" else "yᵢ f(xᵢ)"
        return "Σᵢ ξᵢ − νNρ", f"{z} ≥ ρ − ξᵢ", "ξᵢ ≥ 0"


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

    def _check(self) -> None:
        super()._check()
        weight = self.data.weight
        largest = 1 - abs(weight @ self.data.y) / weight.sum()
        if self.nu > largest * (1 + 1e-15):
            raise InputError(
                f"nu = {self.nu:g} is infeasible: it can be at most twice the smaller class's "
                f"share of the rows, which is {largest:.6g}. Lower it."
            )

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

    def risk(self, f: Any, parameters: Mapping[str, Any]) -> Epigraph:
        (b,) = (variable for variable in f.variables() if variable.name() == "b")  # b = −ρ
        hinge = self.loss.primal(without_absent_rows(self, f))
        return replace(hinge, cost=self.data.weight @ hinge.cost + self.budget * b)

    def multipliers(self, parameters: Mapping[str, Any]) -> Multipliers:
        return replace(MarginModel.multipliers(self, parameters), balance=self.budget)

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

    def risk(self, f: Any, parameters: Mapping[str, Any]) -> Epigraph:
        epsilon, weight = cp.Variable(name="epsilon"), self.data.weight
        slacks = tube(without_absent_rows(self, f - self.data.y), epsilon)
        cost = parameters["C"] * (self.nu * weight.sum() * epsilon + weight @ slacks.cost)
        return Epigraph(cost, {**slacks.variables, "epsilon": epsilon}, slacks.constraints)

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

    def formulas(self, form: str) -> tuple[str, ...]:
        if form == "dual":
            return "+ Σᵢ yᵢ βᵢ", "0 ≤ αᵢ ≤ C,  0 ≤ α̂ᵢ ≤ C", "Σᵢ (αᵢ + α̂ᵢ) = CνN"
        tube_form = (line.replace("z", "f(xᵢ) − yᵢ") for line in TUBE_FORM)
        return "C (νNε + Σᵢ (ξᵢ + ξ̂ᵢ))", *tube_form
