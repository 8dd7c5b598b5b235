"""The answers of many pairs of classes, held as arrays."""

from __future__ import annotations

from dataclasses import dataclass

from formulations.data.dataset import Schema
from formulations.kernels.base import Kernel
from formulations.losses import Loss
from formulations.types import Array, Matrix


@dataclass(frozen=True, eq=False)
class PairAnswers:
    """All that it takes to give each pair's `SoftMargin` solution. Of X it has the support only.

    `dual_coef` is LIBSVM's, and `f` is laid out like it, with a column for every row. `b`, `steps`
    and each line of `figures` have an entry for each pair.
    """

    kernel: Kernel
    C: float
    loss: Loss
    tol: float
    schema: Schema
    classes: Array
    y: Array
    weight: Array
    support: Array
    support_vectors: Matrix
    dual_coef: Matrix
    f: Array
    b: Array
    steps: Array
    figures: Array
