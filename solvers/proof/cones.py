"""A product of cones, laid out as Clarabel does: its dual cone, and that cone's boundary."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp
from scipy.special import rel_entr

from formulations.types import Array, Matrix


@dataclass(frozen=True)
class Run:
    """Neighbouring cones of one kind and shape. `rows`, and any z, have a line for each cone."""

    rows: Array
    shape: Any = None  # a semidefinite cone's order, or a power cone's exponents
    name: ClassVar[str]

    def into_dual(self, z: Array) -> Array:
        """A point of the dual cone, which is z itself if z is in it."""
        raise NotImplementedError

    def sizes(self, z: Array) -> Array:
        """The size against which each entry of a dual point can move."""
        return np.broadcast_to(np.abs(z).max(axis=1, keepdims=True), z.shape)

    def tangents(self, z: Array) -> tuple[Array, Array]:
        """(cone, normal) for planes normal·z ≥ 0 that hold the dual cone, and pass nearest z."""
        raise NotImplementedError

    def to_dual(self) -> Matrix:
        """The matrix that maps one cone onto its dual."""
        return sp.eye_array(self.rows.shape[1])


class SecondOrder(Run):
    """t ≥ ‖x‖, which is its own dual."""

    name = "second-order"

    def into_dual(self, z: Array) -> Array:
        return np.column_stack([np.maximum(z[:, 0], np.linalg.norm(z[:, 1:], axis=1)), z[:, 1:]])

    def tangents(self, z: Array) -> tuple[Array, Array]:
        direction = ratio(z[:, 1:], np.linalg.norm(z[:, 1:], axis=1, keepdims=True))
        return np.arange(len(z)), np.column_stack([np.ones(len(z)), -direction])


class Semidefinite(Run):
    """No negative eigenvalue: its own dual. A triangle is stored, times √2 off the diagonal."""

    name = "semidefinite"

    def _matrices(self, z: Array) -> Array:
        i, j = np.tril_indices(self.shape)
        matrices = np.empty((len(z), self.shape, self.shape))
        matrices[:, i, j] = matrices[:, j, i] = z * np.where(i == j, 1.0, 0.5**0.5)
        return matrices

    def into_dual(self, z: Array) -> Array:
        least = np.linalg.eigvalsh(self._matrices(z))[:, :1]
        return np.asarray(z - np.minimum(least, 0) * np.equal(*np.tril_indices(self.shape)))

    def tangents(self, z: Array) -> tuple[Array, Array]:
        """vᵀZv ≥ 0, for the eigenvectors of small eigenvalues and their sums in pairs."""
        eigenvalues, vectors = np.linalg.eigh(self._matrices(z))
        small, (i, j) = eigenvalues <= 1e-2 * eigenvalues[:, -1:], np.tril_indices(self.shape)
        cone, pair = np.nonzero(small[:, i] & small[:, j])
        v = vectors[cone, :, i[pair]] + vectors[cone, :, j[pair]]
        return cone, v[:, i] * v[:, j] * np.where(i == j, 1.0, 2**0.5)


class Exponential(Run):
    """y·exp(x / y) ≤ z. Its dual is u ≤ 0, w ≥ 0 and v ≥ u − u log(−u / w)."""

    name = "exponential"

    def into_dual(self, z: Array) -> Array:
        w = np.maximum(z[:, 2], 0)
        u = np.minimum(z[:, 0], 0) * (w > 0)
        return np.column_stack([u, np.maximum(z[:, 1], u + rel_entr(-u, w)), w])

    def sizes(self, z: Array) -> Array:
        return np.asarray(np.abs(z) + np.outer(np.abs(z[:, 0]), [0, 1, 0]))

    def tangents(self, z: Array) -> tuple[Array, Array]:
        share = ratio(-z[:, 0], z[:, 2])
        slope = np.log(np.where(share > 0, share, 1.0))
        return np.arange(len(z)), np.column_stack([slope, np.ones(len(z)), share])

    def to_dual(self) -> Matrix:
        return sp.csr_array([[0.0, -1, 0], [-1, -1, 0], [0, 0, 1]])


class Power(Run):
    """Π xᵢ^αᵢ ≥ |z|. Its dual is u ≥ 0 and Π (uᵢ / αᵢ)^αᵢ ≥ |w|."""

    name = "power"

    def _mean(self, u: Array) -> Array:
        return np.asarray(np.prod((u / self.shape) ** self.shape, axis=1, keepdims=True))

    def into_dual(self, z: Array) -> Array:
        u = np.maximum(z[:, :-1], 0)
        return np.hstack([u, np.clip(z[:, -1:], -self._mean(u), self._mean(u))])

    def sizes(self, z: Array) -> Array:
        return np.hstack([z[:, :-1], self._mean(z[:, :-1])])

    def tangents(self, z: Array) -> tuple[Array, Array]:
        slopes = ratio(self._mean(z[:, :-1]) * self.shape, z[:, :-1])
        return np.arange(len(z)), np.hstack([slopes, -np.sign(z[:, -1:])])

    def to_dual(self) -> Matrix:
        return sp.diags_array([*self.shape, 1.0])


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
        cones: list[tuple[type[Run], Any, int]] = [(SecondOrder, None, size) for size in dims.soc]
        cones += [(Semidefinite, order, order * (order + 1) // 2) for order in dims.psd]
        cones += [(Exponential, None, 3)] * dims.exp
        cones += [(Power, powers, len(powers) + 1) for powers in exponents]
        return cls(dims.zero, dims.nonneg, tuple(_runs(cones, dims.zero + dims.nonneg)))

    @property
    def inequalities(self) -> slice:
        return slice(self.zero, self.zero + self.nonneg)

    def with_equalities(self, count: int) -> Cones:
        """The same cones, after this many equalities instead."""
        runs = (replace(run, rows=run.rows + count - self.zero) for run in self.curved)
        return Cones(count, self.nonneg, tuple(runs))

    def pooled(self, values: Array) -> Array:
        """Each row's value, summed over its cone, whose rows must share their units."""
        pooled = values.astype(float)
        for run in self.curved:
            pooled[run.rows] = values[run.rows].sum(axis=1, keepdims=True)
        return pooled

    def into_dual(self, z: Array) -> Array:
        """A point of the dual cone, which is z itself if z is in it. An equality's is free."""
        z = z.copy()
        z[self.inequalities] = np.maximum(z[self.inequalities], 0)
        for run in self.curved:
            z[run.rows] = run.into_dual(z[run.rows])
        return z

    def sizes(self, z: Array) -> Array:
        """The size against which each entry of a dual point can move."""
        sizes = np.abs(z)
        for run in self.curved:
            sizes[run.rows] = run.sizes(z[run.rows])
        return np.asarray(sizes)

    def tangents(self, z: Array) -> Matrix:
        """A line for each plane normal·z ≥ 0 that stands for a curved cone near z."""
        parts = [sp.csr_array((0, len(z)))]
        for run in self.curved:
            cone, normals = run.tangents(z[run.rows])
            starts = np.arange(len(cone) + 1) * normals.shape[1]
            entries = normals.ravel(), run.rows[cone].ravel(), starts
            parts.append(sp.csr_array(entries, shape=(len(cone), len(z))))
        return sp.vstack(parts, format="csr")

    def to_dual(self) -> Matrix:
        """The matrix that maps the inequalities and the curved cones onto their duals."""
        blocks = [sp.kron(sp.eye_array(len(run.rows)), run.to_dual()) for run in self.curved]
        return sp.block_diag([sp.eye_array(self.nonneg), *blocks], format="csr")


def _runs(cones: list[tuple[type[Run], Any, int]], start: int) -> Iterator[Run]:
    for (kind, shape, size), alike in groupby(cones):
        stop = start + size * len(list(alike))
        yield kind(np.arange(start, stop).reshape(-1, size), shape)
        start = stop


def ratio(top: Any, bottom: Array, otherwise: float = 0.0) -> Array:
    """top / bottom, where the bottom is positive."""
    out = np.full(np.broadcast_shapes(np.shape(top), bottom.shape), otherwise)
    return np.asarray(np.divide(top, bottom, out=out, where=bottom > 0))
