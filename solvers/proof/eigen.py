"""The checker of Mz = λNz, where M = BBᵀ and N = GᵀG + ridge·I. It is arithmetic only.

The eigenvalues are the squares of B's singular values in the norm of N⁻¹. Any way of writing
B = GᵀT + ridge·X + E bounds each of them from above, with no inverse and without forming N. The
directions' own span bounds each from below. The two must meet for every eigenvalue, since a small
one hides in the sum, and its direction may be all that tells two classes apart.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from formulations.program.scatter import OverFeatures, Scatter
from formulations.types import EPS, Array
from solvers.linalg.embedding import features_of
from solvers.proof.certificate import Certificate, Condition, Gap

EIGENPROBLEM = "the generalised eigenproblem, through the factors of M and N"


class Witness(NamedTuple):
    """Guesses at X = N⁻¹B and T = GX. They are not trusted: poor ones give a loose bound."""

    X: Array
    T: Array

    def image(self, scatter: Scatter, ridge: float) -> Array:
        """GᵀT + ridge·X, which stands for NX."""
        return np.asarray((self.T.T @ scatter.within).T + ridge * self.X)


def certify_directions(
    scatter: Scatter, ridge: float, z: Array, projections: Array, witness: Witness, tol: float
) -> Certificate:
    """Check the columns of z, which may have any lengths, as the top eigenvectors.

    `projections` are the training rows' under them. J is measured on those, and so on the data.
    """
    classes, root = scatter.classes, math.sqrt(tol)
    means = classes.means(projections)
    deviations, apart = classes.deviations(projections, means), classes.contrasts.T @ means
    in_N = deviations.T @ deviations + ridge * z.T @ z
    lengths = np.sqrt(in_N.diagonal())
    if not (np.isfinite(in_N).all() and lengths.all()):
        note = "A direction is 0, or holds NaN or inf."
        return Certificate(EIGENPROBLEM, math.nan, tol, math.nan, math.nan, {}, notes=(note,))
    z, apart, in_N = z / lengths, apart / lengths, in_N / np.outer(lengths, lengths)
    quotients = (apart**2).sum(axis=0)
    lower = _ritz_values(apart, in_N)
    J = float(lower.sum())

    X, T = witness
    E = scatter.between - witness.image(scatter, ridge)
    if not np.isfinite(E).all():
        return Certificate(EIGENPROBLEM, math.inf, tol, J, math.inf, {})
    floor = _floor(scatter, ridge) if np.vdot(E, E) > 1e-6 * tol * ridge * min(J, 1) else None
    upper = _singular_bounds(T, X, E, ridge, floor) ** 2
    bound = float(upper.sum())

    # Mz − λNz, written in the same three parts.
    c, scaled = scatter.between.T @ z, quotients * z
    parts = T @ c - scatter.within @ scaled, X @ c - scaled, E @ c
    residual = float(np.linalg.norm(_singular_bounds(*parts, ridge, floor))) / bound
    overlap = np.abs(in_N - np.eye(len(in_N))).max()
    rounding = _rounding(scatter, z, quotients)
    missed = max(spectra_apart(upper, lower), spectra_apart(upper, quotients, rounding))
    conditions = {
        "eigen_residual": Condition(residual, 2 * root),
        "orthogonality": Condition(float(overlap), root),
        "top_eigenvalues": Condition(missed, tol),
    }
    gap = Gap.of(J, bound, 0.0, float(rounding.sum()))
    moved = _matrix_rounding(scatter, z, apart, deviations / lengths) / _yardsticks(quotients)
    return Certificate(
        EIGENPROBLEM,
        gap.gap,
        tol,
        J,
        bound,
        conditions,
        gap.rounding,
        matrix_rounding=float(moved.max()),
    )


def spectra_apart(first: Array, second: Array, rounding: Array | float = 0.0) -> float:
    """The largest relative difference between eigenvalues of the same rank. A missing one is 0."""
    ours, theirs, errors = np.zeros((3, max(len(first), len(second))))
    order = np.argsort(-second)
    ours[: len(first)], theirs[: len(second)] = np.sort(first)[::-1], second[order]
    errors[: len(second)] = np.broadcast_to(rounding, len(second))[order]
    return float(((np.abs(ours - theirs) + errors) / _yardsticks(np.maximum(ours, theirs))).max())


def _yardsticks(eigenvalues: Array) -> Array:
    """What each eigenvalue's error is held against: itself, but no less than 1 or the largest.

    An eigenvalue is a ratio of scatters, with no units. So a direction whose own is next to 0 sets
    nothing apart, and may be left out.
    """
    return np.asarray(np.maximum(eigenvalues, min(eigenvalues.max(), 1) or 1))


def _ritz_values(apart: Array, in_N: Array) -> Array:
    """The eigenvalues within the directions' span. A direction that repeats another adds none."""
    lengths, turn = np.linalg.eigh(in_N)
    kept = lengths > 1e-8 * lengths[-1]
    return np.asarray(np.linalg.svdvals(apart @ (turn[:, kept] / np.sqrt(lengths[kept]))) ** 2)


def _singular_bounds(T: Array, X: Array, E: Array, ridge: float, floor: Array | None) -> Array:
    """Bounds on the singular values of GᵀT + ridge·X + E in N⁻¹'s norm, given N ⪰ diag(floor)²."""
    svdvals, root = np.linalg.svdvals, math.sqrt(ridge)
    bounds = svdvals(np.vstack([T, root * X + E / root]))
    if floor is None:
        return bounds
    without_E = svdvals(np.vstack([T, root * X]))
    return np.asarray(np.minimum(bounds, without_E + np.linalg.norm(E / floor[:, None])))


def _floor(scatter: Scatter, ridge: float) -> Array | None:
    """A diagonal below N that follows each feature's scale, where the ridge is far below it."""
    if not isinstance(scatter, OverFeatures):
        return None
    N = scatter.within.T @ scatter.within
    N[np.diag_indices_from(N)] += ridge
    scales = np.sqrt(N.diagonal())
    least = np.linalg.eigvalsh(N / np.outer(scales, scales))[0] - 4 * len(N) * EPS
    return np.asarray(scales * least**0.5) if least > 0 else None


def _rounding(scatter: Scatter, z: Array, eigenvalues: Array) -> Array:
    """An estimate of each eigenvalue's error, from independent errors in the rows' projections."""
    classes, columns = scatter.classes, np.ascontiguousarray(scatter.weights(z).T)
    reach = np.linalg.norm(classes.contrasts / np.sqrt(classes.sizes)[:, None], 2)
    squares = np.array([classes.weight @ features_of(scatter).rounding(w) ** 2 for w in columns])
    typical = np.sqrt(squares / np.count_nonzero(classes.weight))
    in_N, in_M = 2 * typical + squares, 2 * typical * reach * np.sqrt(eigenvalues)
    return np.asarray(eigenvalues * in_N + in_M)


def _matrix_rounding(scatter: Scatter, z: Array, apart: Array, deviations: Array) -> Array:
    """A change E in K moves an eigenvalue by aᵀEβ, where a is its slope in the projections."""
    classes, moves = scatter.classes, features_of(scatter).matrix_rounding
    in_M = classes.averaging.T @ (classes.contrasts @ apart)
    in_N = np.sqrt(classes.weight)[:, None] * deviations * (apart**2).sum(axis=0)
    pairs = zip(2 * (in_M - in_N).T, scatter.weights(z).T, strict=True)
    return np.sqrt([moves(slope) * moves(beta) for slope, beta in pairs])
