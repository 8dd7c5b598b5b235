"""The saved file: a ZIP archive of one JSON manifest and some .npy arrays."""

from __future__ import annotations

import json
import os
import secrets
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

from numpy.lib.format import read_array, write_array

from formulations.errors import InputError
from formulations.types import Array
from solvers.results.predictor import Predictor
from solvers.results.solution import ModelSolution, Solution
from solvers.results.storage.records import VERSION, Builders, decode, encode

FORMAT, MANIFEST = "marginkit solution", "manifest.json"
BESIDE = ("encoding", "scaling")  # what the command did to its file's columns


def save(model: Any, path: str | os.PathLike[str], **beside: Any) -> None:
    """Write a solution or an estimator. If that fails, whatever was at `path` is untouched."""
    arrays: dict[str, Array] = {}

    def store(array: Array) -> str:
        arrays[name := f"arrays/{len(arrays)}.npy"] = array
        return name

    manifest = {"format": FORMAT, "version": VERSION, "solution": encode(model, store)}
    manifest |= {name: encode(value, store) for name, value in beside.items()}
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(MANIFEST), json.dumps(manifest, indent=1, allow_nan=False))
        for name, array in arrays.items():
            with archive.open(name, "w", force_zip64=True) as member:
                write_array(member, array, allow_pickle=False)


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """A new file, which takes the place of `path` once it is whole and on the disk."""
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise InputError(f"{path} is a folder or a device. Give the name of a file.")
    draft = target.with_name(f".marginkit-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        error.filename = os.fspath(path)  # the user has never heard of the draft
        raise
    finally:
        draft.unlink(missing_ok=True)


def read(path: str | os.PathLike[str], builders: Builders) -> tuple[Any, dict[str, Any]]:
    """The model that `save` wrote, and what was beside it. No code from the file is run."""
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                manifest = json.loads(_open(archive, MANIFEST).read())
                if manifest["format"] != FORMAT or manifest["version"] < 1:
                    raise ValueError("it is another format")
                if manifest["version"] <= VERSION:
                    built = partial(decode, fetch=partial(_array, archive), builders=builders)
                    beside = {name: built(manifest[name]) for name in BESIDE if name in manifest}
                    return _usable(built(manifest["solution"])), beside
        except Exception as error:  # damage can surface as nearly any error of the parsers
            raise InputError(
                f"{path} is damaged, or is not a saved solution ({type(error).__name__}: {error}). "
                "Copy it again, or solve and save again."
            ) from error
    raise InputError(
        f"{path} is in version {manifest['version']} of the format, and this marginkit reads up to "
        f"version {VERSION}. Upgrade to a newer marginkit."
    )


def _open(archive: zipfile.ZipFile, name: str) -> IO[bytes]:
    # With nothing to inflate, loading takes memory in proportion to the file's size.
    if archive.getinfo(name).compress_type != zipfile.ZIP_STORED:
        raise ValueError(f"{name} is compressed")
    return archive.open(name)


def _array(archive: zipfile.ZipFile, name: str) -> Array:
    with _open(archive, name) as member:
        array: Array = read_array(member, allow_pickle=False)
        if member.read(1):  # reaching the end is also what tests the checksum
            raise ValueError(f"{name} is longer than its array")
    return array


def _usable(model: Any) -> Any:
    if isinstance(model, Solution):
        predictors: list[Predictor] = [*model.functions.values()]
        predictors += [model.predictor] if isinstance(model, ModelSolution) else []
        if all(isinstance(predictor, Predictor) for predictor in predictors):
            return model
    elif hasattr(type(model), "as_record"):
        return model
    raise ValueError("it holds something else")
