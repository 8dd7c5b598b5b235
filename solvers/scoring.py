"""scikit-learn's splitters and scorers, applied to solutions. Importing this loads scikit-learn."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from inspect import signature
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer
from sklearn.model_selection import check_cv
from sklearn.utils.metaestimators import available_if

from formulations.data import Dataset
from formulations.errors import InputError
from formulations.losses import Logistic
from formulations.models.margin import MarginModel
from formulations.types import Array
from solvers.solution import MarginSolution

Scorer = Callable[[MarginSolution, Array], float]  # of a solution, on some of its rows


def read_folds(model: MarginModel, cv: Any, groups: Any) -> list[tuple[Array, Array]]:
    """The (training rows, test rows) of each fold."""
    if model.is_spread:
        raise InputError("X: tune needs X in memory. Spread its fits with joblib's Dask back end.")
    y, rows = model.data.y, np.arange(model.data.n)
    try:
        splitter = check_cv(cv, y, classifier=not model.is_regression)
        folds = [(rows[train], rows[test]) for train, test in splitter.split(model.X, y, groups)]
    except (ValueError, IndexError) as error:
        raise InputError(f"cv: {error}") from error
    if not folds or not all(model.data.weight[test].any() for _, test in folds):
        raise InputError("cv must give at least one fold, each with test rows that have weight.")
    return folds


def read_scorer(model: MarginModel, scoring: Any) -> Scorer:
    """Scores are weighted by the model's weights, as in scikit-learn's searches."""
    if scoring is None and not model.is_regression:
        return partial(_accuracy, model.data)
    try:
        return partial(_scored, get_scorer(scoring or "r2"), model.data)
    except (TypeError, ValueError) as error:
        raise InputError(f"scoring: {error}") from error


def _accuracy(data: Dataset, solution: MarginSolution, rows: Array) -> float:
    """scikit-learn's own takes longer than a warm-started fit."""
    right = (solution.f[rows] >= 0) == (data.y[rows] > 0)
    return float(np.average(right, weights=data.weight[rows]))


def _scored(scorer: Any, data: Dataset, solution: MarginSolution, rows: Array) -> float:
    X, kind = data.X[rows], _Regressor if data.classes is None else _Classifier
    weighted = data.given_weight is not None and "sample_weight" in signature(scorer).parameters
    options = {"sample_weight": data.weight[rows]} if weighted else {}
    return float(scorer(kind(solution, X, solution.f[rows]), X, data.labels[rows], **options))


class _Fitted(BaseEstimator):  # type: ignore[misc]
    """A solution as a scorer expects it, with f on the test rows already known."""

    def __init__(self, solution: MarginSolution, X: Any, f: Array) -> None:
        self.solution, self.X, self.f = solution, X, f

    def _values(self, X: Any) -> Array:
        return self.f if X is self.X else self.solution.decision_function(X)

    def predict(self, X: Any) -> Array:
        return self.solution.decide(self._values(X))


class _Regressor(RegressorMixin, _Fitted):  # type: ignore[misc]
    pass


class _Classifier(ClassifierMixin, _Fitted):  # type: ignore[misc]
    @property
    def classes_(self) -> Array | None:
        return self.solution.classes

    def decision_function(self, X: Any) -> Array:
        return self._values(X)

    @available_if(lambda self: isinstance(self.solution.model.loss, Logistic))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Array:
        return np.asarray(expit(np.outer(self._values(X), [-1, 1])))
