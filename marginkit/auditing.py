"""`audit`: how far is a model that scikit-learn fitted from the optimum of its own problem?

The estimator's function is the primal point, and multipliers from a solve of our own are the dual
point. So the gap is the model's true excess, however poor its own multipliers are.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from formulations.data import checks
from formulations.data.dataset import Dataset, Schema
from formulations.data.pairs import pairs_of
from formulations.errors import InputError
from formulations.hard_margin import HardMargin
from formulations.kernels.base import Kernel
from formulations.losses import EpsilonInsensitive, SquaredEpsilonInsensitive
from formulations.penalties import NO_PENALTY, ElasticNet
from formulations.program.margin_model import MarginModel
from formulations.soft_margin import SoftMargin
from formulations.svr import EpsilonSVR, Regression
from formulations.types import Array
from marginkit.settings import configured_kernel
from solvers.family.adapters import adapt
from solvers.family.answer import Answer
from solvers.family.report import check
from solvers.linalg import matrices
from solvers.linalg.embedding import features_of
from solvers.linalg.threads import using_threads
from solvers.proof.certificate import Certificate
from solvers.proof.joint import Part, joint
from solvers.search import best_found, reference_tol
from solvers.solve import solve


class Posed(NamedTuple):
    """A problem on some rows of X, and the estimator's answer. Under a kernel, w holds β."""

    name: str
    rows: Array
    model: MarginModel
    w: Array
    b: float


def audit(
    fitted: Any, X: Any, y: Any, sample_weight: Any = None, *, tol: float = 1e-6
) -> Certificate:
    """Certify, or not, a fitted `SVC`, `SVR`, `LinearSVC`, `LinearSVR` or `LogisticRegression`.

    It may come from scikit-learn or scikit-learn-intelex, and may end a `Pipeline`. Give the data
    that it was fitted to. In the certificate, `objective` is the estimator's, `bound` is the
    optimum, and `conditions` and `row_gaps` say which rows break KKT. The default `tol` is that of
    `solve`, which few other tools reach: a well-converged fit passes at 1e-2.
    """
    tol = checks.fraction("tol", tol, one_allowed=False)
    estimator, X = _last_step(fitted, X)
    pose, task = _recognise(estimator)
    data = Dataset.read(X, y, sample_weight, task)
    _require_same_data(estimator, data)
    with using_threads():
        parts = [Part(p.name, p.rows, _judge(p, tol)) for p in pose(estimator, data)]
    certificate = joint(parts, data.n)
    return replace(certificate, notes=(_verdict(estimator, certificate), *certificate.notes))


def _judge(posed: Posed, tol: float) -> Certificate:
    model = posed.model
    best, _ = best_found(lambda: solve(model, tol=reference_tol(tol)))
    answer = replace(Answer.of(best, model), w=posed.w, intercepts={"b": posed.b})
    adapter = adapt(model)
    certificate = check(adapter, adapter.point(answer), tol).certificate
    if best.certificate.gap + best.certificate.rounding <= tol:
        return certificate
    note = "The optimum itself could not be found to tol, so the gap may overstate the excess."
    return replace(certificate, notes=(*certificate.notes, note))


def _verdict(estimator: Any, certificate: Certificate) -> str:
    subject = f"This {type(estimator).__name__}'s objective"
    if not certificate.bound > 0:
        return f"{subject} is {certificate.objective:.6g}."
    if (ratio := certificate.objective / certificate.bound) >= 2:
        return f"{subject} is {ratio:.3g} times the optimum."
    return f"{subject} is {100 * (ratio - 1):.2g}% above the optimum."


def _last_step(fitted: Any, X: Any) -> tuple[Any, Any]:
    """The final estimator, and X as it saw it."""
    from sklearn.exceptions import NotFittedError
    from sklearn.pipeline import Pipeline

    while isinstance(fitted, Pipeline):
        try:
            X = fitted[:-1].transform(X) if len(fitted) > 1 else X
        except NotFittedError as error:
            raise InputError("This Pipeline is not fitted. Call fit(X, y) first.") from error
        fitted = fitted[-1]
    return fitted, X


def _recognise(estimator: Any) -> tuple[Any, Any]:
    """How to pose the estimator's problems, and their task."""
    known = {
        "SVC": (_svc, "classes"),
        "SVR": (_svr, "regression"),
        "LinearSVC": (_linear_svc, "classes"),
        "LinearSVR": (_linear_svr, "regression"),
        "LogisticRegression": (_logistic, "classes"),
    }
    name = type(estimator).__name__
    # By name, because scikit-learn-intelex replaces scikit-learn's classes when it patches them.
    lineage = [c.__name__ for c in type(estimator).__mro__ if c.__module__.startswith("sklearn.")]
    if not lineage or lineage[0] not in known:
        cure = "Read its certificate_." if hasattr(estimator, "certificate_") else ""
        cure = "Pass its best_estimator_." if hasattr(estimator, "best_estimator_") else cure
        raise InputError(
            f"audit takes scikit-learn's {', '.join(known)}, alone or at the end of a Pipeline, "
            f"not {name}. {cure or 'For any other answer, use mk.check_kkt(model, w=, b=).'}"
        )
    if not hasattr(estimator, "intercept_"):
        raise InputError(f"This {name} is not fitted. Call fit(X, y) first.")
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


# LIBSVM and oneDAL.


