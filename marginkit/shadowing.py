"""Importing this checks that no module of the user's hides one of our top-level packages."""

from importlib.util import find_spec
from pathlib import Path


def _require_ours(package: str) -> None:
    spec = find_spec(package)
    if spec is None or spec.origin is None:
        return
    found = Path(spec.origin).resolve()
    if found.parent != Path(__file__).resolve().parents[1] / package:
        culprit = found.parent if spec.submodule_search_locations else found
        raise ImportError(
            f"marginkit needs its own package `{package}`, but Python finds {culprit} first. "
            "Rename that, or move it off the import path.",
            name=package,
            path=str(culprit),
        )


_require_ours("formulations")
_require_ours("solvers")
