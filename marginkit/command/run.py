"""Runs a job. It ends in an exit status, never in a traceback."""

from __future__ import annotations

import argparse
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout

from formulations.errors import InputError, MarginKitError
from formulations.program.printing.spelling import printable
from marginkit.command.arguments import check_parser, parser, predict_parser, upgrade_parser
from marginkit.command.check import check
from marginkit.command.predict import predict
from marginkit.command.report import Report
from marginkit.command.train import train
from marginkit.command.wording import for_the_shell
from marginkit.pickles import upgrade

CERTIFIED, NOT_CERTIFIED, BAD_INPUT, INTERRUPTED = 0, 1, 2, 130


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    arguments, report = sys.argv[1:] if arguments is None else arguments, Report()
    jobs = {
        "predict": (predict, predict_parser),
        "check": (check, check_parser),
        "upgrade": (_upgrade, upgrade_parser),
    }
    if arguments and arguments[0] in jobs:
        (job, options_of), arguments = jobs[arguments[0]], arguments[1:]
    else:
        job, options_of = train, parser
    options = options_of().parse_args(arguments)
    status = _attempt(job, options, report)
    try:
        text = report.json() if getattr(options, "json", False) else report.text()
        if text := report.output or printable(text):
            print(text, flush=True)
    except BrokenPipeError:  # as under `| head`; Python would flush, and fail, again at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    with redirect_stdout(sys.stderr):  # so that each is spelled for that stream's encoding
        for line in filter(None, (*report.asides, report.error)):
            print(printable(f"marginkit: {line}"))
    return status


def _attempt(job: Callable[..., None], options: argparse.Namespace, report: Report) -> int:
    status = NOT_CERTIFIED
    try:
        # The libraries' warnings are in Python's terms, and the report says what matters of them.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)
            job(options, report)
        return CERTIFIED
    except InputError as error:
        report.error, status = for_the_shell(str(error)), BAD_INPUT
    except OSError as error:
        report.error, status = f"{error.filename}: {error.strerror or error}.", BAD_INPUT
    except MarginKitError as error:
        report.error = for_the_shell(str(error))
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
