"""What the interior-point methods share: numbers with terms h under a barrier, and the step.

A number with a kink at 0 is the sum of a negative and a positive part, and any other is one part,
so that h is smooth in each part x. A part has a slack to each of its bounds, and each slack has a
price. Under a force f on its number, a part is optimal where

    h′(x) + f = price of its lower bound − price of its upper bound,      slack · price = 0
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from formulations.types import Array
from solvers.family.terms import Terms

TO_BOUNDARY = 0.995  # the share of the way that a step may go
MOST_CORRECTIONS, FAR_ENOUGH = 2, 0.95  # and the length of a step that needs none
REGULARISATION = 1e-9  # the force, in its unit, that may move a part by its own size


class Iterate(NamedTuple):
    """A point, or a step from one."""

    x: Array
    slack: Array
    price: Array

    def plus(self, length: float, step: Iterate) -> Iterate:
        return Iterate(*(value + length * change for value, change in zip(self, step, strict=True)))

    @property
    def complementarity(self) -> float:
        return float(self.slack @ self.price)

    def steepest(self, step: Iterate) -> float:
        """The largest share of a slack or a price that the step would take."""
        return -float(np.minimum(step.slack / self.slack, step.price / self.price).min(initial=0))


class Barrier:
    """Each part has its number in `owner`. Each slack is `facing`·(x[`part`] − `bound`)."""

    def __init__(self, terms: Terms, sizes: Array, products: Array | float, unit: Array) -> None:
        """Start about `sizes` inside the bounds, with each slack · price at its number's product.

        `unit` is the size of a typical force on each number.
        """
        self.terms, kinked, moving = terms, terms.absolute > 0, terms.lower < terms.upper
        kinds = ~kinked, kinked & (terms.lower < 0), kinked & (terms.upper > 0)
        owners = [np.flatnonzero(kind & moving) for kind in kinds]
        self.owner, self.fixed = np.concatenate(owners), np.where(moving, 0.0, terms.lower)
        side, own = np.repeat([0, -1, 1], [len(o) for o in owners]), terms.take(self.owner)
        self.lower = np.where(side > 0, np.maximum(own.lower, 0), own.lower)
        self.upper = np.where(side < 0, np.minimum(own.upper, 0), own.upper)
        self.cost, self.quadratic = side * own.absolute - own.target, own.quadratic
        self.unit, self.first_size = unit[self.owner], float(sizes.mean())

        bounds = np.concatenate([self.lower, self.upper])
        finite = np.flatnonzero(np.isfinite(bounds))
        self.part, self.bound = finite % max(len(side), 1), bounds[finite]
        self.facing = np.where(finite < len(side), 1.0, -1.0)
        # An entropy term's slope is the sum of ± log(slack / log_unit) over the part's slacks.
        self.smooth = own.entropy[self.part] != 0
        self.log_unit = np.abs(own.entropy) / np.where(np.isinf(own.upper - own.lower), np.e, 1)

        inset = np.minimum(sizes[self.owner], (self.upper - self.lower) / 2)
        x = np.clip(0.0, self.lower + inset, self.upper - inset)
        slack = np.maximum(self.facing * (x[self.part] - self.bound), inset[self.part])
        price = np.broadcast_to(products, len(sizes))[self.owner[self.part]] / slack
        self.now, self.vanishing = Iterate(x, slack, price), np.zeros(len(slack), bool)
        self.part_rate, self.rate = np.ones(len(x)), np.ones(len(sizes))

    def _by_owner(self, per_part: Array) -> Array:
        return np.bincount(self.owner, per_part, len(self.fixed))

    def _by_part(self, per_slack: Array) -> Array:
        return np.bincount(self.part, per_slack, len(self.owner))

    def values(self, at: Iterate) -> Array:
        return self.terms.clip(self.fixed + self._by_owner(at.x))

    def gradient(self, at: Iterate, force: Array) -> Array:
        """h′(x) + f for each part."""
        gradient = self.cost + self.quadratic * at.x + force[self.owner]
        if self.terms.has_entropy:
            shares = np.where(self.smooth, at.slack / self.log_unit[self.part], 1.0)
            gradient += self._by_part(self.facing * np.log(shares))
        return np.asarray(gradient)

    def linearise(self) -> Array:
        """Each number's rate: its move under a unit of force. The next steps go by it."""
        x, slack, price = self.now
        sizes = np.abs(x) + (np.abs(x).sum() / max(len(x), 1) or self.first_size)
        curvature = self.quadratic + self._by_part((price + self.smooth) / slack)
        self.part_rate = 1 / (curvature + REGULARISATION * self.unit / sizes)
        self.rate = self._by_owner(self.part_rate)
        return self.rate

    def residual(self, gradient: Array, products: Array) -> Array:
        """The force that is left on each part, if each slack · price is to become its product."""
        return np.asarray(self._by_part(self.facing * products / self.now.slack) - gradient)

    def mean(self, residual: Array) -> Array:
        """The force that is left on each number: that on its parts, weighted by their rates."""
        return self._by_owner(residual * self.part_rate / self.rate[self.owner])

    def step(self, residual: Array, change: Array, products: Array) -> Iterate:
        """The whole step that goes with this change in the numbers."""
        apart = residual - self.mean(residual)[self.owner]
        dx = self.part_rate * (apart + change[self.owner] / self.rate[self.owner])
        d_slack, (_, slack, price) = self.facing * dx[self.part], self.now
        return Iterate(dx, d_slack, (products - price * d_slack) / slack - price)

    def advance(self, length: float, step: Iterate) -> None:
        """Move, and note which slacks fall faster than their prices: those are bound for 0."""
        _, slack, price = self.now
        nearer = slack <= (self.upper - self.lower)[self.part] / 2
        self.vanishing = (step.slack / slack < step.price / price) & nearer & ~self.smooth
        self.now = self.now.plus(length, step)

    def snap(self) -> tuple[Iterate, Array]:
        """The point with each vanishing slack at 0, and the parts that stay free."""
        x, free = self.now.x.copy(), np.ones(len(self.owner), dtype=bool)
        x[held := self.part[self.vanishing]], free[held] = self.bound[self.vanishing], False
        return self.now._replace(x=x), free

    def refined(self, at: Iterate, free: Array, change: Array) -> Iterate:
        """A snapped point after a change in the numbers, which only the free parts take."""
        dx = free * change[self.owner] * self.part_rate / self.rate[self.owner]
        slack = np.maximum(at.slack + self.facing * dx[self.part], at.slack / 2)
        return Iterate(np.clip(at.x + dx, self.lower, self.upper), slack, at.price)


