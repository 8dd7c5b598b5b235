"""Fisher's scatter from the engine's features, on all threads."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from formulations.klda import KLDA
from formulations.program.scatter import Classes, OverFeatures, OverRows, Scatter, is_tall
from formulations.types import Array
from solvers.linalg import matrices
from solvers.linalg.embedding import features_of
from solvers.linalg.features import Features
from solvers.linalg.qr import fold_rows
from solvers.linalg.threads import parallel_map, pieces


def scatter_of(model: KLDA) -> Scatter:
    """The same M and N as `model.scatter()`, though its coordinates z may differ."""
    embedding, features, classes = model.embedding, features_of(model), Classes(model.data)
    if not is_tall(embedding, model.data):
        rows = np.flatnonzero(classes.weight)
        K = _kernel_matrix(features if len(rows) == features.n else features.take(rows))
        return OverRows(embedding, classes, K, features.amplification)
    Phi = features.matrix
    means = classes.means(Phi)
    within = _triangle(partial(classes.deviations, Phi, means), *Phi.shape)
    return OverFeatures(embedding, classes, Phi, means, within)


def _triangle(rows: Callable[[slice], Array], n: int, d: int) -> Array:
    """The R of the QR factorisation of an n x d matrix, given some of its `rows` at a time."""
    step = -(-n // int(np.clip(min(n // (8 * d), n * d // 2**17), 1, 8)))
    spans = [slice(start, min(start + step, n)) for start in range(0, n, step)]
    R, *others = parallel_map(lambda span: fold_rows(np.zeros((d, d)), rows, span), spans)
    for other in others:
        R = fold_rows(R, other.__getitem__, slice(0, d))
    return R


def _kernel_matrix(features: Features) -> Array:
    if not features.is_explicit:
        return features.kernel_matrix()
    X, K = features.matrix, np.empty((features.n, features.n))

    def fill(rows: slice) -> None:
        K[rows] = matrices.dense(X[rows] @ X.T)

    parallel_map(fill, pieces(len(K), X.size if matrices.is_dense(X) else 100 * len(K)))
    return K
