"""From the functions of all pairs of classes to one score for each class."""

from __future__ import annotations

import math

import numpy as np
import scipy.sparse as sp
from scipy.special import log_softmax, logsumexp

from formulations.data.pairs import pair_classes, pair_number
from formulations.kernels.base import Kernel
from formulations.kernels.standard import Precomputed
from formulations.types import Array, Matrix
from solvers.linalg import matrices
from solvers.linalg.compiler import compiled, inlined
from solvers.linalg.kernels import gram_of
from solvers.linalg.threads import parallel_map

ENTRIES_AT_ONCE = 2**20  # of the kernel

_number = inlined(pair_number)


def pair_values(
    kernel: Kernel, points: Matrix, dual_coef: Matrix, n_support: Array, X: Matrix
) -> Array:
    """Every pair's f − b from LIBSVM's layout, positive for its first class.

    Each support vector's kernel is read once. Under `Precomputed()`, `points` numbers X's columns.
    """
    size, coefficients = points.shape[0], np.ascontiguousarray(matrices.dense(dual_coef).T)
    if size == 0:
        return np.zeros((X.shape[0], math.comb(len(n_support), 2)))
    gram = gram_of(kernel, X[:, points].T if isinstance(kernel, Precomputed) else points, X)
    step = max(ENTRIES_AT_ONCE // size, 16)

    def on(start: int) -> Array:
        rows = np.arange(start, min(start + step, X.shape[0]))
        K = (gram.narrowed(rows) if step < X.shape[0] else gram).lines(np.arange(size))
        return _pair_sums(K, coefficients, n_support)

    return np.hstack(parallel_map(on, range(0, X.shape[0], step))).T


@compiled
def _pair_sums(K: Array, coefficients: Array, n_support: Array) -> Array:
    count, stop = len(n_support), 0
    sums = np.zeros((count * (count - 1) // 2, K.shape[1]))
    for own in range(count):
        start, stop = stop, stop + n_support[own]
        shares = np.dot(coefficients[start:stop].T, K[start:stop])
        for k in range(count - 1):
            first, second = (k, own) if k < own else (own, k + 1)
            line = sums[_number(first, second, count)]
            for i in range(len(line)):
                line[i] += shares[k, i]
    return sums


def pair_weights(points: Matrix, dual_coef: Array, n_support: Array) -> Array:
    """Every pair's w under the linear kernel, from LIBSVM's layout."""
    count, (k, columns) = len(n_support), np.nonzero(dual_coef)
    own = np.repeat(np.arange(count), n_support)[columns]
    pairs = pair_number(np.minimum(k, own), np.maximum(k + 1, own), count)
    shape = math.comb(count, 2), points.shape[0]
    return matrices.dense(sp.csr_array((dual_coef[k, columns], (pairs, columns)), shape) @ points)


def _contests(values: Array, count: int) -> Array:
    """[row, i, j] is f for class i against class j, and 0 against itself."""
    first, second = pair_classes(count)
    upper = np.zeros((count, count, len(values)))
    upper.reshape(count**2, -1)[first * count + second] = values.T
    return np.asarray((upper - upper.swapaxes(0, 1)).transpose(2, 0, 1))


def votes(values: Array, count: int) -> Array:
    """Each class's wins, plus less than a third of a vote for its total f, as in scikit-learn."""
    contests = _contests(values, count)
    wins = np.where(np.tri(count, dtype=bool), contests > 0, contests >= 0).sum(axis=2)
    total = contests.sum(axis=2)
    return np.asarray(wins + total / (3 * (np.abs(total) + 1)))


def log_probabilities(values: Array, count: int) -> Array:
    """log pᵢ from the pairs' log-odds fᵢⱼ = log(pᵢ / pⱼ), by 1 / pᵢ = Σⱼ exp(−fᵢⱼ).

    That is exact where the pairs agree with one another. Where they do not, p is normalised.
    """
    return np.asarray(log_softmax(-logsumexp(-_contests(values, count), axis=2), axis=1))


def winners(scores: Array) -> Array:
    """Each row's class by number, from f for two classes or from a score for each."""
    return (scores >= 0).astype(int) if scores.ndim == 1 else np.asarray(scores.argmax(axis=1))
