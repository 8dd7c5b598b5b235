"""The rule that `solve` lives by: return a certified answer, or raise with the best one found."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from formulations.errors import NotCertifiedError
from formulations.types import Array
from solvers.clock import Clock
from solvers.linalg.blocks import total
from solvers.proof.certificate import MOST_MATRIX_ROUNDING, Certificate
from solvers.results.solution import Attempt, Solution

SLACK = 30  # times `tol`: the gap, against the part that w decides, above which work goes on
PATIENCE = 4  # answers in a row that fail to halve a certified gap


S = TypeVar("S", bound=Solution)


class Advice(NamedTuple):
    """What a refusal tells the user, which depends on the kind of problem.

    `cure` would make the problem better conditioned, `other_way` is another way to solve it as it
    stands, and `cause` says why rounding defeated it, if the solver knows.
    """

    cure: str
    other_way: str = ""
    cause: str = ""


def best_found(
    attempt: Callable[[], S], worth_keeping: Callable[[NotCertifiedError], bool] = lambda _: True
) -> tuple[S, str]:
    """The certified solution, or failing that the best one found, with the refusal's message."""
    try:
        return attempt(), ""
    except NotCertifiedError as error:
        if error.solution is None or not worth_keeping(error):
            raise
        return error.solution, str(error)


def reference_tol(tol: float) -> float:
    """The tolerance for a solve of our own, against which another answer is judged at `tol`."""
    return min(tol / 100, 1e-8)


def decided_by_w(beta: Array, values: Array) -> float:
    """Σ|βᵢ|·|vᵢ − v̄| for v = Φw: the terms of ‖w‖² = Σβᵢvᵢ, summed by their sizes.

    This is the part of the objective that w decides. A wild target or a heavy row adds to the
    objective, and so to the gap that `tol` allows, but not to this.
    """
    mass, moment = total(_moments, beta, values, 0.0)[:2]
    return float(total(_moments, beta, values, moment / mass)[2]) if mass else 0.0


def _moments(beta: Array, values: Array, centre: float) -> tuple[float, float, float]:
    size = np.abs(beta)
    return float(size.sum()), float(size @ values), float(size @ np.abs(values - centre))


def absolute(certificate: Certificate, share: float) -> float:
    """A certificate's gap or rounding, in the objective's units."""
    return share * max(abs(certificate.objective), abs(certificate.bound))


def _shortfall(certificate: Certificate) -> float:
    shortfall = certificate.gap + certificate.rounding
    return math.inf if math.isnan(shortfall) else shortfall


def _reached(certificate: Certificate) -> float:
    """The least `tol` that the gap, and each condition that is held to `tol` itself, would meet."""
    held = (c.residual for c in certificate.conditions.values() if c.tolerance == certificate.tol)
    return max([_shortfall(certificate), *held])


def rank(certificate: Certificate) -> tuple[bool, float]:
    """A key that sorts the better certificate first."""
    return not certificate.ok, _shortfall(certificate)


