"""Fisher's two scatter matrices, held as factors: M = BBᵀ and N = GᵀG + ridge·I.

Forming N would square its condition number. The coordinates z are chosen so that the ridge is a
multiple of I whatever the weights, and so that there are no more of them than features.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cached_property, partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.linalg import null_space, qr, solve_triangular

from formulations.data.dataset import Dataset
from formulations.errors import InputError
from formulations.types import EPS, Array, Matrix
from solvers.linalg import matrices
from solvers.linalg.features import Features
from solvers.linalg.qr import fold_rows
from solvers.linalg.threads import parallel_map, pieces

MOST_ROWS = 10_000  # under a kernel: two matrices of 800 MB
MOST_FEATURES = 4_000  # with any number of rows


class Classes:
    """The rows' classes and weights."""

    def __init__(self, data: Dataset) -> None:
        self.numbers, self.weight = data.y.astype(int), data.weight
        self.sizes = np.bincount(self.numbers, self.weight)
        shares = self.weight / self.sizes[self.numbers], (self.numbers, np.arange(data.n))
        self.averaging = sp.csr_array(shares)

    def means(self, values: Matrix) -> Array:
        """A row for each class."""
        return matrices.dense(self.averaging @ values)

    def deviations(self, values: Matrix, means: Array, rows: Any = slice(None)) -> Array:
        """√weight·(value − its class's mean), whose Gram matrix is the within-class scatter."""
        centred = matrices.dense(values[rows]) - means[self.numbers[rows]]
        centred *= np.sqrt(self.weight[rows, None])
        return np.asarray(centred)

    @cached_property
    def contrasts(self) -> Array:
        """The c − 1 combinations of the class means whose outer products add up to M."""
        if len(self.sizes) == 2:
            return np.array([[-1.0], [1.0]])
        root = np.sqrt(self.sizes)
        return np.asarray(root[:, None] * null_space(root[None]))

    @property
    def centre(self) -> Array:
        """The class means' shares in the projections' origin: the midpoint, or the mean row."""
        return np.full(2, 0.5) if len(self.sizes) == 2 else self.sizes / self.sizes.sum()


class Scatter(ABC):
    """`within` is G and `between` is B. Arguments and results have a column for each direction."""

    within: Array
    between: Array

    def __init__(self, features: Features, classes: Classes) -> None:
        self.features, self.classes = features, classes

    @staticmethod
    def of(features: Features, data: Dataset) -> Scatter:
        require_size(features, data)
        scatter: Scatter
        if _is_tall(features, data):
            scatter = OverFeatures(features, Classes(data))
        else:
            scatter = OverRows(features, Classes(data))
        # The checker reads these after the solver has.
        scatter.within.flags.writeable = scatter.between.flags.writeable = False
        return scatter

    @abstractmethod
    def beta(self, z: Any) -> Any:
        """The coefficients over the rows, for an array or a CVXPY expression."""

    @abstractmethod
    def weights(self, z: Any) -> Any:
        """w, as the features hold it, for an array or a CVXPY expression."""

    @abstractmethod
    def from_beta(self, beta: Array) -> Array:
        """The reverse of `beta`, leaving out any part that only adds to the ridge."""

    @abstractmethod
    def from_weights(self, w: Array) -> Array:
        """The reverse of `weights`, leaving out any part that is outside the rows' span."""

    def _between(self, means: Array, sizes: Array, amplification: float = 1.0) -> Array:
        """B, less the contrasts that are only rounding in means of entries as large as `sizes`."""
        contrasts = self.classes.contrasts
        B = (means - means[0]).T @ contrasts
        relative = B / np.where(sizes > 0, sizes, 1.0)[:, None]
        _, lengths, turn = np.linalg.svd(relative, full_matrices=False)
        noise = 16 * EPS * amplification * len(B) ** 0.5 * np.linalg.norm(contrasts)
        if not (lengths > noise).any():
            raise InputError(
                "X: the classes have the same mean, so J is 0 in every direction. Use a kernel "
                "such as mk.RBF(), or add features that tell the classes apart."
            )
        return np.asarray(
            B if (lengths > noise).sum() == B.shape[1] else B @ turn[lengths > noise].T
        )


