"""The job: read, solve, prove, write. It ends in an exit status, never in a traceback."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path

from formulations.data.dataset import Dataset, Schema
from formulations.errors import InputError, MarginKitError, NotCertifiedError
from formulations.klda import KLDA
from formulations.program.model import Model
from formulations.program.printing.spelling import printable
from marginkit.command.arguments import MODELS, model_settings, parser, upgrade_parser
from marginkit.command.reading import read
from marginkit.command.report import Report
from marginkit.pickles import upgrade
from solvers.comparison import compare
from solvers.linalg import matrices
from solvers.results.solution import ModelSolution
from solvers.results.standardising import Scaling, ScalingPredictor
from solvers.results.storage.archive import replacing
from solvers.solve import solve

CERTIFIED, NOT_CERTIFIED, BAD_INPUT, INTERRUPTED = 0, 1, 2, 130

SMALL_ROWS, SMALL_ENTRIES = 1_000, 360_000  # what CVXPY solves twice in a few seconds
MOST_CENTRED_ENTRIES = 20_000_000  # centring makes sparse data dense


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    arguments, report = sys.argv[1:] if arguments is None else arguments, Report()
    if arguments and arguments[0] == "upgrade":
        job, options = _upgrade, upgrade_parser().parse_args(arguments[1:])
    else:
        job, options = _run, parser().parse_args(arguments)
    status = _attempt(job, options, report)
    try:
        if text := report.json() if getattr(options, "json", False) else report.text():
            print(printable(text), flush=True)
    except BrokenPipeError:  # as under `| head`; Python would flush, and fail, again at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    if report.error:
        with redirect_stdout(sys.stderr):  # so that it is spelled for that stream's encoding
            print(printable(f"marginkit: {report.error}"))
    return status


def _attempt(job: Callable[..., None], options: argparse.Namespace, report: Report) -> int:
    status = NOT_CERTIFIED
    try:
        job(options, report)
        return CERTIFIED
    except InputError as error:
        report.error, status = str(error), BAD_INPUT
    except OSError as error:
        report.error, status = f"{error.filename}: {error.strerror or error}.", BAD_INPUT
    except MarginKitError as error:
        report.error = str(error)
        report.solution = getattr(error, "solution", None) or report.solution
    except MemoryError:
        report.error = "Out of memory. Use fewer rows or columns."
    except KeyboardInterrupt:
        report.error, status = "Interrupted.", INTERRUPTED
    except Exception as error:
        report.error = f"A fault in marginkit itself: {error!r}. Please report it."
    return status


def _upgrade(options: argparse.Namespace, report: Report) -> None:
    print(printable(f"Unpickling {options.old}, which runs any code that it holds."), flush=True)
    upgrade(options.old, options.new)
    print(printable(f"Wrote {options.new}. {options.old} is unchanged."))


def _run(options: argparse.Namespace, report: Report) -> None:
    kind, settings = MODELS[options.model], model_settings(options)
    _check_outputs(options)
    X, y, columns, notes = read(options, kind.task)
    report.notes += notes
    scaling = None
    if options.standardize:
        X = matrices.dense(X) if X.shape[0] * X.shape[1] <= MOST_CENTRED_ENTRIES else X
        scaling = Scaling.of(X)
        X = scaling(X)
        report.notes.append("standardised" if matrices.is_dense(X) else "scaled but not centred")
    data = replace(Dataset.read(X, y, None, kind.task), schema=Schema(X.shape[1], columns))
    report.model = kind(data, None, **settings)
    _solve(report.model, options, report)
    if getattr(report.solution, "is_constant", False):
        report.warning = _about_constant(report.model, options)
    if options.save:
        _for_raw_rows(report.solution, scaling).save(options.save)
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


def _about_constant(model: Model, options: argparse.Namespace) -> str:
    """The solution's own note, with the cures as the command's options."""
    cures = ["a smaller --epsilon"] if getattr(getattr(model, "loss", None), "epsilon", 0) else []
    if options.model == "soft" and options.loss in (None, "hinge"):
        cures.append("--loss logistic")
    cures.append("--kernel rbf" if model.is_linear else "another --kernel")
    return (
        "The optimum is w = 0, so the model predicts the same for every row. "
        f"Try {', or '.join(cures)}."
    )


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


def _check_outputs(options: argparse.Namespace) -> None:
    """Before the solve, so that a slip of the hand costs neither its time nor the data."""
    taken: list[Path] = [options.file.resolve()] if options.file else []
    for flag, path in (("--save", options.save), ("--plot", options.plot)):
        if path is None:
            continue
        if path.resolve() in taken:
            raise InputError(f"{flag} would overwrite {path}, which is in use. Give another name.")
        if path.is_dir() or not path.resolve().parent.is_dir():
            raise InputError(f"{flag}: {path} must name a file, in a folder that exists.")
        taken.append(path.resolve())
    if options.plot and options.plot.suffix.lower() not in (".png", ".svg", ".pdf", ".jpg"):
        raise InputError(f"--plot: {options.plot} must end in .png, .svg, .pdf or .jpg.")
