"""An answer in the model's own terms, from a solution or from a check's keyword arguments."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from formulations.data import checks
from formulations.errors import InputError
from formulations.program.margin_model import MarginModel
from formulations.types import Array
from solvers.linalg.embedding import design_of, features_of
from solvers.results.solution import MarginSolution


@dataclass(frozen=True)
class Answer:
    """Anybody's answer. Any part may be missing.

    `w` is over the model's features, the constraints' rows included, and `beta` over the rows of X.
    `intercepts` has b, and a ν form's ρ or ε. `multipliers` has each constraint's shadow prices.
    """

    w: Array | None = None
    beta: Array | None = None
    intercepts: Mapping[str, Any] = field(default_factory=dict)
    multipliers: Mapping[str, Array] = field(default_factory=dict)
    alphas: tuple[Array, Array] | None = None  # a regression's α and α̂, if they were given apart

    @classmethod
    def of(cls, solution: MarginSolution, model: MarginModel) -> Answer:
        """A solution, as a start for `model` or to be checked against it."""
        prices = {
            name: solution.multipliers[name]
            for name, limits in model.limits.items()
            if np.size(solution.multipliers.get(name, ())) == limits.size
        }
        w, beta = solution.w if model.has_explicit_features else None, signed(solution, model)
        if not model.has_explicit_features and not model.penalty.ridge:
            w = np.concatenate([solution.beta, solution.extra_beta])
        elif not model.has_explicit_features:
            beta = solution.beta
            if solution.is_constant:
                w = np.zeros(len(beta) + len(solution.extra_beta))
        return cls(w, beta, {**solution.values, "b": solution.b}, prices)

    @classmethod
    def read(cls, given: Mapping[str, Any], model: MarginModel) -> Answer:
        """From those keyword arguments of `check_kkt` that were given."""

        def by_row(name: str) -> Array:
            return checks.vector(name, given[name], model.data.n, finite=False)

        beta, alphas, w = None, None, None
        if "beta" in given and "alpha" in given:
            raise InputError("Give alpha= or beta=, not both.")
        if ("alpha_hat" in given) != (model.is_regression and "alpha" in given):
            raise InputError(
                "alpha_hat goes with alpha, for a regression only: β = alpha_hat − alpha."
            )
        if "alpha_hat" in given:
            alphas = by_row("alpha"), by_row("alpha_hat")
            beta = alphas[1] - alphas[0]
        elif "alpha" in given:
            beta = model.sign * by_row("alpha")
        elif "beta" in given:
            beta = by_row("beta")
        if "w" in given:
            if not model.has_explicit_features:
                raise InputError("w: under this kernel w cannot be written down. Give beta=.")
            size, values = features_of(model).size, np.ravel(given["w"])
            w = checks.vector("w", values, size, "there are {} features", finite=False)
        elif beta is None:
            raise InputError("There is no answer to check. Give alpha=, beta= or w=.")
        elif not model.penalty.ridge:
            if model.has_explicit_features:
                raise InputError("w is needed: with no L2 penalty the multipliers do not give it.")
            if "beta" not in given:
                raise InputError("beta is needed: with no L2 penalty alpha does not give f.")
            w, beta = np.r_[beta, np.zeros(design_of(model).n - len(beta))], None
        b, prices = _intercept(given.get("b"), model), _prices(given.get("multipliers"), model)
        return cls(w, beta, {"b": b}, prices, alphas)

    def with_prices(self, model: MarginModel) -> Array:
        """β over the rows of X, and then over those of each constraint."""
        assert self.beta is not None
        prices = [self.multipliers[name][part.entries] for name, part in model.limits.items()]
        return np.concatenate([self.beta, *prices])


def signed(solution: MarginSolution, model: MarginModel) -> Array:
    """The β that a solution's α implies."""
    alpha, alpha_hat = solution.alpha, solution.alpha_hat
    return np.asarray(model.sign * alpha if alpha_hat is None else alpha_hat - alpha)


def _intercept(given: Any, model: MarginModel) -> float | None:
    if given is None:
        return None
    b = float(checks.vector("b", np.ravel(given), 1, "there is {} intercept", finite=False)[0])
    if b != 0 and not model.intercept:
        raise InputError(f"b is {b:g}, but the model has intercept=False. Leave b out.")
    return b


def _prices(given: Any, model: MarginModel) -> dict[str, Array]:
    if not isinstance(given, Mapping | None):
        raise InputError("multipliers must map each constraint's name to its shadow prices.")
    prices = {}
    for name, values in (given or {}).items():
        if name not in model.limits:
            raise InputError(f"multipliers: {name!r} is not among {list(model.limits)}.")
        size, counted = model.limits[name].size, "the constraint has {} entries"
        prices[name] = checks.vector(name, np.ravel(values), size, counted, finite=False)
        for entry in np.setdiff1d(np.flatnonzero(prices[name]), model.limits[name].entries):
            raise InputError(f"multipliers: entry {entry} of {name!r} has no bound. Give it 0.")
    return prices
