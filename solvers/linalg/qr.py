"""The R of a QR factorisation, built a block of rows at a time. Q is never formed."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from formulations.types import Array
from solvers.linalg.threads import stop_if_abandoned


def fold_rows(R: Array, rows: Callable[[slice], Array], span: slice) -> Array:
    """The upper triangle whose Gram matrix is RᵀR + AᵀA, where A is `rows(span)`. Overwrites R.

    Blocks are small enough to stay in cache, and for Ctrl-C to be seen between them.
    """
    width = len(R)
    step = int(np.clip(2e9 / width**2, 32, max(2**16 // width, 256)))
    R = np.asfortranarray(R)
    for start in range(span.start, span.stop, step):
        stop_if_abandoned()
        block = rows(slice(start, min(start + step, span.stop)))
        R = lapack.dtpqrt(0, min(width, 8 if width < 256 else 32), R, block, overwrite_a=True)[0]
    return R
