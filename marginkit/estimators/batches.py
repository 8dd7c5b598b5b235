"""Many pairs of classes at once. Their answers stay in arrays until one is read.

An array by opponent is laid out as LIBSVM's coefficients are: column i has row i's entry against
each other class in turn.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from itertools import combinations, combinations_with_replacement, product
from typing import NamedTuple

import numpy as np

from formulations.data.dataset import Dataset
from formulations.data.pairs import pair_number
from formulations.kernels.base import FeatureMap, Kernel
from formulations.kernels.standard import Linear, Precomputed
from formulations.program.margin_model import MarginModel
from formulations.types import Array, Matrix
from solvers.batch.solve import solve_apart
from solvers.clock import Clock
from solvers.family.rows import RowSettings, loss_terms
from solvers.linalg import matrices
from solvers.linalg.features import Implicit, Source
from solvers.linalg.kernels import gram_of
from solvers.linalg.threads import distributed_map
from solvers.native.choice import SMALL_LINEAR
from solvers.proof.batch import Figures

GROUP_ROWS = 512  # a batch is one group of classes against another, and its K stays in the cache
LARGEST_CLASS = 1_500


class Batched(NamedTuple):
    """The first four have an entry for each pair, and the rest are by opponent.

    All but `kept` are 0 for a pair that was not.
    """

    kept: Array
    b: Array
    steps: Array
    figures: Array  # a line for each field of `Figures`
    beta: Array
    f: Array
    row_gaps: Array

    @classmethod
    def none(cls, count: int, n: int) -> Batched:
        size = count * (count - 1) // 2
        by_pair = np.zeros(size, bool), np.zeros(size), np.zeros(size, np.int32)
        by_opponent = (np.zeros((count - 1, n), order="F") for _ in range(3))
        return cls(*by_pair, np.zeros((len(Figures._fields), size)), *by_opponent)


class _Batch(NamedTuple):
    """Some pairs, with only their own rows: that is all that a cluster should be sent."""

    rows: Array
    X: Matrix
    y: Array
    weight: Array
    first: Array
    second: Array


def solve_in_batches(
    data: Dataset, model: MarginModel, tol: float, memory: float, found: Batched
) -> None:
    """Fill in the pairs that a batch certifies. `model` is that of any one pair."""
    kernel, count = model.fitted_kernel, len(found.beta) + 1
    largest = min(_largest_class(kernel, data), math.isqrt(int(memory) // 8) // 2)
    y = np.where(data.weight > 0, data.y, count).astype(int)
    sizes = np.bincount(y)[:count]
    members = np.split(np.argsort(y, kind="stable"), sizes.cumsum())

    def load(match: tuple[list[int], list[int]]) -> _Batch:
        one, other = match
        pairs = np.sort(list(combinations(one, 2) if one is other else product(one, other)))
        rows = np.concatenate([members[k] for k in sorted({*one, *other})])
        return _Batch(rows, data.X[rows], y[rows], data.weight[rows], *pairs.T)

    matches = combinations_with_replacement(
        list(_groups(sizes, largest))[::-1], 2
    )  # the largest first
    work = [(one, other) for one, other in matches if one is not other or len(one) > 1]
    settings = RowSettings(model.task, model.term, model.C, model.typical_margin)
    solve = partial(_solve, kernel, settings, tol, count)
    for pairs, places, part in distributed_map(solve, work, load):
        for whole, values in zip(found[:4], part[:4], strict=True):
            whole[..., pairs] = values
        for whole, values in zip(found[4:], part[4:], strict=True):
            whole.T.reshape(-1)[places] = values


def _largest_class(kernel: Kernel, data: Dataset) -> int:
    """The most rows at which SMO on K is still the engine's choice, and K is exact."""
    if isinstance(kernel, Linear):
        return min(max(SMALL_LINEAR // 2, data.d * matrices.is_dense(data.X)), LARGEST_CLASS)
    is_rounded = isinstance(kernel, Precomputed) or kernel.errors(data.X).any()
    return 0 if isinstance(kernel, FeatureMap) or is_rounded else LARGEST_CLASS


def _groups(sizes: Array, largest: int) -> Iterator[list[int]]:
    """Classes of about the same size, since each is padded to the largest in its group."""
    order = np.argsort(sizes, kind="stable")
    order = order[sizes[order] <= largest]
    while len(order):
        padded = sizes[order] * np.arange(1, len(order) + 1)
        count = max(np.count_nonzero(padded <= min(GROUP_ROWS, largest)), 1)
        yield order[:count].tolist()
        order = order[count:]


def _solve(
    kernel: Kernel, settings: RowSettings, tol: float, count: int, batch: _Batch
) -> tuple[Array, Array, Batched]:
    """The numbers of the pairs that were kept, their places by opponent, and their answers."""
    rows, X, y, weight, first, second = batch
    starts = np.searchsorted(y, [first, second])[..., None]
    size, other = np.bincount(y)[np.array([first, second])][..., None]
    step = np.arange((size + other).max())
    is_second, is_real = step >= size, step < size + other
    points = np.where(is_second, starts[1] + step - size, starts[0] + step) * is_real

    # Each row's terms as the first class and as the second, and then those of padding.
    signs, weights = np.repeat([-1.0, 1.0, 1.0], [len(y), len(y), 1]), np.r_[weight, weight, 0]
    chosen = np.where(is_real, points + len(y) * is_second, -1)
    tables = loss_terms(settings, signs, weights).table.take(chosen, axis=1).transpose(1, 0, 2)
    gram = gram_of(kernel, X, X)
    features = Implicit(gram, kernel.diagonal(X), source=Source(kernel, X, gram))
    kept, beta, b, steps, verdicts = solve_apart(features, points, tables.copy(), tol, Clock())

    shown = is_real & kept[:, None]
    opponent = np.where(is_second, first[:, None], second[:, None] - 1)
    by_pair = kept[kept], b[kept, 0], steps[kept], np.array(verdicts.figures)[:, kept]
    by_opponent = beta[shown], verdicts.u.T[shown], verdicts.row_gaps.T[shown]
    places = (rows[points] * (count - 1) + opponent)[shown]
    return pair_number(first, second, count)[kept], places, Batched(*by_pair, *by_opponent)