def _svc(estimator: Any, data: Dataset) -> Iterator[Posed]:
    kernel, support = _kernel(estimator, data), _support(estimator, data)
    data = _weighted(data, np.asarray(estimator.class_weight_))
    coefficients = matrices.dense(estimator.dual_coef_)
    sign = (
        1.0 if len(estimator.classes_) == 2 else -1.0
    )  # with more, a pair's first class is positive
    own = data.y[support]
    for pair, b in zip(pairs_of(data), estimator.intercept_, strict=True):
        beta = np.zeros(data.n)
        beta[support] += (own == pair.first) * coefficients[pair.second - 1]
        beta[support] += (own == pair.second) * coefficients[pair.first]
        part = pair.data(data, kernel)
        model: MarginModel = (
            HardMargin(part, None, kernel=kernel)
            if np.isposinf(estimator.C)
            else SoftMargin(part, None, estimator.C, kernel=kernel)
        )
        w = features_of(model).combine(sign * beta[pair.rows])
        yield Posed(pair.name(estimator.classes_), pair.rows, model, w, sign * float(b))


def _svr(estimator: Any, data: Dataset) -> Iterator[Posed]:
    model = EpsilonSVR(data, None, estimator.C, estimator.epsilon, kernel=_kernel(estimator, data))
    beta = np.zeros(data.n)
    beta[_support(estimator, data)] = matrices.dense(estimator.dual_coef_).ravel()
    w, b = features_of(model).combine(beta), float(np.ravel(estimator.intercept_)[0])
    yield Posed("", np.arange(data.n), model, w, b)


def _kernel(estimator: Any, data: Dataset) -> Kernel:
    # Their "scale" ignores the weights, so take the number that they used.
    settings = {"degree": estimator.degree, "gamma": estimator._gamma, "coef0": estimator.coef0}
    return configured_kernel(estimator.kernel, **settings).fitted(data)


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


def _weighted(data: Dataset, class_weight: Array) -> Dataset:
    return replace(data, weight=data.weight * class_weight[data.y.astype(int)], cache={})


# LIBLINEAR, and the other solvers of LogisticRegression.


def _linear_svc(estimator: Any, data: Dataset) -> Iterator[Posed]:
    if estimator.multi_class == "crammer_singer":
        raise InputError('Crammer and Singer\'s loss cannot be audited. Use multi_class="ovr".')
    settings = {"C": estimator.C, "loss": estimator.loss, "penalty": estimator.penalty}
    return _one_against_rest(estimator, data, settings, penalised=True)


def _logistic(estimator: Any, data: Dataset) -> Iterator[Posed]:
    if len(estimator.classes_) > 2:
        raise InputError(
            "With more than two classes LogisticRegression minimises the multinomial loss, which "
            "is not a margin loss. Audit each of a OneVsRestClassifier's estimators_ instead."
        )
    named = getattr(estimator, "penalty", "deprecated")  # l1_ratio replaces it in scikit-learn 1.8
    ratio = {"l2": 0.0, "l1": 1.0}.get(named, estimator.l1_ratio or 0.0)
    C: Any = getattr(estimator, "C", "deprecated")
    if C == "deprecated":  # alpha replaces it in 1.10
        C = 1 / estimator.alpha if estimator.alpha else np.inf
    settings = {"C": C, "loss": "logistic", "penalty": ElasticNet(ratio)}
    if named is None or np.isposinf(C):
        settings |= {"C": 1.0, "penalty": NO_PENALTY}
    solver = getattr(estimator, "solver_", estimator.solver)
    return _one_against_rest(estimator, data, settings, penalised=solver == "liblinear")


def _one_against_rest(
    estimator: Any, data: Dataset, settings: dict[str, Any], *, penalised: bool
) -> Iterator[Posed]:
    from sklearn.utils.class_weight import compute_class_weight

    classes, count = estimator.classes_, len(estimator.classes_)
    class_weight = compute_class_weight(
        estimator.class_weight, classes=classes, y=data.labels, sample_weight=data.weight
    )
    data, answers, intercept = _linear_form(estimator, data, penalised)
    for k, (w, b) in zip([1] if count == 2 else range(count), answers, strict=True):
        # Against the rest, LIBLINEAR weighs only the one class.
        weights = class_weight if count == 2 else np.where(np.arange(count) == k, class_weight, 1)
        changes = {"y": data.y == k, "sample_weight": _weighted(data, weights).weight}
        sides = data.replace("two classes", changes)
        model = SoftMargin(sides, None, intercept=intercept, **settings)
        yield Posed(f"{classes.tolist()[k]!r} against the rest", np.arange(data.n), model, w, b)


def _linear_svr(estimator: Any, data: Dataset) -> Iterator[Posed]:
    squared = estimator.loss == "squared_epsilon_insensitive"
    loss = (SquaredEpsilonInsensitive if squared else EpsilonInsensitive)(estimator.epsilon)
    data, [(w, b)], intercept = _linear_form(estimator, data, penalised=True)
    model = Regression(data, None, estimator.C, loss, intercept=intercept)
    yield Posed("", np.arange(data.n), model, w, b)


def _linear_form(
    estimator: Any, data: Dataset, penalised: bool
) -> tuple[Dataset, list[tuple[Array, float]], bool]:
    """The data, each (w, b), and whether b is free. A penalised b weighs a constant column."""
    W = np.atleast_2d(matrices.dense(estimator.coef_)).astype(float)
    b = np.zeros(len(W)) + estimator.intercept_
    if penalised and estimator.fit_intercept:
        scaling = getattr(estimator, "intercept_scaling", "deprecated")
        scaling = 1.0 if scaling == "deprecated" else float(scaling)
        constant = np.full((data.n, 1), scaling)
        X = (np.hstack if matrices.is_dense(data.X) else sp.hstack)([data.X, constant])
        data = replace(data, X=checks.matrix("X", X), schema=Schema(data.d + 1), cache={})
        W, b = np.column_stack([W, b / scaling]), np.zeros(len(W))
    return data, list(zip(W, b.tolist(), strict=True)), estimator.fit_intercept and not penalised
