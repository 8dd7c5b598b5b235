"""The command's options."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

from formulations.errors import InputError
from formulations.kernels.standard import NAMED
from formulations.losses import MARGIN_LOSSES, REGRESSION_LOSSES
from marginkit.auditing.judging import DEFAULT_TOL
from solvers.solve import SOLVERS

MODEL_NAMES = ("soft", "hard", "nu", "svr", "nu-svr", "one-class", "perceptron", "klda")
STATUS = "Exit status: 0 certified, 1 not certified, 2 bad input."
WEIGHTS = "balanced, or a weight for some classes, as in yes=5,no=1"


def gamma(text: str) -> float | str:
    return text if text in ("scale", "auto") else float(text)


def delimiter(text: str) -> str:
    mark = {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)
    if len(mark) != 1 or mark in '"\r\n':
        raise argparse.ArgumentTypeError("give one character, or tab, or space")
    return mark


def _parser(name: str, description: str, epilog: str) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(name, None, description, epilog, allow_abbrev=False)


def _add_reading(parser: argparse.ArgumentParser) -> Any:
    add = parser.add_argument_group("reading").add_argument
    add("--format", choices=("csv", "libsvm"), help="default: by the file's suffix")
    add("--target", metavar="COLUMN", help="a name, or a number from 0 (default: the last)")
    add("--ignore", metavar="COLUMN", action="append", help="leave a column out; repeatable")
    add("--header", action=argparse.BooleanOptionalAction, help="whether the first row is names")
    add("--delimiter", type=delimiter, metavar="MARK", help="one character, or tab, or space")
    add("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark: . or ,")
    add("--encoding", help="default: UTF-8")
    incomplete = "leave out rows with a missing value or an unseen level"
    add("--drop-incomplete", action="store_true", default=None, help=incomplete)
    return add


def parser() -> argparse.ArgumentParser:
    parser = _parser(
        "marginkit",
        "Solve a margin model on a data file, and prove the answer optimal.",
        f"{STATUS} See also: marginkit predict --help, marginkit check --help, and for pickles "
        "that marginkit 0.1.0 wrote, marginkit upgrade --help",
    )
    add = parser.add_argument
    add("file", nargs="?", type=Path, metavar="FILE", help="CSV or LIBSVM (default: a demo)")

    add = _add_reading(parser)
    add("--categorical", metavar="COLUMN", action="append", help="one-hot encode it; repeatable")
    add("--numeric", metavar="COLUMN", action="append", help="keep it as numbers; repeatable")
    add("--standardize", action="store_true", help="give each column mean 0 and variance 1")

    add = parser.add_argument_group("the model").add_argument
    add("--model", choices=MODEL_NAMES, default="soft", help="default: soft")
    add("--loss", help=f"soft: {', '.join(MARGIN_LOSSES)}; svr: {', '.join(REGRESSION_LOSSES)}")
    add("-C", type=float, help="the cost of the loss (default: 1)")
    add("--nu", type=float, help="of nu, nu-svr and one-class (default: 0.5)")
    add("--epsilon", type=float, help="the half-width of svr's tube (default: 0.1)")
    add("--ridge", type=float, help="of klda (default: 0.001)")
    add("--class-weight", metavar="WEIGHTS", help=WEIGHTS)
    add("--kernel", choices=NAMED, default="linear", help="default: linear")
    add("--gamma", type=gamma, help="a number, scale or auto (default: scale)")
    add("--degree", type=int, help="of poly (default: 3)")
    add("--coef0", type=float, help="of poly (default: 0)")

    add = parser.add_argument_group("scoring").add_argument
    add("--test", type=Path, metavar="FILE", help="score the model on this file")
    add("--cv", type=int, metavar="K", help="score it by K-fold cross-validation")
    add("--tune", action="store_true", default=None, help="pick C and gamma, unless they are given")

    add = parser.add_argument_group("solving and results").add_argument
    add("--solver", choices=SOLVERS, default="auto", help="default: auto")
    add("--tol", type=float, default=1e-6, help="the relative gap to prove (default: 1e-6)")
    add("--json", action="store_true", help="print one JSON object")
    add("--plot", type=Path, metavar="OUT.png", help="draw the solution")
    add("--save", type=Path, metavar="OUT", help="save the model, for marginkit predict")
    add("--save-format", choices=("marginkit", "libsvm"), help="default: marginkit")
    return parser


def predict_parser() -> argparse.ArgumentParser:
    parser = _parser(
        "marginkit predict",
        "Print a prediction for each row of a data file, one a line.",
        "Exit status: 0, or 2 for bad input.",
    )
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL", help="saved by marginkit or by LIBSVM")
    add("file", type=Path, metavar="FILE", help="CSV or LIBSVM")
    add("--output", type=Path, metavar="OUT", help="default: standard output")
    _add_reading(parser)
    return parser


def check_parser() -> argparse.ArgumentParser:
    parser = _parser(
        "marginkit check",
        "Find how far a LIBSVM model is from its optimum. Its file lacks the settings below, so "
        "give those that it was trained with.",
        STATUS,
    )
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL", help="a LIBSVM model file")
    add("file", type=Path, metavar="FILE", help="the data that it was trained on")
    add("-C", type=float, help="svm-train's -c (default: 1)")
    add("--nu", type=float, help="svm-train's -n (default: 0.5)")
    add("--epsilon", type=float, help="svm-train's -p (default: 0.1)")
    add("--class-weight", metavar="WEIGHTS", help=f"svm-train's -w: {WEIGHTS}")
    add("--tol", type=float, default=DEFAULT_TOL, help="the relative gap to allow (default: 0.01)")
    add("--json", action="store_true", help="print one JSON object")
    _add_reading(parser)("--numeric", metavar="COLUMN", action="append", help="keep it as numbers")
    return parser


def upgrade_parser() -> argparse.ArgumentParser:
    parser = _parser(
        "marginkit upgrade",
        "Write a pickle or joblib file of marginkit 0.1.0 again as a current one.",
        "Unpickling can run any code: give only a file that you trust.",
    )
    parser.add_argument("old", type=Path, metavar="OLD", help="is read, and never changed")
    parser.add_argument("new", type=Path, metavar="NEW", help="is written, and must not exist")
    return parser


def given(options: argparse.Namespace, *names: str) -> dict[str, Any]:
    """Those of these options that the user set."""
    return {name: value for name in names if (value := getattr(options, name, None)) is not None}


def flag(name: str) -> str:
    return "-C" if name == "C" else f"--{name.replace('_', '-')}"


def refuse_unused(options: argparse.Namespace, names: Any, subject: str) -> None:
    """An option that would have no effect is a mistake."""
    for name in given(options, *names):
        raise InputError(f"{flag(name)} does not apply to {subject}. Leave it out, or change that.")


def check_outputs(options: argparse.Namespace, inputs: Any, outputs: Any) -> None:
    """Before the work, so that a slip of the hand costs neither its time nor the data."""
    taken = [path.resolve() for path in given(options, *inputs).values()]
    for name, path in given(options, *outputs).items():
        if path.resolve() in taken:
            raise InputError(
                f"{flag(name)} would overwrite {path}, which is in use. Give another name."
            )
        if path.is_dir() or not path.resolve().parent.is_dir():
            raise InputError(f"{flag(name)}: {path} must name a file, in a folder that exists.")
        taken.append(path.resolve())
