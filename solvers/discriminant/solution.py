"""What solving a `KLDA` returns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from formulations.klda import KLDA
from formulations.program.scatter import Scatter
from formulations.types import Array
from solvers.linalg.embedding import features_of
from solvers.proof.certificate import Certificate
from solvers.results.predictor import Predictor
from solvers.results.solution import ModelSolution


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class DiscriminantSolution(ModelSolution):
    """Fisher's directions, best first, each with βᵀNβ = 1. The `eigenvalues` add up to J.

    With two classes `beta` and `w` are vectors, and `b` and `w_norm` numbers. With c classes they
    have a column or an entry for each direction: c − 1, or fewer if the class means span less.
    `w` is None unless the features are explicit. `centroids` has each class's projected mean in a
    row, and `f` is `decision_function` on the training rows.

    The projections' origin is midway between two classes, or at the mean row of more. Each
    direction has the first class that is off the origin on its negative side.
    """

    eigenvalues: Array
    centroids: Array
    w: Array | None
    w_norm: Any
    f: Array

    def transform(self, X: Any) -> Array:
        """The rows' projections, with a column for each direction."""
        projections = self.predictor(X)
        return projections.reshape(len(projections), -1)

    def decision_function(self, X: Any) -> Array:
        """The projection for two classes; for more, scores that are largest at the nearest mean."""
        return _scores(self.transform(X), self.centroids)

    def summary(self) -> list[tuple[str, Any]]:
        rows: list[tuple[str, Any]] = [("eigenvalues", self.eigenvalues)]
        if len(self.centroids) > 2:
            return [*rows, ("classes", len(self.centroids))]
        return [*rows, ("‖w‖", self.w_norm) if self.w is None else ("w", self.w), ("b", self.b)]


def _scores(projections: Array, centroids: Array) -> Array:
    """−½‖projection − centroid‖², less the part that all classes share."""
    if len(centroids) == 2:
        return projections[:, 0]
    return np.asarray(projections @ centroids.T - (centroids**2).sum(axis=1) / 2)


def project(model: KLDA, w: Array) -> Array:
    """Φw on the training rows, computed from the data, for each column of w."""
    features = features_of(model)
    if features.is_explicit:
        return np.asarray(features.matrix @ w)
    return Predictor.of(model, w, 0.0).evaluate(model.data.X)


def solution_of(
    model: KLDA, scatter: Scatter, z: Array, projections: Array, certificate: Certificate
) -> DiscriminantSolution:
    classes = scatter.classes
    means = classes.means(projections)
    origin = classes.centre @ means
    signs = _signs(means - origin)
    z, centroids = z * signs, (means - origin) * signs
    beta, w, b = scatter.beta(z), scatter.weights(z), -origin * signs
    squares = (w * (w if model.has_explicit_features else projections * signs)).sum(axis=0)
    w_norm: Any = np.sqrt(np.maximum(squares, 0))
    if len(means) == 2:
        beta, w, b, w_norm = beta[:, 0], w[:, 0], float(b[0]), float(w_norm[0])
    return DiscriminantSolution(
        title=model.title(),
        task=model.task,
        classes=model.classes,
        model=model,
        predictor=Predictor.of(model, w, b),
        certificate=certificate,
        objective=certificate.objective,
        eigenvalues=((classes.contrasts.T @ centroids) ** 2).sum(axis=0),
        centroids=centroids,
        beta=beta,
        w=w if model.has_explicit_features else None,
        w_norm=w_norm,
        b=b,
        f=_scores((projections - origin) * signs, centroids),
    )


def _signs(centroids: Array) -> Array:
    clear = np.abs(centroids) >= 1e-3 * np.abs(centroids).max(axis=0)
    return np.where(centroids[clear.argmax(axis=0), np.arange(centroids.shape[1])] > 0, -1.0, 1.0)
