"""Timing of one piece of work by several sides, and the tables that report it."""

from __future__ import annotations

import ctypes
import math
import multiprocessing
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean, median
from time import perf_counter
from typing import Any

OURS = "marginkit"
EQUAL_GAP = 1e-6
PATIENCE = 600.0  # seconds for one side


@dataclass(frozen=True)
class Side:
    """`work` is timed. `answer` turns its result into what the case's judge takes."""

    work: Callable[[], Any]
    answer: Callable[[Any], Any] = lambda _: None
    warm_up: Callable[[], Any] = lambda: None
    patience: float = PATIENCE
    most_runs: int = 101


@dataclass(frozen=True)
class Case:
    """`judge` gives an answer's true gap. Peers whose gap is above `bar` do not count."""

    name: str
    sides: Mapping[str, Side]
    judge: Callable[[Any], float] | None = None
    bar: float = math.inf
    measure: str = "gap"


@dataclass(frozen=True)
class Result:
    seconds: float
    megabytes: float = math.nan
    gap: float = math.nan
    failure: str = ""

    def text(self, measure: str) -> str:
        if self.failure:
            return self.failure
        seconds = f"{self.seconds:.3g} s" if self.seconds >= 0.1 else f"{self.seconds * 1e3:.3g} ms"
        quality = f"{self.gap:.0e}" if measure == "gap" else f"{self.gap:.4f}"
        return f"{seconds}, {self.megabytes:.0f} MB" + f", {quality}" * (self.gap == self.gap)


def _peak_megabytes() -> float:
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1e3


def _reset_peak() -> float:
    """Give freed memory back, and start the peak from what is in use. Linux only."""
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    return _peak_megabytes()


def _run(side: Side, most_runs: int, pipe: Any) -> None:
    warnings.simplefilter("ignore")
    try:
        side.warm_up()
        before, times, megabytes = _reset_peak(), list[float](), 0.0
        while sum(times) < 1.0 and len(times) < most_runs:
            start = perf_counter()
            result = side.work()
            times.append(perf_counter() - start)
            megabytes = megabytes or _peak_megabytes() - before
            answer, result = side.answer(result), None
        pipe.send((Result(median(times), megabytes), answer))
    except Exception as error:
        pipe.send((Result(math.inf, failure=type(error).__name__), None))


def measure(side: Side, judge: Callable[[Any], float] | None, once: bool = False) -> Result:
    """Run a side in a forked process, which gives it a peak memory of its own.

    The time is the median of the runs that fit in a second.
    """
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    process = context.Process(target=_run, args=(side, 1 if once else side.most_runs, theirs))
    process.start()
    theirs.close()
    if not ours.poll(side.patience):
        process.kill()
        return Result(math.inf, failure=f"over {side.patience:.0f} s")
    result, answer = ours.recv()
    process.join()
    if result.failure or judge is None:
        return Result(result.seconds, result.megabytes, failure=result.failure)
    return Result(
        result.seconds, result.megabytes, answer if isinstance(answer, float) else judge(answer)
    )


def first_within(sides: Iterable[Side], judge: Callable[[Any], float]) -> Side:
    """Of one peer at ever tighter tolerances, the first that is as exact as we are, or the last."""
    for side in sides:
        if not measure(side, judge, once=True).gap > EQUAL_GAP:
            break
    return side


def report(title: str, cases: Iterable[Case]) -> None:
    """Print a Markdown table as the cases run. A ratio is the fastest peer's time over ours."""
    print(f"### {title}\n")
    names: list[str] = []
    ratios: dict[str, list[float]] = {}
    for case in cases:
        if not names:
            names = list(case.sides)
            print(f"| case | {' | '.join(names)} | ratio |\n|{'---|' * (len(names) + 2)}")
        results = {name: measure(side, case.judge) for name, side in case.sides.items()}
        ours = results[OURS].seconds
        peers = {
            name: result.seconds / ours
            for name, result in results.items()
            if name != OURS and not result.failure and not result.gap > case.bar
        }
        peers |= {"the fastest peer": min(peers.values())} if peers else {}
        for name, ratio in peers.items():
            ratios.setdefault(name, []).append(ratio)
        cells = [results[name].text(case.measure) if name in results else "" for name in names]
        shown = f"{min(peers.values()):.2f}" if peers else "no peer"
        print(f"| {case.name} | {' | '.join(cells)} | {shown} |", flush=True)
    means = [f"{geometric_mean(r):.1f} against {name}" for name, r in ratios.items() if min(r) > 0]
    print(
        f"\nGeometric mean: {'; '.join(means if len(names) > 2 else means[:1])}.\n" if means else ""
    )
