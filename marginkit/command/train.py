"""`marginkit FILE`: read, solve, prove, score, write."""

from __future__ import annotations

import argparse
from dataclasses import replace
from typing import Any

import numpy as np

from formulations.data.dataset import Dataset, Schema
from formulations.errors import InputError, NotCertifiedError
from formulations.klda import KLDA
from formulations.program.model import Model
from formulations.types import Matrix
from marginkit.command import libsvm_export
from marginkit.command.arguments import check_outputs, refuse_unused
from marginkit.command.cells import Loaded
from marginkit.command.models import (
    BY_PAIRS,
    MODELS,
    class_weight,
    estimator_of,
    model_settings,
    weighted,
)
from marginkit.command.reading import read
from marginkit.command.report import Report
from marginkit.encoding import MOST_DENSE_ENTRIES, EncodedModel, Encoding
from solvers.comparison import compare
from solvers.linalg import matrices
from solvers.results.solution import ModelSolution
from solvers.results.standardising import Scaling, ScalingPredictor
from solvers.results.storage.archive import replacing, save
from solvers.solve import solve

SMALL_ROWS, SMALL_ENTRIES = 1_000, 360_000  # what CVXPY solves twice in a few seconds


def train(options: argparse.Namespace, report: Report) -> None:
    settings, task = model_settings(options), MODELS[options.model].task
    _check_outputs(options)
    task = "classes" if options.model in BY_PAIRS else task
    loaded = read(options, task)
    report.notes += loaded.notes
    if task == "classes":
        _require_classes(loaded, options)
    X, scaling = _standardising(loaded.X, report) if options.standardize else (loaded.X, None)
    data = Dataset.read(scaling(X) if scaling else X, loaded.y, None, task)
    report.data = data = replace(data, schema=Schema(data.d, loaded.columns))
    by_pairs = options.model in BY_PAIRS and len(np.unique(data.y)) > 2
    if by_pairs:
        refuse_unused(options, ["plot"], f"over two classes under --model {options.model}")
    if options.save_format == "libsvm":
        libsvm_export.require_room(options, loaded.encoding, data.classes)
    test = _read_test(options, loaded.encoding, report) if options.test else None

    if options.cv is not None or options.tune:
        from marginkit.command.scoring import Selection

        selection = Selection(options, settings, X, data)
    if options.tune:
        report.tuning = selection.tuned()
        settings = _with_tuned(settings, report.tuning)
    if by_pairs:
        fitted = EncodedModel(_fit_pairs(options, settings, data, report), loaded.encoding, scaling)
    else:
        solution = _fit_one(options, settings, data, report)
        fitted = EncodedModel(_for_raw_rows(solution, scaling), loaded.encoding)
    if options.cv is not None:
        report.cv = selection.cross_validated()
    if test:
        from marginkit.command.scoring import held_out_score

        report.test = held_out_score(data, test.y, fitted.predict_encoded(test.X))
    _write(options, fitted, report)


def _check_outputs(options: argparse.Namespace) -> None:
    check_outputs(options, ("file", "test"), ("save", "plot"))
    if options.plot and options.plot.suffix.lower() not in (".png", ".svg", ".pdf", ".jpg"):
        raise InputError(f"--plot: {options.plot} must end in .png, .svg, .pdf or .jpg.")
    if not options.save:
        refuse_unused(options, ["save_format"], "a run without --save")


def _standardising(X: Matrix, report: Report) -> tuple[Matrix, Scaling]:
    """X, which centring would make dense, and its scaling."""
    X = matrices.dense(X) if X.shape[0] * X.shape[1] <= MOST_DENSE_ENTRIES else X
    report.notes.append("standardised" if matrices.is_dense(X) else "scaled but not centred")
    return X, Scaling.of(X)


def _require_classes(loaded: Loaded, options: argparse.Namespace) -> None:
    """Refuse a target that is a constant, a quantity or an id. Each pair would get a model."""
    count, n, encoding = len(np.unique(loaded.y)), len(loaded.y), loaded.encoding
    column = encoding.target or encoding.target_position
    target = "The target" if column is None else f"The target, column {column!r},"
    if count == 1:
        raise InputError(
            f"{target} has only one class, {loaded.y[0].item()!r}. Check --target, or use --model "
            "one-class."
        )
    too_many = count > 20 and count > n / 4
    if options.model in BY_PAIRS and count > 2 and (loaded.y.dtype.kind == "f" or too_many):
        raise InputError(
            f"{target} has {count:,} different values in {n:,} rows, and they do not look like "
            "classes. For a quantity, use --model svr. Otherwise, check --target."
        )


def _read_test(options: argparse.Namespace, encoding: Encoding, report: Report) -> Loaded:
    if options.file is None:
        refuse_unused(options, ["test"], "the demo, which has no FILE")
    task = MODELS[options.model].task
    # The training file's encoding now says which columns are which.
    reading = argparse.Namespace(**vars(options) | dict.fromkeys(("target", "ignore")))
    reading.file = options.test
    test = read(reading, "regression" if task == "regression" else "classes", encoding)
    if task == "unlabelled" and not set(test.y.tolist()) <= {-1, 1}:
        raise InputError("--test: under --model one-class, label outliers -1 and other rows 1.")
    report.notes += [f"in {options.test}, {note}" for note in test.losses]
    return test


