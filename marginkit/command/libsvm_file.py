"""LIBSVM's format: on each line a label, then index:value pairs. scikit-learn parses the pairs."""

from __future__ import annotations

import io
from collections.abc import Sequence
from typing import IO

import numpy as np
import scipy.sparse as sp

from formulations.data.checks import LARGEST
from formulations.data.dataset import Task
from formulations.errors import InputError
from formulations.types import Array, Matrix
from marginkit.command.cells import Loaded, Numbers, read_targets
from marginkit.encoding import Encoding

MOST_COLUMNS = 50_000_000  # w is dense
FORM = "A LIBSVM line is like '+1 3:0.5 7:2', with rising indices. For CSV, pass --format csv."


def read_libsvm(
    file: IO[str],
    task: Task | None,
    known: Encoding | None = None,
    precomputed: bool = False,
    keep_extra: bool = False,
) -> Loaded:
    """With no `task`, labels are not read. A `known` encoding fixes the columns."""
    lines, labels, pairs = [], [], []
    for line, text in enumerate(file, 1):
        if parts := text.partition("#")[0].split(maxsplit=1):
            if task in (None, "unlabelled") and ":" in parts[0]:
                parts = ["0", " ".join(parts)]
            lines.append(line)
            labels.append(parts[0])
            pairs.append("".join(parts[1:]).strip())

    def row(k: int) -> str:
        return f"row {k} (line {lines[k]})"

    if not any(pairs):
        raise InputError(f"it has no features. {FORM}")
    for k in (k for k, label in enumerate(labels) if ":" in label or "," in label):
        raise InputError(f"{row(k)} starts with {labels[k][:40]!r}, not with one label. {FORM}")
    if known and known.precomputed:  # LIBSVM allows anything for a test row's serial
        pairs = [pair.replace("0:? ", "0:0 ", 1) for pair in pairs]
    try:
        X = parsed(pairs)
    except (ValueError, OverflowError) as error:
        k = _first_refused(pairs)
        entries = pairs[k].split()
        entry = entries[_first_refused(entries, " ")]
        raise InputError(f"{row(k)} has the bad entry {entry[:40]!r} ({error}). {FORM}") from error
    y = np.zeros(len(labels))
    if task is not None and task != "unlabelled":
        y = read_targets(labels, lambda k: f"the label of {row(k)}", task, Numbers("."))
    return _as_known(X, y, known, keep_extra) if known else _for_training(X, y, precomputed)


def _for_training(X: Matrix, y: Array, precomputed: bool) -> Loaded:
    first = int(X.indices.min(initial=1) > 0)
    if not first and (serials := _serials(X)):
        if precomputed:
            encoding = Encoding(len(y), positions=serials, first_index=1, precomputed=True)
            return Loaded(X[:, list(serials)], y, encoding, ("LIBSVM's precomputed kernel",))
        if serials == tuple(range(1, X.shape[1])):
            raise InputError(
                "its index 0 numbers the rows, as in a kernel matrix. Pass --kernel precomputed."
            )
    encoding = Encoding(X.shape[1] - first, first_index=first, precomputed=precomputed)
    return Loaded(X[:, first:], y, encoding, (f"LIBSVM format, with indices from {first}",))


def _serials(X: Matrix) -> tuple[int, ...]:
    """Index 0, if it gives each row its own column of a kernel matrix."""
    values = X[:, [0]].toarray().ravel()
    are_columns = ((values >= 1) & (values < X.shape[1]) & (values % 1 == 0)).all()
    return tuple(map(int, values)) if are_columns and len(set(values)) == len(values) else ()


def _as_known(X: Matrix, y: Array, known: Encoding, keep_extra: bool) -> Loaded:
    if known.levels:
        raise InputError("the model has columns of text, so it needs a table, not LIBSVM's format.")
    from_zero, first = X.indices.min(initial=1) == 0, known.first_index
    if first is None:
        first = int(not from_zero or (known.precomputed and X.shape[1] > known.count))
    if first and from_zero and not known.precomputed:
        raise InputError("it has the index 0, but the model's indices count from 1. Add 1 to each.")
    if known.precomputed and known.first_index and known.positions:
        return Loaded(widened(X, max(known.positions) + 1)[:, list(known.positions)], y, known)
    X, last = X[:, first:], known.count + first - 1
    if X.shape[1] > known.count and keep_extra:
        return Loaded(X, y, known)
    extra = X[:, known.count :].count_nonzero()
    losses = (f"{extra:,} entries ignored, past the model's last index, {last}",) if extra else ()
    return Loaded(widened(X, known.count), y, known, losses, losses)


def widened(X: Matrix, width: int) -> Matrix:
    """With columns of zeros added, or columns cut off."""
    X = sp.csr_array(X[:, :width])
    return sp.csr_array((X.data, X.indices, X.indptr), (X.shape[0], width))


def parsed(parts: Sequence[str], separator: str = "\n0 ") -> Matrix:
    from sklearn.datasets import load_svmlight_file

    text = f"0 {separator.join(parts)}\n"
    if "qid" in text or "_" in text:  # which the parser would pass over
        raise ValueError("not an index and a number")
    X = load_svmlight_file(io.BytesIO(text.encode()), zero_based=True)[0]
    if not (np.abs(X.data) < LARGEST).all():
        raise ValueError("a value is NaN, or too large")
    if X.shape[1] > MOST_COLUMNS:
        raise ValueError(f"indices must be below {MOST_COLUMNS:,}")
    return sp.csr_array(X)


def _first_refused(parts: Sequence[str], *separator: str) -> int:
    """The parser does not say where it stopped, so bisect, with one part of overlap for order."""
    good, bad = 0, len(parts)
    while bad - good > 1:
        middle = (good + bad) // 2
        try:
            parsed(parts[max(good - 1, 0) : middle], *separator)
            good = middle
        except (ValueError, OverflowError):
            bad = middle
    return good
