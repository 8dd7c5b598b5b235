"""Moving an answer to an exactly feasible one nearby, so that its duality gap is a true bound.

Nothing here is trusted: the checker measures the moved point again. A feasible point comes back
as the same object.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from formulations.kernels.span import orthonormal
from formulations.types import EPS, Array
from solvers.family.problem import L1_ROWS, Point, Problem, Rows
from solvers.linalg import matrices
from solvers.linalg.blocks import each, total

SUM_NOISE = 32 * EPS  # relative to the sum of the terms' sizes
MOST_PROJECTED = 3_000
MOST_PROJECTIONS = 6
MOST_DENSE_ENTRIES = 2e8


def imbalance(problem: Problem, beta: Array) -> tuple[Array, float]:
    """Aβ − totals, and the size to hold it against."""
    sums, size = total(_sums, problem.featureless, beta)
    return (sums.T - problem.totals).T, size + float(np.abs(problem.totals).sum())


def is_balanced(problem: Problem, beta: Array) -> Any:
    """Whether Aβ = totals, to rounding. For a batch, in each problem."""
    excess, size = imbalance(problem, beta)
    return (np.abs(excess) <= 4 * SUM_NOISE * size).all(axis=0)


def _sums(rows: Rows, beta: Array) -> tuple[Array, float]:
    return (rows.A * beta).sum(axis=1), np.abs(beta).sum(axis=0)


def balanced(problem: Problem, beta: Array) -> Array:
    """β, which is within its ranges, moved so that Aβ = totals.

    Free rows absorb the excess if they can, since that costs the dual least. Then rows move
    towards zero, and last towards their far bound.
    """
    for tier in range(3):
        excess, size = imbalance(problem, beta)
        if (np.abs(excess) <= SUM_NOISE * size).all():
            break
        room = total(_total_room, problem.featureless, beta, excess, tier)
        share = np.minimum(np.abs(excess) / np.maximum(room, np.finfo(float).tiny ** 0.5), 1.0)
        beta = each(_absorb, problem.featureless, beta, excess, tier, share)
    return beta


def _room(rows: Rows, beta: Array, excess: Array, tier: int) -> list[Array]:
    terms, rooms = rows.terms, []
    for group, amount in zip(rows.groups(), excess, strict=True):
        if tier == 0:
            room = np.minimum(np.minimum(beta - terms.lower, terms.upper - beta), np.abs(beta))
        elif tier == 1:
            room = np.maximum(np.sign(amount) * beta, 0)
        else:
            room = np.minimum(beta - terms.lower if amount > 0 else terms.upper - beta, abs(amount))
        rooms.append(room * group)
    return rooms


def _total_room(rows: Rows, beta: Array, excess: Array, tier: int) -> Array:
    return np.array([room.sum() for room in _room(rows, beta, excess, tier)])


def _absorb(rows: Rows, beta: Array, excess: Array, tier: int, share: Array) -> Array:
    moves = zip(np.sign(excess) * share, _room(rows, beta, excess, tier), strict=True)
    return rows.terms.clip(beta - sum(factor * room for factor, room in moves))


def within_l1(problem: Problem, w: Array, beta: Array) -> Array:
    """A balanced β, shrunk until the rows of the L1 penalty can take up all of Φᵀβ.

    Where wⱼ is 0, its optimal size is unknown, so the rounding of the sum must fit as well.
    """
    features, terms, _ = problem.rows
    rows, beta = problem.sections[L1_ROWS], beta.copy()
    beta[rows] -= features.combine(beta)
    noise = 2 * EPS * np.sqrt(matrices.combine_squares(features.matrix, beta**2))
    needed = (np.abs(beta[rows]) + noise * (w == 0)) / terms.upper[rows]
    return terms.clip(beta / max(1.0, needed.max()))


def cancels(problem: Problem, beta: Array) -> bool:
    """Whether every entry of Φᵀβ is within its own rounding of 0. A kernel cannot show that."""
    features = problem.rows.features
    if not features.is_explicit:
        return False
    sizes = matrices.combine(abs(features.matrix), np.abs(beta))
    return bool((np.abs(features.combine(beta)) <= 4 * SUM_NOISE * sizes).all())


def orthogonal(problem: Problem, beta: Array) -> Array:
    """A balanced β moved so that Φᵀβ = 0 too, or zeros if no such β is near.

    Nothing bounds w here, so Φᵀβ must vanish in an orthonormal basis, where no direction is small.
    """
    used = np.flatnonzero(beta)
    if len(used) == 0 or (basis := _basis(problem, used, np.abs(beta).max())) is None:
        return np.zeros(len(beta))
    Q, offset = basis
    part, moved = problem.rows.terms.take(used), beta[used]
    for _ in range(MOST_PROJECTIONS):
        residual = Q.T @ moved - offset
        if np.abs(residual).max(initial=0) <= 4 * SUM_NOISE * np.linalg.norm(moved):
            return np.bincount(used, moved, len(beta))
        reach = np.sqrt(np.minimum(np.minimum(moved - part.lower, part.upper - moved), abs(moved)))
        moved = part.clip(moved - reach * np.linalg.lstsq(Q.T * reach, residual)[0])
    return np.zeros(len(beta))


def _basis(problem: Problem, used: Array, size: float) -> tuple[Array, Array] | None:
    """Q and q, where Qᵀβ = q means Φᵀβ = 0 and Aβ = totals. `size` is that of β."""
    features, _, A = problem.rows.take(used)
    if features.is_explicit and not matrices.is_dense(X := features.matrix):
        width = len(np.unique(X.indices))
    else:
        width = 0 if features.is_explicit else len(used)
    if len(used) * width > MOST_DENSE_ENTRIES:
        return None
    # The totals become one more row, at the origin, whose β is fixed at `size`.
    Phi, A = np.pad(features.span(), ((0, 1), (0, 0))), np.c_[A, -problem.totals / size]
    if (share := A.sum(axis=0))[:-1].any():
        Phi -= np.outer(share, Phi[share[:-1].argmax()])  # exact where an offset is large
    Q = orthonormal(np.hstack([Phi, A.T]))
    return Q[:-1], -size * Q[-1]


def satisfying(problem: Problem, point: Point, u: Array, noise: Array) -> tuple[Point, Array]:
    """(w, b) moved until the hard rows hold to rounding, with its u."""
    terms = problem.rows.terms
    hard = np.flatnonzero(terms.hard)
    low = np.where(np.isinf(terms.upper), terms.target - terms.absolute, -np.inf)[hard]
    high = np.where(np.isinf(terms.lower), terms.target + terms.absolute, np.inf)[hard]
    held, units = np.zeros(len(hard), dtype=bool), problem.row_units()[hard]

    def shortfall_at(u: Array) -> Array:
        shortfall = np.clip(u[hard], low, high) - u[hard]
        return np.asarray(shortfall * (np.abs(shortfall) > noise[hard]))

    for _ in range(40):
        held |= shortfall_at(u) != 0
        if problem.bounds is not None:
            point = point._replace(w=np.clip(point.w, *problem.bounds))
            u = problem.rows.values(point.w, point.b)
        if not (shortfall := shortfall_at(u)).any() or not np.isfinite(shortfall).all():
            break
        if (scale := _scale_into(u[hard], low, high)) is not None:
            return Point(point.w * scale, point.b * scale, point.beta), u * scale
        if (held := held | (shortfall != 0)).sum() > MOST_PROJECTED:
            break
        # Aim a little inside, or the move's own rounding would leave a row at zero outside.
        inset = np.minimum(1e-6 * np.abs(shortfall / units).max() * units, (high - low) / 2)
        move = np.clip(u[hard], low + inset, high - inset) - u[hard]
        point = _projected(problem, point, hard[held], move[held])
        u = problem.rows.values(point.w, point.b)
    return point, u


def _scale_into(u: Array, low: Array, high: Array) -> float | None:
    """The factor nearest 1 that brings every u between its bounds, if there is one."""
    if ((u == 0) & ((low > 0) | (high < 0))).any():
        return None
    moving = u != 0
    with np.errstate(over="ignore"):
        ends = np.sort([low[moving] / u[moving], high[moving] / u[moving]], axis=0)
    least, most = ends[0].max(initial=-np.inf), ends[1].min(initial=np.inf)
    scale = min(max(1.0, least), most)
    return float(scale) if least <= most and 0 < scale < np.inf else None


def _projected(problem: Problem, point: Point, rows: Array, shortfall: Array) -> Point:
    """The least change to (w, b) that adds `shortfall` to u on these rows."""
    features, _, A = problem.rows.take(rows)
    length = problem.radius_squared**0.5  # puts b in the units of w
    if features.is_explicit:
        factor, Phi = None, matrices.dense(features.matrix)
    else:
        Phi = (factor := features.implicit().factor()).L
    step = np.linalg.lstsq(np.hstack([Phi, length * A.T]), shortfall)[0]
    dw, db = step[: Phi.shape[1]], length * step[Phi.shape[1] :]
    if factor:
        dw = np.bincount(rows, factor.coefficients(dw), len(point.w))
    return Point(point.w + dw, point.b + db, point.beta)
