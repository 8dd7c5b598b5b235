"""Rosenblatt's rule: while some row has yᵢ f(xᵢ) ≤ 0, add rate·yᵢ·(φ(xᵢ), 1) to (w, b).

The primal form keeps w, and the dual form keeps Φw, to which an update adds a line of K. So one
compiled loop serves both: it reads f from a vector, and adds a line of a table to that vector.
"""

from __future__ import annotations

import array
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from formulations.data import checks
from formulations.errors import InputError
from formulations.hard_margin import HardMargin
from formulations.program.model import Model
from formulations.types import EPS, Array
from solvers.linalg import matrices
from solvers.linalg.compiler import compiled
from solvers.linalg.embedding import features_of
from solvers.linalg.features import Features
from solvers.linalg.threads import stop_if_abandoned, using_threads
from solvers.perceptron.run import PerceptronRun

FORMS = {name: name for name in ("primal", "dual")}
ORDERS = {name: name for name in ("first", "cyclic", "random")}
CACHE_BYTES = 2**28  # for lines of K
WORK_PER_CALL = 20_000_000  # multiply-adds between two looks for Ctrl-C
UPDATES_PER_CALL = 2**14
VISITS_AT_ONCE = 2**12
ROUNDING = 16 * EPS  # a share of the terms summed into f, below which f counts as 0

# Why a sweep returns. Any other outcome is a row whose line of K is needed.
PAUSED, PASSES_DONE, FULL, CONVERGED = -1, -2, -3, -4


def train_perceptron(
    X: Any,
    y: Any,
    form: str | None = None,
    rate: float = 1.0,
    order: Any = "first",
    *,
    seed: int = 0,
    start: Any = None,
    kernel: Any = "linear",
    max_updates: int = 100_000,
) -> PerceptronRun:
    """Run the classical rule until every row has y·f > 0, or for `max_updates` updates.

    `form` is "primal" or "dual"; by default, primal where the features are explicit. Both treat
    rounding-sized values of f as 0, and make the same updates. `order` picks the next wrong row:
    always the "first", the next in "cyclic" passes, or the next in passes shuffled at "random"
    from `seed`. A list of all the row numbers gives cyclic passes in that order. `start` is a pair
    (w, b), zero by default; under a kernel with no explicit features, w is one coefficient for
    each row.
    """
    form = None if form is None else checks.choice("form", form, FORMS)
    rate = checks.positive("rate", rate)
    most, seed = checks.whole("max_updates", max_updates, 0), checks.whole("seed", seed, 0)
    if not 1e-50 <= rate <= 1e50:
        raise InputError(f"rate is {rate:g}, and f would leave float64's range. Use 1.")
    model = HardMargin(X, y, kernel=kernel)
    if form == "primal" and not model.has_explicit_features:
        model = model.replace(kernel=_explicit(model))
    features = features_of(model)
    order, rows = _read_order(order, features.n)
    w, b = _read_start(start, features)
    dual = form == "dual" or not model.has_explicit_features
    with using_threads():
        rule = _Rule(features, model.data.y, w / rate, b / rate, dual)
        updates, converged = rule.run(_passes(order, rows, seed), order == "first", most)
    return PerceptronRun(model, rate, (w, b), checks.read_only(updates), converged)


def _explicit(model: Model) -> Any:
    try:
        return model.kernel.explicit()
    except InputError as error:
        raise InputError(
            f'form: under {model.kernel!r}, w cannot be written down. Use form="dual".'
        ) from error


def _read_order(order: Any, n: int) -> tuple[str, Array]:
    """The kind of order, and the rows of one pass."""
    if isinstance(order, str):
        return checks.choice("order", order, ORDERS), np.arange(n)
    rows = checks.vector("order", order, n)
    if len(missing := np.setdiff1d(np.arange(n), rows)):
        raise InputError(f"order must list each row number once, and it lacks {missing[0]}.")
    return "cyclic", rows.astype(np.int64)


def _read_start(start: Any, features: Features) -> tuple[Array, float]:
    if start is None:
        return np.zeros(features.size), 0.0
    if not isinstance(start, tuple | list) or len(start) != 2:
        raise InputError("start must be a pair (w, b).")
    counted = "there are {} features" if features.is_explicit else "X has {} rows"
    w = checks.vector("start's w", np.ravel(start[0]), features.size, counted)
    return w, float(checks.vector("start's b", np.ravel(start[1]), 1, "there is {} intercept")[0])


