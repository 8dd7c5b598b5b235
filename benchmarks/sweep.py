"""Random fits beside scikit-learn's, to find the cliffs: the fits that are far slower."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import partial
from statistics import geometric_mean
from typing import Any, NamedTuple

from sklearn.exceptions import ConvergenceWarning

from benchmarks.draws import Draw, draw
from benchmarks.harness import Result, Side, Timer, measure, print_row

FITS = 200
CAP = 1.5  # seconds for one fit
GRACE = 0.02  # seconds that do not count towards a cliff
PEER_TIMES, NEIGHBOUR_TIMES = 2, 20  # beyond which a fit is a cliff


class Outcome(NamedTuple):
    """`other` is scikit-learn's fit, or else ours of the plain model. A quality of 1 converged."""

    fit: Draw
    ours: Result
    other: Result
    has_peer: bool

    @property
    def ratio(self) -> float:
        return self.other.seconds / self.ours.seconds

    @property
    def refused(self) -> bool:
        return bool(self.ours.error) or self.ours.quality == 0

    @property
    def is_cliff(self) -> bool:
        times = PEER_TIMES if self.has_peer else NEIGHBOUR_TIMES
        return not self.refused and self.ours.seconds > times * self.other.seconds + GRACE

    @property
    def verdict(self) -> str:
        if self.refused:
            return "refused"
        return "cliff" if self.is_cliff else "stopped" if self.ours.stopped else ""


GROUPS: dict[str, Callable[[Outcome], bool]] = {
    "all that scikit-learn has": lambda o: o.has_peer,
    "of those, where it converged": lambda o: o.has_peer and o.other.quality == 1,
    "kernels": lambda o: o.has_peer and o.fit.kernel != "linear",
    "linear, L2": lambda o: o.has_peer and o.fit.kernel == "linear" and o.fit.penalty == "l2",
    "L1 and elastic net": lambda o: o.has_peer and o.fit.penalty != "l2",
    "more than two classes": lambda o: o.has_peer and o.fit.classes > 2,
    "C above 1,000": lambda o: o.has_peer and o.fit.C > 1e3,
    "the others, against our plain model": lambda o: not o.has_peer,
}


def _converges(peer: Any, X: Any, y: Any, weight: Any) -> bool:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        peer.fit(X, y, sample_weight=weight)
    return not any(issubclass(warning.category, ConvergenceWarning) for warning in caught)


def run(fit: Draw, timer: Timer) -> Outcome:
    def timed(work: Callable[[], bool]) -> Result:
        return measure(Side(work, float, cap=CAP, enough=0.1), timer)

    data, peer = fit.data, fit.peer()
    other = fit.neighbour().fit if peer is None else partial(_converges, peer, *data)
    return Outcome(fit, timed(fit.fit), timed(other), peer is not None)


def report(seed: int, fits: int, timer: Timer) -> None:
    """Print each fit that is a cliff, is refused or is stopped, and then the totals."""
    outcomes = []
    print_row(["number", "fit", "marginkit", "beside", "its time", "verdict"], header=True)
    for number in range(fits):
        outcome = run(draw(seed, number), timer)
        fit, ours, other, has_peer = outcome
        if outcome.verdict:
            beside = type(fit.peer()).__name__ if has_peer else "our plain model"
            time = other.time + ", not converged" * (other.quality == 0)
            print_row([str(number), str(fit), ours.time, beside, time, outcome.verdict])
        vars(fit).pop("data")
        outcomes.append(outcome)

    print()
    print_row(["fits", "count", "mean ratio", "cliffs", "stopped", "refused"], header=True)
    for name, belongs in GROUPS.items():
        group = [outcome for outcome in outcomes if belongs(outcome)]
        ratios = [o.ratio for o in group if not (o.refused or o.other.error)]
        verdicts = [outcome.verdict for outcome in group]
        counts = (str(verdicts.count(verdict)) for verdict in ("cliff", "stopped", "refused"))
        print_row(
            [name, str(len(group)), f"{geometric_mean(ratios):.2f}" if ratios else "", *counts]
        )
