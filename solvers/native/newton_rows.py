"""What Newton's method does on each block of rows. Only small sums leave a block."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from formulations.types import EPS, Array
from solvers.family.problem import Rows
from solvers.family.steep import hardened
from solvers.family.terms import WEIGHT, Terms

SAMPLE_SHARE = 8


class State(NamedTuple):
    """Per row: u, the proximal centre, the response to u, and its rate."""

    u: Array
    centre: Array
    beta: Array
    rate: Array


class Summary(NamedTuple):
    """Sums over the rows at the end of a round."""

    gap: float
    loss: float
    beta_sum: float  # Σ|β|, over the rows that are smoothed
    beta_squares: float  # Σβ² / weight: over `beta_sum`, a typical large multiplier
    squared_moves: float  # Σ(change in u)², over the rows that have weight
    n: float  # their number


def counts(rows: Rows, unit: float) -> tuple[int, int, int, int, int]:
    """The blocks, the rows, the stored entries of Φ, the rows with kinks, and with an entropy.

    A quadratic part much narrower than `unit`, as Huber's loss may have, counts as a kink.
    """
    features, terms, _ = rows
    span = terms.upper - terms.lower
    narrow = (terms.quadratic > 0) & (span > 0) & (span < 0.1 * unit / (terms.quadratic + EPS**2))
    kinked = np.count_nonzero(terms.kinked | narrow)
    entries = features.entries if features.is_explicit else 0
    return 1, features.n, entries, int(kinked), int(np.count_nonzero(terms.entropy))


def zeros(rows: Rows) -> Array:
    return np.zeros(len(rows.terms.weight))


def middles(rows: Rows, reach: float) -> Array:
    """A centre that puts the smoothed band on the kink."""
    terms, limit = rows.terms, reach * rows.terms.weight
    middle = (np.minimum(limit, terms.upper) + np.maximum(-limit, terms.lower)) / 2
    return np.asarray(middle * (terms.kinked & ~terms.hard))


def sample(rows: Rows, data: slice) -> Rows:
    """Some of the data's rows, weighted to stand for all, and every other row."""
    n = len(rows.terms.weight[data])
    draws = np.random.default_rng(0).random(n)
    chosen = np.flatnonzero(draws <= max(1 / SAMPLE_SHARE, draws.min()))
    taken = rows.take(np.concatenate([chosen, np.arange(n, rows.features.n)]))
    table = taken.terms.table
    table[:, : len(chosen)] = Terms(table[:, : len(chosen)]).scaled(SAMPLE_SHARE).table
    table[WEIGHT, len(chosen) :] /= SAMPLE_SHARE
    return taken


def responding(rows: Rows, u: Array, centre: Array, sigma: float) -> State:
    return State(u, centre, *rows.terms.respond(u, centre, sigma))


def state_at(rows: Rows, w: Array, b: Array, centre: Array, sigma: float) -> State:
    return responding(rows, rows.values(w, b), centre, sigma)


def moved_to(rows: Rows, state: State, w: Array, b: Array, sigma: float) -> State:
    return state_at(rows, w, b, state.centre, sigma)


def recentred(rows: Rows, state: State, sigma: float) -> State:
    return responding(rows, state.u, state.beta, sigma)


def advanced(rows: Rows, state: State, du: Array, length: float, sigma: float) -> State:
    return responding(rows, state.u + length * du, state.centre, sigma)


def direction(rows: Rows, dw: Array, db: Array) -> Array:
    return rows.with_intercepts(rows.features.product(dw), db)


def squares(du: Array) -> tuple[float, int]:
    return float(du @ du), len(du)


def line_sums(state: State, trial: State, du: Array) -> tuple[float, float]:
    return float((trial.beta - state.beta) @ du), float((trial.rate * du) @ du)


def gradient_sums(rows: Rows, state: State) -> tuple[Array, Array]:
    return rows.features.combine(state.beta), rows.A @ state.beta


def changes(rows: Rows, state: State, trial: State) -> tuple[Array, Array, float]:
    """The change in Φᵀβ and in Aβ, and Σ(β − centre)² / weight."""
    change, shift = trial.beta - state.beta, trial.beta - trial.centre
    moved = float((shift * rows.terms.softness) @ shift)
    return rows.features.combine(change), rows.A @ change, moved


def near(rows: Rows, state: State, sigma: float, radius: float, keep: Array | None) -> Array:
    """The rows of `keep`, and those whose response would change if u moved by `radius`."""
    above = rows.terms.respond(state.u + radius, state.centre, sigma)[0]
    found = above != rows.terms.respond(state.u - radius, state.centre, sigma)[0]
    found[:1] = True
    return np.asarray(found if keep is None else found | keep)


def take_rows(rows: Rows, keep: Array) -> Rows:
    return rows.take(np.flatnonzero(keep))


def take_state(state: State, keep: Array) -> State:
    chosen = np.flatnonzero(keep)
    return State(*(field[chosen] for field in state))


def missed(before: State, after: State, keep: Array) -> float:
    """About what was lost by holding the other rows' β still."""
    rows = np.flatnonzero((after.beta != before.beta) & ~keep)
    return abs(float((after.beta[rows] - before.beta[rows]) @ (after.u[rows] - before.u[rows])))


def beta_sums(rows: Rows, beta: Array) -> tuple[float, float]:
    softness = rows.terms.softness
    return float(np.abs(beta) @ (softness > 0)), float((beta * softness) @ beta)


def misfit(rows: Rows, w: Array, b: Array, beta: Array) -> tuple[float, int]:
    """The squared distances by which rows miss their optimality conditions, and how many do."""
    least, greatest = rows.terms.slopes(rows.values(w, b), beta)
    need = np.maximum(np.maximum(least, -greatest), 0)
    return float(need @ need), int(np.count_nonzero(need))


def summary(rows: Rows, state: State, before: State, beta_sum: float) -> Summary:
    """`beta_sum` is about Σ|β|. Beside it some rows may be steep, and they count as constraints."""
    moved, present = state.u - before.u, rows.terms.weight > 0
    return Summary(
        *hardened(rows.terms, beta_sum).estimate(state.u, state.beta),
        *beta_sums(rows, state.beta),
        float((moved * present) @ moved),
        float(np.count_nonzero(present)),
    )


def noise(rows: Rows, w: Array, b: Array) -> float:
    return float(rows.noise(w, b).sum())


def response(state: State) -> Array:
    return state.beta


def rate(state: State) -> Array:
    return state.rate