# From the force that is left on each side's numbers: their changes, and the other unknowns'.
Solve = Callable[[list[Array]], tuple[list[Array], Array]]


class Direction(NamedTuple):
    steps: list[Iterate]
    others: Array
    length: float


def take_step(
    sides: Sequence[Barrier], gradients: list[Array], solve: Solve
) -> tuple[float, Array]:
    """Mehrotra's predictor and corrector, with Gondzio's corrections for centrality.

    The sides must be linearised. Gives the step's length, and the other unknowns' move.
    """
    now = [side.now for side in sides]

    def towards(products: list[Array]) -> Direction:
        residuals = list(map(Barrier.residual, sides, gradients, products))
        changes, others = solve(list(map(Barrier.mean, sides, residuals)))
        steps = list(map(Barrier.step, sides, residuals, changes, products))
        steepest = max(*map(Iterate.steepest, now, steps), TO_BOUNDARY)
        return Direction(steps, others, TO_BOUNDARY / steepest)

    def products_at(length: float, steps: list[Iterate]) -> list[Array]:
        moved = (at.plus(length, step) for at, step in zip(now, steps, strict=True))
        return [at.slack * at.price for at in moved]

    steps, _, length = towards([np.zeros(len(at.slack)) for at in now])
    total, count = sum(at.complementarity for at in now), sum(len(at.slack) for at in now)
    reached = sum(products.sum() for products in products_at(length, steps))
    mu = min(reached / total, 1.0) ** 3 * total / count
    best = towards(wanted := [mu - step.slack * step.price for step in steps])
    for _ in range(MOST_CORRECTIONS):
        if best.length > FAR_ENOUGH:
            break
        further = products_at(min(1.5 * best.length + 0.1, 1.0), best.steps)
        centring = (np.maximum(np.clip(p, mu / 10, 10 * mu) - p, -10 * mu) for p in further)
        corrected = towards(wanted := list(map(np.add, wanted, centring)))
        if not corrected.length > 1.01 * best.length:
            break
        best = corrected
    for side, step in zip(sides, best.steps, strict=True):
        side.advance(best.length, step)
    return best.length, best.length * best.others
