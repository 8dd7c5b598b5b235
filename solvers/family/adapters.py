"""A model as the engine's problem, and the way back: one adapter for each kind of model."""

from __future__ import annotations

import copy
import operator
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from formulations.errors import InputError
from formulations.kernels.span import orthonormal
from formulations.nu import NuMargin, NuRegression, OneClass
from formulations.perceptron import Perceptron
from formulations.program.margin_model import MarginModel
from formulations.types import Array
from solvers.family.answer import Answer
from solvers.family.constant import cancels
from solvers.family.extra_rows import with_extra_rows
from solvers.family.intercept import best_intercepts
from solvers.family.problem import CENTRE_BEYOND, L1_ROWS, Point, Problem, Rows
from solvers.family.rows import RowSettings, loss_terms
from solvers.family.unit import unit_of
from solvers.linalg.blocks import total, view
from solvers.linalg.embedding import design_of, features_of


class Adapter:
    """A sum of losses: a row of the problem for each row of X, and Σβ = 0 if there is a b."""

    problem_type: ClassVar[type[Problem]] = Problem

    def __init__(self, model: MarginModel) -> None:
        self.model, self.n = model, model.data.n
        self.settings = RowSettings(model.task, model.loss.dual(), model.C, unit_of(model))

    @cached_property
    def problem(self) -> Problem:
        return self._problem()

    def with_problem(self, problem: Problem) -> Self:
        """The same adapter, for the same problem with its features held in another way."""
        other = copy.copy(self)
        other.problem = problem
        return other

    def require_solvable(self) -> None:
        """Refuse a problem that can be stated, but whose optimum would mean nothing."""
        self.model.require_solvable()

    def _problem(self) -> Problem:
        model, rows = self.model, self._rows()
        scales = self.settings.unit, model.penalty.ridge, self._capacity()
        problem = self.problem_type(rows, rows.features.size, self._totals(), *scales)
        return with_extra_rows(problem, model) if model.limits or model.penalty.l1 else problem

    def _rows(self) -> Rows:
        model = self.model
        terms = loss_terms(self.settings, model.data.y, model.row_weight)
        return Rows(design_of(model), terms, np.ones((int(model.intercept), self.n)))

    def _totals(self) -> Array:
        return np.zeros(int(self.model.intercept))

    def _capacity(self) -> float:
        mass, count = total(_weight_sums, self.model.row_weight)
        return self.model.C * mass / count * self.model.term.reach(self.settings.unit)

    # From an answer to a point of the problem.

    def point(self, answer: Answer, beta: Array | None = None) -> Point:
        """A missing w is Φᵀβ, and a missing b the best there is."""
        problem, beta = self.problem, self.dual_vector(answer) if beta is None else beta
        if answer.w is None and problem.totals.any() and cancels(problem, beta):
            w = np.zeros(problem.size)  # a ν form has no scale of its own, so noise would be judged
        elif answer.w is None:
            w = problem.rows.features.combine(beta) / problem.ridge
        else:
            w = self._w(answer.w)
        return Point(w, self._b(answer.intercepts, w), beta)

    def dual_vector(self, answer: Answer) -> Array:
        """β over the problem's rows."""
        problem, on_data = self.problem, self._data_beta(answer)
        beta = np.zeros(problem.rows.features.n)
        beta[: len(on_data)] = on_data
        for name, prices in answer.multipliers.items():
            beta[problem.sections[name]] = prices[self.model.limits[name].entries]
        if (rows := problem.sections.get(L1_ROWS)) is not None:
            beta[rows] = np.clip(-problem.rows.features.combine(beta), -problem.l1, problem.l1)
        return beta

    def alphas(self, answer: Answer) -> tuple[Array, Array] | None:
        """A regression's α and α̂, where they are more than the two signs of β."""
        return answer.alphas

    def lacks_intercepts(self, answer: Answer) -> bool:
        """Whether it takes a solve to find the intercepts that the answer leaves out."""
        return False

    def _data_beta(self, answer: Answer) -> Array:
        assert answer.beta is not None
        return answer.beta

    def _w(self, w: Array) -> Array:
        return np.array(w)

    def _b(self, named: Mapping[str, Any], w: Array) -> Array:
        if not self.model.intercept:
            return np.zeros(0)
        if named.get("b") is None:
            return best_intercepts(self.problem, w)
        return np.array([named["b"]], dtype=float)

    # The way back.

    def answer(self, point: Point) -> Answer:
        problem, (w, b, beta) = self.problem, point
        prices = {
            name: limits.padded(beta[problem.sections[name]])
            for name, limits in self.model.limits.items()
        }
        w = self._merged(w) if problem.has_kernel else w
        return Answer(w, self.by_row(beta), self._intercepts(b), prices)

    def by_row(self, values: Array) -> Array:
        """A vector over the problem's rows as one over the rows of X."""
        return view(operator.getitem, self._merged(values), slice(self.n))

    def f(self, u: Array, b: Array) -> Array:
        """The model's values on the rows of X, from the problem's u."""
        return view(operator.getitem, u, slice(self.n))

    def name_of(self, row: int) -> int | str:
        """A row of the problem as a row of X, or in words."""
        for name, rows in self.problem.sections.items():
            if rows.start <= row < rows.stop:
                k = row - rows.start
                if name == L1_ROWS:
                    return f"w[{k}]"
                return f"{name}[{self.model.limits[name].entries[k]}]"
        return row % self.n

    def columns(self, by_block: dict[str, Any]) -> dict[str, Any]:
        """A solution's per-row fields, from those of each block. In memory there is one block."""
        return by_block

    def _merged(self, values: Array) -> Array:
        """With one entry for each row of X, and then those of the extra rows."""
        return values

    def _intercepts(self, b: Array) -> dict[str, float]:
        return {"b": float(b[0]) if len(b) else 0.0}


