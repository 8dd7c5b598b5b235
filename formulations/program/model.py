"""What all models share: data, a kernel, and immutability."""

from __future__ import annotations

import inspect
from functools import cache, cached_property
from typing import Any, ClassVar, Self, cast

import numpy as np

from formulations.data.dataset import Dataset, Task
from formulations.errors import InputError
from formulations.kernels.base import FeatureMap
from formulations.kernels.embedding import Embedding
from formulations.kernels.objects import as_kernel_matrix, objects_of
from formulations.kernels.standard import Linear, Precomputed, as_kernel
from formulations.program.printing.display import Stated
from formulations.types import Array, Matrix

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
        self.kernel = as_kernel(kernel).frozen()
        if (objects := objects_of(X, self.kernel)) is not None:
            X = np.arange(len(objects))
        self.data = X if isinstance(X, Dataset) else Dataset.read(X, y, sample_weight, self.task)
        if self.is_distributed:
            self._check_distributed()
        self._check_data()
        if objects is not None:
            self.data = as_kernel_matrix(self.data, self.kernel, objects)
            self.kernel = Precomputed().frozen()
        self.embedding = self._embedded()
        self.fitted_kernel = self.embedding.kernel
        self._check()
        self._sealed = True

    def _embedded(self) -> Embedding:
        """Models made by `replace` share the dataset, and with it the work done on the kernel."""
        data = self.data
        kernel, embedding = data.cache.get("embedding", (None, None))
        if kernel is not self.kernel:
            fitted = self.kernel.fitted(data)
            in_memory = not self.is_distributed
            embedding = (
                Embedding.of(fitted, data.X) if in_memory else Embedding(fitted, data.X, data.n)
            )
            data.cache["embedding"] = self.kernel, embedding
        return cast(Embedding, embedding)

    def _check_data(self) -> None:
        """Refuse what can be refused before any kernel is computed."""

    def _check(self) -> None:
        """Refuse settings that do not fit the data."""

    def _check_distributed(self) -> None:
        if not self.takes_dask:
            raise InputError(
                "X: Dask arrays work with SoftMargin, EpsilonSVR and Regression, under the L2 "
                "penalty and with no constraints. For the rest, pass X.compute()."
            )
        if not isinstance(self.kernel, FeatureMap):
            raise InputError(
                f"kernel: on Dask arrays, use the linear kernel or LowRank({self.kernel!r})."
            )

    @property
    def takes_dask(self) -> bool:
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
        if known and "X" not in changes and not (self.kernel.adapts or self.is_distributed):
            data.cache["embedding"] = self.kernel, self.embedding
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
    def is_distributed(self) -> bool:
        """Whether the rows are on a cluster."""
        return self.data.is_distributed

    @property
    def has_explicit_features(self) -> bool:
        """Whether w can be written down."""
        return isinstance(self.fitted_kernel, FeatureMap)

    def require_in_memory(self) -> None:
        if self.is_distributed:
            raise InputError("X: this needs the rows in memory. Pass X.compute(), or use solve.")

    def title(self) -> str:
        shown = {name: getattr(self, name) for name in _settings(type(self))}
        shown["kernel"] = self.fitted_kernel
        listed = [
            f"{name}={value:g}" if isinstance(value, float) else f"{name}={value!r}"
            for name, value in shown.items()
            if name != "constraints" and repr(value) not in ("True", "'l2'")
        ]
        return f"{type(self).__name__}({', '.join(listed)}) on {self.data.n:,} x {self.data.d:,}"
