"""Public data sets from a folder, and generated ones."""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.datasets import load_svmlight_file, make_blobs
from sklearn.preprocessing import normalize, scale

Data = tuple[Any, Any]
FEWEST_ROWS = 300


@dataclass(frozen=True)
class Source:
    """LIBSVM-format files, gzipped or not, and a seed. `shrink` divides the rows of every set."""

    folder: Path
    seed: int
    shrink: int = 1

    def generate(self, make: Callable[..., Data], n: int, d: int, **options: Any) -> Data:
        return make(self._rows(n), d, self.seed, **options)

    def load(
        self, name: str, rows: int | None = None, *, sparse: bool = False, standardise: bool = False
    ) -> Data | None:
        """The rows of a file, or that many of them, in the seed's order."""
        for file in (self.folder / name, self.folder / f"{name}.gz"):
            if file.exists():
                X, y = load_svmlight_file(str(file))
                X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
                chosen = np.random.default_rng(self.seed).permutation(len(y))
                chosen = chosen[: self._rows(rows or len(y))]
                X = X[chosen] if sparse else X[chosen].toarray()
                return scale(X) if standardise else X, y[chosen]
        print(f"{name} is not in {self.folder}: skipped", file=sys.stderr)
        return None

    def two_classes(self, name: str, rows: int | None = None, **options: bool) -> Data | None:
        """The lower half of a file's labels against the upper."""
        if data := self.load(name, rows, **options):
            X, y = data
            return X, np.where(y > (y.min() + y.max()) / 2, 1.0, -1.0)
        return None

    def _rows(self, n: int) -> int:
        return min(n, max(n // self.shrink, FEWEST_ROWS))


def described(name: str, X: Any) -> str:
    return f"{name}, {X.shape[0]:,} x {X.shape[1]:,}" + ", sparse" * sp.issparse(X)


def planes(n: int, d: int, seed: int, *, used: int | None = None) -> Data:
    """Normal points, labelled by a noisy hyperplane in the first `used` columns."""
    random, used = np.random.default_rng(seed), used or d
    X = random.standard_normal((n, d))
    value = X[:, :used] @ random.standard_normal(used) / used**0.5
    return X, np.sign(value + 0.5 * random.standard_normal(n))


def waves(n: int, d: int, seed: int, *, labels: bool = True) -> Data:
    """Normal points under a curved, noisy function, or its sign."""
    random = np.random.default_rng(seed)
    X = random.standard_normal((n, d))
    value = np.sin(2 * X @ random.standard_normal(d) / d**0.5) + X[:, 0] * X[:, 1] / 2
    value += 0.2 * random.standard_normal(n)
    return X, np.sign(value) if labels else value


def blobs(n: int, d: int, seed: int, *, classes: int) -> Data:
    X, y = make_blobs(n, d, centers=classes, cluster_std=6, random_state=seed)
    return X, y


def word_counts(n: int, d: int, filled: int, random: np.random.Generator) -> Any:
    """Sparse rows of `filled` entries. As in text, a few columns are common and most are rare."""
    rows = np.repeat(np.arange(n, dtype=np.int32), filled)
    columns = (d * random.random(len(rows)) ** 3).astype(np.int32)
    values = random.exponential(size=len(rows)) / filled**0.5
    return sp.csr_array((values, (rows, columns)), shape=(n, d))


def documents(n: int, d: int, seed: int) -> Data:
    """Rows of length 1 like TF-IDF's, labelled by a noisy hyperplane in the commonest columns."""
    random = np.random.default_rng(seed)
    X = normalize(word_counts(n, d, 50, random))
    value = scale(X[:, : d // 50] @ random.standard_normal(d // 50))
    return X, np.sign(value + 0.3 * random.standard_normal(n))
