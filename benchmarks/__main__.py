"""python -m benchmarks FOLDER [SUITE ...] prints the tables of docs/performance.md."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import scipy.sparse as sp

import marginkit as mk
from benchmarks import held_out, kernel, linear, scaling
from benchmarks.data import Folder, waves
from benchmarks.harness import OURS, Case, Side, report

FIRST_SOLVE = """
import numpy as np, marginkit as mk
X = np.random.default_rng(0).normal(size=(2000, 5))
mk.solve(mk.SoftMargin(X, X[:, 0] * X[:, 1] > 0, kernel="rbf"))
"""


def start_up(_: Folder) -> Iterator[Case]:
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


SUITES: dict[str, tuple[str, Callable[[Folder], Iterator[Case]]]] = {
    "kernel": ("Kernel fit", kernel.fit),
    "predict": ("Kernel prediction", kernel.predict),
    "multiclass": ("Estimators", kernel.multiclass),
    "linear": ("Linear hinge and SVR", linear.hinge_and_svr),
    "logistic": ("Linear logistic", linear.logistic),
    "signs": ("Sign constraints", linear.signs),
    "tall": ("A million rows", linear.tall),
    "growth": ("Ten times the rows", kernel.growth),
    "cvxpy": ("Kernel losses on 2,000 rows", kernel.against_cvxpy),
    "programs": ("Programs", kernel.programs),
    "small": ("Small problems", kernel.small),
    "tune": ("Tuning", kernel.tune),
    "lowrank": ("Low-rank kernels", scaling.low_rank),
    "spill": ("Two workers of 1 GB each", scaling.out_of_core),
    "daskml": ("Two workers, beside dask-ml", scaling.against_dask_ml),
    "heldkernel": ("Held out: kernel", partial(kernel.fit, problems=held_out.kernel_problems)),
    "heldhinge": ("Held out: hinge", partial(linear.hinge, problems=held_out.linear_problems)),
    "heldlogistic": (
        "Held out: logistic",
        partial(linear.logistic, problems=held_out.linear_problems),
    ),
    "startup": ("Start-up", start_up),
}


def warm_up() -> None:
    """Load the compiled loops once, before any side is forked."""
    X, y = waves(2000, 40)
    for data in (X, sp.csr_array(X * (X > 1))):
        for name in ("rbf", "linear"):
            for loss in ("hinge", "logistic"):
                mk.solve(mk.SoftMargin(data, y, loss=loss, kernel=name)).predict(data)
    mk.solve(mk.SoftMargin(X[:50], y[:50], kernel="rbf"))
    mk.compare(mk.SoftMargin(X[:50], y[:50]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="LIBSVM-format files; absent ones are skipped")
    parser.add_argument("suites", nargs="*", help=f"some of: {' '.join(SUITES)}")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"there is no suite {unknown.pop()!r}")
    warm_up()
    for name in arguments.suites or SUITES:
        title, cases = SUITES[name]
        report(title, cases(Folder(arguments.folder)))


if __name__ == "__main__":
    main()
