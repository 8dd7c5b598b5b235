"""From the command line's FILE to data."""

from __future__ import annotations

import argparse
import codecs
import gzip
import zlib
from pathlib import Path

from formulations.data.dataset import Task
from formulations.errors import InputError
from marginkit.command.arguments import given, refuse_unused
from marginkit.command.cells import Loaded
from marginkit.command.csv_file import read_csv
from marginkit.command.libsvm_file import read_libsvm

CSV_OPTIONS = ("target", "ignore", "header", "decimal")


def read(options: argparse.Namespace, task: Task) -> Loaded:
    path: Path | None = options.file
    if path is None:
        refuse_unused(options, ("format", "encoding", *CSV_OPTIONS), "the demo, which has no FILE")
        return _demo(task)
    try:
        encoding = codecs.lookup(options.encoding or "utf-8").name
    except LookupError as error:
        raise InputError(f"--encoding: {error}. Try utf-8, utf-16 or cp1252.") from error
    encoding = "utf-8-sig" if encoding == "utf-8" else encoding
    named_csv = path.name.lower().removesuffix(".gz").endswith((".csv", ".tsv", ".tab"))
    try:
        if options.format == "csv" or (named_csv and options.format is None):
            return read_csv(path, task, encoding, **given(options, *CSV_OPTIONS))
        refuse_unused(options, CSV_OPTIONS, "--format libsvm")
        return read_libsvm(path, task, encoding)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except UnicodeError as error:
        raise InputError(
            f"{path} is not {encoding.removesuffix('-sig')} text. Save it as UTF-8, or name its "
            "encoding, such as --encoding cp1252 or --encoding utf-16."
        ) from error
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{path} is a damaged gzip file ({error}). Copy it again.") from error


def _demo(task: Task) -> Loaded:
    """scikit-learn's breast-cancer data, or for a regression its diabetes data, standardised."""
    from sklearn.datasets import load_breast_cancer, load_diabetes
    from sklearn.preprocessing import scale

    if task == "regression":
        data = load_diabetes()
        return Loaded(scale(data.data), data.target)
    data = load_breast_cancer()
    return Loaded(scale(data.data), data.target_names[data.target])
