"""`marginkit predict MODEL FILE`."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from typing import Any

import numpy as np

from formulations.errors import InputError
from formulations.kernels.standard import Precomputed
from marginkit.command.arguments import check_outputs
from marginkit.command.libsvm_model import is_saved_by_marginkit, read_libsvm_model
from marginkit.command.reading import read
from marginkit.command.report import Report
from marginkit.encoding import EncodedModel, Encoding
from marginkit.saving import read_saved
from solvers.results.solution import ModelSolution, Solution
from solvers.results.storage.archive import replacing

DROPPED = "NA"  # keeps each line beside its row


def predict(options: argparse.Namespace, report: Report) -> None:
    check_outputs(options, ("model", "file"), ("output",))
    is_ours = is_saved_by_marginkit(options.model)
    if is_ours:
        fitted = _saved(options.model)
    else:
        model = read_libsvm_model(options.model)
        fitted = EncodedModel(model, model.encoding)
    loaded = read(options, None, fitted.encoding, keep_extra=not is_ours)
    lines = np.full(len(loaded.y) + len(loaded.dropped), DROPPED, dtype=object)
    kept = np.delete(np.arange(len(lines)), list(loaded.dropped))
    lines[kept] = list(map(str, fitted.predict_encoded(loaded.X).tolist()))
    text = "\n".join(lines)
    report.asides += loaded.losses
    if options.output:
        with replacing(options.output) as file:
            file.write(f"{text}\n".encode())
        return
    try:
        text.encode(sys.stdout.encoding or "utf-8")
    except UnicodeError as error:
        raise InputError("This output cannot encode the labels. Use --output.") from error
    report.output = text


def _saved(path: Path) -> EncodedModel:
    model, beside = read_saved(path)
    return EncodedModel(model, **beside) if beside else EncodedModel(model, _encoding_of(model))


def _encoding_of(model: Any) -> Encoding:
    """For a model that was saved without one, by Python or by marginkit 0.1.0."""
    if not isinstance(model, Solution):
        names = tuple(getattr(model, "feature_names_in_", ())) or None
        pairwise = model.__sklearn_tags__().input_tags.pairwise
        return Encoding(model.n_features_in_, names, precomputed=pairwise)
    if not isinstance(model, ModelSolution):
        raise InputError("This is the solution of a Program, which has no rule for predictions.")
    schema, kernel = model.predictor.schema, model.predictor.kernel
    return Encoding(schema.width, schema.columns, precomputed=isinstance(kernel, Precomputed))
