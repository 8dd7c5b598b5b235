"""The command's options, and the model that they describe."""

from __future__ import annotations

import argparse
import inspect
from pathlib import Path
from typing import Any

from formulations.errors import InputError
from formulations.hard_margin import HardMargin
from formulations.kernels.standard import NAMED
from formulations.klda import KLDA
from formulations.losses import MARGIN_LOSSES, REGRESSION_LOSSES
from formulations.perceptron import Perceptron
from formulations.program.model import Model
from formulations.soft_margin import SoftMargin
from formulations.svr import Regression
from marginkit.settings import configured_kernel, configured_loss
from solvers.solve import SOLVERS

MODELS: dict[str, type[Model]] = {
    "soft": SoftMargin,
    "hard": HardMargin,
    "svr": Regression,
    "perceptron": Perceptron,
    "klda": KLDA,
}


def gamma(text: str) -> float | str:
    return text if text in ("scale", "auto") else float(text)


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="marginkit",
        description="Solve a margin model on a data file, and prove the answer optimal.",
        epilog="Exit status: 0 certified, 1 not certified, 2 bad input. For pickles that "
        "marginkit 0.1.0 wrote, see: marginkit upgrade --help",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("file", nargs="?", type=Path, metavar="FILE", help="CSV or LIBSVM (default: a demo)")

    add = parser.add_argument_group("reading").add_argument
    add("--format", choices=("csv", "libsvm"), help="default: csv for .csv, .tsv and .tab")
    add("--target", metavar="COLUMN", help="a name, or a number from 0 (default: the last)")
    add("--ignore", metavar="COLUMN", action="append", help="leave a column out; repeatable")
    add("--header", action=argparse.BooleanOptionalAction, help="whether the first row is names")
    add("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark: . or ,")
    add("--encoding", help="default: UTF-8")
    add("--standardize", action="store_true", help="give each column mean 0 and variance 1")

    add = parser.add_argument_group("the model").add_argument
    add("--model", choices=MODELS, default="soft", help="default: soft")
    add("--loss", help=f"soft: {', '.join(MARGIN_LOSSES)}; svr: {', '.join(REGRESSION_LOSSES)}")
    add("-C", type=float, help="the cost of the loss (default: 1)")
    add("--epsilon", type=float, help="the half-width of svr's tube (default: 0.1)")
    add("--ridge", type=float, help="of klda (default: 0.001)")
    add("--kernel", choices=NAMED, default="linear", help="default: linear")
    add("--gamma", type=gamma, help="a number, scale or auto (default: scale)")
    add("--degree", type=int, help="of poly (default: 3)")
    add("--coef0", type=float, help="of poly (default: 0)")

    add = parser.add_argument_group("solving and results").add_argument
    add("--solver", choices=SOLVERS, default="auto", help="default: auto")
    add("--tol", type=float, default=1e-6, help="the relative gap to prove (default: 1e-6)")
    add("--json", action="store_true", help="print one JSON object")
    add("--plot", type=Path, metavar="OUT.png", help="draw the solution")
    add("--save", type=Path, metavar="OUT", help="save the solution, for marginkit.load")
    return parser


def upgrade_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="marginkit upgrade",
        description="Write a pickle or joblib file of marginkit 0.1.0 again as a current one.",
        epilog="Unpickling can run any code: give only a file that you trust.",
    )
    parser.add_argument("old", type=Path, metavar="OLD", help="is read, and never changed")
    parser.add_argument("new", type=Path, metavar="NEW", help="is written, and must not exist")
    return parser


def given(options: argparse.Namespace, *names: str) -> dict[str, Any]:
    """Those of these options that the user set."""
    return {name: value for name in names if (value := getattr(options, name)) is not None}


def refuse_unused(options: argparse.Namespace, names: Any, subject: str) -> None:
    """An option that would have no effect is a mistake."""
    for name in given(options, *names):
        flag = "-C" if name == "C" else f"--{name}"
        raise InputError(f"{flag} does not apply to {subject}. Leave it out, or change that.")


def model_settings(options: argparse.Namespace) -> dict[str, Any]:
    """The arguments for the model's constructor, other than the data."""
    settings = given(options, "degree", "gamma", "coef0")
    unused = settings.keys() - inspect.signature(NAMED[options.kernel]).parameters.keys()
    refuse_unused(options, sorted(unused), f"--kernel {options.kernel}")
    if options.kernel == "precomputed" and options.standardize:
        raise InputError("--standardize would spoil a precomputed kernel matrix. Leave it out.")
    kernel = configured_kernel(options.kernel, **settings)

    settings, subject = given(options, "C", "loss", "ridge"), f"--model {options.model}"
    unused = settings.keys() - inspect.signature(MODELS[options.model]).parameters.keys()
    refuse_unused(options, sorted(unused), subject)
    loss = None
    if options.model == "svr":
        name = options.loss or "epsilon_insensitive"
        loss = settings["loss"] = configured_loss(name, **given(options, "epsilon"))
        subject = f"--loss {name}"
    if not hasattr(loss, "epsilon"):
        refuse_unused(options, ["epsilon"], subject)
    return {**settings, "kernel": kernel}