class PerceptronAdapter(Adapter):
    """With no penalty, w = 0 is optimal exactly when the two classes have the same mean."""

    def require_solvable(self) -> None:
        super().require_solvable()
        model = self.model
        features, signed = features_of(model), model.data.y * model.row_weight
        difference = features.combine(signed)
        noise = model.row_weight @ features.rounding(difference)
        if features.squared_norm(difference) > 4 * noise:
            return
        if not model.has_explicit_features:  # the rounding of K may hide a difference
            rows = np.flatnonzero(signed)
            span = orthonormal(features.take(rows).span())
            if np.abs(span.T @ signed[rows]).max(initial=0) > 1e-12:
                return
        raise InputError(
            "X: the two classes have the same mean, so w = 0 is optimal and separates "
            "nothing. Use a kernel, or add features that tell the classes apart."
        )


class SplitAdapter(Adapter):
    """A regression with two rows for each row of X: first all β = −α ≤ 0, then all β = α̂ ≥ 0."""

    def _rows(self) -> Rows:
        features, terms, A = super()._rows()
        return Rows(features.take(np.r_[: self.n, : features.n]), terms.split(), np.tile(A, 2))

    def _data_beta(self, answer: Answer) -> Array:
        alpha, alpha_hat = answer.alphas or _by_sign(super()._data_beta(answer))
        return np.concatenate([-alpha, alpha_hat])

    def _w(self, w: Array) -> Array:
        return np.insert(w, self.n, np.zeros(self.n)) if self.problem.has_kernel else np.array(w)

    def _merged(self, values: Array) -> Array:
        n = self.n
        return np.concatenate([values[:n] + values[n : 2 * n], values[2 * n :]])


class _FreeMargin(Adapter):
    """A ν classifier. No margin is given, so the unit is what one typical α does to f."""

    model: NuMargin | OneClass

    def _capacity(self) -> float:
        return self.model.typical_alpha

    def _problem(self) -> Problem:
        """The unit is taken about the data's mean, where the intercept can take up an offset."""
        problem = super()._problem()
        radius_squared = problem.centred(CENTRE_BEYOND)[0].radius_squared
        return replace(problem, unit=radius_squared * problem.capacity)


