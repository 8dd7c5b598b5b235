"""What `solve` returns."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from formulations.data.dataset import is_dask
from formulations.errors import InputError
from formulations.program.printing.display import Table, Tabular
from formulations.types import Array
from solvers.proof.certificate import Certificate
from solvers.results.function import FittedFunction
from solvers.results.predictor import Predictor

MARGIN_ROLES = ("outside the margin", "on the margin", "inside the margin", "misclassified")
TUBE_ROLES = ("inside the tube", "on the tube", "outside the tube")


def snap_to_zero(f: Array, tolerance: float) -> Array:
    return np.where(np.abs(f) <= tolerance, 0.0, f) if tolerance else f


class Named(dict[str, Any]):
    """A mapping that cannot be changed, and whose KeyError lists what it has."""

    def __missing__(self, name: str) -> Any:
        raise KeyError(f"{name!r} is not among {list(self)}")

    def _refuse(self, *_: Any, **__: Any) -> Any:
        raise TypeError("A solution cannot be changed.")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return Named, (dict(self),)


class _OnDemand:
    """A field that may be given as a `partial`, which is called when the field is first read."""

    def __set_name__(self, _owner: type, name: str) -> None:
        self.name = name

    def __get__(self, instance: Any, _owner: type) -> Any:
        if instance is None:
            return None  # the default
        if isinstance(value := vars(instance)[self.name], partial):
            value = vars(instance)[self.name] = value()
        return value

    def __set__(self, instance: Any, value: Any) -> None:
        vars(instance)[self.name] = value


@dataclass(frozen=True)
class Attempt:
    """One answer that was checked. `status` is the solver's own word, which is never trusted."""

    solver: str
    status: str
    seconds: float
    gap: float
    certified: bool
    steps: int = 0  # of the native engine, so far


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Solution(Tabular):
    """An optimum and its proof. `model` is the model solved: none if loaded, or your own Program.

    Of a Program, `values` has every variable, `multipliers` every constraint's, with CVXPY's
    signs, and `functions` every `Function`, fitted.
    """

    title: str
    objective: float
    certificate: Certificate
    form: str = ""  # of a Program: "primal", "dual" or "geometric", or your own one's sense
    solver: str = ""
    attempts: tuple[Attempt, ...] = ()
    notes: tuple[str, ...] = ()  # about the model that was found, such as that it is constant
    values: Mapping[str, Any] = field(default_factory=dict)
    multipliers: Mapping[str, Any] = field(default_factory=dict)
    functions: Mapping[str, FittedFunction] = field(default_factory=dict)
    unprinted: tuple[str, ...] = ()  # values and multipliers that only repeat other fields
    model: Any = _OnDemand()

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray):
                value.setflags(write=False)
            elif type(value) is dict:
                object.__setattr__(self, name, Named(value))
                for array in value.values():
                    if isinstance(array, np.ndarray):
                        array.setflags(write=False)

    def decision_function(self, X: Any) -> Array:
        """f on each row of X."""
        raise NotImplementedError

    def predict(self, X: Any) -> Array:
        """The decision on each row of X."""
        raise NotImplementedError

    _write: ClassVar[Callable[[Any, str | os.PathLike[str]], None]]  # set by `solvers.hooks`

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, atomically, from which `mk.load` gives this solution back."""
        Solution._write(self, path)

    def summary(self) -> list[tuple[str, Any]]:
        """The lines of `table` that are particular to this kind of solution."""
        return []

    def _labels(self) -> list[tuple[str, Any]]:
        return []

    def table(self) -> Table:
        certificate = self.certificate
        verdict = "certified" if certificate.ok else "NOT certified"
        rows = [("objective", self.objective), *self.summary(), *self._labels()]
        rows.append(("proof", f"{verdict}, gap {certificate.gap:.1e}, solved by {self.solver}"))
        return Table(self.title, rows, notes=(*self.notes, *certificate.notes))


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ModelSolution(Solution):
    """A fitted model: f(x) = Σ βᵢ k(xᵢ, x) + b, with its rule for deciding."""

    task: str
    classes: Array | None
    predictor: Predictor
    beta: Array
    b: Any

    def decision_function(self, X: Any) -> Array:
        """f on each row of X."""
        return self.predictor(X)

    def predict(self, X: Any) -> Array:
        """The user's own labels (f = 0 gives the larger), or f itself for a regression."""
        return self.decide(self.decision_function(X))

    def decide(self, f: Array) -> Array:
        """The predictions for these values of `decision_function`."""
        if self.task == "regression":
            return f
        labels = np.array([-1, 1]) if self.classes is None else self.classes
        numbers: Any = (f >= 0).astype(int) if f.ndim == 1 else f.argmax(axis=1)
        chosen: Array = (
            numbers.map_blocks(labels.take, dtype=labels.dtype) if is_dask(f) else labels[numbers]
        )
        return chosen

    def _labels(self) -> list[tuple[str, Any]]:
        if self.classes is None or len(self.classes) != 2 or self.classes.tolist() == [-1, 1]:
            return []
        negative, positive = self.classes.tolist()
        return [("labels", f"+1 is {positive!r}, −1 is {negative!r}")]


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class MarginSolution(ModelSolution):
    """A solution with one multiplier for each row. Per-row arrays follow the user's X.

    `w` is None unless the features are explicit. The `_hat` fields are a regression's: α and ξ
    belong to f above the tube, α̂ and ξ̂ to f below it. `mu` is None where α has no upper bound.
    `multipliers` holds each constraint's shadow prices, and `values` any other variables.
    """

    b: float
    w: Array | None
    extra_beta: Array  # under a kernel, the coefficients of the constraints' points in f
    f: Array
    margins: Array  # y·f, or a regression's residuals f − y
    alpha: Array
    slack: Array
    mu: Array | None
    alpha_hat: Array | None = None
    slack_hat: Array | None = None
    mu_hat: Array | None = None
    support: Array
    role_numbers: Array
    b_interval: tuple[float, float]
    w_norm: float
    boundary_tolerance: float = 0.0  # one class: an f this near 0 is on the boundary
    is_logistic: bool = False  # f is then the log-odds of the second class

    def decision_function(self, X: Any) -> Array:
        """f on each row of X. On the boundary of a one-class model it is exactly 0."""
        return self.snap_to_boundary(self.predictor(X))

    def snap_to_boundary(self, f: Array) -> Array:
        """The predictor's values, with those within `boundary_tolerance` of 0 put at 0."""
        return snap_to_zero(f, self.boundary_tolerance)

    def predict(self, X: Any) -> Array:
        if self.task == "regression":
            return self.predictor(X)
        widened = replace(self.predictor, b=self.predictor.b + self.boundary_tolerance)
        return super().decide(widened(X, signs_only=True))

    def predict_proba(self, X: Any) -> Array:
        """Under the logistic loss, each row's probabilities, with a column for each class."""
        from scipy.special import expit

        if not self.is_logistic:
            raise InputError(
                'Only loss="logistic" gives probabilities. For any other, use '
                "CalibratedClassifierCV(marginkit.estimators.SVC(), ensemble=False)."
            )
        probabilities: Array = expit(self.decision_function(X)[:, None] * np.array([-1, 1]))
        return probabilities

    def decide(self, f: Array) -> Array:
        return super().decide(self.snap_to_boundary(f))

    @property
    def is_constant(self) -> bool:
        """Whether w is exactly 0, so that f is b everywhere."""
        return not self.predictor.coefficients.any()

    @property
    def role_names(self) -> tuple[str, ...]:
        return TUBE_ROLES if self.task == "regression" else MARGIN_ROLES

    @property
    def roles(self) -> Array | None:
        """Where each row lies, in words."""
        numbers = self.role_numbers
        return None if numbers is None else np.array(self.role_names, dtype=object)[numbers]

    @property
    def rho(self) -> float:
        """The margin that a ν form found."""
        return self._found("rho")

    @property
    def epsilon(self) -> float:
        """The tube's half-width that `NuRegression` found."""
        return self._found("epsilon")

    def _found(self, name: str) -> float:
        if name not in self.values:
            raise AttributeError(f"Only the ν forms solve for {name}.")
        return float(self.values[name])

    def to_frame(self) -> Any:
        """A pandas frame with one line for each training row."""
        import pandas as pd

        columns = {"f": self.f, "residual" if self.task == "regression" else "margin": self.margins}
        for name in ("alpha", "alpha_hat", "slack", "slack_hat", "mu", "mu_hat"):
            if (values := getattr(self, name)) is not None:
                columns[name] = values
        frame = pd.DataFrame({name: np.asarray(values) for name, values in columns.items()})
        if self.role_numbers is not None:
            frame["role"] = pd.Categorical.from_codes(
                np.asarray(self.role_numbers), self.role_names
            )
        return frame.rename_axis("row")

    def summary(self) -> list[tuple[str, Any]]:
        low, high = self.b_interval
        loose = (
            f"  (any b in [{low:.6g}, {high:.6g}])" if high - low > 1e-9 * (1 + abs(self.b)) else ""
        )
        rows: list[tuple[str, Any]] = [("‖w‖", self.w_norm) if self.w is None else ("w", self.w)]
        rows += [("b", f"{self.b + 0.0:.8g}{loose}")]
        rows += [(k, value) for k, value in self.values.items() if k not in self.unprinted]
        if isinstance(self.role_numbers, np.ndarray):
            counts = zip(np.bincount(self.role_numbers), self.role_names, strict=False)
            rows.append(("support", f"{len(self.support):,} of {len(self.f):,} rows"))
            rows.append(("roles", ", ".join(f"{k:,} {role}" for k, role in counts if k)))
        printed = ((k, prices) for k, prices in self.multipliers.items() if k not in self.unprinted)
        return rows + [(f"prices of {name}", prices) for name, prices in printed]
