"""`load`, for every kind of saved file."""

from __future__ import annotations

import os
from typing import Any, TypeVar, overload

from formulations.errors import InputError
from marginkit.encoding import EncodedModel, Encoding
from solvers.results.solution import Solution
from solvers.results.storage.archive import read

Loaded = TypeVar("Loaded")


@overload
def load(path: str | os.PathLike[str], kind: None = None) -> Solution | Any: ...
@overload
def load(path: str | os.PathLike[str], kind: type[Loaded]) -> Loaded: ...
def load(path: str | os.PathLike[str], kind: type[Any] | None = None) -> Any:
    """The solution or the estimator that `save` wrote. No code from the file is run.

    What the command saved comes as a model that takes the data file's own columns.
    With a `kind`, such as `MarginSolution`, a file that holds anything else is refused.
    """
    loaded, beside = read_saved(path)
    if beside and (beside["encoding"].levels or not isinstance(loaded, Solution)):
        loaded = EncodedModel(loaded, **beside)
    if kind is not None and not isinstance(loaded, kind):
        raise InputError(f"{path} holds a {type(loaded).__name__}, not a {kind.__name__}.")
    return loaded


def read_saved(path: str | os.PathLike[str]) -> tuple[Any, dict[str, Any]]:
    """The model, and any `encoding` and `scaling` that the command put beside it."""
    return read(path, {"estimator": _estimator, "encoding": Encoding})


def _estimator(name: str, state: dict[str, Any]) -> Any:
    from marginkit import estimators

    kind = {known: getattr(estimators, known) for known in estimators.__all__}[name]
    estimator = kind.__new__(kind)
    estimator.__setstate__(state)
    return estimator
