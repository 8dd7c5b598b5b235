"""What all models share: data, a kernel, and immutability."""

from __future__ import annotations

import inspect
from dataclasses import replace
from functools import cache, cached_property
from typing import Any, ClassVar, Self

from formulations.data.dataset import Dataset, Task
from formulations.errors import InputError
from formulations.kernels.base import FeatureMap, Kernel
from formulations.kernels.lowrank import Nystroem
from formulations.kernels.standard import Linear, as_kernel
from formulations.program.printing.display import Stated
from formulations.types import Array, Matrix
from solvers.linalg.blocks import each, is_spread, total, view
from solvers.linalg.features import Explicit, Features, Implicit
from solvers.linalg.threads import using_threads

_DATA_ARGUMENTS = ("X", "y", "sample_weight")


@cache
def _settings(model_type: type) -> tuple[str, ...]:
    """The constructor's arguments other than the data. Each is kept under its own name."""
    names = inspect.signature(model_type).parameters
    return tuple(name for name in names if name not in _DATA_ARGUMENTS)


class Model(Stated):
    """A declared problem. Subclasses set their own fields first, then call this constructor."""

    task: ClassVar[Task]

    def __init__(self, X: Any, y: Any, kernel: Any, sample_weight: Any) -> None:
        self.kernel = as_kernel(kernel)
        with using_threads():
            self.data = (
                X if isinstance(X, Dataset) else Dataset.read(X, y, sample_weight, self.task)
            )
            if self.is_spread:
                self._check_spread()
            self.fitted_kernel, self.embedding = self._embedded()
            self._check()
        self._sealed = True

    def _embedded(self) -> tuple[Kernel, Features]:
        """Models made by `replace` share the dataset, and with it the work done on the kernel."""
        embedding = self.data.cache.get("embedding")
        if embedding is None or embedding[0] is not self.kernel:
            fitted = self.kernel.fitted(self.data)
            embedding = self.kernel, fitted, embed(fitted, self.data.X)
            self.data.cache["embedding"] = embedding
        return embedding[1], embedding[2]

    def _check(self) -> None:
        """Refuse settings that do not fit the data."""

    def _check_spread(self) -> None:
        if not self.spreads:
            raise InputError(
                "X: Dask arrays work with SoftMargin, EpsilonSVR and Regression, under the L2 "
                "penalty and with no constraints. For the rest, pass X.compute()."
            )
        if not isinstance(self.kernel, FeatureMap):
            raise InputError(
                f"kernel: on Dask arrays, use the linear kernel or LowRank({self.kernel!r})."
            )

    @property
    def spreads(self) -> bool:
        """Whether the model can be solved with its rows on a cluster."""
        return False

    def require_solvable(self) -> None:
        """Refuse a problem that can be stated, but whose optimum would mean nothing."""

    def __setattr__(self, name: str, value: Any) -> None:
        if "_sealed" in self.__dict__:
            raise AttributeError(f"Models are immutable. Use model.replace({name}=...).")
        self.__dict__[name] = value

    def replace(self, **changes: Any) -> Self:
        """The same model with some arguments changed."""
        arguments = {name: getattr(self, name) for name in _settings(type(self))}
        known = inspect.signature(type(self)).parameters if changes.keys() - arguments else ()
        for name in changes.keys() - arguments - set(known):
            raise InputError(f"{type(self).__name__} has no {name!r}. It has {', '.join(known)}.")
        data = self.data.replace(self.task, changes) if known else self.data
        if known and "X" not in changes and not (self.kernel.adapts or self.is_spread):
            data.cache["embedding"] = self.kernel, self.fitted_kernel, self.embedding
        arguments |= {name: value for name, value in changes.items() if name in arguments}
        y = () if self.task == "unlabelled" else (None,)
        return type(self)(data, *y, **arguments)

    @cached_property
    def X(self) -> Matrix:
        return self.data.shown("X")

    @cached_property
    def y(self) -> Any:
        """The targets, in the user's own labels."""
        return self.data.shown("labels")

    @cached_property
    def sample_weight(self) -> Any:
        return self.data.shown("weight")

    @property
    def classes(self) -> Array | None:
        """The labels in sort order. Of two, the second is +1."""
        return None if self.data.classes is None else self.data.classes.copy()

    @property
    def is_linear(self) -> bool:
        """Whether w has one entry for each column of X."""
        return isinstance(self.kernel, Linear)

    @property
    def is_spread(self) -> bool:
        """Whether the rows are on a cluster."""
        return is_spread(self.data.X)

    @property
    def has_explicit_features(self) -> bool:
        """Whether w can be written down."""
        return isinstance(self.fitted_kernel, FeatureMap)

    @cached_property
    def trace_error(self) -> float | None:
        """Under `LowRank`, the share of the kernel matrix's trace that the approximation misses."""
        return trace_error(self.fitted_kernel, self.embedding, self.data)

    def qualified(self, certificate: Any) -> Any:
        return qualified(certificate, self.fitted_kernel, self.trace_error)

    def features(self) -> Features:
        """Φ for the training rows, for one solve or check."""
        if self.is_spread:
            raise InputError("X: this needs the rows in memory. Pass X.compute(), or use solve.")
        return self.embedding.fresh()

    def title(self) -> str:
        shown = {name: getattr(self, name) for name in _settings(type(self))}
        shown["kernel"] = self.fitted_kernel
        listed = [
            f"{name}={value:g}" if isinstance(value, float) else f"{name}={value!r}"
            for name, value in shown.items()
            if name != "constraints" and repr(value) not in ("True", "'l2'")
        ]
        return f"{type(self).__name__}({', '.join(listed)}) on {self.data.n:,} x {self.data.d:,}"


def qualified(certificate: Any, kernel: Kernel, error: float | None) -> Any:
    """The certificate, with what must be said about a fitted kernel and its `trace_error`."""
    notes = kernel.caveats
    if error is not None:
        notes += (
            "This covers the low-rank problem, not the full kernel's. "
            f"The approximation's relative trace error is {error:.2e}.",
        )
    if not notes:
        return certificate
    return replace(certificate, notes=certificate.notes + notes, trace_error=error)


def trace_error(kernel: Kernel, features: Features, data: Dataset) -> float | None:
    if not isinstance(kernel, Nystroem):
        return None
    whole, kept = total(_traces, kernel, data.X, features, data.weight)
    return max(1 - kept / whole, 0.0)


def _traces(kernel: Nystroem, X: Matrix, features: Features, weight: Array) -> tuple[float, float]:
    return float(weight @ kernel.kernel.diagonal(X)), float(
        weight @ features.diagonal[: len(weight)]
    )


def _mapped(kernel: FeatureMap, X: Matrix) -> Features:
    return Explicit(kernel.transform(X))


def embed(kernel: Kernel, X: Matrix) -> Features:
    """The features of the rows of X under a fitted kernel."""
    if isinstance(kernel, FeatureMap):
        return (view if isinstance(kernel, Linear) else each)(_mapped, kernel, X)
    return Implicit.of(kernel, X)
