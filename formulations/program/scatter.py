"""Fisher's two scatter matrices, held as factors: M = BBᵀ and N = GᵀG + ridge·I.

Forming N would square its condition number. The coordinates z are chosen so that the ridge is a
multiple of I whatever the weights, and so that there are no more of them than features.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.linalg import null_space, qr, solve_triangular

from formulations.data import matrices
from formulations.data.dataset import Dataset
from formulations.errors import InputError
from formulations.kernels.embedding import Embedding
from formulations.types import EPS, Array, Matrix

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

    def __init__(self, embedding: Embedding, classes: Classes) -> None:
        self.embedding, self.classes = embedding, classes

    def _hold(self, within: Array, between: Array) -> None:
        self.within, self.between = within, between
        # The checker reads these after the solver has.
        within.flags.writeable = between.flags.writeable = False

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

    def __init__(
        self, embedding: Embedding, classes: Classes, K: Array, amplification: float
    ) -> None:
        """K is for the rows with weight, and is overwritten."""
        super().__init__(embedding, classes)
        rows = np.flatnonzero(classes.weight)
        root, places = np.sqrt(classes.weight[rows]), (rows, np.arange(len(rows)))
        self._to_beta = sp.csr_array((root, places), shape=(embedding.n, len(rows)))
        self._to_z = sp.csr_array((1 / root, places), shape=self._to_beta.shape).T
        lengths, means = np.sqrt(np.abs(K.diagonal())), classes.averaging[:, rows] @ K
        for some in matrices.slabs(*K.shape):
            K[some] -= means[classes.numbers[rows[some]]]
            if (root != 1).any():
                K[some] *= root[some, None] * root
        typical = np.average(lengths, weights=classes.weight[rows])
        self._hold(K, self._between(means * root, root * lengths * typical, amplification))

    def beta(self, z: Any) -> Any:
        return self._to_beta @ z

    def weights(self, z: Any) -> Any:
        if self.embedding.is_explicit:
            return self.embedding.Phi.T @ self.beta(z)
        return self.beta(z)

    def from_beta(self, beta: Array) -> Array:
        return np.asarray(self._to_z @ beta)

    def from_weights(self, w: Array) -> Array:
        rows = self._to_beta.T @ self.embedding.Phi
        if matrices.is_dense(rows):
            return np.asarray(np.linalg.lstsq(rows.T, w)[0])
        return np.asarray(np.linalg.lstsq(matrices.dense(rows @ rows.T), rows @ w)[0])


class OverFeatures(Scatter):
    """With √weight·Φ = QR, β = √weight·Qz and w = Rᵀz. No matrix has a side as long as the data.

    The optimal β has that form, since any other part changes no projection and adds to the ridge.
    Pivoting orders z by scale, so that columns in very different units cost no accuracy.
    """

    def __init__(
        self, embedding: Embedding, classes: Classes, Phi: Matrix, means: Array, within: Array
    ) -> None:
        """`means` are the classes' in Φ, and `within` is a triangle whose Gram matrix is S_w."""
        super().__init__(embedding, classes)
        self._matrix = Phi
        whole = np.vstack([within, np.sqrt(classes.sizes)[:, None] * means])
        lengths = np.linalg.norm(whole, axis=0)
        between = self._between(means, lengths / classes.sizes.sum() ** 0.5)

        R, order = qr(whole, mode="r", pivoting=True)
        independent = np.abs(R.diagonal()) > 16 * EPS * len(R) ** 0.5 * lengths[order]
        rank = np.flatnonzero(independent)[-1] + 1
        self._R, self._pivots = R[:rank, np.argsort(order)], order[:rank]
        inverse = solve_triangular(R[:rank, :rank], np.eye(rank))
        self._inverse = np.zeros((Phi.shape[1], rank))  # Q = √weight·Φ times this
        self._inverse[self._pivots] = inverse
        self._hold(within @ self._R.T, self._R @ between)

    def beta(self, z: Any) -> Any:
        def over_rows(z: Any) -> Any:
            return sp.diags_array(self.classes.weight) @ (self._matrix @ (self._inverse @ z))

        beta = over_rows(z)
        if isinstance(z, np.ndarray):  # one correction, so that Φᵀβ = w also far from the origin
            beta += over_rows(z - self.from_beta(beta))
        return beta

    def weights(self, z: Any) -> Any:
        return self._R.T @ z

    def from_beta(self, beta: Array) -> Array:
        return self.from_weights(self._matrix.T @ (beta * (self.classes.weight > 0)[:, None]))

    def from_weights(self, w: Array) -> Array:
        return np.asarray(self._inverse.T @ w)


def plain_scatter(embedding: Embedding, data: Dataset) -> Scatter:
    """The scatter that a CVXPY problem is written in."""
    classes = Classes(data)
    if not is_tall(embedding, data):
        present = embedding.take(np.flatnonzero(data.weight))
        return OverRows(embedding, classes, present.kernel_matrix(), present.amplification)
    Phi = embedding.Phi
    means, within = classes.means(Phi), np.zeros((embedding.size, embedding.size))
    for rows in matrices.slabs(embedding.n, embedding.size, fewest_rows=4 * embedding.size):
        (R,) = qr(np.vstack([within, classes.deviations(Phi, means, rows)]), mode="r")
        within = R[: embedding.size]
    return OverFeatures(embedding, classes, Phi, means, within)


def is_tall(embedding: Embedding, data: Dataset) -> bool:
    """Whether the features are explicit, and few enough to serve as the coordinates."""
    most = min(int(np.count_nonzero(data.weight)), MOST_FEATURES)
    return embedding.is_explicit and embedding.size <= most


def require_size(embedding: Embedding, data: Dataset) -> None:
    """Refuse data that is too big to factor, before anything is allocated."""
    if (n := np.count_nonzero(data.weight)) > MOST_ROWS and not is_tall(embedding, data):
        raise InputError(
            f"X: KLDA on {n:,} rows needs an n x n matrix, and the limit is {MOST_ROWS:,} rows. "
            f"With at most {MOST_FEATURES:,} explicit features there is no limit on the rows: "
            "use kernel=mk.LowRank(kernel, rank=500)."
        )
