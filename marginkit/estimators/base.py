"""What the estimators share: reading data as scikit-learn does, and solving as marginkit does."""

from __future__ import annotations

import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from formulations.constraints import as_constraints
from formulations.data import checks
from formulations.data.dataset import Dataset, Schema, Task
from formulations.data.parametrised import Parametrised
from formulations.errors import InputError, NotCertifiedError
from formulations.kernels.base import Kernel
from formulations.kernels.objects import as_kernel_matrix, objects_of
from formulations.kernels.standard import Linear, Precomputed
from formulations.penalties import as_penalty
from formulations.program.model import Model
from formulations.types import Array, Matrix
from marginkit.settings import configured_kernel
from solvers.backends.adapters import Backend
from solvers.linalg import matrices
from solvers.native.engine import DEFAULT_MEMORY, Native
from solvers.proof.certificate import MOST_MATRIX_ROUNDING, Certificate
from solvers.results.storage.archive import save
from solvers.results.storage.pickles import require_readable
from solvers.results.storage.records import VERSION, without_problem
from solvers.search import best_found
from solvers.solve import as_solver, solve

LARGEST_KEPT_GAP = 1e-2
_ARRAYS = {"accept_sparse": "csr", "dtype": (np.float64, np.float32)}


class Outcome(NamedTuple):
    """A solution, and if it is not certified, why not."""

    solution: Any
    complaint: str = ""


def best_answer(model: Model, **options: Any) -> Outcome:
    """`solve`, which keeps an answer that is nearly proven, or that the user's limit cut short."""
    return Outcome(*best_found(lambda: solve(model, **options), _is_worth_keeping))


def _is_worth_keeping(error: NotCertifiedError) -> bool:
    certificate = error.solution.certificate
    if certificate.too_few_digits:
        return False
    worst = certificate.gap + certificate.rounding
    is_near = worst < LARGEST_KEPT_GAP and certificate.matrix_rounding <= MOST_MATRIX_ROUNDING
    return error.reason == "limit" or (error.reason == "rounding" and is_near)


