"""The kernel Fisher discriminant, as a classifier and a transformer."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin

from formulations.data import checks
from formulations.data.dataset import Dataset
from formulations.errors import InputError
from formulations.klda import KLDA
from formulations.types import Array
from marginkit.estimators.base import KernelEstimator, Outcome, best_answer


@dataclass(kw_only=True, repr=False, eq=False)
class KernelLDA(
    ClassNamePrefixFeaturesOutMixin,  # type: ignore[misc]
    ClassifierMixin,  # type: ignore[misc]
    TransformerMixin,  # type: ignore[misc]
    KernelEstimator,
):
    """Kernel Fisher discriminant analysis: `mk.KLDA`, with the kernel parameters of `SVC`.

    `n_components` limits the directions that `transform` gives. Prediction always uses them all.
    """

    ridge: float = 1e-3
    n_components: int | None = None

    _task = "classes"

    def _fit(self, data: Dataset) -> list[Outcome]:
        assert data.classes is not None
        most = len(data.classes) - 1
        wanted = most if self.n_components is None else self.n_components
        if (wanted := checks.whole("n_components", wanted)) > most:
            raise InputError(
                f"n_components is {wanted}, but {most + 1} classes have only {most} directions. "
                "Lower it."
            )
        model = KLDA(data, None, self.ridge, kernel=self._kernel())
        solution, _ = outcome = best_answer(model, solver=self.solver, tol=self.tol, progress=False)
        self.classes_, self.certificate_ = data.classes, solution.certificate
        self.eigenvalues_ = solution.eigenvalues[:wanted]
        self.explained_variance_ratio_ = self.eigenvalues_ / solution.eigenvalues.sum()
        self._n_features_out = len(self.eigenvalues_)
        return [outcome]

    def transform(self, X: Any) -> Array:
        """Each row's place along the discriminant directions."""
        X = self._rows_for_solution(X)
        return np.asarray(self.solutions_[0].transform(X)[:, : self._n_features_out])

    def decision_function(self, X: Any) -> Array:
        """f for two classes. For more, a score that is highest for the nearest class mean."""
        X = self._rows_for_solution(X)
        return np.asarray(self.solutions_[0].decision_function(X))

    def predict(self, X: Any) -> Array:
        """The class whose projected mean is nearest."""
        scores = self.decision_function(X)
        return np.asarray(self.solutions_[0].decide(scores))
