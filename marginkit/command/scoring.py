"""--test, --cv and --tune. Importing this loads scikit-learn."""

from __future__ import annotations

import argparse
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import accuracy_score, r2_score
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold, cross_val_predict
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from formulations.data.dataset import Dataset
from formulations.errors import InputError, NotCertifiedError
from formulations.kernels.standard import Polynomial, Precomputed
from formulations.perceptron import Perceptron
from formulations.types import Array, Matrix
from marginkit.command.models import MODELS, class_weight, estimator_of, takes
from marginkit.encoding import folded
from solvers.linalg import matrices
from solvers.solve import solve

TUNING_FOLDS = 5
C_GRID = (0.01, 0.1, 1, 10, 100, 1000)  # for a regression, times the targets' spread
GAMMA_GRID = (1 / 64, 1 / 16, 1 / 4, 1, 4, 16)  # times the kernel's default


def score_of(y: Array, predicted: Array, constant: Array, is_regression: bool) -> dict[str, Any]:
    """The score of the predictions, and as `baseline` that of a constant guess."""
    name, metric = ("r2", r2_score) if is_regression else ("accuracy", accuracy_score)
    return {"rows": len(y), name: metric(y, predicted), "baseline": metric(y, constant)}


def held_out_score(data: Dataset, y: Array, predicted: Array) -> dict[str, Any]:
    """The constant guess is the training rows' mean, or their most common class."""
    if data.classes is None and y.dtype.kind == "f":
        return score_of(y, predicted, np.full(len(y), data.y.mean()), is_regression=True)
    classes = np.array([-1, 1]) if data.classes is None else data.classes
    labels, counts = np.unique(data.labels, return_counts=True)
    common = 1 if data.classes is None else labels[counts.argmax()]
    numbers = class_numbers(y, classes)
    if (numbers < 0).all():
        raise InputError(
            f"--test: none of its labels, such as {y[0].item()!r}, is among the classes "
            f"{', '.join(map(str, classes))}. Spell them alike."
        )
    constant = np.full(len(y), np.searchsorted(classes, common))
    found = score_of(numbers, np.searchsorted(classes, predicted), constant, is_regression=False)
    return found | {"unseen_labels": int((numbers < 0).sum())}


def class_numbers(y: Array, classes: Array) -> Array:
    """Each label's place among the classes, or −1."""

    def key(label: Any) -> Any:
        return folded(label) if isinstance(label, str) else label

    places = {key(label): k for k, label in enumerate(classes.tolist())}
    labels, inverse = np.unique(y, return_inverse=True)
    return np.array([places.get(key(label), -1) for label in labels.tolist()])[inverse]


