"""Timing of one piece of work by several sides, and the tables that report it."""

from __future__ import annotations

import ctypes
import math
import multiprocessing
import resource
import signal
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import geometric_mean
from time import perf_counter
from typing import Any, NamedTuple

OURS = "marginkit"
EQUAL_GAP = 1e-6


class Timer(NamedTuple):
    """A clock, and the alarm that runs on it and ends the process."""

    read: Callable[[], float]
    alarm: int


def _cpu_time() -> float:
    """`time.process_time` moves only in ticks of some milliseconds while its alarm is set."""
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_utime + usage.ru_stime


WALL, CPU = Timer(perf_counter, signal.ITIMER_REAL), Timer(_cpu_time, signal.ITIMER_PROF)


@dataclass(frozen=True)
class Side:
    """`work` is timed. `answer` turns its result into what the case's judge takes.

    The work is repeated for `enough` seconds, and a run is stopped after `cap` seconds.
    """

    work: Callable[[], Any]
    answer: Callable[[Any], Any] = lambda _: None
    warm_up: Callable[[], Any] = lambda: None
    cap: float = 600.0
    enough: float = 0.3


@dataclass(frozen=True)
class Case:
    """`judge` gives an answer's `quality`. Peers whose quality is above `bar` do not count."""

    name: str
    sides: Mapping[str, Side]
    judge: Callable[[Any], float] = float
    bar: float = math.inf
    quality: str = "{:.0e}"


@dataclass(frozen=True)
class Result:
    """A run that was `stopped` would have taken longer than `seconds`."""

    seconds: float
    megabytes: float = math.nan
    quality: float = math.nan
    stopped: bool = False
    error: str = ""

    @property
    def time(self) -> str:
        if self.error or self.stopped:
            return self.error or f"over {self.seconds:g} s"
        return f"{self.seconds:.3g} s" if self.seconds >= 0.1 else f"{self.seconds * 1e3:.3g} ms"

    def text(self, quality: str) -> str:
        parts = [self.time]
        parts += [] if math.isnan(self.megabytes) else [f"{self.megabytes:.0f} MB"]
        parts += [] if math.isnan(self.quality) else [quality.format(self.quality)]
        return ", ".join(parts)


def _peak_megabytes() -> float:
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1e3


def _reset_peak() -> float:
    """Give freed memory back, and start the peak from what is in use. Linux only."""
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    return _peak_megabytes()


def _run(side: Side, timer: Timer, pipe: Any) -> None:
    warnings.simplefilter("ignore")
    try:
        side.warm_up()
        before, times, megabytes = _reset_peak(), list[float](), 0.0
        # A first run may load compiled code, so only a long one stands alone.
        while sum(times) < (side.enough if len(times) > 1 else 2.0):
            result = None  # so that two are never alive at once
            signal.setitimer(timer.alarm, side.cap)
            start = timer.read()
            result = side.work()
            times.append(timer.read() - start)
            signal.setitimer(timer.alarm, 0)
            megabytes = megabytes or _peak_megabytes() - before
        pipe.send((Result(min(times), megabytes), side.answer(result)))
    except Exception as error:
        pipe.send((Result(math.inf, error=type(error).__name__), None))


def measure(side: Side, timer: Timer = WALL, judge: Callable[[Any], float] = float) -> Result:
    """The fastest run of a side, in a forked process, which has a peak memory of its own."""
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    process = context.Process(target=_run, args=(side, timer, theirs))
    process.start()
    theirs.close()
    try:
        result, answer = ours.recv()
    except EOFError:
        process.join()
        if process.exitcode in (-signal.SIGALRM, -signal.SIGPROF):
            return Result(side.cap, stopped=True)
        return Result(math.inf, error=f"exit code {process.exitcode}")
    process.join()
    if answer is None:
        return result
    quality = answer if isinstance(answer, float) else judge(answer)
    return Result(result.seconds, result.megabytes, quality)


def first_within(sides: Iterable[Side], judge: Callable[[Any], float]) -> Side:
    """Of one peer at ever tighter tolerances, the first that is as exact as we are.

    Failing that, it is the last, or the first to take a third of its cap.
    """
    for side in sides:
        result = measure(replace(side, enough=0), judge=judge)
        if not result.quality > EQUAL_GAP or result.seconds > side.cap / 3:
            break
    return side


def print_row(cells: Sequence[str], *, header: bool = False) -> None:
    print(f"| {' | '.join(cells)} |" + f"\n|{'---|' * len(cells)}" * header, flush=True)


def report(cases: Iterable[Case], timer: Timer) -> None:
    """Print a Markdown table as the cases run. A ratio is the fastest peer's time over ours."""
    names: list[str] = []
    ratios: dict[str, list[float]] = {}
    for case in cases:
        if not names:
            names = list(case.sides)
            print_row(["case", *names, "ratio"], header=True)
        results = {name: measure(side, timer, case.judge) for name, side in case.sides.items()}
        ours = results[OURS].seconds
        peers = {
            name: result.seconds / ours
            for name, result in results.items()
            if name != OURS and not result.error and not result.quality > case.bar
        }
        peers |= {"the fastest peer": min(peers.values())} if peers else {}
        for name, ratio in peers.items():
            ratios.setdefault(name, []).append(ratio)
        cells = [results[name].text(case.quality) if name in results else "" for name in names]
        print_row([case.name, *cells, f"{min(peers.values()):.3g}" if peers else "no peer"])
    means = [f"{geometric_mean(r):.3g} against {name}" for name, r in ratios.items() if min(r) > 0]
    if means:
        print(f"\nGeometric mean: {'; '.join(means if len(names) > 2 else means[:1])}.")