def _passes(order: str, rows: Array, seed: int) -> Iterator[Array]:
    """The rows to visit, a few passes at a time."""
    rows, random = np.tile(rows, (-(-VISITS_AT_ONCE // len(rows)), 1)), np.random.default_rng(seed)
    while True:
        yield random.permuted(rows, axis=1) if order == "random" else rows


class _Lines(NamedTuple):
    """What an update adds: line `slots[i]` of `table`, or, if that is empty, row i of `sparse`."""

    table: Array
    slots: Array
    sparse: tuple[Array, Array, Array]


class _Rule:
    """The rule at rate 1. Any other rate only rescales the start."""

    def __init__(self, features: Features, y: Array, w: Array, b: float, dual: bool) -> None:
        self.features, self.y, self.b, self.dual = features, y, b, dual
        self.vector = features.values(w) if dual else w.copy()
        self.lengths = np.sqrt(np.abs(features.diagonal))
        self.sums = np.array([0.0, features.squared_norm(w) ** 0.5])  # Σ yᵢ, ‖w₀‖ + Σ ‖φᵢ‖
        n, X = features.n, None if dual else features.matrix
        unused = matrices.parts(sp.csr_array((1, 1)))
        if dual:
            table = np.empty((min(n, max(CACHE_BYTES // (8 * n), 1)), n))
            self.lines = _Lines(table, np.full(n, -1), unused)
            self._owners = np.full(len(table), -1)
            self._turns = itertools.cycle(range(len(table)))
        elif matrices.is_dense(X):
            self.lines = _Lines(np.asarray(X), np.arange(n), unused)
        else:
            self.lines = _Lines(np.empty((0, 0)), np.arange(n), matrices.parts(X))

    def run(self, passes: Iterator[Array], restart: bool, most: int) -> tuple[Array, bool]:
        """The updates, and whether they ended in a pass that found no wrong row."""
        rows, place = next(passes), np.zeros(3, np.int64)
        made, buffer = array.array("q"), np.empty(UPDATES_PER_CALL, np.int64)
        while True:
            stop_if_abandoned()
            room = buffer[: most - len(made)]
            state = self.vector, self.sums, place, room
            outcome, count = _sweep(
                *self.lines, self.y, self.lengths, self.b, self.dual, rows, restart, *state
            )
            made.frombytes(room[:count].tobytes())
            if outcome == CONVERGED or (outcome == FULL and len(made) == most):
                return np.array(made, dtype=np.int64), outcome == CONVERGED
            if outcome == PASSES_DONE:
                rows, place[0] = next(passes), 0
            elif outcome >= 0:
                self._fetch(outcome)

    def _fetch(self, row: int) -> None:
        """Keep K[row], in place of the oldest line if the table is full."""
        slot = next(self._turns)
        if self._owners[slot] >= 0:
            self.lines.slots[self._owners[slot]] = -1
        self._owners[slot], self.lines.slots[row] = row, slot
        self.lines.table[slot] = self.features.lines(np.array([row]))[0]


@compiled
def _sweep(
    table: Array,
    slots: Array,
    sparse: tuple[Array, Array, Array],
    y: Array,
    lengths: Array,
    b: float,
    dual: bool,
    passes: Array,
    restart: bool,
    vector: Array,
    sums: Array,
    place: Array,
    updates: Array,
) -> tuple[int, int]:
    """Go on from `place`: the pass, the position in it, and whether it has made an update.

    Returns the outcome, and how many `updates` were written.
    """
    data, columns, starts = sparse
    count, work = 0, 0
    while work < WORK_PER_CALL:
        if place[1] == len(y):
            if not place[2]:
                return CONVERGED, count
            place[0], place[1], place[2] = place[0] + 1, 0, 0
            if place[0] == len(passes):
                return PASSES_DONE, count
        i, value = passes[place[0], place[1]], 0.0
        if dual:
            value = vector[i]
        elif len(table):
            for j in range(len(vector)):
                value += table[i, j] * vector[j]
            work += len(vector)
        else:
            for k in range(starts[i], starts[i + 1]):
                value += data[k] * vector[columns[k]]
            work += len(data) // len(y)
        work += 8
        noise = ROUNDING * (sums[1] * lengths[i] + abs(b) + abs(sums[0]))
        if y[i] * (value + (b + sums[0])) > noise:
            place[1] += 1
            continue
        if count == len(updates):
            return FULL, count
        if slots[i] < 0:
            return i, count
        if len(table):
            line, sign = table[slots[i]], y[i]
            for j in range(len(vector)):
                vector[j] += sign * line[j]
            work += len(vector)
        else:
            for k in range(starts[i], starts[i + 1]):
                vector[columns[k]] += y[i] * data[k]
        sums[0] += y[i]
        sums[1] += lengths[i]
        updates[count] = i
        count += 1
        place[1], place[2] = (0, 0) if restart else (place[1] + 1, 1)
    return PAUSED, count