class OverRows(Scatter):
    """z = β / √weight, on the rows that have weight. G is K with each class's mean removed."""

    def __init__(self, features: Features, classes: Classes) -> None:
        super().__init__(features, classes)
        rows = np.flatnonzero(classes.weight)
        root, places = np.sqrt(classes.weight[rows]), (rows, np.arange(len(rows)))
        self._spread = sp.csr_array((root, places), shape=(features.n, len(rows)))
        self._gather = sp.csr_array((1 / root, places), shape=self._spread.shape).T
        K = kernel_matrix(features if len(rows) == features.n else features.take(rows))
        means = classes.averaging[:, rows] @ K

        def centre(span: slice) -> None:
            K[span] -= means[classes.numbers[rows[span]]]
            if (root != 1).any():
                K[span] *= root[span, None] * root

        parallel_map(centre, pieces(len(K), 100 * len(K)))
        lengths = np.sqrt(np.abs(features.diagonal[rows]))
        typical = np.average(lengths, weights=classes.weight[rows])
        amplification = features.amplification
        self.within = K
        self.between = self._between(means * root, root * lengths * typical, amplification)

    def beta(self, z: Any) -> Any:
        return self._spread @ z

    def weights(self, z: Any) -> Any:
        if self.features.is_explicit:
            return self.features.matrix.T @ self.beta(z)
        return self.beta(z)

    def from_beta(self, beta: Array) -> Array:
        return np.asarray(self._gather @ beta)

    def from_weights(self, w: Array) -> Array:
        rows = self._spread.T @ self.features.matrix
        if matrices.is_dense(rows):
            return np.asarray(np.linalg.lstsq(rows.T, w)[0])
        return np.asarray(np.linalg.lstsq(matrices.dense(rows @ rows.T), rows @ w)[0])


class OverFeatures(Scatter):
    """With √weight·Φ = QR, β = √weight·Qz and w = Rᵀz. No matrix has a side as long as the data.

    The optimal β has that form, since any other part changes no projection and adds to the ridge.
    Pivoting orders z by scale, so that columns in very different units cost no accuracy.
    """

    def __init__(self, features: Features, classes: Classes) -> None:
        super().__init__(features, classes)
        self._matrix = features.matrix
        means = classes.means(features.matrix)
        within = self._within_factor(means)
        whole = np.vstack([within, np.sqrt(classes.sizes)[:, None] * means])
        lengths = np.linalg.norm(whole, axis=0)
        between = self._between(means, lengths / classes.sizes.sum() ** 0.5)

        R, order = qr(whole, mode="r", pivoting=True)
        independent = np.abs(R.diagonal()) > 16 * EPS * len(R) ** 0.5 * lengths[order]
        rank = np.flatnonzero(independent)[-1] + 1
        self._R, self._pivots = R[:rank, np.argsort(order)], order[:rank]
        inverse = solve_triangular(R[:rank, :rank], np.eye(rank))
        self._inverse = np.zeros((features.size, rank))  # Q = √weight·Φ times this
        self._inverse[self._pivots] = inverse
        self.within, self.between = within @ self._R.T, self._R @ between

    def _within_factor(self, means: Array) -> Array:
        """The triangle whose Gram matrix is S_w."""
        n, d = self._matrix.shape
        rows = partial(self.classes.deviations, self._matrix, means)
        step = -(-n // int(np.clip(min(n // (8 * d), n * d // 2**17), 1, 8)))
        spans = [slice(start, min(start + step, n)) for start in range(0, n, step)]
        R, *others = parallel_map(lambda span: fold_rows(np.zeros((d, d)), rows, span), spans)
        for other in others:
            R = fold_rows(R, other.__getitem__, slice(0, d))
        return R

    def beta(self, z: Any) -> Any:
        def spread(z: Any) -> Any:
            return sp.diags_array(self.classes.weight) @ (self._matrix @ (self._inverse @ z))

        beta = spread(z)
        if isinstance(z, np.ndarray):  # one correction, so that Φᵀβ = w also far from the origin
            beta += spread(z - self.from_beta(beta))
        return beta

    def weights(self, z: Any) -> Any:
        return self._R.T @ z

    def from_beta(self, beta: Array) -> Array:
        return self.from_weights(self._matrix.T @ (beta * (self.classes.weight > 0)[:, None]))

    def from_weights(self, w: Array) -> Array:
        return np.asarray(self._inverse.T @ w)


def kernel_matrix(features: Features) -> Array:
    """All of K, as a new array."""
    if not features.is_explicit:
        return features.kernel_matrix()
    X, K = features.matrix, np.empty((features.n, features.n))

    def fill(rows: slice) -> None:
        K[rows] = matrices.dense(X[rows] @ X.T)

    parallel_map(fill, pieces(len(K), X.size if matrices.is_dense(X) else 100 * len(K)))
    return K


def _is_tall(features: Features, data: Dataset) -> bool:
    most = min(int(np.count_nonzero(data.weight)), MOST_FEATURES)
    return features.is_explicit and features.size <= most


def require_size(features: Features, data: Dataset) -> None:
    """Refuse data that is too big to factor, before anything is allocated."""
    if (n := np.count_nonzero(data.weight)) > MOST_ROWS and not _is_tall(features, data):
        raise InputError(
            f"X: KLDA on {n:,} rows needs an n x n matrix, and the limit is {MOST_ROWS:,} rows. "
            f"With at most {MOST_FEATURES:,} explicit features there is no limit on the rows: "
            "use kernel=mk.LowRank(kernel, rank=500)."
        )