class _TwoIntercepts(Adapter):
    """The problem's intercepts are b − v and b + v, where v is the model's `variable`."""

    variable: str

    def f(self, u: Array, b: Array) -> Array:
        return np.asarray(u[: self.n] - b @ self.problem.rows.A[:, : self.n] + (b[0] + b[1]) / 2)

    def lacks_intercepts(self, answer: Answer) -> bool:
        """They can be found one at a time, unless a constraint on f joins them."""
        joined = any(part.on_values for part in self.model.limits.values())
        return joined and any(answer.intercepts.get(k) is None for k in ("b", self.variable))

    def _b(self, named: Mapping[str, Any], w: Array) -> Array:
        b, half_width = named.get("b"), named.get(self.variable)
        if b is not None and half_width is not None:
            return np.array([b - half_width, b + half_width])
        best = best_intercepts(self.problem, w)
        return best if b is None else best + b - best.mean()

    def _intercepts(self, b: Array) -> dict[str, float]:
        return {"b": float(b[0] + b[1]) / 2, self.variable: float(b[1] - b[0]) / 2}


class OneClassAdapter(_FreeMargin):
    """Σβ = νN, and ρ = −b."""

    def _totals(self) -> Array:
        return np.array([self.model.budget])

    def _intercepts(self, b: Array) -> dict[str, float]:
        return {"b": float(b[0]), "rho": -float(b[0])}


class NuMarginAdapter(_TwoIntercepts, _FreeMargin):
    """Each class has an intercept of its own, and half of Σα = νN."""

    variable = "rho"

    def _rows(self) -> Rows:
        y = self.model.data.y
        return super()._rows()._replace(A=np.array([y > 0, y < 0], dtype=float))

    def _totals(self) -> Array:
        return np.array([self.model.budget / 2, -self.model.budget / 2])


class _NuRegressionProblem(Problem):
    def canonical(self, beta: Array) -> Array:
        """Once ε is 0 only α̂ − α counts, so the two drift, and clipping one would change f."""
        (_, terms, A), n = self.rows, len(beta[self.data_rows]) // 2
        net = beta[:n] + beta[n : 2 * n]
        beta = terms.clip(np.concatenate([net, net, beta[2 * n :]]))
        extra = _top_up(terms.upper[n : 2 * n] - np.abs(net), (self.totals - A @ beta) @ [-1, 1])
        beta[: 2 * n] += np.concatenate([-extra, extra])
        return beta


class NuRegressionAdapter(_TwoIntercepts, SplitAdapter):
    """Each side of the tube has its own rows and intercept, and half of Σ(α + α̂) = CνN."""

    model: NuRegression
    variable, problem_type = "epsilon", _NuRegressionProblem

    def _rows(self) -> Rows:
        return super()._rows()._replace(A=np.repeat(np.eye(2), self.n, axis=1))

    def _totals(self) -> Array:
        return np.array([-self.model.budget / 2, self.model.budget / 2])

    def alphas(self, answer: Answer) -> tuple[Array, Array]:
        """Where the tube closes (ε = 0), β alone may fall short of CνN, and a row has both."""
        assert answer.beta is not None
        model, (alpha, alpha_hat) = self.model, answer.alphas or _by_sign(answer.beta)
        room = model.C * model.data.weight - np.maximum(alpha, alpha_hat)
        extra = _top_up(room, model.budget - alpha.sum() - alpha_hat.sum())
        return alpha + extra, alpha_hat + extra


def adapt(model: MarginModel, *, split: bool = False) -> Adapter:
    """The model's adapter. With `split`, a regression's α and α̂ are judged apart."""
    match model:
        case Perceptron():
            return PerceptronAdapter(model)
        case NuMargin():
            return NuMarginAdapter(model)
        case OneClass():
            return OneClassAdapter(model)
        case NuRegression():
            return NuRegressionAdapter(model)
    return SplitAdapter(model) if split else Adapter(model)


def _top_up(room: Array, missing: float) -> Array:
    """What to add to both α and α̂ of each row to raise their sum by `missing`, if that fits."""
    room = np.maximum(room, 0)
    return np.asarray(room * (missing / 2 / room.sum() if 0 < missing / 2 <= room.sum() else 0.0))


def _by_sign(beta: Array) -> tuple[Array, Array]:
    return np.maximum(-beta, 0), np.maximum(beta, 0)


def _weight_sums(weight: Array) -> tuple[float, int]:
    return weight.sum(), int(np.count_nonzero(weight))