def _with_tuned(settings: dict[str, Any], best: dict[str, Any]) -> dict[str, Any]:
    picked = {"C": best["C"]} if "C" in best else {}
    if "gamma" in best:
        picked["kernel"] = settings["kernel"].with_params(gamma=best["gamma"])
    return settings | picked


def _fit_pairs(
    options: argparse.Namespace, settings: dict[str, Any], data: Dataset, report: Report
) -> Any:
    report.method = "native" if options.solver in ("auto", "native") else "cvxpy"
    report.reason = "more than two classes: each pair solved once, then certified"
    weights = class_weight(options.class_weight, data.labels)
    estimator = estimator_of(options, settings, weights).fit(data.X, data.labels)
    report.estimator, report.certificate = estimator, estimator.certificate_
    if not estimator.certificate_:
        raise NotCertifiedError("A pair of classes has no proof. Try --standardize, or a lower -C.")
    if constant := estimator._is_constant.sum():
        report.warning = (
            f"The optimum is w = 0 for {constant} of {len(estimator.solutions_)} pairs of classes, "
            f"whose votes are the same for every row. Try {_cures(options, settings)}."
        )
    return estimator


def _fit_one(
    options: argparse.Namespace, settings: dict[str, Any], data: Dataset, report: Report
) -> Any:
    kind: Any = MODELS[options.model]
    data = data.replace(kind.task, {"sample_weight": weighted(data, options.class_weight)})
    targets = () if kind.task == "unlabelled" else (None,)
    report.model = model = kind(data, *targets, **settings)
    _solve(model, options, report)
    if getattr(report.solution, "is_constant", False):
        report.warning = (
            "The optimum is w = 0, so the model predicts the same for every row. "
            f"Try {_cures(options, settings)}."
        )
    return report.solution


def _cures(options: argparse.Namespace, settings: dict[str, Any]) -> str:
    """The options that could move w from 0."""
    cures = ["a smaller --epsilon"] if getattr(settings.get("loss"), "epsilon", 0) else []
    if options.model in ("nu", "one-class"):
        cures.append("a larger --nu")
    if options.model in ("soft", "nu") and options.class_weight is None:
        cures.append("--class-weight balanced")
    if options.model == "soft" and options.loss in (None, "hinge"):
        cures.append("--loss logistic")
    cures.append("--kernel rbf" if options.kernel == "linear" else "another --kernel")
    return ", or ".join(cures)


def _write(options: argparse.Namespace, fitted: EncodedModel, report: Report) -> None:
    if options.save_format == "libsvm":
        text = libsvm_export.as_libsvm(options, fitted).text()
        with replacing(options.save) as file:
            file.write(text.encode())
        if fitted.encoding.names:
            report.notes.append("LIBSVM's model file has no names, so its columns go by position")
    elif options.save:
        save(fitted.model, options.save, encoding=fitted.encoding, scaling=fitted.scaling)
    if options.plot:
        from marginkit.plot import overview

        with replacing(options.plot) as file:
            overview(report.solution).savefig(file, format=options.plot.suffix[1:].lower())


def _solve(model: Model, options: argparse.Namespace, report: Report) -> None:
    n, solver = model.data.n, options.solver
    entries = n * (model.data.d if model.is_linear else n)
    is_small = n <= SMALL_ROWS and entries <= SMALL_ENTRIES
    if is_small and solver != "native":
        sides = "convex form and eigenproblem" if isinstance(model, KLDA) else "primal and dual"
        report.method, report.reason = "compare", f"small data: {sides} compared, through CVXPY"
        report.comparison = compare(model, solver=solver, tol=options.tol)
        # A kernel's primal works on a factor of K, and its dual on the rows themselves.
        report.solution = report.comparison.primal if model.is_linear else report.comparison.dual
        if not report.comparison:
            raise NotCertifiedError(f"The {sides} do not agree. Try --standardize.")
        return
    why = "as asked" if is_small else "large data"
    report.method = "native" if solver in ("auto", "native") else "cvxpy"
    report.reason = f"{why}: to be solved once, then certified"
    report.solution = solve(model, solver, options.tol)
    natively = report.solution.solver == "native"
    report.method = "native" if natively else "cvxpy"
    report.reason = f"{why}: solved {'natively' if natively else 'through CVXPY'}, then certified"


def _for_raw_rows(solution: ModelSolution, scaling: Scaling | None) -> ModelSolution:
    """The solution as one that predicts from rows like the file's."""
    if scaling is None:
        return solution
    note = "w is for standardised columns. predict takes the original ones, and scales them."
    return replace(
        solution,
        predictor=ScalingPredictor.around(solution.predictor, scaling),
        certificate=replace(solution.certificate, notes=(*solution.certificate.notes, note)),
    )
