"""The linear models as LIBLINEAR poses them: one against the rest, with a penalised intercept."""

from __future__ import annotations

import math
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from formulations.data import checks
from formulations.data.dataset import Dataset
from formulations.types import Array
from marginkit import liblinear
from marginkit.estimators.base import Estimator, Outcome, best_answer, l1_cures, steps_of
from solvers.linalg import matrices
from solvers.proof.joint import Part, joint
from solvers.solve import as_solver


@dataclass(kw_only=True, repr=False, eq=False)
class _Linear(Estimator):
    C: float = 1.0
    tol: float = 1e-6
    fit_intercept: bool = True
    intercept_scaling: float = 1.0
    dual: bool | str = "auto"
    verbose: bool | int = 0
    random_state: Any = None
    max_iter: int = -1
    solver: Any = "auto"

    def _solve(self, problems: liblinear.Problems, data: Dataset) -> list[Outcome]:
        if self.dual != "auto":
            checks.flag("dual", self.dual)
        # LIBLINEAR's iteration is a pass over the rows.
        solver = self._limited(as_solver(self.solver), data.n) or "auto"
        outcomes = {
            name: best_answer(model, solver=solver, tol=self.tol, progress=bool(self.verbose))
            for name, model in problems
        }
        rows, solutions = np.arange(data.n), {name: o.solution for name, o in outcomes.items()}
        parts = [Part(name, rows, solution.certificate) for name, solution in solutions.items()]
        self.certificate_ = joint(parts, data.n)
        self.n_iter_ = math.ceil(max(map(steps_of, solutions.values())) / data.n)
        W, constant = np.array([s.w for s in solutions.values()]), liblinear.constant_of(self)
        self.coef_: Any = W[:, : data.d].copy()
        self.intercept_: Any = constant * W[:, -1] if constant else 0.0
        if self.verbose:
            print(self.certificate_)
        return list(outcomes.values())

    def _about_constants(self, solutions: list[Any]) -> str:
        if self.coef_.any() or not self.certificate_.ok:
            return ""
        cures = [*l1_cures(self.penalty), "a kernel"]
        return (
            "The optimum is w = 0, so the model predicts the same for every row. "
            f"Try {', or '.join(cures)}."
        )

    def _values(self, X: Any) -> Array:
        return np.asarray(matrices.dense(self._new_rows(X) @ self.coef_.T) + self.intercept_)

    def __getstate__(self) -> dict[str, Any]:
        """Nothing that has an entry for each training row is kept."""
        state = super().__getstate__()
        if state.pop("solutions_", None):
            state["certificate_"] = replace(self.certificate_, row_gaps=None)
        return state


@dataclass(repr=False, eq=False)
class LinearSVC(ClassifierMixin, _Linear):  # type: ignore[misc]
    """Linear support vector classification, with scikit-learn's parameters and their meaning.

    Any `loss` of `mk.SoftMargin` goes with any `penalty`. `tol` is the relative duality gap.
    After a fit, `solutions_` has a solution for each row of `coef_`, and `certificate_` covers all.
    """

    penalty: Any = "l2"
    loss: Any = "squared_hinge"
    _: KW_ONLY
    multi_class: str = "ovr"
    class_weight: Any = None

    _task = "classes"

    def _fit(self, data: Dataset) -> list[Outcome]:
        self.classes_ = np.asarray(data.classes)
        return self._solve(liblinear.classification(self, data), data)

    def decision_function(self, X: Any) -> Array:
        """f for two classes. For more, each class's f against the rest."""
        f = self._values(X)
        return f.ravel() if f.shape[1] == 1 else f

    def predict(self, X: Any) -> Array:
        """The class with the highest f. Of two, f = 0 gives the first, as in scikit-learn."""
        f = self.decision_function(X)
        return np.asarray(self.classes_[(f > 0).astype(int) if f.ndim == 1 else f.argmax(axis=1)])

    def sparsify(self) -> Self:
        """Store `coef_` as a sparse matrix, which saves memory under an L1 penalty."""
        check_is_fitted(self)
        self.coef_ = sp.csr_matrix(self.coef_)
        return self

    def densify(self) -> Self:
        """Store `coef_` as an array again."""
        check_is_fitted(self)
        self.coef_ = matrices.dense(self.coef_)
        return self


@dataclass(kw_only=True, repr=False, eq=False)
class LinearSVR(RegressorMixin, _Linear):  # type: ignore[misc]
    """Linear support vector regression, with scikit-learn's parameters and their meaning.

    `tol` is the relative duality gap, and `penalty` is as for `mk.Regression`.
    """

    epsilon: float = 0.0
    loss: str = "epsilon_insensitive"
    penalty: Any = "l2"

    _task = "regression"

    def _fit(self, data: Dataset) -> list[Outcome]:
        outcomes = self._solve(liblinear.regression(self, data), data)
        self.coef_ = self.coef_[0]
        return outcomes

    def predict(self, X: Any) -> Array:
        """f on each row of X."""
        return self._values(X)
