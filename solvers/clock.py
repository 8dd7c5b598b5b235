"""The limits and the progress bar of one job."""

from __future__ import annotations

import itertools
import math
import sys
import threading
import warnings
from collections.abc import Callable
from time import time
from typing import Any

from formulations.data import checks
from solvers.linalg.threads import stop_if_abandoned

QUIET_SECONDS = 2.0


class OutOfTimeError(Exception):
    """Ends a step that is only part done. The method that began it keeps its last whole one."""


class Clock:
    """A context in which a bar appears once the job has taken two seconds.

    `progress` is True, False, or "auto": on a terminal or in a notebook.
    """

    def __init__(self, time_limit: float | None = None, progress: bool | str = False) -> None:
        self.limit = math.inf if time_limit is None else checks.positive("time_limit", time_limit)
        if progress == "auto":
            progress = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
        self._wanted = checks.flag("progress", progress)
        self._start = time()  # wall time, so that a deadline means the same in a worker
        self._bar: Any = None
        self.steps, self.most_steps = 0, math.inf  # of the native engine

    @property
    def elapsed(self) -> float:
        return time() - self._start

    @property
    def remaining(self) -> float:
        return self.limit - self.elapsed

    @property
    def time_left(self) -> float | None:
        """What remains, as a `time_limit` for another job."""
        return max(self.remaining, 1e-9) if self.limit < math.inf else None

    @property
    def expired(self) -> bool:
        stop_if_abandoned()
        return self.remaining <= 0 or self.steps >= self.most_steps

    def stop_if_expired(self) -> None:
        if self.expired:
            raise OutOfTimeError

    def quiet(self) -> Clock:
        """A clock with the same deadline and no bar, for a part of the job."""
        part = Clock()
        part.limit, part._start = self.limit, self._start
        return part

    def counter(self, count: int, noun: str) -> Callable[[], None]:
        """A function that any thread can call as each of `count` parts is done."""
        done, lock = itertools.count(1), threading.Lock()

        def tick() -> None:
            with lock:
                self.show((k := next(done)) / count, f"{k} of {count} {noun}")

        return tick

    def allowed(self, steps: int) -> int:
        """As many of these steps as the limit leaves."""
        return int(min(steps, self.most_steps - self.steps))

    def show(self, done: float, note: str) -> None:
        """Report that the share `done` of the job is behind us."""
        if self._wanted and self.elapsed > QUIET_SECONDS:
            text = f"{self.elapsed:.0f} s, {note}"
            bar = self._bar = _new_bar(text) if self._bar is None else self._bar
            bar.set_description_str(text, refresh=False)
            bar.update(min(max(done, 0.0), 1.0) - bar.n)

    def show_gap(self, gap: float, tol: float) -> None:
        if self._wanted and gap > 0:
            self.show(math.log(gap) / math.log(tol), f"gap {gap:.1e} of {tol:.0e}")

    def __enter__(self) -> Clock:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()


def _new_bar(text: str) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a notebook without widgets gets the text bar
        from tqdm.auto import tqdm

    return tqdm(
        desc=text, total=1.0, bar_format="marginkit |{bar}| {desc}", leave=False, miniters=0
    )