class Estimator(BaseEstimator):  # type: ignore[misc]
    """A fit sets `solutions_` and `certificate_`. One that fails changes nothing."""

    _task: ClassVar[Task]

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Solve and certify. A weight of k counts as k copies of the row."""
        before = dict(vars(self))
        try:
            outcomes = self._fit(self._training_data(X, y, sample_weight))
            self.solutions_ = self._solutions(outcomes)
            if complaints := [outcome.complaint for outcome in outcomes if outcome.complaint]:
                kept = "The best answer found is kept, and certificate_.ok is False."
                warnings.warn(f"{complaints[0]} {kept}", ConvergenceWarning, stacklevel=2)
            if message := self._about_constants([outcome.solution for outcome in outcomes]):
                warnings.warn(message, stacklevel=2)
        except BaseException:
            self.__dict__ = before
            raise
        self._format_version = VERSION
        return self

    def set_params(self, **params: Any) -> Self:
        """As in scikit-learn, but `kernel__gamma` changes a copy: the kernel may be shared."""
        for name in {key.partition("__")[0] for key in params if "__" in key}:
            part = params.get(name, getattr(self, name, None))
            if isinstance(part, Parametrised):
                keys = [key for key in params if key.startswith(f"{name}__")]
                params[name] = part.with_params(**{k[len(name) + 2 :]: params.pop(k) for k in keys})
            elif isinstance(part, str):
                raise InputError(
                    f"{name}={part!r} is a name, and has no parameters of its own. Give an object, "
                    "such as kernel=mk.RBF() or loss=mk.Huber()."
                )
        super().set_params(**params)
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, atomically and with no pickle, which `mk.load` reads."""
        check_is_fitted(self)
        save(self, path)

    def as_record(self) -> tuple[str, dict[str, Any]]:
        """The type and the fields that a saved file holds."""
        if type(self).__module__ != __package__:
            raise InputError(
                f"{type(self).__name__} is your own class, and a saved file holds no code. "
                "Pickle it."
            )
        return "estimator", {"name": type(self).__name__, "state": self.__getstate__()}

    def _fit(self, data: Dataset) -> list[Outcome]:
        """Solve, and set the fitted attributes."""
        raise NotImplementedError

    def _solutions(self, outcomes: list[Outcome]) -> Sequence[Any]:
        return tuple(outcome.solution for outcome in outcomes)

    def _about_constants(self, solutions: list[Any]) -> str:
        """A warning, if any of these optima is a constant function."""
        return ""

    def _refuse_unused(self, names: tuple[str, ...], subject: str, cure: str) -> None:
        """These parameters have no effect on this fit, so any but their defaults is a mistake."""
        for name in names:
            if (value := getattr(self, name)) != getattr(type(self), name):
                raise InputError(f"{name}={value!r} would have no effect beside {subject}. {cure}")

    def _refuse_twice(self, name: str, solver: Any) -> None:
        self._refuse_unused((name,), f"{solver!r}, which has its own", "Set it in one place.")

    def _limited(self, solver: Native | Backend | None, steps: int = 1) -> Native | Backend | None:
        """The solver, under `max_iter` iterations, each of so many of the native engine's steps."""
        if self.max_iter == -1:
            return solver
        limit = checks.whole("max_iter", self.max_iter)
        if isinstance(solver, Backend):
            if solver.iteration_option in solver.options:
                self._refuse_twice("max_iter", solver)
            return type(solver)(**{**solver.options, solver.iteration_option: limit})
        if solver and solver.max_iter is not None:
            self._refuse_twice("max_iter", solver)
        return replace(solver or Native(), max_iter=limit * steps)

    def _training_data(self, X: Any, y: Any, sample_weight: Any) -> Dataset:
        checks.refuse_dates("X", X)
        self._given_sparse = sp.issparse(X)
        if self._task == "unlabelled":
            X = validate_data(self, X, **_ARRAYS)
        else:
            X, y = validate_data(self, X, y, y_numeric=self._task == "regression", **_ARRAYS)
        if self._task == "classes":
            check_classification_targets(y)
        data = Dataset.read(X, y, self._row_weights(y, sample_weight), self._task)
        names = tuple(getattr(self, "feature_names_in_", ())) or None
        return replace(data, schema=Schema(data.d, names))

    def _row_weights(self, y: Array, sample_weight: Any) -> Any:
        return sample_weight

    def _new_rows(self, X: Any) -> Matrix:
        check_is_fitted(self)
        checks.refuse_dates("X", X)
        return checks.matrix("X", validate_data(self, X, reset=False, **_ARRAYS), copy=False)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle leaves the training data behind. Its attributes' names are the format's."""
        state = dict(super().__getstate__())
        if isinstance(state.get("solutions_"), tuple):
            state["solutions_"] = tuple(map(without_problem, self.solutions_))
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "solutions_" in state and "_format_version" not in state:
            raise InputError("marginkit 0.1.0 wrote this pickle. Run: marginkit upgrade OLD NEW")
        require_readable(state.get("_format_version", VERSION))
        super().__setstate__(state)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


# A dataclass's constructor only stores its arguments, which is what scikit-learn asks for.
@dataclass(kw_only=True, repr=False, eq=False)
class KernelEstimator(Estimator):
    """An estimator under a kernel. If that is a function, X may be any list of objects."""

    kernel: Any = "rbf"
    degree: int = 3
    gamma: float | str = "scale"
    coef0: float = 0.0
    tol: float = 1e-6
    solver: Any = "auto"

    def _kernel(self) -> Kernel:
        """The kernel that goes with the rows from `_training_data`."""
        return Precomputed().frozen() if hasattr(self, "_objects") else self._given_kernel()

    def _given_kernel(self) -> Kernel:
        # A name takes what its formula has, as in scikit-learn, so one grid can cover several.
        if callable(self.kernel):
            self._refuse_unused(
                ("gamma", "degree", "coef0"),
                "a kernel object or function",
                "Set it in the kernel itself, as in mk.RBF(gamma=2), or give the kernel by name.",
            )
        return configured_kernel(
            self.kernel, degree=self.degree, gamma=self.gamma, coef0=self.coef0
        ).frozen()

    def _training_data(self, X: Any, y: Any, sample_weight: Any) -> Dataset:
        if hasattr(self, "_objects"):
            del self._objects
        objects = objects_of(X, kernel := self._given_kernel())
        if objects is None:
            return super()._training_data(X, y, sample_weight)
        numbered = super()._training_data(np.arange(len(objects))[:, None], y, sample_weight)
        data = as_kernel_matrix(numbered, kernel, objects)
        self._objects: Schema = data.schema
        del self.n_features_in_
        return data

    def _new_rows(self, X: Any) -> Matrix:
        return self._objects.conform(X) if hasattr(self, "_objects") else super()._new_rows(X)

    def _rows_for_solution(self, X: Any) -> Any:
        """New rows as a solution's own methods take them."""
        return X if hasattr(self, "_objects") else self._new_rows(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        named = isinstance(self.kernel, str) and self.kernel.lower() == "precomputed"
        tags.input_tags.pairwise = named or isinstance(self.kernel, Precomputed)
        return tags


@dataclass(kw_only=True, repr=False, eq=False)
class SupportVectorEstimator(KernelEstimator):
    """The parameters and the fitted attributes of scikit-learn's wrappers of LIBSVM."""

    shrinking: bool = True
    cache_size: float = 200
    verbose: bool | int = False
    max_iter: int = -1
    constraints: Any = None

    def _options(self) -> dict[str, Any]:
        """The arguments of `solve`."""
        solver = self._limited(as_solver(self.solver))
        memory = checks.positive("cache_size", self.cache_size) * 2**20
        if not isinstance(solver, Backend):
            if solver and solver.memory != DEFAULT_MEMORY:
                self._refuse_twice("cache_size", solver)
            if memory > DEFAULT_MEMORY:
                solver = replace(solver or Native(), memory=memory)
        return {"solver": solver or "auto", "tol": self.tol, "progress": bool(self.verbose)}

    def _about_constants(self, solutions: list[Any]) -> str:
        constant = [s for s in solutions if s.is_constant and s.certificate.ok]
        if not constant:
            return ""
        cures = self._cures() + ["looser constraints"] * bool(as_constraints(self.constraints))
        is_linear = isinstance(constant[0].predictor.kernel, Linear)
        cures.append('kernel="rbf"' if is_linear else "another kernel, on standardised X")
        found = "The optimum is w = 0, so the model predicts the same for every row."
        if (count := len(self.solutions_)) > 1:
            pairs = ", ".join(str(tuple(s.classes.tolist())) for s in constant[:3])
            found = (
                f"The optimum is w = 0 for {len(constant)} of {count} pairs of classes "
                f"({pairs}{', …' * (len(constant) > 3)}), whose votes are the same for every row."
            )
        return f"{found} Try {', or '.join(cures)}."

    def _cures(self) -> list[str]:
        """The changes to this estimator's own parameters that could move w from 0."""
        raise NotImplementedError

    def _describe(self, data: Dataset, kernel: Kernel, support: Array, dual_coef: Array) -> None:
        """Set the attributes that all have."""
        stored = sp.csr_matrix if self._given_sparse else matrices.dense
        self.support_, self.dual_coef_ = support.astype(np.int32), stored(dual_coef)
        precomputed = isinstance(kernel, Precomputed)
        self.support_vectors_ = np.empty((0, 0)) if precomputed else stored(data.X[support])
        self.shape_fit_ = data.n, data.d

    def _report(self, certificate: Certificate) -> None:
        self.certificate_, self.fit_status_ = certificate, int(not certificate.ok)
        if self.verbose:
            print(self.certificate_)

    @property
    def _fitted_kernel(self) -> Kernel:
        kernel: Kernel = self.solutions_[0].predictor.kernel
        return kernel

    def _weights(self) -> Array:
        return np.array([self.solutions_[0].w])

    @property
    def coef_(self) -> Matrix:
        """w, with a row for each solution."""
        check_is_fitted(self)
        if not isinstance(self._fitted_kernel, Linear):
            raise AttributeError("coef_ is only available when using a linear kernel")
        W = self._weights() + 0.0  # a negative factor leaves −0
        return sp.csr_matrix(W) if self._given_sparse else checks.read_only(W)


def is_infinite(C: Any) -> bool:
    return isinstance(C, float | np.floating) and bool(np.isposinf(C))


def l1_cures(penalty: Any) -> list[str]:
    """Under L2 alone, no C moves w from 0."""
    return ["a larger C"] if as_penalty(penalty).l1 else []


def steps_of(solution: Any) -> int:
    """`n_iter_`: the native engine's steps, or the number of CVXPY solves."""
    return int(max(len(solution.attempts), *(attempt.steps for attempt in solution.attempts)))
