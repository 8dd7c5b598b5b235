"""`audit`, which finds the problems that a fitted scikit-learn estimator posed."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from formulations.data import checks
from formulations.data.dataset import Dataset, Task
from formulations.data.pairs import pairs_of
from formulations.errors import InputError
from formulations.kernels.base import Kernel
from formulations.types import Array
from marginkit.auditing import linear
from marginkit.auditing.judging import DEFAULT_TOL, audit_of
from marginkit.auditing.libsvm import judge_expansion, libsvm_problem
from marginkit.settings import configured_kernel
from solvers.linalg import matrices
from solvers.linalg.threads import using_threads
from solvers.proof.certificate import Certificate
from solvers.proof.joint import Part

Auditor = Callable[[Any, Dataset, float], Iterator[Part]]  # of an estimator, on its data, at a tol


def audit(
    fitted: Any, X: Any, y: Any = None, sample_weight: Any = None, *, tol: float = DEFAULT_TOL
) -> Certificate:
    """Certify, or not, a fitted support vector machine or `LogisticRegression`.

    It may come from scikit-learn or scikit-learn-intelex, and may be inside a `Pipeline`, a search
    or a `OneVsRestClassifier`. Give the data that it was fitted to. In the certificate, `objective`
    is the estimator's, `bound` is the optimum, and `conditions` and `row_gaps` say which rows
    break KKT.
    """
    tol, parts = checks.fraction("tol", tol, one_allowed=False), list[Part]()
    with using_threads():
        for name, estimator, rows, targets in _unwrapped(fitted, X, y):
            auditor, task = _recognise(estimator)
            data = Dataset.read(rows, targets, sample_weight, task)
            _require_same_data(estimator, data)
            parts += [
                part._replace(name=name or part.name) for part in auditor(estimator, data, tol)
            ]
    return audit_of(type(estimator).__name__, parts, data.n)


def _unwrapped(fitted: Any, X: Any, y: Any, name: str = "") -> Iterator[tuple[str, Any, Any, Any]]:
    """Each innermost estimator, with its name, and X and y as it saw them."""
    from sklearn.exceptions import NotFittedError
    from sklearn.multiclass import OneVsRestClassifier
    from sklearn.pipeline import Pipeline

    if isinstance(fitted, Pipeline):
        try:
            X = fitted[:-1].transform(X) if len(fitted) > 1 else X
        except NotFittedError as error:
            raise _not_fitted(fitted) from error
        yield from _unwrapped(fitted[-1], X, y, name)
    elif hasattr(fitted, "best_estimator_"):
        yield from _unwrapped(fitted.best_estimator_, X, y, name)
    elif hasattr(fitted, "estimator") and hasattr(fitted, "refit"):
        raise InputError("This search holds no fitted model. Call fit(X, y), with refit=True.")
    elif isinstance(fitted, OneVsRestClassifier):
        if not hasattr(fitted, "estimators_"):
            raise _not_fitted(fitted)
        if y is None:
            raise _other_data("y is missing")
        sides = matrices.dense(fitted.label_binarizer_.transform(y)).T
        labels = fitted.classes_.tolist()[-len(sides) :]
        for label, estimator, side in zip(labels, fitted.estimators_, sides, strict=True):
            yield from _unwrapped(estimator, X, side, f"{label!r} against the rest")
    else:
        yield name, fitted, X, y


def _not_fitted(estimator: Any) -> InputError:
    return InputError(f"This {type(estimator).__name__} is not fitted. Call fit(X, y) first.")


def _recognise(estimator: Any) -> tuple[Auditor, Task]:
    known: dict[str, tuple[Auditor, Task]] = {
        "SVC": (partial(_pairs, "c_svc"), "classes"),
        "NuSVC": (partial(_pairs, "nu_svc"), "classes"),
        "SVR": (partial(_one_function, "epsilon_svr"), "regression"),
        "NuSVR": (partial(_one_function, "nu_svr"), "regression"),
        "OneClassSVM": (partial(_one_function, "one_class"), "unlabelled"),
        "LinearSVC": (linear.linear_svc, "classes"),
        "LinearSVR": (linear.linear_svr, "regression"),
        "LogisticRegression": (linear.logistic_regression, "classes"),
    }
    # By name, because scikit-learn-intelex replaces scikit-learn's classes when it patches them.
    lineage = [c.__name__ for c in type(estimator).__mro__ if c.__module__.startswith("sklearn.")]
    if not lineage or lineage[0] not in known:
        cure = "Read its certificate_." if hasattr(estimator, "certificate_") else ""
        raise InputError(
            f"audit takes scikit-learn's {', '.join(known)}, alone or in a Pipeline, a search or "
            f"a OneVsRestClassifier, not {type(estimator).__name__}. "
            f"{cure or 'For any other answer, use mk.check_kkt(model, w=, b=).'}"
        )
    if not hasattr(estimator, "intercept_"):
        raise _not_fitted(estimator)
    return known[lineage[0]]


def _other_data(fault: str) -> InputError:
    return InputError(f"{fault}. Give the X, y and sample_weight that the estimator was fitted to.")


def _require_same_data(estimator: Any, data: Dataset) -> None:
    shape = getattr(estimator, "shape_fit_", None) or (data.n, estimator.n_features_in_)
    if tuple(shape) != (data.n, data.d):
        raise _other_data(f"X has shape {(data.n, data.d)}, not {tuple(shape)}")
    names = tuple(getattr(estimator, "feature_names_in_", ()))
    if names and data.schema.columns and names != data.schema.columns:
        raise _other_data(f"X has the columns {list(data.schema.columns)}, not {list(names)}")
    if data.classes is not None and data.classes.tolist() != estimator.classes_.tolist():
        found, expected = data.classes.tolist(), estimator.classes_.tolist()
        raise _other_data(f"The rows with weight have the classes {found}, not {expected}")


def _pairs(svm_type: str, estimator: Any, data: Dataset, tol: float) -> Iterator[Part]:
    kernel, support = _kernel(estimator, data), _support(estimator, data)
    if svm_type == "c_svc":  # NuSVC takes class weights, and ignores them
        factors = np.asarray(estimator.class_weight_)[data.y.astype(int)]
        data = replace(data, weight=data.weight * factors, cache={})
    coefficients, own = matrices.dense(estimator.dual_coef_), data.y[support]
    # With more than two classes, a pair's first is the positive one.
    sign = 1.0 if len(estimator.classes_) == 2 else -1.0
    for pair, b in zip(pairs_of(data), estimator.intercept_, strict=True):
        beta = np.zeros(data.n)
        beta[support] += (own == pair.first) * coefficients[pair.second - 1]
        beta[support] += (own == pair.second) * coefficients[pair.first]
        model = libsvm_problem(svm_type, pair.data(data, kernel), kernel, estimator)
        certificate = judge_expansion(model, sign * beta[pair.rows], sign * float(b), tol)
        yield Part(pair.name(estimator.classes_), pair.rows, certificate)


def _one_function(svm_type: str, estimator: Any, data: Dataset, tol: float) -> Iterator[Part]:
    model = libsvm_problem(svm_type, data, _kernel(estimator, data), estimator)
    beta, b = np.zeros(data.n), float(np.ravel(estimator.intercept_)[0])
    beta[_support(estimator, data)] = matrices.dense(estimator.dual_coef_).ravel()
    yield Part("", np.arange(data.n), judge_expansion(model, beta, b, tol))


def _kernel(estimator: Any, data: Dataset) -> Kernel:
    # Their "scale" ignores the weights, so take the number that they used.
    settings = {"degree": estimator.degree, "gamma": estimator._gamma, "coef0": estimator.coef0}
    return configured_kernel(estimator.kernel, **settings).fitted(data).frozen()


def _support(estimator: Any, data: Dataset) -> Array:
    """The support vectors' rows in X. LIBSVM numbers them after dropping rows of weight zero."""
    support, points = np.asarray(estimator.support_), estimator.support_vectors_
    if 0 in points.shape:  # under a precomputed or callable kernel, predictions trust the numbers
        return support
    present, points = np.flatnonzero(data.weight), sp.csr_array(points)
    for rows in (support, present[np.minimum(support, len(present) - 1)]):
        # A float32 fit, or a transformer's fit_transform, moves the last digits.
        if abs(sp.csr_array(data.X[rows]) - points).max() <= 1e-5 * abs(points).max():
            return np.asarray(rows)
    raise _other_data("The estimator's support vectors are not at their rows of X")
