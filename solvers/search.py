"""The rule that `solve` lives by: return a certified answer, or raise with the best one found."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from formulations.errors import NotCertifiedError
from solvers.clock import Clock
from solvers.proof.certificate import Certificate
from solvers.solution import Attempt, Solution


def _shortfall(certificate: Certificate) -> float:
    shortfall = certificate.gap + certificate.rounding
    return math.inf if math.isnan(shortfall) else shortfall


class Search:
    """Records each attempt at one problem, and keeps the best."""

    def __init__(self, tol: float, clock: Clock) -> None:
        self.tol, self.clock = tol, clock
        self.attempts: list[Attempt] = []
        self.best: tuple[Certificate, str, Callable[[], Solution]] | None = None
        self.limited = False  # by an iteration limit that the user set
        self.exhausted = False  # a method stopped because its own arithmetic gave out
        self._mark = clock.elapsed

    def record(self, solver: str, status: str, gap: float = math.inf, ok: bool = False) -> None:
        """Note an attempt that left nothing to check."""
        now = self.clock.elapsed
        self.attempts.append(Attempt(solver, status, now - self._mark, gap, ok, self.clock.steps))
        self._mark = now

    def offer(
        self, solver: str, status: str, certificate: Certificate, build: Callable[[], Solution]
    ) -> bool:
        """Note a checked answer, whose solution `build` makes. True if it is certified."""
        self.record(solver, status, certificate.gap, certificate.ok)
        if certificate.ok or not self.best or _shortfall(certificate) <= _shortfall(self.best[0]):
            self.best = certificate, solver, build
        return certificate.ok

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
        return bool(self.best and self.best[0].ok) or self.at_rounding or self.clock.expired

    def result(self) -> Any:
        solution, attempts = None, tuple(self.attempts)
        if self.best:
            certificate, solver, build = self.best
            solution = replace(build(), solver=solver, attempts=attempts)
            if certificate.ok:
                return solution
        reason, message = self._diagnosis()
        raise NotCertifiedError(message, solution, reason, attempts)

    def _diagnosis(self) -> tuple[str, str]:
        certificate = self.best[0] if self.best else None
        shortfall = math.inf if certificate is None else _shortfall(certificate)
        reached = f"{shortfall:.1e}" if shortfall < math.inf else "unbounded"
        if self.clock.expired or self.limited:
            timed = self.clock.remaining <= 0
            limit = f"time_limit of {self.clock.limit:g} s" if timed else "limit on iterations"
            return "limit", (
                f"The {limit} ran out with the gap at {reached}, short of tol = {self.tol:g}. "
                "Raise it, or loosen tol."
            )
        if self.rounding_matters or (self.best and self.exhausted):
            return "rounding", (
                f"float64 rounding keeps this problem from tol = {self.tol:g}: the reachable gap "
                f"is {reached}. Standardise X, or lower C (for a hard margin, use SoftMargin)."
            )
        last = {attempt.solver: attempt for attempt in self.attempts}.values()
        tried = "; ".join(f"{a.solver} said {a.status!r} at a gap of {a.gap:.1e}" for a in last)
        broken = () if certificate is None else certificate.broken
        return "failed", (
            f"No answer was certified to tol = {self.tol:g}: {tried}. "
            + f"The best breaks {', '.join(broken)}. " * bool(broken)
            + 'Try mk.solve(model) with solver="auto", or standardise X.'
        )