class Selection:
    """Cross-validation of the options' model. Each fold is standardised by its own rows."""

    def __init__(
        self, options: argparse.Namespace, settings: dict[str, Any], X: Matrix, data: Dataset
    ) -> None:
        """X is as it was read, and `data` as the final model gets it."""
        self.options, self.settings, self.X, self.data = options, settings, X, data
        self.is_regression = data.classes is None
        self.y = data.y if data.classes is None else np.searchsorted(data.classes, data.labels)
        self.folds = None if options.cv is None else self._folds(options.cv, "--cv")

    def cross_validated(self) -> dict[str, Any]:
        """Under --tune each fold is tuned anew, so that the choice never sees its test rows."""
        model = self._search() if self.options.tune else self._pipeline()
        constant = DummyRegressor() if self.is_regression else DummyClassifier()
        with _certified("--cv"):
            guesses = [
                cross_val_predict(each, self.X, self.y, cv=self.folds) for each in (model, constant)
            ]
        return score_of(self.y, guesses[0], guesses[1], self.is_regression) | {
            "folds": self.options.cv
        }

    def tuned(self) -> dict[str, Any]:
        """The best C and γ. Ties go to the smallest."""
        search = self._search().set_params(refit=False)
        with _certified("--tune"):
            search.fit(self.X, self.y)
        scores, best = search.cv_results_["mean_test_score"], search.best_params_
        if np.isnan(scores).all():
            raise NotCertifiedError("--tune: no setting could be certified. Try --standardize.")
        names = {key: key.rpartition("__")[2] for key in best}
        ends = {key: (grid[0], grid[-1]) for key, grid in search.param_grid.items()}
        return {names[key]: value for key, value in best.items()} | {
            "scoring": search.scoring,
            "score": search.best_score_,
            "cells": len(scores),
            "failed": int(np.isnan(scores).sum()),
            "at_edge": [names[key] for key, value in best.items() if value in ends[key]],
        }

    def _folds(self, count: int, flag: str) -> Any:
        most = len(self.y) if self.is_regression else np.bincount(self.y).max()
        if not 2 <= count <= most:
            raise InputError(
                f"{flag} needs 2 folds or more, and these rows allow at most {most}, not {count}."
            )
        # Files are often sorted.
        return (KFold if self.is_regression else StratifiedKFold)(
            count, shuffle=True, random_state=0
        )

    def _pipeline(self) -> Any:
        options, weights = self.options, class_weight(self.options.class_weight, self.data.labels)
        if isinstance(weights, dict):
            classes = np.unique(self.data.labels).tolist()
            weights = {classes.index(label): weight for label, weight in weights.items()}
        if options.model == "perceptron":
            model = _Perceptron(self.settings["kernel"], options.solver, options.tol)
        else:
            model = estimator_of(options, self.settings, weights)
        scaler = StandardScaler(with_mean=matrices.is_dense(self.X))
        return Pipeline([("scale", scaler)] * options.standardize + [("model", model)])

    def _search(self) -> Any:
        options, kernel, grid = self.options, self.settings["kernel"], {}
        if takes(MODELS[options.model], "C") and options.C is None:
            unit = _rounded(self.y.std()) if self.is_regression else 1.0
            grid["model__C"] = [_rounded(unit * C) for C in C_GRID]
        if hasattr(kernel, "gamma") and options.gamma is None:
            # A polynomial raises γ to its degree.
            power = 1 / kernel.degree if isinstance(kernel, Polynomial) else 1
            unit = kernel.fitted(self.data).gamma
            grid["model__kernel__gamma"] = [_rounded(unit * step**power) for step in GAMMA_GRID]
        if not grid:
            raise InputError(
                "--tune picks -C and --gamma, and this model has neither left to pick. Leave out "
                "--tune, or the one that it should pick."
            )
        by_class = "balanced_accuracy" if options.class_weight == "balanced" else "accuracy"
        scoring = "r2" if self.is_regression else by_class
        folds = self._folds(TUNING_FOLDS, "--tune")
        return GridSearchCV(self._pipeline(), grid, scoring=scoring, cv=folds)


def _rounded(value: float) -> float:
    """To three digits, so that the value that is printed gives the same model."""
    return float(f"{value:.3g}") if 0 < value < math.inf else 1.0


@contextmanager
def _certified(flag: str) -> Iterator[None]:
    """Inside, a fit without a proof fails, and failures are the command's own errors."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", ConvergenceWarning)
        try:
            yield
        except ConvergenceWarning as warning:
            cause = str(warning).partition(" The best answer found is kept")[0]
            raise NotCertifiedError(f"{flag}: in one of the folds, {cause}") from warning
        except ValueError as error:  # a search ends its message with the last fit's error
            kind, _, cause = str(error).strip().splitlines()[-1].rpartition("Error: ")
            is_input = not kind.endswith(("NotCertified", "NotSeparable"))
            failure = InputError if is_input else NotCertifiedError
            raise failure(f"{flag}: in one of the folds, {cause}") from error
        except NotCertifiedError as error:
            raise NotCertifiedError(f"{flag}: in one of the folds, {error}") from error


class _Perceptron(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """The one model with classes that has no estimator."""

    def __init__(self, kernel: Any, solver: str, tol: float) -> None:
        self.kernel, self.solver, self.tol = kernel, solver, tol

    def fit(self, X: Matrix, y: Array) -> Self:
        self.solution_ = solve(Perceptron(X, y, kernel=self.kernel), self.solver, self.tol)
        self.classes_ = self.solution_.classes
        return self

    def predict(self, X: Matrix) -> Array:
        return np.asarray(self.solution_.predict(X))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = isinstance(self.kernel, Precomputed)
        return tags
