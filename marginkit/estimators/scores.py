"""From the functions of all pairs of classes to one score for each class."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.special import log_softmax, logsumexp

from formulations.types import Array, Matrix
from solvers.linalg.threads import parallel_map
from solvers.results.predictor import Predictor


def summed_shares(shares: Sequence[Predictor], X: Matrix) -> Array:
    """Every pair's f − b, positive for its first class. Each support vector's kernel is read once.

    `shares[c]` is what class c's support vectors add to the k − 1 pairs that it is in.
    """
    parts = np.stack(parallel_map(lambda share: share.evaluate(X), shares), axis=1)
    first, second = np.triu_indices(len(shares), 1)
    return np.asarray(parts[:, first, second - 1] + parts[:, second, first])


def _contests(values: Array, count: int) -> Array:
    """[row, i, j] is f for class i against class j, and 0 against itself."""
    first, second = np.triu_indices(count, 1)
    contests = np.zeros((len(values), count, count))
    contests[:, first, second], contests[:, second, first] = values, -values
    return contests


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
