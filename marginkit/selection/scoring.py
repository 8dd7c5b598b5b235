"""scikit-learn's splitters and scorers, applied to solutions. Importing this loads scikit-learn."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer
from sklearn.model_selection import check_cv
from sklearn.utils.metaestimators import available_if

from formulations.data.dataset import Dataset
from formulations.errors import InputError
from formulations.losses import Logistic
from formulations.types import Array
from marginkit.selection.parameters import Tunable
from solvers.discriminant.solution import DiscriminantSolution
from solvers.results.solution import MarginSolution

Scored = MarginSolution | DiscriminantSolution
Deferred = Scored | Callable[[], Scored]  # building a solution can take longer than its fit
Scorer = Callable[[Array, Deferred, Array], float]  # of f and its solution, on some of the rows


def read_folds(model: Tunable, cv: Any, groups: Any) -> list[tuple[Array, Array]]:
    """The (training rows, test rows) of each fold."""
    if model.is_distributed:
        raise InputError(
            "X: tune needs X in memory. Distribute its fits with joblib's Dask back end."
        )
    if model.task == "unlabelled":
        raise InputError("tune scores against labels, and OneClass has none. Use mk.path.")
    y, rows = model.data.y, np.arange(model.data.n)
    try:
        splitter = check_cv(cv, y, classifier=model.task != "regression")
        folds = [(rows[train], rows[test]) for train, test in splitter.split(model.X, y, groups)]
    except (ValueError, IndexError) as error:
        raise InputError(f"cv: {error}") from error
    if not folds or not all(model.data.weight[test].any() for _, test in folds):
        raise InputError("cv must give at least one fold, each with test rows that have weight.")
    return folds


def read_scorer(model: Tunable, scoring: Any) -> Scorer:
    """Scores are weighted by the model's weights, which count as repeated rows."""
    if scoring is None and model.task == "two classes":
        return partial(_accuracy, model.data)
    weight = model.data.given_weight
    try:
        scorer = get_scorer(scoring or ("r2" if model.task == "regression" else "accuracy"))
    except (TypeError, ValueError) as error:
        raise InputError(f"scoring: {error}") from error
    if weight is not None and scoring == "neg_max_error":
        weight = np.sign(weight)  # repeating a row leaves the largest error as it is
    return partial(_scored, scorer, model.data, weight)


def _accuracy(data: Dataset, f: Array, _solution: Deferred, rows: Array) -> float:
    """scikit-learn's own takes longer than a warm-started fit."""
    right = (f[rows] >= 0) == (data.y[rows] > 0)
    return float(np.average(right, weights=data.weight[rows]))


def _scored(
    scorer: Any, data: Dataset, weight: Array | None, f: Array, deferred: Deferred, rows: Array
) -> float:
    solution = deferred() if callable(deferred) else deferred

    def score(rows: Array, **options: Array) -> float:
        X, kind = data.X[rows], _Regressor if data.classes is None else _Classifier
        return float(scorer(kind(solution, X, f[rows]), X, data.labels[rows], **options))

    if weight is None:
        return score(rows)
    try:
        return score(rows, sample_weight=weight[rows])
    except TypeError as error:  # scikit-learn's scorers have no public way to be asked beforehand
        if "unexpected keyword argument 'sample_weight'" not in str(error):
            raise
    rows = rows[weight[rows] > 0]
    if np.ptp(weight[rows]) == 0:
        return score(rows)
    raise InputError(
        "scoring: the model's rows have unequal weights, but this metric takes none. Choose one "
        "that does, or pass a function (estimator, X, y, sample_weight) that says how they count."
    )


class _Fitted(BaseEstimator):  # type: ignore[misc]
    """A solution as a scorer expects it, with f on the test rows already known."""

    def __init__(self, solution: Scored, X: Any, f: Array) -> None:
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
