"""The problems that LIBLINEAR poses, which `LinearSVC`, `LinearSVR` and `audit` share.

Each class stands against the rest. The intercept is the weight of a constant column, and is
penalised like the others. Settings are read from an estimator, ours or scikit-learn's.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from formulations.data import checks
from formulations.data.dataset import Dataset, Schema
from formulations.errors import InputError
from formulations.losses import EpsilonInsensitive, SquaredEpsilonInsensitive
from formulations.program.margin_model import MarginModel
from formulations.soft_margin import SoftMargin
from formulations.svr import Regression
from formulations.types import Array

Problems = Iterator[tuple[str, MarginModel]]  # each with its name


def constant_of(estimator: Any) -> float:
    """The constant column's value, or 0 if there is none."""
    if not checks.flag("fit_intercept", estimator.fit_intercept):
        return 0.0
    scaling = getattr(estimator, "intercept_scaling", "deprecated")
    return 1.0 if scaling == "deprecated" else checks.positive("intercept_scaling", scaling)


def with_constant(data: Dataset, constant: float) -> Dataset:
    if not constant:
        return data
    stack = sp.hstack if sp.issparse(data.X) else np.hstack
    X = checks.matrix("X", stack([data.X, np.full((data.n, 1), constant)]), copy=False)
    return replace(data, X=X, schema=Schema(data.d + 1), cache={})


def class_weights(class_weight: Any, data: Dataset) -> Array:
    """A factor for each of the data's classes. "balanced" counts rows by their weights."""
    from sklearn.utils.class_weight import compute_class_weight

    if class_weight == "balanced":
        sizes = np.bincount(data.y.astype(int), data.weight)
        return np.asarray(sizes.mean() / sizes)
    labels = np.unique(data.labels)
    given = compute_class_weight(class_weight, classes=labels, y=data.labels)
    factors = given[np.isin(labels, np.asarray(data.classes))]
    return np.array([checks.non_negative("class_weight", factor) for factor in factors])


def one_against_rest(data: Dataset, factors: Array, **settings: Any) -> Problems:
    """Of two classes, only the second has a problem. Of more, each weighs only its own class."""
    assert data.classes is not None
    count, own = len(data.classes), data.y.astype(int)
    for k in [1] if count == 2 else range(count):
        weights = factors if count == 2 else np.where(np.arange(count) == k, factors, 1)
        changes = {"y": own == k, "sample_weight": data.weight * weights[own]}
        model = SoftMargin(data.replace("two classes", changes), None, **settings)
        yield f"{data.classes.tolist()[k]!r} against the rest", model


def classification(estimator: Any, data: Dataset) -> Problems:
    """`LinearSVC`'s problems."""
    if estimator.multi_class != "ovr":
        raise InputError(
            f'multi_class={estimator.multi_class!r} is not supported. Use "ovr". Crammer and '
            "Singer's loss can be written as an mk.Program."
        )
    return one_against_rest(
        with_constant(data, constant_of(estimator)),
        class_weights(estimator.class_weight, data),
        C=estimator.C,
        loss=estimator.loss,
        penalty=estimator.penalty,
        intercept=False,
    )


def regression(estimator: Any, data: Dataset) -> Problems:
    """`LinearSVR`'s one problem."""
    losses = {
        "epsilon_insensitive": EpsilonInsensitive,
        "squared_epsilon_insensitive": SquaredEpsilonInsensitive,
    }
    loss = checks.choice("loss", estimator.loss, losses)(estimator.epsilon)
    data, penalty = with_constant(data, constant_of(estimator)), getattr(estimator, "penalty", "l2")
    yield "", Regression(data, None, estimator.C, loss, intercept=False, penalty=penalty)
