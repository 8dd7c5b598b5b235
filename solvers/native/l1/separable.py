"""A problem with an L1 penalty, with all that concerns one weight taken out of its rows.

    min  Σ gⱼ(wⱼ) + Σ Lᵢ(uᵢ)       gⱼ(w) = (ridge / 2)·w² + l1·|w|,  for lowerⱼ ≤ w ≤ upperⱼ

The family states each |wⱼ| and each bound as a row. Here they belong to the feature, so a feature
that rests at 0 costs nothing. w is optimal when each vⱼ of v = Φᵀβ is a subgradient of gⱼ.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from formulations.types import Array, Matrix
from solvers.family.problem import L1_ROWS, Point, Problem, Rows
from solvers.linalg import matrices
from solvers.linalg.compiler import compiled
from solvers.linalg.features import Explicit

FILLED = 0.25  # the share of entries from which a sparse matrix is read faster as a dense one


@dataclass(frozen=True)
class Separable:
    """`rows` are those numbered `kept` in `problem`: the data, and constraints on several wⱼ.

    `bounds` are the rows that bound one wⱼ, as (row, column, entry).
    """

    problem: Problem
    rows: Rows
    kept: Array
    bounds: tuple[Array, Array, Array]
    lower: Array
    upper: Array

    @classmethod
    def of(cls, problem: Problem) -> Separable:
        features, terms, A = problem.rows
        first, last = problem.data_rows.stop, problem.sections[L1_ROWS].start
        none = np.zeros(0, dtype=int)
        rows, columns, entries = none, none, np.zeros(0)
        if first < last:
            limits = sp.csr_array(features.matrix[first:last])
            counts, on_w = np.diff(limits.indptr), ~A[:, first:last].any(axis=0)
            single = np.flatnonzero((counts == 1) & on_w & (limits.sum(axis=1) != 0))
            places = limits.indptr[single]
            rows, columns, entries = first + single, limits.indices[places], limits.data[places]
        kept = np.delete(np.arange(last), rows)
        X = features.matrix[kept] if len(rows) else _first_rows(features.matrix, last)
        own = Rows(Explicit(in_fastest_form(X)), terms.take(kept), A[:, kept])

        lower, upper = np.full(problem.size, -np.inf), np.full(problem.size, np.inf)
        ends = _ends(problem, rows, entries)
        np.maximum.at(lower, columns, ends[0])
        np.minimum.at(upper, columns, ends[1])
        return cls(problem, own, kept, (rows, columns, entries), lower, upper)

    @property
    def origin(self) -> Array:
        """The w nearest 0 that is within the bounds."""
        return np.asarray(np.clip(0.0, self.lower, self.upper))

    def violations(self, w: Array, v: Array, l1: float) -> Array:
        """How far each vⱼ is from a subgradient of gⱼ; if negative, how far it is within them."""
        return _violations(w, v, l1, self.problem.ridge, self.lower, self.upper)

    def penalty(self, w: Array) -> float:
        return self.problem.ridge * float(w @ w) / 2 + self.problem.l1 * float(np.abs(w).sum())

    def gap_of_features(self, w: Array, beta: Array, violations: Array, loss: float) -> float:
        """What the violations, and any imbalance of β, add to the gap of the rows."""
        problem, violations = self.problem, np.maximum(violations, 0)
        balancing = np.abs(self.rows.A @ beta).sum() * problem.radius_squared**0.5
        if problem.ridge:
            return float((math.sqrt(violations @ violations) + balancing) ** 2 / problem.ridge / 2)
        # The checker shrinks β by this share. A smooth loss feels that only to second order.
        share = min((violations.max() + balancing) / problem.l1, 1.0)
        felt = share if self.rows.terms.kinked.any() else share**2
        return float(2 * share * self.penalty(w) + felt * loss)

    def point(self, w: Array, b: Array, beta: Array, v: Array) -> Point:
        """The family's point: the rows of the penalty take up v, and then those of the bounds."""
        problem, l1 = self.problem, self.problem.l1
        whole, pull = np.zeros(problem.rows.features.n), v - problem.ridge * w
        whole[self.kept] = beta
        taken = np.where(w == 0, np.clip(pull, -l1, l1), l1 * np.sign(w))
        whole[problem.sections[L1_ROWS]] = -taken

        rows, columns, entries = self.bounds
        rest, (low, high) = (taken - pull)[columns], _ends(problem, rows, entries)
        binding = np.flatnonzero(w[columns] == np.where(rest > 0, low, high))
        binding = binding[np.unique(columns[binding], return_index=True)[1]]
        whole[rows[binding]] = rest[binding] / entries[binding]
        return Point(w, b, whole)


def in_fastest_form(X: Matrix) -> Matrix:
    return matrices.dense(X) if X.size >= FILLED * X.shape[0] * X.shape[1] else X


def take_columns(X: Matrix, columns: Array) -> Matrix:
    """X[:, columns], for columns in order."""
    if len(columns) == X.shape[1]:
        return X
    return X.take(columns, axis=1) if matrices.is_dense(X) else in_fastest_form(X[:, columns])


def highest(scores: Array, count: int) -> Array:
    """The places of the `count` highest scores, in order of place. −inf is never chosen."""
    chosen = np.flatnonzero(scores > -np.inf)
    if len(chosen) > count:
        chosen = np.sort(chosen[np.argpartition(scores[chosen], -count)[-count:]])
    return chosen


def _first_rows(X: Matrix, count: int) -> Matrix:
    """X[:count], which SciPy would copy."""
    if matrices.is_dense(X):
        return X[:count]
    entries, shape = slice(X.indptr[count]), (count, X.shape[1])
    return sp.csr_array((X.data[entries], X.indices[entries], X.indptr[: count + 1]), shape)


def _ends(problem: Problem, rows: Array, entries: Array) -> Array:
    """The least and the greatest wⱼ that each of these rows allows."""
    terms = problem.rows.terms.take(rows)
    low = np.where(np.isinf(terms.upper), terms.target - terms.absolute, -np.inf)
    high = np.where(np.isinf(terms.lower), terms.target + terms.absolute, np.inf)
    return np.sort([low / entries, high / entries], axis=0)


@compiled
def _violations(w: Array, v: Array, l1: float, ridge: float, lower: Array, upper: Array) -> Array:
    out = np.empty(len(w))
    for j in range(len(w)):
        pull = v[j] - ridge * w[j]
        rising = pull - (l1 if w[j] >= 0 else -l1) if w[j] < upper[j] else -np.inf
        falling = (l1 if w[j] > 0 else -l1) - pull if w[j] > lower[j] else -np.inf
        out[j] = max(rising, falling)
    return out
