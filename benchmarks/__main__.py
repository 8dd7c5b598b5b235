"""python -m benchmarks FOLDER [SUITE ...] prints the tables of docs/performance.md."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from time import perf_counter

import scipy.sparse as sp

import marginkit as mk
from benchmarks import harness, kernel, large_c, linear, programs, scaling, sweep
from benchmarks.data import Source, waves
from benchmarks.draws import draw
from benchmarks.harness import OURS, Case, Side

REPORTING_SEED = 7919  # for the published figures alone: never profile on it
WARM_UP_FITS = 60

FIRST_SOLVE = """
import numpy as np, marginkit as mk
X = np.random.default_rng(0).normal(size=(2000, 5))
mk.solve(mk.SoftMargin(X, X[:, 0] * X[:, 1] > 0, kernel="rbf"))
"""


def start_up(_: Source) -> Iterator[Case]:
    def python(code: str) -> None:
        env = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}  # as pip leaves an installed package
        subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, env=env)

    def compiling() -> None:
        with tempfile.TemporaryDirectory() as empty:
            python(f"import os; os.environ['NUMBA_CACHE_DIR'] = {empty!r}\n{FIRST_SOLVE}")

    first, cvxpy = partial(python, FIRST_SOLVE), partial(python, "import cvxpy")
    runs = {OURS: Side(first, warm_up=first), "import cvxpy": Side(cvxpy, warm_up=cvxpy)}
    yield Case("import and a first solve", runs)
    yield Case("the same, with nothing compiled", {OURS: Side(compiling)})


Suites = dict[str, Callable[[Source], Iterator[Case]]]
USUAL: Suites = {
    "kernel": kernel.fit,
    "predict": kernel.predict,
    "hinge": linear.hinge,
    "logistic": linear.logistic,
    "l1": linear.l1,
    "classes": kernel.classes,
    "onerow": kernel.one_row,
    "largec": large_c.hinge,
    "tune": kernel.tune,
    "programs": programs.same_solver,
    "cvxpy": programs.native_engine,
}
ON_REQUEST: Suites = {
    "growth": scaling.growth,
    "lowrank": scaling.low_rank,
    "spill": scaling.out_of_core,
    "daskml": scaling.against_dask_ml,
    "startup": start_up,
}
SUITES = USUAL | ON_REQUEST


def warm_up() -> None:
    """Load the compiled loops once, before any side is forked."""
    X, y = waves(2000, 40, 0)
    for data in (X, sp.csr_array(X * (X > 1))):
        for options in ({"kernel": "rbf"}, {}, {"penalty": "l1"}):
            for loss in ("hinge", "logistic"):
                mk.solve(mk.SoftMargin(data, y, loss=loss, **options)).predict(data)
    mk.compare(mk.SoftMargin(X[:50], y[:50]))
    for fit in map(partial(draw, 0), range(WARM_UP_FITS)):
        columns, classes = min(fit.columns, 40), min(fit.classes, 4)
        with suppress(mk.MarginKitError):
            replace(fit, rows=200, columns=columns, classes=classes, C=1.0).fit()


def parse() -> argparse.Namespace:
    parser, names = argparse.ArgumentParser(description=__doc__), ["sweep", *SUITES]
    add = parser.add_argument
    add("folder", type=Path, help="LIBSVM-format files; absent ones are skipped")
    add("suites", nargs="*", default=["sweep", *USUAL], help=f"some of: {' '.join(names)}")
    add("--seed", type=int, default=REPORTING_SEED, help="give your own while you change the code")
    add("--cpu", action="store_true", help="count CPU time, as on a busy machine")
    add("--fits", type=int, default=sweep.FITS, help="how many the sweep makes")
    add("--shrink", type=int, default=1, help="divide the rows of the other usual suites by this")
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.suites) - set(names):
        parser.error(f"there is no suite {unknown.pop()!r}")
    return arguments


def main() -> None:
    arguments = parse()
    source = Source(arguments.folder, arguments.seed, arguments.shrink)
    timer = harness.CPU if arguments.cpu else harness.WALL
    warnings.simplefilter("ignore")
    warm_up()
    for name in arguments.suites:
        print(f"### {name}\n", flush=True)
        start = perf_counter()
        if name == "sweep":
            sweep.report(arguments.seed, arguments.fits, timer)
        else:
            harness.report(SUITES[name](source), timer)
        print(flush=True)
        print(f"{name} took {perf_counter() - start:.0f} s", file=sys.stderr)


if __name__ == "__main__":
    main()
