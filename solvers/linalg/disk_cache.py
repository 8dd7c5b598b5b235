"""Numba's cache of compiled code, made safe against upgrades and against a failing disk.

Numba stamps a function with its own file alone, though the code of all that it calls is pasted in,
and pip leaves the cache behind when it upgrades. Here the stamp covers every file of compiled code.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile

_DECORATORS = re.compile(rb"@(?:compiled|inlined|intrinsic|overload)")


def compiled_sources(root: Path) -> list[bytes]:
    """The text of each file that defines compiled code."""
    paths = [*root.glob("formulations/**/[a-z]*.py"), *root.glob("solvers/**/[a-z]*.py")]
    return [text for text in map(Path.read_bytes, sorted(paths)) if _DECORATORS.search(text)]


def stamp(root: Path) -> str:
    return hashlib.sha256(b"".join(compiled_sources(root))).hexdigest()


# Taken on import, so that an upgrade under a running process cannot vouch for the old code.
_STAMP = stamp(Path(__file__).parents[2])


class _Files(IndexDataCacheFile):  # type: ignore[misc]
    """Numba writes the index first, and reuses file names. So each file says what it holds."""

    def save(self, key: Any, data: Any) -> None:
        super().save(key, ((self._source_stamp, key), data))

    def load(self, key: Any) -> Any:
        label, data = super().load(key) or (None, None)
        return data if label == (self._source_stamp, key) else None


class DiskCache(FunctionCache):  # type: ignore[misc]
    """What cannot be read is compiled again, and what cannot be written stays in memory."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamps = _STAMP, self._impl.locator.get_source_stamp()
        self._cache_file = _Files(self.cache_path, self._impl.filename_base, stamps)

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # unpickling a damaged file can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(Exception):  # saving reads the index too
            super().save_overload(signature, result)
