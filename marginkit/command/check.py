"""`marginkit check MODEL FILE`: the audit of a LIBSVM model."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from formulations.data import checks
from formulations.data.dataset import Dataset, Task
from formulations.errors import InputError, NotCertifiedError
from formulations.types import Array, Matrix
from marginkit.auditing.judging import audit_of
from marginkit.auditing.libsvm import judge_expansion, libsvm_problem
from marginkit.command.arguments import flag, given, refuse_unused
from marginkit.command.cells import Loaded
from marginkit.command.libsvm_file import widened
from marginkit.command.libsvm_model import LibsvmModel, is_saved_by_marginkit, read_libsvm_model
from marginkit.command.models import weighted
from marginkit.command.reading import read
from marginkit.command.report import Report
from marginkit.settings import configured_kernel
from solvers.linalg import matrices
from solvers.linalg.threads import using_threads
from solvers.proof.joint import Part

DEFAULTS = {"C": 1.0, "nu": 0.5, "epsilon": 0.1}  # svm-train's
SETTINGS: dict[str, tuple[Task, tuple[str, ...]]] = {
    "c_svc": ("classes", ("C", "class_weight")),
    "nu_svc": ("classes", ("nu", "class_weight")),
    "one_class": ("unlabelled", ("nu",)),
    "epsilon_svr": ("regression", ("C", "epsilon")),
    "nu_svr": ("regression", ("C", "nu")),
}


def check(options: argparse.Namespace, report: Report) -> None:
    checks.fraction("tol", options.tol, one_allowed=False)
    if is_saved_by_marginkit(options.model):
        raise InputError(
            f"{options.model} is marginkit's own, and was certified when it was saved. check takes "
            "a LIBSVM model file."
        )
    model = read_libsvm_model(options.model)
    task, names = SETTINGS[model.svm_type]
    unused = [name for name in (*DEFAULTS, "class_weight") if name not in names]
    refuse_unused(options, unused, f"a model of type {model.svm_type}")
    settings = argparse.Namespace(**DEFAULTS | given(options, *DEFAULTS))

    options.kernel = model.kernel_type
    loaded = read(options, task)
    if loaded.encoding.levels:
        raise InputError(f"{options.file} has columns of text, which a LIBSVM model cannot take.")
    report.data = data = Dataset.read(loaded.X, loaded.y, None, task)
    if data.classes is not None and data.classes.tolist() != sorted(model.labels):
        raise _other_data(f"it has the classes {data.classes.tolist()}, not {sorted(model.labels)}")
    report.notes += loaded.notes
    report.method = "audit"
    shown = (f"{flag(name)} {getattr(settings, name):g}" for name in names if name in DEFAULTS)
    report.reason = f"{model.svm_type} with {' '.join(shown)}, solved again to find the optimum"
    weight = weighted(data, options.class_weight)
    with using_threads():
        parts = list(_judged(model, loaded, weight, settings, options.tol))
    report.certificate = audit_of("model", parts, data.n + model.points.shape[0])
    if not report.certificate:
        raise NotCertifiedError(
            f"{report.certificate.notes[0]} If these are the settings and the data that it was "
            "trained with, scale the data, or train with a smaller -e."
        )


def _other_data(fault: str) -> InputError:
    return InputError(f"FILE is not the data that the model was trained on: {fault}.")


def _judged(
    model: LibsvmModel,
    loaded: Loaded,
    weight: Array | None,
    settings: argparse.Namespace,
    tol: float,
) -> Iterator[Part]:
    """The file rounds its support vectors, so they join the data as rows of weight 0."""
    n, task = len(loaded.y), SETTINGS[model.svm_type][0]
    X, support = _with_support_vectors(model, loaded)
    weight = np.pad(np.ones(n) if weight is None else weight, (0, X.shape[0] - n))
    y = np.pad(loaded.y, (0, X.shape[0] - n), mode="edge")
    whole = Dataset.read(X, y, weight, task)
    kernel = configured_kernel(model.kernel_type, **model.kernel_settings).fitted(whole).frozen()
    for pair, coefficients, b in model.functions():
        beta, rows, data = np.bincount(support, coefficients, whole.n), np.arange(whole.n), whole
        if pair:
            own = np.isin(y, pair) & (weight > 0)
            rows = np.flatnonzero(own | (beta != 0))
            points = X[np.ix_(rows, rows)] if model.is_precomputed else X[rows]
            data = Dataset.read(points, y[rows] == pair[0], (weight * own)[rows], "two classes")
        problem = libsvm_problem(model.svm_type, data, kernel, settings)
        certificate = judge_expansion(problem, beta[rows], b, tol)
        conditions = {
            name: replace(condition, rows=tuple(row for row in condition.rows if rows[row] < n))
            for name, condition in certificate.conditions.items()
        }
        yield Part(
            " against ".join(map(str, pair)), rows, replace(certificate, conditions=conditions)
        )


def _with_support_vectors(model: LibsvmModel, loaded: Loaded) -> tuple[Matrix, Array]:
    """The rows, and where the support vectors are among them."""
    n, encoding = len(loaded.y), loaded.encoding
    if model.is_precomputed:
        serials = encoding.positions if encoding.first_index else None
        places = {serial: row for row, serial in enumerate(serials or range(1, n + 1))}
        if not places.keys() >= set(model.serials.tolist()):
            raise _other_data("some support vectors' serial numbers are not in it")
        return matrices.dense(loaded.X), np.array([places[k] for k in model.serials], dtype=int)
    first = 1 if encoding.first_index is None else encoding.first_index
    points = model.points[:, first:]
    if model.points[:, :first].count_nonzero() or points[:, loaded.X.shape[1] :].count_nonzero():
        raise _other_data("the model has features that it lacks")
    X = sp.vstack([sp.csr_array(loaded.X), widened(points, loaded.X.shape[1])], format="csr")
    return X, np.arange(n, X.shape[0])