class Search:
    """Records each attempt at one problem, and keeps the best."""

    def __init__(self, tol: float, clock: Clock) -> None:
        self.tol, self.clock = tol, clock
        self.attempts: list[Attempt] = []
        self.best: tuple[Certificate, str, Callable[[], Solution]] | None = None
        self.limited = False  # by an iteration limit that the user set
        self.exhausted = False  # a method stopped because its own arithmetic gave out
        self.finished = False  # the best answer is certified, and no sharper one is wanted
        self._mark, self._idle = clock.elapsed, 0
        self._matrix_rounding = 0.0  # the most in any answer

    def record(self, solver: str, status: str, gap: float = math.inf, ok: bool = False) -> None:
        """Note an attempt that left nothing to check."""
        now = self.clock.elapsed
        self.attempts.append(Attempt(solver, status, now - self._mark, gap, ok, self.clock.steps))
        self._mark = now

    def offer(
        self,
        solver: str,
        status: str,
        certificate: Certificate,
        build: Callable[[], Solution],
        w_part: float = math.inf,
    ) -> bool:
        """Note a checked answer, whose solution `build` makes. True if it is the one to return.

        A certified answer is kept, but the search goes on while its gap is large beside
        `w_part` (see `decided_by_w`), float64 can show a smaller one, and the answers improve.
        """
        self.record(solver, status, certificate.gap, certificate.ok)
        self._matrix_rounding = max(self._matrix_rounding, certificate.matrix_rounding)
        earlier, sharpening = self.best[0] if self.best else None, self.certified
        if certificate.ok:
            allowed = self.tol * w_part * (1 if sharpening else SLACK)
            sharp = not absolute(certificate, certificate.gap) > allowed
            self.finished = sharp or certificate.gap <= certificate.rounding
        if self.finished or earlier is None or rank(certificate) <= rank(earlier):
            self.best = certificate, solver, build
        if sharpening and earlier is not None and not self.finished:
            self._idle = (
                0 if certificate.ok and certificate.gap < earlier.gap / 2 else self._idle + 1
            )
            self.finished = self._idle >= PATIENCE
        return self.finished

    @property
    def certified(self) -> bool:
        """Whether there is an answer to return."""
        return self.best is not None and self.best[0].ok

    @property
    def at_rounding(self) -> bool:
        """Whether the best answer is as good as float64 can show, and that is not enough."""
        if self.best is None:
            return False
        certificate = self.best[0]
        return certificate.rounding > self.tol / 2 and certificate.gap < 10 * certificate.rounding

    @property
    def rounding_matters(self) -> bool:
        """Whether the checker's own rounding takes a real share of the tolerance."""
        return self.best is not None and self.best[0].rounding > self.tol / 10

    @property
    def over(self) -> bool:
        """Whether there is no point in another attempt."""
        hopeless = self.at_rounding or (self.best is not None and self.best[0].too_few_digits)
        return self.finished or (hopeless and not self.certified) or self.clock.expired

    def result(self, advice: Advice) -> Any:
        """The best answer's solution if it is certified. Otherwise, raises."""
        solution, attempts = None, tuple(self.attempts)
        if self.best:
            certificate, solver, build = self.best
            solution = replace(build(), solver=solver, attempts=attempts)
            if certificate.ok:
                return solution
        reason, message = self._diagnosis(advice)
        raise NotCertifiedError(message, solution, reason, attempts)

    def _diagnosis(self, advice: Advice) -> tuple[str, str]:
        certificate = self.best[0] if self.best else None
        shortfall = math.inf if certificate is None else _reached(certificate)
        reached = f"{shortfall:.1e}" if shortfall < math.inf else "unbounded"
        if self.clock.expired or self.limited:
            timed = self.clock.remaining <= 0
            limit = f"time_limit of {self.clock.limit:g} s" if timed else "limit on iterations"
            return "limit", (
                f"The {limit} ran out with the gap at {reached}, short of tol = {self.tol:g}. "
                "Raise it, or loosen tol."
            )
        cures = f"{advice.cure[0].upper()}{advice.cure[1:]}, or pass a larger tol."
        if advice.cause:
            return "rounding", f"Not certified to tol = {self.tol:g}: {advice.cause}. {cures}"
        cure = f"Compute K in float64 and do not round it, or {advice.cure}."
        if certificate is not None and certificate.matrix_rounding > MOST_MATRIX_ROUNDING:
            return "rounding", (
                "The kernel matrix K has too few digits: its own rounding can move the objective "
                f"by {certificate.matrix_rounding:.1e} of itself, and the limit is "
                f"{MOST_MATRIX_ROUNDING:g}. {cure}"
            )
        if self._matrix_rounding > self.tol:  # it may be indefinite, and then no solver converges
            return "rounding", (
                f"The gap stopped at {reached}, most likely because the kernel matrix K has too "
                f"few digits: its own rounding can move the objective by more than tol. {cure}"
            )
        if self.rounding_matters or (self.best and self.exhausted):
            return "rounding", (
                f"float64 rounding keeps this problem from tol = {self.tol:g}: the reachable gap "
                f"is {reached}. {cures}"
            )
        last = {attempt.solver: attempt for attempt in self.attempts}.values()
        tried = "; ".join(f"{a.solver} said {a.status!r} at a gap of {a.gap:.1e}" for a in last)
        broken = () if certificate is None else certificate.broken
        return "failed", (
            f"No answer was certified to tol = {self.tol:g}: {tried}. "
            + f"The best breaks {', '.join(broken)}. " * bool(broken)
            + (f"Try {advice.other_way}, or {advice.cure}." if advice.other_way else cures)
        )
