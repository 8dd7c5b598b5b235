"""A conic form in a well-conditioned basis.

A column of timestamps is nearly a multiple of the intercept's, and all that it says lies in the
difference. So wherever two columns, or two equalities, are nearly parallel, one is replaced by that
difference, computed in extended precision. For a linear model this centres the data.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from formulations.types import EPS, Array, Matrix
from solvers.proof.cones import ratio
from solvers.proof.conic import ConicForm

PARALLEL = 0.99  # the cosine from which two columns are set apart
MOST_COMPARED = 3_000  # columns, the fullest first
SKETCH = 24  # random sums that stand for a column when it is compared
ROUNDS = 4


class Centring(NamedTuple):
    """`form` is the problem in the new basis: (x, 1) = columns·(x′, 1), and z = rows·z′."""

    form: ConicForm
    columns: Matrix
    rows: Matrix

    @classmethod
    def of(cls, form: ConicForm) -> Centring:
        m, equalities = len(form.b), form.cones.zero
        parts = [[form.A, -form.b[:, None]], [form.c[None], np.array([[form.offset]])]]
        M = sp.block_array([[sp.coo_array(part) for part in line] for line in parts], format="csc")
        # Subtracting a column without curvature leaves P as it is. The last column is the origin.
        M, columns = _separated(M, m, np.r_[form.P.diagonal() == 0, False], np.ones(M.shape[1]))
        is_equality = np.arange(m + 1) < equalities
        M, rows = _separated(M.T.tocsc(), len(form.c), is_equality, is_equality)
        M = sp.csr_array(M.T)
        last, constants = M[[m]].toarray()[0], M[:, [len(form.c)]].toarray()[:m, 0]
        centred = ConicForm(form.P, last[:-1], last[-1], M[:m, :-1], -constants, form.cones)
        return cls(centred, columns, rows[:m, :m])

    def point(self, x: Array, *, direction: bool = False) -> Array:
        """x in the original basis."""
        whole = np.r_[x, float(not direction)].astype(np.longdouble)
        return np.asarray((self.columns @ whole)[:-1], dtype=float)

    def multipliers(self, z: Array) -> Array:
        """z in the original basis."""
        return np.asarray(self.rows @ z.astype(np.longdouble), dtype=float)


def _separated(M: Matrix, height: int, pivots: Array, changing: Array) -> tuple[Matrix, Matrix]:
    """(MT, T), where T takes multiples of `pivots` off the columns that are parallel to them.

    Only the first `height` rows are compared, and only the columns `changing` change.
    """
    original, T = M, sp.eye_array(M.shape[1], dtype=np.longdouble, format="csr")
    for _ in range(ROUNDS):
        pivot, other, multiple = _parallel_pairs(M, height, pivots, changing)
        if len(pivot) == 0:
            break
        T = T - T @ sp.csr_array((multiple, (pivot, other)), shape=T.shape)
        M = sp.csc_array(original.astype(np.longdouble) @ T).astype(float)
        # A column that was a multiple of another, to the rounding of its entries, is now 0.
        real = (abs(M) > 2 * EPS * abs(original)).sum(axis=0) > 0
        M = sp.csc_array(M @ sp.diags_array(1.0 * real))
    return M, T


def _parallel_pairs(
    M: Matrix, height: int, pivots: Array, changing: Array
) -> tuple[Array, Array, Array]:
    """Pivots, the columns that are nearly their multiples, and those multiples."""
    counts = np.diff(M.indptr) * (changing > 0)
    compared = np.argsort(-counts, kind="stable")[: min(MOST_COMPARED, (counts > 3).sum())]
    compared = compared[np.lexsort((counts[compared], ~pivots[compared]))]  # the best pivots first
    if not pivots[compared].any():
        return compared[:0], compared[:0], np.zeros(0)
    part = M[:, compared][:height]
    sketch = part.T @ np.random.default_rng(0).standard_normal((height, SKETCH))
    sketch = ratio(sketch, np.linalg.norm(sketch, axis=1, keepdims=True))
    parallel = np.triu(np.abs(sketch[pivots[compared]] @ sketch.T) > PARALLEL, 1)
    first, found = parallel.argmax(axis=0), parallel.any(axis=0)
    other = np.flatnonzero(found & ~found[first])
    pivot = part[:, first[other]]
    multiple = pivot.multiply(part[:, other]).sum(axis=0) / pivot.power(2).sum(axis=0)
    return compared[first[other]], compared[other], multiple
