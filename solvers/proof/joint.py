"""One certificate for several independent problems on the rows of one X."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from formulations.types import Array
from solvers.proof.certificate import ZERO_OPTIMUM, Certificate, Condition


class Part(NamedTuple):
    """One problem's certificate, with the rows of X that it was posed on."""

    name: str
    rows: Array
    certificate: Certificate

    @property
    def shortfall(self) -> tuple[bool, float]:
        certificate = self.certificate
        return _badness(Condition(certificate.gap + certificate.rounding, certificate.tol))


class Rest(NamedTuple):
    """More certified problems, none worse than the parts: their sums, and each row's worst gap."""

    problems: int = 0
    objective: float = 0.0
    bound: float = 0.0
    row_gaps: Array | float = 0.0


def joint(parts: Sequence[Part], n: int, rest: Rest | None = None) -> Certificate:
    """Ok only if every part is. Objectives add up; the gap and each condition are the worst."""
    if len(parts) == 1 and rest is None:
        return parts[0].certificate
    rest = rest or Rest()
    certificates = [part.certificate for part in parts]
    worst = max(parts, key=lambda part: part.shortfall)
    row_gaps = np.zeros(n) + rest.row_gaps
    for _, rows, certificate in parts:
        if certificate.row_gaps is not None:
            row_gaps[rows] = np.maximum(row_gaps[rows], certificate.row_gaps)
    certified = sum(map(bool, certificates)) + rest.problems
    summary = (
        f"{certified} of {len(parts) + rest.problems} problems are certified. "
        f"The largest gap is that of {worst.name}."
    )
    all_zero = all(certificate.is_zero for certificate in certificates)
    notes = [note for note in worst.certificate.notes if all_zero or note != ZERO_OPTIMUM]
    return replace(
        worst.certificate,
        objective=rest.objective + sum(certificate.objective for certificate in certificates),
        bound=rest.bound + sum(certificate.bound for certificate in certificates),
        conditions={name: _worst_condition(parts, name) for name in worst.certificate.conditions},
        notes=(summary, *notes),
        matrix_rounding=max(certificate.matrix_rounding for certificate in certificates),
        row_gaps=row_gaps,
    )


def _badness(condition: Condition) -> tuple[bool, float]:
    return not condition.ok, math.inf if math.isnan(condition.residual) else condition.residual


def _worst_condition(parts: Sequence[Part], name: str) -> Condition:
    part = max(parts, key=lambda part: _badness(part.certificate.conditions[name]))
    condition = part.certificate.conditions[name]
    return replace(condition, rows=tuple(part.rows[list(condition.rows)].tolist()))
