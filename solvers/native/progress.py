"""What the first-order methods report, and how they are told to give way."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple


class Progress(NamedTuple):
    """How far a run has come. Work is counted in multiply-adds at BLAS speed, never in seconds."""

    gap: float = math.inf  # relative, by the method's own estimate
    violation: float = math.inf  # of the optimality conditions, in the units of u
    steps: int = 0
    rounds: int = 0
    work: float = 0.0
    active: int = 0  # rows that shrinking has left
    free: int = 0  # rows strictly between their bounds
    support: int = 0  # rows with β ≠ 0
    stalled: bool = False  # the run has ended short of its aim


TooSlow = Callable[[Progress], bool]
