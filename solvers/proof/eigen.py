"""The checker of Mz = λNz, where M = BBᵀ and N = GᵀG + ridge·I. It is arithmetic only.

All the eigenvalues add up to trace(N⁻¹M) = ‖B‖², in the norm of N⁻¹. Any way of writing
B = GᵀT + ridge·X + E bounds that norm from above, with no inverse and without forming N. Directions
whose Rayleigh quotients add up to the bound leave no room for a larger eigenvalue elsewhere.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from formulations.scatter import OverFeatures, Scatter
from formulations.types import EPS, Array
from solvers.proof.certificate import Certificate, Condition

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
    eigenvalues = (apart**2).sum(axis=0)
    J = float(np.trace(apart @ np.linalg.pinv(in_N, 1e-8, hermitian=True) @ apart.T))

    X, T = witness
    E = scatter.between - witness.image(scatter, ridge)
    floor = _floor(scatter, ridge) if np.vdot(E, E) > 1e-6 * tol * ridge * J else None
    bound = _inverse_norm(T, X, E, ridge, floor) ** 2

    # Mz − λNz, written in the same three parts.
    c, scaled = scatter.between.T @ z, eigenvalues * z
    parts = T @ c - scatter.within @ scaled, X @ c - scaled, E @ c
    residual = _inverse_norm(*parts, ridge, floor) / bound
    overlap = np.abs(in_N - np.eye(len(in_N))).max()
    gap = abs(bound - J) / bound
    conditions = {
        "eigen_residual": Condition(residual, 2 * root),
        "orthogonality": Condition(float(overlap), root),
        "top_eigenvalues": Condition(float(abs(bound - eigenvalues.sum()) / bound), tol),
    }
    rounding = _rounding(scatter, z, eigenvalues, bound)
    return Certificate(EIGENPROBLEM, gap, tol, J, bound, conditions, rounding)


def _inverse_norm(T: Array, X: Array, E: Array, ridge: float, floor: Array | None) -> float:
    """An upper bound on GᵀT + ridge·X + E in the norm of N⁻¹, given N ⪰ diag(floor)²."""
    norm, root = np.linalg.norm, math.sqrt(ridge)
    bound = math.hypot(norm(T), norm(root * X + E / root))
    if floor is None:
        return bound
    return min(bound, math.hypot(norm(T), root * norm(X)) + float(norm(E / floor[:, None])))


def _floor(scatter: Scatter, ridge: float) -> Array | None:
    """A diagonal below N that follows each feature's scale, where the ridge is far below it."""
    if not isinstance(scatter, OverFeatures):
        return None
    N = scatter.within.T @ scatter.within
    N[np.diag_indices_from(N)] += ridge
    scales = np.sqrt(N.diagonal())
    least = np.linalg.eigvalsh(N / np.outer(scales, scales))[0] - 4 * len(N) * EPS
    return np.asarray(scales * least**0.5) if least > 0 else None


def _rounding(scatter: Scatter, z: Array, eigenvalues: Array, bound: float) -> float:
    """An estimate of J's relative error, from independent errors in the rows' projections."""
    classes, total = scatter.classes, 0.0
    present = np.count_nonzero(classes.weight)
    reach = np.linalg.norm(classes.contrasts / np.sqrt(classes.sizes)[:, None], 2)
    for w, eigenvalue in zip(np.ascontiguousarray(scatter.weights(z).T), eigenvalues, strict=True):
        squares = classes.weight @ scatter.features.rounding(w) ** 2
        typical = math.sqrt(squares / present)
        total += eigenvalue * (2 * typical + squares) + 2 * typical * reach * math.sqrt(eigenvalue)
    return float(total / bound)
