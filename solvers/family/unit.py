"""The size of a typical f, which the solvers' and the checker's thresholds are measured in."""

from __future__ import annotations

from typing import Any

import numpy as np

from formulations.program.margin_model import MarginModel
from formulations.types import Array
from solvers.linalg.blocks import total


def unit_of(model: MarginModel) -> float:
    """The margin, or the spread of the targets."""
    if not model.is_regression:
        return model.typical_margin
    y, weight = model.data.y, model.data.weight
    mass, first, size, _ = total(_moments, y, weight, 0.0)
    spread = (total(_moments, y, weight, model.intercept * first / mass)[3] / mass) ** 0.5
    size /= mass
    bulk = _median_deviation(np.concatenate(total(_sampled, y, weight)), model.intercept)
    spread = max(spread, bulk / 10)  # a heavy row pins f at one point, and no more
    term = model.loss.dual()
    if 0 < 10 * bulk < spread and term and term.reach(np.inf) < np.inf:
        return 10 * bulk  # under a loss with a bounded slope, a wild target hardly moves f
    return float(spread if spread > 1e-12 * size else size or 1.0)


def _sampled(y: Array, weight: Array) -> list[Array]:
    present = y[weight > 0]
    return [present[:: max(1, len(present) // 1024)]]


def _median_deviation(y: Array, centred: bool) -> float:
    """From the median, or else from 0, among the targets that differ from it."""
    centre = np.median(y) if centred else 0.0
    apart = np.abs(y - centre)
    apart = apart[apart > 1e-12 * abs(centre)]
    return float(np.median(apart)) if len(apart) else 0.0


def _moments(y: Array, weight: Array, centre: float) -> tuple[Any, ...]:
    return weight.sum(), weight @ y, weight @ np.abs(y), weight @ (y - centre) ** 2
