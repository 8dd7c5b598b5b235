"""Losses. Each holds its expression and its dual term side by side.

A loss is a function ℓ(z) of the margin z = y·f, or of the residual z = f − y. Its dual term h, for
C = 1, satisfies ℓ(z) = max over a of −a·z − h(a). The multiplier a is α for a margin loss, and
β for a regression loss.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from math import inf
from typing import Any, ClassVar

import numpy as np

from formulations.data import checks
from formulations.data.parametrised import Parametrised
from formulations.errors import InputError
from formulations.types import Array, cp


@dataclass(frozen=True)
class DualTerm:
    """h(a) = linear·a + absolute·|a| + ½ quadratic·a² + entropy, for lower ≤ a ≤ upper.

    With `entropy`, h gains a·log a on [0, ∞), or a·log a + (1 − a)·log(1 − a) on [0, 1].
    """

    lower: float = -inf
    upper: float = inf
    linear: float = 0.0
    absolute: float = 0.0
    quadratic: float = 0.0
    entropy: bool = False

    @property
    def is_smooth(self) -> bool:
        """Whether the loss has a derivative everywhere, so that z alone gives a."""
        return self.entropy or self.quadratic > 0

    def loss(self, z: Array) -> Array:
        """The loss that this term implies: the largest −a·z − h(a), which may be ∞."""
        pull = -self.linear - z
        if self.entropy:
            return np.asarray(np.logaddexp(0, pull) if self.upper == 1 else np.exp(pull - 1))
        excess = pull - np.clip(pull, -self.absolute, self.absolute)
        if self.quadratic:
            a = np.clip(excess / self.quadratic, self.lower, self.upper)
            return np.asarray(a * (excess - self.quadratic * a / 2))
        return np.asarray(np.select([excess > 0, excess < 0], [self.upper, self.lower]) * excess)

    def reach(self, distance: float) -> float:
        """About the largest |a| within `distance` of the kink."""
        smooth = 1.0 if self.entropy else distance / self.quadratic if self.quadratic else inf
        return min(max(-self.lower, self.upper), smooth)


class Loss(Parametrised, ABC):
    """Subclass `MarginLoss` or `RegressionLoss`."""

    tunable: ClassVar[tuple[str, ...]] = ()  # fields that become CVXPY parameters

    @abstractmethod
    def expression(self, z: Any) -> Any:
        """ℓ(z), element by element, in CVXPY."""

    def dual(self) -> DualTerm | None:
        """The dual term. Without one there is no dual, and the general checker certifies."""
        return None

    def __call__(self, z: Any) -> Array:
        """ℓ(z) for numbers."""
        return np.asarray(self.expression(cp.Constant(np.asarray(z, dtype=float))).value)

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class MarginLoss(Loss):
    """A loss of the margin z = y·f."""


class RegressionLoss(Loss):
    """A loss of the residual z = f − y."""


@dataclass(frozen=True)
class Hard(MarginLoss):
    """0 where z ≥ 1, and ∞ elsewhere."""

    def expression(self, z: Any) -> Any:
        return cp.transforms.indicator([z >= 1])

    def dual(self) -> DualTerm:
        return DualTerm(lower=0, linear=-1)

    def __call__(self, z: Any) -> Array:
        return np.where(np.asarray(z) >= 1, 0.0, inf)


@dataclass(frozen=True)
class Hinge(MarginLoss):
    """max(0, margin − z)."""

    margin: float = 1.0

    def __post_init__(self) -> None:
        checks.non_negative("margin", self.margin)

    def expression(self, z: Any) -> Any:
        return cp.pos(self.margin - z)

    def dual(self) -> DualTerm:
        return DualTerm(lower=0, upper=1, linear=-self.margin)

    def __repr__(self) -> str:
        return "Hinge()" if self.margin == 1 else f"Hinge(margin={self.margin!r})"


@dataclass(frozen=True)
class SquaredHinge(MarginLoss):
    """max(0, 1 − z)²."""

    def expression(self, z: Any) -> Any:
        return cp.square(cp.pos(1 - z))

    def dual(self) -> DualTerm:
        return DualTerm(lower=0, linear=-1, quadratic=0.5)


@dataclass(frozen=True)
class Exponential(MarginLoss):
    """exp(−z)."""

    def expression(self, z: Any) -> Any:
        return cp.exp(-z)

    def dual(self) -> DualTerm:
        return DualTerm(lower=0, linear=-1, entropy=True)


@dataclass(frozen=True)
class Logistic(MarginLoss):
    """log(1 + exp(−z))."""

    def expression(self, z: Any) -> Any:
        return cp.logistic(-z)

    def dual(self) -> DualTerm:
        return DualTerm(lower=0, upper=1, entropy=True)


@dataclass(frozen=True)
class _Insensitive(RegressionLoss):
    epsilon: float = 0.1
    tunable = ("epsilon",)

    def __post_init__(self) -> None:
        object.__setattr__(self, "epsilon", checks.non_negative("epsilon", self.epsilon))


class EpsilonInsensitive(_Insensitive):
    """max(0, |z| − ε)."""

    def expression(self, z: Any) -> Any:
        return cp.pos(cp.abs(z) - self.epsilon)

    def dual(self) -> DualTerm:
        return DualTerm(lower=-1, upper=1, absolute=self.epsilon)


class HardTube(_Insensitive):
    """0 where |z| ≤ ε, and ∞ elsewhere."""

    def expression(self, z: Any) -> Any:
        return cp.transforms.indicator([cp.abs(z) <= self.epsilon])

    def dual(self) -> DualTerm:
        return DualTerm(absolute=self.epsilon)

    def __call__(self, z: Any) -> Array:
        return np.where(np.abs(z) <= self.epsilon, 0.0, inf)


class SquaredEpsilonInsensitive(_Insensitive):
    """max(0, |z| − ε)²."""

    def expression(self, z: Any) -> Any:
        return cp.square(cp.pos(cp.abs(z) - self.epsilon))

    def dual(self) -> DualTerm:
        return DualTerm(absolute=self.epsilon, quadratic=0.5)


@dataclass(frozen=True)
class Squared(RegressionLoss):
    """½z²: kernel ridge regression, with the ridge 1/C."""

    def expression(self, z: Any) -> Any:
        return cp.square(z) / 2

    def dual(self) -> DualTerm:
        return DualTerm(quadratic=1)


@dataclass(frozen=True)
class Huber(RegressionLoss):
    """½z² where |z| ≤ δ, and δ|z| − ½δ² beyond."""

    delta: float = 1.0

    def __post_init__(self) -> None:
        checks.positive("delta", self.delta)

    def expression(self, z: Any) -> Any:
        return cp.huber(z, self.delta) / 2

    def dual(self) -> DualTerm:
        return DualTerm(lower=-self.delta, upper=self.delta, quadratic=1)


@dataclass(frozen=True)
class Quantile(RegressionLoss):
    """The pinball loss, which puts a share τ of the targets below f."""

    tau: float = 0.5

    def __post_init__(self) -> None:
        checks.fraction("tau", self.tau, one_allowed=False)

    def expression(self, z: Any) -> Any:
        return cp.maximum(-self.tau * z, (1 - self.tau) * z)

    def dual(self) -> DualTerm:
        return DualTerm(lower=self.tau - 1, upper=self.tau)


MARGIN_LOSSES: dict[str, type[Loss]] = {
    "hinge": Hinge,
    "squared_hinge": SquaredHinge,
    "exponential": Exponential,
    "logistic": Logistic,
}
REGRESSION_LOSSES: dict[str, type[Loss]] = {
    "epsilon_insensitive": EpsilonInsensitive,
    "squared_epsilon_insensitive": SquaredEpsilonInsensitive,
    "squared": Squared,
    "squared_error": Squared,
    "huber": Huber,
    "quantile": Quantile,
}


def as_loss(loss: Any, kind: type) -> Loss:
    """A loss of this kind from a loss, a name, or a function that returns a CVXPY expression."""
    if isinstance(loss, Loss) and not isinstance(loss, kind):
        raise InputError(f"loss: this model needs a {kind.__name__}, and {loss!r} is not one.")
    if isinstance(loss, type) or not callable(loss):
        named = MARGIN_LOSSES if kind is MarginLoss else REGRESSION_LOSSES
        return checks.choice("loss", loss, named)().frozen()
    checked: Loss = loss if isinstance(loss, Loss) else _Given(loss)
    if isinstance(checked, _Given) or type(checked).__module__ != __name__:
        require_consistent(checked)
    return checked.frozen()


@dataclass(frozen=True)
class _Given(MarginLoss, RegressionLoss):
    function: Any

    def expression(self, z: Any) -> Any:
        return self.function(z)

    def __repr__(self) -> str:
        return str(getattr(self.function, "__name__", self.function))


def require_consistent(loss: Loss) -> None:
    """Refuse a loss that is not convex, or whose dual term belongs to some other loss."""
    z = np.concatenate([np.linspace(-4, 4, 161), np.outer([-1, 1], [1e-3, 1e-2, 10, 30]).ravel()])
    try:
        expression = loss.expression(cp.Variable(len(z)))
    except Exception as error:  # CVXPY raises a bare Exception for some misuses
        raise InputError(
            f"loss: {loss!r} failed on a CVXPY variable. Write it with CVXPY's atoms, such as "
            "cp.pos and cp.exp, and not with NumPy's functions."
        ) from error
    is_expression = isinstance(expression, cp.Expression)
    if not (is_expression and expression.shape == z.shape and expression.is_convex()):
        raise InputError(
            "loss: its expression must be convex by CVXPY's rules, with one value for each row."
        )
    if (term := loss.dual()) is None:
        return
    well_formed = term.lower <= 0 <= term.upper and min(term.absolute, term.quadratic) >= 0
    if term.entropy:
        well_formed = (term.lower, term.absolute, term.quadratic) == (0, 0, 0)
        well_formed &= term.upper in (1, inf)
    if not well_formed:
        raise InputError(
            f"loss: {term} is not supported. The range must hold 0 and h must be convex; "
            "entropy needs the range [0, 1] or [0, inf) and no absolute or quadratic part."
        )
    for at, stated, implied in zip(z, loss(z), term.loss(z), strict=True):
        if not np.isclose(implied, stated, rtol=1e-9, atol=1e-12):
            raise InputError(
                f"loss: the dual term does not match the expression. At z = {at:g} the loss is "
                f"{stated:g}, but max(−a·z − h(a)) is {implied:g}."
            )
