"""LIBSVM's format: on each line a label, then index:value pairs. scikit-learn parses the pairs."""

from __future__ import annotations

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from formulations.data.checks import LARGEST
from formulations.data.dataset import Task
from formulations.errors import InputError
from formulations.types import Matrix
from marginkit.command.cells import Loaded, Numbers, open_text, read_targets

MOST_COLUMNS = 50_000_000  # w is dense
FORM = "A LIBSVM line is like '+1 3:0.5 7:2', with rising indices. For CSV, pass --format csv."


def read_libsvm(path: Path, task: Task, encoding: str = "utf-8-sig") -> Loaded:
    lines, labels, pairs = [], [], []
    with open_text(path, encoding) as file:
        for line, text in enumerate(file, 1):
            if parts := text.partition("#")[0].split(maxsplit=1):
                lines.append(line)
                labels.append(parts[0])
                pairs.append("".join(parts[1:]).strip())

    def row(k: int) -> str:
        return f"row {k} (line {lines[k]})"

    if not any(pairs):
        raise InputError(f"it has no features. {FORM}")
    for k in (k for k, label in enumerate(labels) if ":" in label or "," in label):
        raise InputError(f"{row(k)} starts with {labels[k][:40]!r}, not with one label. {FORM}")
    try:
        X = _parsed(pairs)
    except (ValueError, OverflowError) as error:
        k = _first_refused(pairs)
        entries = pairs[k].split()
        entry = entries[_first_refused(entries, " ")]
        raise InputError(f"{row(k)} has the bad entry {entry[:40]!r} ({error}). {FORM}") from error
    y = read_targets(labels, lambda k: f"the label of {row(k)}", task, Numbers("."))
    first = int(X.indices.min(initial=1) > 0)
    return Loaded(X[:, first:], y, notes=(f"LIBSVM format, with indices from {first}",))


def _parsed(parts: Sequence[str], separator: str = "\n0 ") -> Matrix:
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
            _parsed(parts[max(good - 1, 0) : middle], *separator)
            good = middle
        except (ValueError, OverflowError):
            bad = middle
    return good
