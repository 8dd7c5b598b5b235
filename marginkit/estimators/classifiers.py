"""The support vector classifiers, one against one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.special import log_expit
from sklearn.base import ClassifierMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.metaestimators import available_if

from formulations.constraints import as_constraints
from formulations.data import checks
from formulations.data.dataset import Dataset, read_weights
from formulations.data.pairs import pair_at
from formulations.errors import InputError
from formulations.hard_margin import HardMargin
from formulations.kernels.base import FeatureMap, Kernel
from formulations.kernels.standard import Precomputed
from formulations.losses import Hinge, Logistic, MarginLoss, SquaredHinge, as_loss
from formulations.nu import NuMargin, require_feasible_nu
from formulations.soft_margin import SoftMargin
from formulations.types import Array
from marginkit.estimators.base import (
    Outcome,
    SupportVectorEstimator,
    is_infinite,
    l1_cures,
    steps_of,
)
from marginkit.estimators.batches import Batched
from marginkit.estimators.pairwise import Builder, joint_certificate, solve_pairs
from marginkit.estimators.scores import log_probabilities, pair_values, pair_weights, votes, winners
from marginkit.estimators.solutions import PairSolutions
from solvers.linalg.threads import using_threads
from solvers.results.pairs import PairAnswers
from solvers.results.predictor import Predictor
from solvers.results.storage.records import without_problem

SCORES_AT_ONCE = 2**21  # rows times classes squared: bounds the memory of a prediction
CALIBRATE = (
    "For probabilities, use CalibratedClassifierCV(SVC(), ensemble=False). "
    'SVC(loss="logistic") has its own, but they are far too timid unless C is tuned.'
)


@dataclass(kw_only=True, repr=False, eq=False)
class _OneAgainstOne(ClassifierMixin, SupportVectorEstimator):  # type: ignore[misc]
    probability: bool | str = "deprecated"
    class_weight: Any = None
    decision_function_shape: str = "ovr"
    break_ties: bool = False
    random_state: Any = None

    _task = "classes"

    def _builder(self) -> Builder:
        """The model's constructor, with this estimator's own settings filled in."""
        raise NotImplementedError

    def _scale(self, solution: Any) -> float:
        """What LIBSVM would multiply this solution's f by."""
        return 1.0

    def _intercept(self, solution: Any, lead: float) -> float:
        """b on that scale. `lead` is the second class's weight less the first's."""
        return float(self._scale(solution) * solution.b)

    def _is_logistic(self) -> bool:
        return False

    def _cures(self) -> list[str]:
        return [] if self.class_weight == "balanced" else ['class_weight="balanced"']

    def _row_weights(self, y: Array, sample_weight: Any) -> Array:
        weight = read_weights(sample_weight, len(y))
        labels, numbers = np.unique(y, return_inverse=True)
        sizes = np.bincount(numbers, weight)
        if self.class_weight == "balanced":
            factors = sizes[sizes > 0].mean() / np.where(sizes > 0, sizes, np.inf)
        else:
            given = compute_class_weight(self.class_weight, classes=labels, y=y)
            factors = np.array([checks.non_negative("class_weight", factor) for factor in given])
        self.class_weight_ = factors[factors * sizes > 0]
        return np.asarray(weight * factors[numbers])

    def _check_settings(self, count: int) -> None:
        shapes = dict.fromkeys(("ovr", "ovo"))
        checks.choice("decision_function_shape", self.decision_function_shape, shapes)
        if self.probability not in (False, "deprecated") and not self._is_logistic():
            raise InputError(f"probability: {CALIBRATE}")
        if count > 2 and as_constraints(self.constraints):
            raise InputError(
                f"constraints need two classes, and y has {count}: each pair of classes has its "
                "own w and f. Fit two classes, or use OneVsRestClassifier."
            )

    def _fit(self, data: Dataset) -> list[Outcome]:
        assert data.classes is not None
        self._check_settings(len(data.classes))
        kernel, options = self._kernel().fitted(data).frozen(), self._options()
        build = partial(self._builder(), kernel=kernel, constraints=self.constraints)
        batched, outcomes = solve_pairs(data, kernel, build, options)
        alone = {k: outcome.solution for k, outcome in outcomes.items()}
        self.classes_ = data.classes
        self._lay_out(data, kernel, batched, alone)
        self.solutions_ = tuple(alone.values())
        if batched.kept.any():
            model = build(pair_at(data, 0).data(data, kernel), None)
            answers = PairAnswers(
                *(kernel, model.C, model.loss, float(self.tol)),
                *(data.schema, data.classes, data.y, data.weight),
                *(self.support_, self.support_vectors_, self.dual_coef_),
                *(batched.f, batched.b, self.n_iter_, batched.figures),
            )
            self.solutions_ = PairSolutions(answers, alone, data)
        self._report(joint_certificate(data, batched, self.solutions_))
        return list(outcomes.values())

    def _solutions(self, outcomes: list[Outcome]) -> Sequence[Any]:
        return self.solutions_

    def _lay_out(
        self, data: Dataset, kernel: Kernel, batched: Batched, alone: dict[int, Any]
    ) -> None:
        """LIBSVM's layout: support vectors by class, each with a coefficient against every other.

        With more than two classes it takes a pair's first class as positive, and we the second.
        """
        count, own = len(self.classes_), data.y.astype(int)
        sign, sizes = 1.0 if count == 2 else -1.0, np.bincount(own, data.weight)
        beta, used = 0.0 - batched.beta, np.asarray(batched.beta.any(axis=0))
        self.intercept_, self.n_iter_ = -batched.b, batched.steps
        self._is_constant = np.zeros(len(batched.b), bool)  # then β cancel only roughly
        for k, solution in alone.items():
            pair = pair_at(data, k)
            rows, factor = pair.rows[solution.support], sign * self._scale(solution)
            beta[pair.opponents(data, rows), rows] = factor * solution.beta[solution.support]
            lead = sizes[pair.second] - sizes[pair.first]
            self.intercept_[k] = sign * self._intercept(solution, lead)
            used[rows], self._is_constant[k] = True, solution.is_constant
            self.n_iter_[k] = steps_of(solution)
        support = np.flatnonzero(used)
        support = support[np.argsort(own[support], kind="stable")]
        self.n_support_ = np.bincount(own[support], minlength=count).astype(np.int32)
        self._describe(data, kernel, support, beta[:, support])

        self._predictor: Predictor | None = None  # of all pairs, unless `pair_values` is the way
        if isinstance(kernel, FeatureMap):
            W = np.zeros((len(batched.b), kernel.transform(data.X[:1]).shape[1]))
            if batched.kept.any():
                W = pair_weights(data.X[support], beta[:, support], self.n_support_)
            for k, solution in alone.items():
                W[k] = sign * self._scale(solution) * solution.w
            self._predictor = Predictor(kernel, data.schema, W.T.copy(), self.intercept_)
        elif count == 2:  # whose constraints may add points of their own
            only = alone[0].predictor
            scaled = only.coefficients * self._scale(alone[0])
            self._predictor = replace(only, coefficients=scaled, b=self.intercept_[0])

    def _weights(self) -> Array:
        assert self._predictor is not None
        return self._predictor.coefficients.T.copy()

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if isinstance(solutions := state.get("solutions_"), PairSolutions):
            alone = {k: without_problem(solution) for k, solution in solutions.alone.items()}
            state["solutions_"] = {"answers": solutions.answers, "alone": alone}
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if isinstance(parts := state.get("solutions_"), dict):
            self.solutions_ = PairSolutions(**parts)

    def _pair_values(self, X: Any, signs_only: bool = False) -> Iterator[Array]:
        X, kernel = self._new_rows(X), self._fitted_kernel
        points = self.support_ if isinstance(kernel, Precomputed) else self.support_vectors_
        points = sp.csr_array(points) if sp.issparse(points) else points
        if isinstance(kernel, Precomputed) and sp.issparse(X):
            X = X.toarray()
        step = max(SCORES_AT_ONCE // len(self.classes_) ** 2, 64)
        for start in range(0, X.shape[0], step):
            rows = X[start : start + step]
            with using_threads():
                if self._predictor:
                    values = self._predictor.evaluate(rows, signs_only)
                else:
                    values = pair_values(kernel, points, self.dual_coef_, self.n_support_, rows)
                    values[:, self._is_constant] = 0
                    values += self.intercept_
            yield values

    def _scores(self, X: Any, signs_only: bool = False) -> Array:
        """f for two classes. For more, a score for each class."""
        rule, parts = log_probabilities if self._is_logistic() else votes, []
        for f in self._pair_values(X, signs_only):
            parts.append(f.ravel() if len(self.classes_) == 2 else rule(f, len(self.classes_)))
        return np.concatenate(parts)

    def decision_function(self, X: Any) -> Array:
        """f for two classes. For more, each class's score, or under "ovo" each pair's f."""
        if self.decision_function_shape == "ovo" and len(getattr(self, "classes_", ())) > 2:
            return np.concatenate(list(self._pair_values(X)))
        return self._scores(X)

    def predict(self, X: Any) -> Array:
        """The class with the highest score. Of two, f = 0 gives the second."""
        best = winners(self._scores(X, signs_only=True))
        return np.asarray(self.classes_[best])


def _by_class(scores: Array) -> Array:
    """Log-probabilities, from the logistic loss's scores."""
    return np.asarray(log_expit(np.outer(scores, [-1, 1]))) if scores.ndim == 1 else scores


def _has_probabilities(estimator: SVC) -> bool:
    if not estimator._is_logistic():
        raise AttributeError(CALIBRATE)
    return True


@dataclass(kw_only=True, repr=False, eq=False)
class SVC(_OneAgainstOne):
    """Support vector classification: `mk.SoftMargin`, with scikit-learn's parameters.

    `C=inf` is `mk.HardMargin`. `tol` is the relative duality gap. `loss`, `penalty` and
    `constraints` are the model's, and `solver` is as for `mk.solve`. After a fit, `solutions_` has
    a solution for each pair of classes, and `certificate_` covers them all.
    """

    C: float = 1.0
    loss: Any = "hinge"
    penalty: Any = "l2"

    def _builder(self) -> Builder:
        loss = as_loss(self.loss, MarginLoss)
        if not is_infinite(self.C):
            return partial(SoftMargin, C=self.C, loss=loss, penalty=self.penalty)
        if loss not in (Hinge(), SquaredHinge()):
            raise InputError(
                f"C = inf is the hard margin, which is the limit of the hinge losses, not of "
                f"{loss!r}. Give a finite C."
            )
        return partial(HardMargin, penalty=self.penalty)

    def _cures(self) -> list[str]:
        return l1_cures(self.penalty) + super()._cures()

    def _is_logistic(self) -> bool:
        return isinstance(self.loss, Logistic) or str(self.loss).lower() == "logistic"

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`, which does not underflow."""
        return _by_class(self._scores(X))

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Array:
        """Each class's probability, under the logistic loss."""
        scores = self._scores(X)
        p, best = np.exp(_by_class(scores)), winners(scores)
        tied = np.flatnonzero(p.argmax(axis=1) != best)  # by rounding, or at f = 0
        p[tied, best[tied]] = np.nextafter(p[tied].max(axis=1), 1)
        return np.asarray(p)


@dataclass(kw_only=True, repr=False, eq=False)
class NuSVC(_OneAgainstOne):
    """ν-support vector classification: `mk.NuMargin`, with scikit-learn's parameters.

    As in LIBSVM, f is divided by the margin ρ, unless constraints fix its units. A constant model
    has ρ = 0, and its f is then ±1 toward the heavier class, as that of a constant `SVC` is.
    """

    nu: float = 0.5

    def _builder(self) -> Builder:
        return partial(NuMargin, nu=self.nu)

    def _row_weights(self, y: Array, sample_weight: Any) -> Array:
        weight = super()._row_weights(y, sample_weight)
        sizes = np.bincount(np.unique(y, return_inverse=True)[1], weight)
        if sizes.any():
            require_feasible_nu(checks.fraction("nu", self.nu), sizes[sizes > 0])
        return weight

    def _scale(self, solution: Any) -> float:
        return 1.0 if as_constraints(self.constraints) or solution.rho <= 0 else 1 / solution.rho

    def _intercept(self, solution: Any, lead: float) -> float:
        if solution.is_constant and not as_constraints(self.constraints):
            return float(np.sign(lead))
        return super()._intercept(solution, lead)

    def _cures(self) -> list[str]:
        return ["a larger nu", *super()._cures()]
