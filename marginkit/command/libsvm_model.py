"""LIBSVM's model file: a header, then each support vector after its coefficients."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from formulations.data.dataset import Schema
from formulations.errors import InputError
from formulations.kernels.base import Custom, Kernel
from formulations.kernels.standard import Linear
from formulations.types import Array, Matrix
from marginkit.command.cells import READ_ERRORS, open_text
from marginkit.command.libsvm_file import parsed, widened
from marginkit.encoding import Encoding
from marginkit.settings import configured_kernel
from solvers.results.predictor import Predictor

SVM_TYPES = ("c_svc", "nu_svc", "one_class", "epsilon_svr", "nu_svr")
KERNEL_SETTINGS = {
    "linear": (),
    "polynomial": ("degree", "gamma", "coef0"),
    "rbf": ("gamma",),
    "sigmoid": ("gamma", "coef0"),
    "precomputed": (),
}
VALUES_AT_ONCE = 2**21  # rows times classes squared: bounds the memory of a prediction


@dataclass(frozen=True, eq=False)
class LibsvmModel:
    """f = Σ coefficient·k(point, ·) − rho, for each pair of `labels`, positive for the first.

    `points` are grouped by class, with `counts` in each, and their columns are the file's indices.
    Each has a coefficient against every other class. Without classes there is one f.
    """

    svm_type: str
    kernel_type: str
    kernel_settings: Mapping[str, float]
    points: Matrix
    coefficients: Array
    rho: Array
    labels: tuple[int, ...] = ()
    counts: tuple[int, ...] = ()

    @property
    def is_precomputed(self) -> bool:
        return self.kernel_type == "precomputed"

    @property
    def serials(self) -> Array:
        """Under a precomputed kernel, the support vectors' numbers among the training rows."""
        return np.asarray(self.points[:, [0]].toarray().ravel().astype(int))

    @property
    def encoding(self) -> Encoding:
        if self.is_precomputed:
            return Encoding(int(self.serials.max(initial=1)), first_index=1, precomputed=True)
        first = int(self.points.indices.min(initial=1) > 0)
        return Encoding(max(self.points.shape[1] - first, 1), first_index=first)

    def _groups(self) -> list[slice]:
        ends = np.cumsum([0, *(self.counts or [len(self.coefficients)])])
        return list(map(slice, ends[:-1], ends[1:]))

    def functions(self) -> Iterator[tuple[tuple[int, ...], Array, float]]:
        """Each f's pair of labels, if any, its coefficient on every point, and its b."""
        if not self.labels:
            yield (), self.coefficients[:, 0], -float(self.rho[0])
            return
        groups = self._groups()
        for (i, j), rho in zip(combinations(range(len(groups)), 2), self.rho, strict=True):
            beta = np.zeros(len(self.coefficients))
            beta[groups[i]] = self.coefficients[groups[i], j - 1]
            beta[groups[j]] = self.coefficients[groups[j], i]
            yield (self.labels[i], self.labels[j]), beta, -float(rho)

    def predict(self, X: Matrix) -> Array:
        """As svm-predict does, so tied votes go to the label that is listed first."""
        width = X.shape[1]
        if self.is_precomputed:  # the inner product with a unit vector reads one column
            points = sp.eye_array(width, format="csr")[self.serials - 1]
        else:
            points = widened(self.points[:, self.encoding.first_index :], width)
        shares = [
            Predictor(self._kernel(), Schema(width), self.coefficients[rows], 0.0, points[rows])
            for rows in self._groups()
        ]
        if not self.labels:
            f = shares[0](X)[:, 0] - self.rho[0]
            return np.where(f > 0, 1, -1) if self.svm_type == "one_class" else f
        step = max(VALUES_AT_ONCE // len(shares) ** 2, 64)
        winners = [self._voted(shares, X[k : k + step]) for k in range(0, X.shape[0], step)]
        return np.take(self.labels, np.concatenate(winners))

    def _voted(self, shares: list[Predictor], X: Matrix) -> Array:
        parts, votes = [share(X) for share in shares], np.zeros((len(shares), X.shape[0]))
        for (i, j), rho in zip(combinations(range(len(shares)), 2), self.rho, strict=True):
            wins = parts[i][:, j - 1] + parts[j][:, i] > rho
            votes[i] += wins
            votes[j] += ~wins
        return np.asarray(votes.argmax(axis=0))

    def _kernel(self) -> Kernel:
        from sklearn.metrics import pairwise_kernels

        name, settings = self.kernel_type, self.kernel_settings
        try:
            return Linear() if self.is_precomputed else configured_kernel(name, **settings)
        except InputError:  # such as the sigmoid: it poses no convex problem, but it can predict
            return Custom(partial(pairwise_kernels, metric=name, **settings))

    def text(self) -> str:
        header: dict[str, Any] = {"svm_type": self.svm_type, "kernel_type": self.kernel_type}
        header |= {**self.kernel_settings, "nr_class": len(self.labels) or 2}
        header |= {"total_sv": len(self.coefficients), "rho": self.rho}
        header |= {"label": self.labels, "nr_sv": self.counts} if self.labels else {}
        lines = [" ".join(map(str, [name, *np.ravel(v).tolist()])) for name, v in header.items()]
        lines.append("SV")
        points = sp.csr_array(self.points).sorted_indices()
        values = points.data.astype(int if self.is_precomputed else float).tolist()
        entries = list(map("{}:{}".format, points.indices.tolist(), values))
        for row, start, stop in zip(
            self.coefficients, points.indptr, points.indptr[1:], strict=False
        ):
            lines.append(" ".join([*map(str, row.tolist()), *entries[start:stop]]))
        return "\n".join(lines) + "\n"


def is_saved_by_marginkit(path: Path) -> bool:
    with open(path, "rb") as file:
        return file.read(2) == b"PK"  # a ZIP archive


def read_libsvm_model(path: Path) -> LibsvmModel:
    try:
        with open_text(path, "utf-8-sig") as file:
            return _model(words for line in file if (words := line.split()))
    except (KeyError, ValueError, OverflowError, *READ_ERRORS) as error:
        if getattr(error, "filename", None):
            raise
        cause = f"it has no {error.args[0]}" if isinstance(error, KeyError) else error
        raise InputError(
            f"{path} is damaged, or is not a model that marginkit or LIBSVM saved: {cause}. "
            "MODEL comes before FILE."
        ) from error


def _model(lines: Iterator[list[str]]) -> LibsvmModel:
    header: dict[str, list[str]] = {}
    for name, *values in lines:
        if name == "SV":
            break
        header[name] = values
    (svm_type,), (kernel_type,) = header["svm_type"], header["kernel_type"]
    if svm_type not in SVM_TYPES or kernel_type not in KERNEL_SETTINGS:
        raise ValueError(f"{svm_type} with the kernel {kernel_type} is not known")
    settings = {name: float(" ".join(header[name])) for name in KERNEL_SETTINGS[kernel_type]}
    labels, counts = (
        tuple(map(int, header[name])) if svm_type.endswith("svc") else ()
        for name in ("label", "nr_sv")
    )
    rows, (total,) = list(lines), map(int, header["total_sv"])
    others, rho = len(labels) - 1 if labels else 1, np.array(header["rho"], dtype=float)
    if len(rows) != total:
        raise ValueError(f"it has {len(rows)} support vectors of {total}")
    consistent = len(set(labels)) == len(labels) == len(counts) and min(counts, default=0) >= 0
    if not consistent or sum(counts or [total]) != total or len(rho) != others * (others + 1) // 2:
        raise ValueError("its label, nr_sv, rho and total_sv do not agree")
    coefficients = np.array([row[:others] for row in rows], dtype=float).reshape(total, others)
    if not np.isfinite([*coefficients.ravel(), *rho, *settings.values()]).all():
        raise ValueError("it holds NaN or inf")
    points = parsed([" ".join(row[others:]) for row in rows])[:total]
    model = LibsvmModel(svm_type, kernel_type, settings, points, coefficients, rho, labels, counts)
    if model.is_precomputed and (model.serials < 1).any():
        raise ValueError("a support vector has no serial number")
    return model
