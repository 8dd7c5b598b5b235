"""A product of cones, laid out as Clarabel does, and the move into its dual cone."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from scipy.special import rel_entr

from formulations.types import Array


class Run(NamedTuple):
    """Neighbouring cones of one kind and shape. `rows` has one line for each."""

    kind: str
    shape: Any  # a semidefinite cone's order, or a power cone's exponents
    rows: Array


@dataclass(frozen=True)
class Cones:
    """`zero` equalities, then `nonneg` inequalities, then the curved cones."""

    zero: int
    nonneg: int
    curved: tuple[Run, ...] = ()

    @classmethod
    def of(cls, dims: Any) -> Cones:
        """From CVXPY's `ConeDims`."""
        exponents = [(a, 1 - a) for a in dims.p3d] + [tuple(a) for a in dims.pnd]
        cones: list[tuple[str, Any, int]] = [("second order", None, size) for size in dims.soc]
        cones += [("semidefinite", order, order * (order + 1) // 2) for order in dims.psd]
        cones += [("exponential", None, 3)] * dims.exp
        cones += [("power", powers, len(powers) + 1) for powers in exponents]
        return cls(dims.zero, dims.nonneg, tuple(_runs(cones, dims.zero + dims.nonneg)))

    @property
    def inequalities(self) -> slice:
        return slice(self.zero, self.zero + self.nonneg)

    def pooled(self, values: Array) -> Array:
        """Each row's value, summed over its cone, whose rows must share their units."""
        pooled = values.astype(float)
        for run in self.curved:
            pooled[run.rows] = values[run.rows].sum(axis=1, keepdims=True)
        return pooled

    def into_dual(self, z: Array) -> Array:
        """A point of the dual cone, which is z itself if z is in it."""
        z = z.copy()
        z[self.inequalities] = np.maximum(z[self.inequalities], 0)
        for kind, shape, rows in self.curved:
            z[rows] = _INTO_DUAL[kind](z[rows], shape)
        return z


def _runs(cones: list[tuple[str, Any, int]], start: int) -> Iterator[Run]:
    for (kind, shape, size), alike in groupby(cones):
        stop = start + size * len(list(alike))
        yield Run(kind, shape, np.arange(start, stop).reshape(-1, size))
        start = stop


def unpacking(order: int) -> tuple[Array, Array]:
    """(index, factor) such that a packed symmetric matrix is `packed[index] * factor`."""
    i, j = np.tril_indices(order)
    index = np.empty((order, order), dtype=int)
    index[i, j] = index[j, i] = np.arange(len(i))
    return index, np.where(np.eye(order), 1.0, 0.5**0.5)


def _second_order(z: Array, _: None) -> Array:
    """t ≥ ‖x‖."""
    z[:, 0] = np.maximum(z[:, 0], np.linalg.norm(z[:, 1:], axis=1))
    return z


def _semidefinite(z: Array, order: int) -> Array:
    """No negative eigenvalue."""
    index, factor = unpacking(order)
    least = np.linalg.eigvalsh(z[:, index] * factor)[:, :1]
    z[:, index.diagonal()] -= np.minimum(least, 0)
    return z


def _exponential(z: Array, _: None) -> Array:
    """u ≤ 0, w ≥ 0 and v ≥ u − u log(−u / w)."""
    w = np.maximum(z[:, 2], 0)
    u = np.minimum(z[:, 0], 0) * (w > 0)
    return np.column_stack([u, np.maximum(z[:, 1], u + rel_entr(-u, w)), w])


def _power(z: Array, exponents: tuple[float, ...]) -> Array:
    """u ≥ 0 and Π (uᵢ / αᵢ)^αᵢ ≥ |w|."""
    u = np.maximum(z[:, :-1], 0)
    most = np.prod((u / exponents) ** exponents, axis=1)
    return np.column_stack([u, np.clip(z[:, -1], -most, most)])


_INTO_DUAL: dict[str, Any] = {
    "second order": _second_order,
    "semidefinite": _semidefinite,
    "exponential": _exponential,
    "power": _power,
}
