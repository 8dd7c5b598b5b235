"""The estimators that are one function: regression and novelty detection."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin, RegressorMixin

from formulations.data.dataset import Dataset
from formulations.errors import InputError
from formulations.losses import EpsilonInsensitive, HardTube, SquaredEpsilonInsensitive
from formulations.nu import NuRegression, OneClass
from formulations.program.margin_model import MarginModel
from formulations.svr import Regression
from formulations.types import Array
from marginkit.estimators.base import (
    Outcome,
    SupportVectorEstimator,
    best_answer,
    is_infinite,
    l1_cures,
    steps_of,
)
from marginkit.settings import configured_loss
from solvers.linalg.threads import using_threads


class _OneFunction(SupportVectorEstimator):
    def _model(self, data: Dataset, **shared: Any) -> MarginModel:
        raise NotImplementedError

    def _fit(self, data: Dataset) -> list[Outcome]:
        model = self._model(data, kernel=self._kernel(), constraints=self.constraints)
        solution, _ = outcome = best_answer(model, **self._options())
        support = solution.support
        self.n_iter_ = steps_of(solution)
        self.intercept_ = np.array([solution.b])
        self.n_support_ = np.array([len(support)], dtype=np.int32)
        self._describe(data, model.fitted_kernel, support, solution.beta[None, support])
        self._report(solution.certificate)
        return [outcome]

    def _values(self, X: Any) -> Array:
        X = self._new_rows(X)
        with using_threads():
            return np.asarray(self.solutions_[0].predictor.evaluate(X))


class _Regressor(RegressorMixin, _OneFunction):  # type: ignore[misc]
    _task = "regression"

    def predict(self, X: Any) -> Array:
        """f on each row of X."""
        return self._values(X)


@dataclass(kw_only=True, repr=False, eq=False)
class SVR(_Regressor):
    """Support vector regression: `mk.Regression`, with scikit-learn's parameters.

    `C=inf` is the hard tube, which holds every row. `tol` is the relative duality gap. `loss`,
    `penalty` and `constraints` are the model's, and `solver` is as for `mk.solve`. `epsilon` needs
    a loss that is given by name and has a tube.
    """

    C: float = 1.0
    epsilon: float = 0.1
    loss: Any = "epsilon_insensitive"
    penalty: Any = "l2"

    def _model(self, data: Dataset, **shared: Any) -> MarginModel:
        loss = configured_loss(self.loss, epsilon=self.epsilon)
        if not isinstance(self.loss, str):
            cure = "Set it in the loss itself, as in mk.EpsilonInsensitive(0.5), or name the loss."
            self._refuse_unused(("epsilon",), "a loss object or function", cure)
        elif not hasattr(loss, "epsilon"):
            subject = f"loss={self.loss!r}, which has no tube"
            self._refuse_unused(("epsilon",), subject, "Leave it out.")
        if not is_infinite(self.C):
            return Regression(data, None, self.C, loss, penalty=self.penalty, **shared)
        if not isinstance(loss, EpsilonInsensitive | SquaredEpsilonInsensitive):
            raise InputError(
                "C = inf is the hard tube, which is the limit of the epsilon-insensitive losses, "
                f"not of {loss!r}. Give a finite C."
            )
        return Regression(data, None, loss=HardTube(loss.epsilon), penalty=self.penalty, **shared)

    def _cures(self) -> list[str]:
        tube = getattr(configured_loss(self.loss, epsilon=self.epsilon), "epsilon", 0)
        return l1_cures(self.penalty) + ["a smaller epsilon"] * bool(tube)


@dataclass(kw_only=True, repr=False, eq=False)
class NuSVR(_Regressor):
    """ν-support vector regression: `mk.NuRegression`, with scikit-learn's parameters."""

    nu: float = 0.5
    C: float = 1.0

    def _model(self, data: Dataset, **shared: Any) -> MarginModel:
        return NuRegression(data, None, self.C, self.nu, **shared)

    def _cures(self) -> list[str]:
        return ["another nu"]


@dataclass(kw_only=True, repr=False, eq=False)
class OneClassSVM(OutlierMixin, _OneFunction):  # type: ignore[misc]
    """Novelty detection: `mk.OneClass`, with scikit-learn's parameters."""

    nu: float = 0.5

    _task = "unlabelled"

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Solve and certify. `y` is ignored."""
        return super().fit(X, None, sample_weight)

    def _model(self, data: Dataset, **shared: Any) -> MarginModel:
        return OneClass(data, self.nu, **shared)

    def _cures(self) -> list[str]:
        return ["a larger nu"]

    @property
    def offset_(self) -> Array:
        """ρ, which is `score_samples` less `decision_function`."""
        return -self.intercept_

    def decision_function(self, X: Any) -> Array:
        """f on each row of X: negative for an outlier, and 0 on the boundary."""
        f = self._values(X)
        return np.asarray(self.solutions_[0].snap_to_boundary(f))

    def score_samples(self, X: Any) -> Array:
        """w·φ(x) on each row of X."""
        return np.asarray(self.decision_function(X) + self.offset_)

    def predict(self, X: Any) -> Array:
        """−1 for an outlier, and +1 for the rest."""
        return np.where(self.decision_function(X) >= 0, 1, -1)
