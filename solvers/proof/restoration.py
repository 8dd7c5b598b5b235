"""Restoring feasibility: from a v in a dual cone with Mᵀv + c ≈ 0, to one where that is exact.

Exact means to the last bits of each equation's own terms. The result then solves equations whose
entries differ from the given ones by a few roundings (Oettli and Prager), so whatever it proves
needs no guess about the size of a variable.

Each step is the least move that closes the equations, in a norm that lets an entry move as far as
it is from its cone's boundary. A curved cone counts as its tangent plane, as in Newton's method.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from formulations.types import EPS, Array, Matrix
from solvers.proof.cones import Cones, ratio

EXACT = 8 * EPS  # a residual, as a share of its equation's terms
MOST_STEPS = 12
REFINEMENTS = 6
REGULARISATION = 1e-6  # on both diagonals: any less, and a factor without pivoting breaks down
ACCURACY = 1e-9  # of one step: what it leaves of an entry below this is taken to be 0


def restored(M: Matrix, c: Array, cones: Cones, v: Array, units: Array) -> tuple[Array, float]:
    """A point near v, and its worst residual, which is at most `EXACT` unless this failed.

    `units` are the entries' natural sizes.
    """
    equations = sp.csr_array(M.T)
    extended, sizes = equations.astype(np.longdouble), abs(equations)
    progress = [np.inf] * 3
    while True:
        v = cones.into_dual(v)
        residual, terms = (extended @ v + c).astype(float), sizes @ cones.sizes(v) + np.abs(c)
        worst = float((np.abs(residual) / np.where(terms == 0, 1, terms)).max(initial=0))
        progress.append(float(ratio(np.abs(residual), terms + sizes @ units).max(initial=0)))
        if worst <= EXACT or not progress[-1] < progress[-4] / 2 or len(progress) > MOST_STEPS + 3:
            return v, worst
        v = _stepped(equations, residual, cones, v, units)


def _stepped(equations: Matrix, residual: Array, cones: Cones, v: Array, units: Array) -> Array:
    free = slice(cones.zero)
    room = np.sqrt(cones.sizes(v) * units)
    room[free] = units[free]

    # The distance to each tangent plane is one more entry, with the little room that it has.
    normals = cones.tangents(v)
    distance = np.maximum(normals @ v, 0) * (abs(normals) @ units)
    moves = sp.block_array([[equations, None], [normals, -sp.eye_array(len(distance))]])
    moves = moves @ sp.diags_array(np.r_[room, np.sqrt(distance)])
    move = room * _least_norm(moves, np.r_[-residual, 0 * distance])[: len(v)]

    noise = ACCURACY * np.abs(v)
    noise[free] += ACCURACY * units[free] * (np.abs(move) / units).max(initial=0)
    return np.where(np.abs(v + move) > noise, v + move, 0.0)


def _least_norm(B: Matrix, right: Array) -> Array:
    """The shortest u with Bu = right."""
    scales = ratio(1.0, np.sqrt(B.power(2).sum(axis=1)))
    B, right = sp.csr_array(sp.diags_array(scales) @ B), scales * right
    B.eliminate_zeros()
    width = B.shape[1]
    solve = saddle_solver(sp.csr_array((width, width)), B, REGULARISATION)
    u = np.zeros(width)
    for _ in range(REFINEMENTS):
        u += solve(np.r_[np.zeros(width), right - B @ u])[:width]
    return u


def saddle_solver(P: Matrix, A: Matrix, shift: float) -> Callable[[Array], Array]:
    """Solves with [[P + shift·I, Aᵀ], [A, −shift·I]], by a sparse LDLᵀ."""
    import qdldl

    top, bottom = (shift * sp.eye_array(size) for size in A.shape[::-1])
    upper = sp.block_array([[sp.triu(P) + top, A.T], [None, -bottom]], format="csc")
    try:
        solve: Callable[[Array], Array] = qdldl.Solver(sp.csc_matrix(upper), upper=True).solve
    except (RuntimeError, ValueError):  # a pivot cancelled to 0
        return np.zeros_like
    return solve
