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


def joint(parts: Sequence[Part], n: int) -> Certificate:
    """Ok only if every part is. Objectives add up; the gap and each condition are the worst."""
    if len(parts) == 1:
        return parts[0].certificate
    certificates = [part.certificate for part in parts]
    worst = max(parts, key=lambda part: part.shortfall)
    row_gaps = np.zeros(n)
    for _, rows, certificate in parts:
        if certificate.row_gaps is not None:
            row_gaps[rows] = np.maximum(row_gaps[rows], certificate.row_gaps)
    summary = (
        f"{sum(map(bool, certificates))} of {len(parts)} problems are certified. "
        f"The largest gap is that of {worst.name}."
    )
    all_zero = all(certificate.is_zero for certificate in certificates)
    notes = [note for note in worst.certificate.notes if all_zero or note != ZERO_OPTIMUM]
    return replace(
        worst.certificate,
        objective=sum(certificate.objective for certificate in certificates),
        bound=sum(certificate.bound for certificate in certificates),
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
