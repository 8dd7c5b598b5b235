"""`load`, for every kind of saved file."""

from __future__ import annotations

import os
from typing import Any

from solvers.results.storage.archive import read


def load(path: str | os.PathLike[str]) -> Any:
    """The solution or the estimator that `save` wrote. No code from the file is run."""
    return read(path, {"estimator": restore_estimator})


def restore_estimator(name: str, state: dict[str, Any]) -> Any:
    from marginkit import estimators

    kind = {known: getattr(estimators, known) for known in estimators.__all__}[name]
    estimator = kind.__new__(kind)
    estimator.__setstate__(state)
    return estimator
