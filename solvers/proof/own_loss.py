"""A user's loss, read from its own expression.

The family's checker knows a loss by its dual term, which the user states separately and may get
wrong. Both are convex, so if they agree at each z and just beside it, they share their slopes
there, and the dual term's bound holds for the expression too.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from formulations import losses
from formulations.errors import InputError
from formulations.losses import Loss
from formulations.program.margin_model import MarginModel
from formulations.types import Array
from solvers.linalg.blocks import total
from solvers.proof.certificate import Gap
from solvers.proof.duality import Checked

STEP = 1e-3  # of |z|, or of a typical z


def with_own_loss(model: MarginModel, unit: float, checked: Checked) -> Checked:
    """The same check, with the objective that the loss's expression gives at the answer's z.

    `unit` is the size of a typical z.
    """
    certificate, data = checked.certificate, model.data
    if type(model.loss).__module__ == losses.__name__ or not np.isfinite(certificate.objective):
        return checked
    rows = checked.u, data.y, data.weight
    surplus = model.C * total(_surplus, model.loss, model.is_regression, unit, *rows)
    objective, bound = certificate.objective + surplus, certificate.bound
    if not certificate.is_zero:
        scale = max(abs(certificate.objective), abs(bound))
        gap = Gap.of(objective, bound, abs(surplus), certificate.rounding * scale)
        certificate = replace(certificate, gap=gap.gap, rounding=gap.rounding)
    return checked._replace(certificate=replace(certificate, objective=objective))


def _surplus(
    loss: Loss, is_regression: bool, unit: float, u: Array, y: Array, weight: Array
) -> float:
    """The weighted sum of the expression, less that of the loss that the dual term implies."""
    f, present = u[: len(y)], weight > 0
    z = (f - y if is_regression else y * f)[present]
    if len(z) == 0:
        return 0.0
    surplus, step = _difference(loss, z), STEP * (np.abs(z) + unit)
    for beside in (z - step, z + step):
        _difference(loss, beside)
    return float(weight[present] @ surplus)


def _difference(loss: Loss, z: Array) -> Array:
    term = loss.dual()
    assert term is not None
    with np.errstate(over="ignore", invalid="ignore"):
        implied, stated, noise = term.loss(z), loss(z), 1e-12 * (1 + np.abs(z))
        beside = np.minimum(term.loss(z - noise), term.loss(z + noise))
        on_the_edge = np.isinf(implied) & np.isfinite(beside)
        wrong = ~(np.isclose(implied, stated, rtol=1e-9, atol=noise) | on_the_edge)
        for k in np.flatnonzero(wrong):
            raise InputError(
                f"loss: the dual term does not match the expression. At z = {z[k]:g}, which this "
                f"answer reaches, the loss is {stated[k]:g}, but max(−a·z − h(a)) is "
                f"{implied[k]:g}. Correct dual(), or leave it out."
            )
        return np.where(np.isfinite(implied), stated - implied, 0.0)
