"""From the command line's FILE to data."""

from __future__ import annotations

import argparse
import codecs
import re
from dataclasses import replace
from itertools import islice
from pathlib import Path

from formulations.data.dataset import Task
from formulations.errors import InputError
from marginkit.command.arguments import given, refuse_unused
from marginkit.command.cells import OPENERS, READ_ERRORS, Loaded, open_text
from marginkit.command.csv_file import read_csv
from marginkit.command.layout import TableOptions
from marginkit.command.libsvm_file import read_libsvm
from marginkit.encoding import Encoding

CSV_OPTIONS = ("target", "ignore", "header", "delimiter", "decimal", "drop_incomplete")
COLUMN_OPTIONS = ("categorical", "numeric")
TABLES, EITHER = (".csv", ".tsv", ".tab"), (".txt", ".dat", ".data")


def read(
    options: argparse.Namespace,
    task: Task | None,
    known: Encoding | None = None,
    keep_extra: bool = False,
) -> Loaded:
    """With no `task`, no target is read. A `known` encoding is the training file's.

    With `keep_extra`, a LIBSVM file keeps the indices that are past the encoding's last.
    """
    path: Path | None = options.file
    if path is None:
        unused = ("format", "encoding", *CSV_OPTIONS, *COLUMN_OPTIONS)
        refuse_unused(options, unused, "the demo, which has no FILE")
        return _demo(task)
    try:
        encoding = codecs.lookup(options.encoding or "utf-8").name
    except LookupError as error:
        raise InputError(f"--encoding: {error}. Try utf-8, utf-16 or cp1252.") from error
    encoding = "utf-8-sig" if encoding == "utf-8" else encoding
    precomputed = getattr(options, "kernel", None) == "precomputed"
    try:
        is_table = _is_table(path, options, encoding)
        with open_text(path, encoding) as file:
            if is_table:
                wanted = TableOptions(**given(options, *CSV_OPTIONS, *COLUMN_OPTIONS))
                table = read_csv(file, task, wanted, known)
                return table._replace(encoding=replace(table.encoding, precomputed=precomputed))
            if known is None or task is None:  # a test file shares the training file's options
                refuse_unused(options, (*CSV_OPTIONS, *COLUMN_OPTIONS), "--format libsvm")
            return read_libsvm(file, task, known, precomputed, keep_extra)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except UnicodeError as error:
        raise InputError(
            f"{path} is not {encoding.removesuffix('-sig')} text. Save it as UTF-8, or name its "
            "encoding, such as --encoding cp1252 or --encoding utf-16."
        ) from error
    except READ_ERRORS as error:
        if getattr(error, "errno", None):  # the system's error, not the archive's
            raise
        raise InputError(f"{path} is a damaged archive ({error}). Copy it again.") from error


def _is_table(path: Path, options: argparse.Namespace, encoding: str) -> bool:
    if options.format or options.delimiter:
        return bool(options.format != "libsvm")
    suffix = (path.with_suffix("") if path.suffix.lower() in OPENERS else path).suffix.lower()
    if suffix not in EITHER:
        return suffix in TABLES
    with open_text(path, encoding) as file:
        return not any(_is_libsvm_line(line) for line in islice(file, 100))


def _is_libsvm_line(line: str) -> bool:
    words = line.partition("#")[0].split()
    pairs = [bool(re.fullmatch(r"(\d+|qid):[^:;]+", word)) for word in words]
    return any(pairs) and all(pairs[1:]) and "," not in words[0] and ";" not in words[0]


def _demo(task: Task | None) -> Loaded:
    """scikit-learn's breast-cancer data, or for a regression its diabetes data, standardised."""
    from sklearn.datasets import load_breast_cancer, load_diabetes
    from sklearn.preprocessing import scale

    if task == "regression":
        data = load_diabetes()
        return Loaded(scale(data.data), data.target, Encoding(data.data.shape[1]))
    data = load_breast_cancer()
    return Loaded(scale(data.data), data.target_names[data.target], Encoding(data.data.shape[1]))
