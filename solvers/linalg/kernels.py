"""The engine's fast forms of the kernels in `formulations.kernels`.

They go by a kernel's exact type. Any other, a user's subclass too, is read through its `evaluate`.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from formulations.kernels import distances
from formulations.kernels.base import FeatureMap, Kernel, Product, Scaled, Sum
from formulations.kernels.lowrank import Nystroem
from formulations.kernels.standard import RBF, Laplacian, Linear, Polynomial, Precomputed
from formulations.types import Array, Matrix
from solvers.linalg import matrices
from solvers.linalg.exponential import LOG2_E
from solvers.linalg.gram import Evaluated, Fused, Gram, Side
from solvers.linalg.stored import Stored
from solvers.linalg.threads import parallel_map, using_threads

SPARSE_BELOW = 0.25  # the density under which sparse products beat BLAS
ROWS_AT_ONCE = 1024


def gram_of(kernel: Kernel, B: Matrix, A: Matrix) -> Gram:
    """The matrix of k(b, a) under a fitted kernel, unevaluated."""
    if isinstance(kernel, Precomputed):
        return Stored.given(matrices.dense(B))
    if fast := _FAST.get(type(kernel)):
        return fast(kernel, *_stored_alike(B, A))
    return Evaluated(partial(_entries, kernel), B, A)


def transform(kernel: FeatureMap, X: Matrix) -> Matrix:
    """φ(x) for each row."""
    return _nystroem(kernel, X) if type(kernel) is Nystroem else kernel.transform(X)


def _entries(kernel: Kernel, B: Matrix, A: Matrix) -> Array:
    """`kernel.evaluate`, with the fast form of any part that has one."""
    if type(kernel) is Scaled:
        return kernel.factor * _entries(kernel.kernel, B, A)
    if type(kernel) is Sum:
        return np.asarray(_entries(kernel.left, B, A) + _entries(kernel.right, B, A))
    if type(kernel) is Product:
        return np.asarray(_entries(kernel.left, B, A) * _entries(kernel.right, B, A))
    if type(kernel) in (RBF, Polynomial):
        return gram_of(kernel, B, A).lines(np.arange(B.shape[0]))
    return kernel.evaluate(B, A)


def _stored_alike(B: Matrix, A: Matrix) -> tuple[Matrix, Matrix]:
    """Both sides sparse or both dense, whichever multiplies faster."""
    n, d = B.shape
    if matrices.is_dense(B):
        sparse = d >= 32 and n >= 1000 and matrices.density(B) < SPARSE_BELOW
        sparse |= not matrices.is_dense(A) and A.shape[0] * d > 8 * max(A.size, B.size)
    else:
        sparse = B.size < SPARSE_BELOW * n * d and d >= 32
    convert = matrices.compressed if sparse else matrices.dense
    converted = convert(B)
    return converted, converted if A is B else convert(A)


def _polynomial(kernel: Polynomial, B: Matrix, A: Matrix) -> Gram:
    def side(X: Matrix) -> Side:
        return Side(X * math.sqrt(float(kernel.gamma)), np.full(X.shape[0], kernel.coef0))

    left = side(B)
    return Fused(left, left if A is B else side(A), kernel.degree, kernel.degree)


def _rbf(kernel: RBF, B: Matrix, A: Matrix) -> Gram:
    scale = math.sqrt(2 * float(kernel.gamma) * LOG2_E)
    centre = B.mean(axis=0) if matrices.is_dense(B) else None

    def side(X: Matrix) -> Side:
        points = X * scale if centre is None else matrices.moved(X, centre, scale)
        return Side(points, -0.5 * matrices.squares_times(points, np.ones(X.shape[1])))

    left = side(B)
    # ‖a‖² + ‖b‖² − 2a·b cancels when points are many kernel widths from the centre.
    if -left.offsets.min() > distances.WORST_AMPLIFICATION:
        return Evaluated(partial(_rbf_by_subtraction, float(kernel.gamma)), B, A)
    return Fused(left, left if A is B else side(A), 0, 1 - 2 * left.offsets.mean())


def _rbf_by_subtraction(gamma: float, B: Matrix, A: Matrix) -> Array:
    return np.exp(-gamma * distances.by_subtraction(B, A, "sqeuclidean"))


_FAST: dict[type[Kernel], Callable[[Any, Matrix, Matrix], Gram]] = {
    Linear: lambda _, B, A: _polynomial(Polynomial(1, 1.0), B, A),
    Polynomial: _polynomial,
    RBF: _rbf,
    Laplacian: lambda kernel, B, A: Evaluated(kernel.evaluate, B, A),
}


def _nystroem(kernel: Nystroem, X: Matrix) -> Array:
    rank = len(kernel.inverse_factor)
    features = np.empty((X.shape[0], rank))

    def fill(start: int) -> None:
        rows = slice(start, start + ROWS_AT_ONCE)
        K = gram_of(kernel.kernel, kernel.landmarks, X[rows]).lines(np.arange(rank))
        for first in range(0, rank, 128):  # skips the zeros of the triangle
            part, last = slice(first, first + 128), first + 128
            np.matmul(K[:last].T, kernel.inverse_factor[part, :last].T, out=features[rows, part])

    with using_threads():
        parallel_map(fill, range(0, len(features), ROWS_AT_ONCE))
    return features
