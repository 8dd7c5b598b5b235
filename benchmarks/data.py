"""Public data sets from a folder, and generated ones."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.datasets import load_svmlight_file
from sklearn.preprocessing import scale

Data = tuple[Any, Any]


@dataclass(frozen=True)
class Folder:
    """LIBSVM-format files, gzipped or not."""

    path: Path

    def load(self, name: str, *, sparse: bool = False, standardise: bool = False) -> Data | None:
        for file in (self.path / name, self.path / f"{name}.gz"):
            if file.exists():
                X, y = load_svmlight_file(str(file))
                X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
                return X if sparse else scale(X.toarray()) if standardise else X.toarray(), y
        print(f"{name} is not in {self.path}: skipped", file=sys.stderr)
        return None


def planes(n: int, d: int, seed: int = 1) -> Data:
    """Normal points, labelled by a noisy hyperplane."""
    random = np.random.default_rng(seed)
    X = random.standard_normal((n, d))
    return X, np.sign(X @ random.standard_normal(d) / d**0.5 + 0.5 * random.standard_normal(n))


def waves(n: int, d: int, seed: int = 1, *, labels: bool = True) -> Data:
    """Normal points under a curved, noisy function, or its sign."""
    random = np.random.default_rng(seed)
    X = random.standard_normal((n, d))
    value = np.sin(2 * X @ random.standard_normal(d) / d**0.5) + X[:, 0] * X[:, 1] / 2
    value += 0.2 * random.standard_normal(n)
    return X, np.sign(value) if labels else value
