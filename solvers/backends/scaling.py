"""A conic form in units where its numbers are near 1, with the way back."""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp

from formulations.types import Array
from solvers.backends.adapters import Outcome
from solvers.proof.conic import ConicForm

LARGEST_UNIT = 1e100  # a run that diverged must not overflow the squares of the next
STRETCH = 1e4


class Scaling:
    """`form` has x in `units`, the objective in units of `worth`, and so z in units of `prices`."""

    def __init__(self, form: ConicForm, units: Array, worth: float) -> None:
        # A variable that the objective holds near 0 is smaller than the constraints suggest.
        self.units = units / np.maximum(units * np.sqrt(form.P.diagonal() / worth) / 10, 1)
        sizes = np.sqrt(form.cones.pooled(form.A.power(2) @ self.units**2 + form.b**2))
        rows, columns = 1 / np.where(sizes > 0, sizes, 1), sp.diags_array(self.units)
        self.prices = worth * rows
        P = sp.csr_array(columns @ form.P @ columns / worth)
        A = sp.csr_array(sp.diags_array(rows) @ form.A @ columns)
        self.form = ConicForm(P, self.units * form.c / worth, 0.0, A, rows * form.b, form.cones)

    @classmethod
    def natural(cls, form: ConicForm, quantile: float = 0.5) -> Scaling:
        """In the form's own units, and those of this quantile of its variables' costs."""
        worth = float(np.quantile(form.costs(form.units), quantile))
        return cls(form, _affordable(form, form.units, worth), worth)

    @classmethod
    def about(cls, form: ConicForm, x: Array) -> Scaling:
        """In the units of an answer, however rough."""
        x = np.clip(x, -LARGEST_UNIT, LARGEST_UNIT)
        units = np.clip(form.stretch(x) * form.units, np.abs(x), LARGEST_UNIT)
        size = x @ (form.P @ x) + np.abs(form.c) @ np.abs(x)
        worth = max(size / len(form.costs(units)), 1e-6 * form.costs(units).min())
        return cls(form, np.maximum(np.abs(x), _affordable(form, units, worth)), float(worth))

    def after_failure(self, form: ConicForm, outcome: Outcome) -> Scaling:
        """An optimum that is only far away looks to a solver like none at all."""
        direction = outcome.x * self.units
        slope, bend = form.c @ direction, direction @ (form.P @ direction)
        if outcome.status.startswith("unbounded") and slope < 0 < bend:
            return Scaling.about(form, direction * (-slope / bend))
        if outcome.status.startswith(("infeasible", "unbounded")):
            return Scaling.about(form, self.units * STRETCH)
        return Scaling.natural(form, 0.0)

    def to(self, outcome: Outcome) -> Outcome:
        return Outcome(outcome.status, outcome.x / self.units, outcome.z / self.prices)

    def back(self, outcome: Outcome) -> Outcome:
        return Outcome(outcome.status, outcome.x * self.units, outcome.z * self.prices)


def _affordable(form: ConicForm, units: Array, worth: float) -> Array:
    """A variable that costs far more than the others, as a heavy row's slack does, stays small."""
    return np.asarray(units / np.maximum(np.abs(form.c) * units / (STRETCH * worth), 1))
