"""What both readers share: opening a file, and reading its cells as numbers or labels."""

from __future__ import annotations

import bz2
import gzip
import lzma
import math
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from formulations.data.checks import LARGEST
from formulations.data.dataset import Task
from formulations.errors import InputError
from formulations.types import Array, Matrix
from marginkit.encoding import Encoding, folded

Place = Callable[[int], str]  # where in the file the cell with this index is

OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
READ_ERRORS = (EOFError, OSError, zlib.error, lzma.LZMAError)  # of a damaged archive
MISSING = frozenset({"", "?", "na", "n/a", "#n/a", "nan", "null", "<na>"})
MARKS = {".": "point", ",": "comma"}
OTHER = {".": ",", ",": "."}
_GROUPED = re.compile(r"-?\d{1,3}([.,'\s]\d{3})+([.,]\d+)?")
_THOUSANDS = {  # 1,234 and 1,234,567.8
    mark: re.compile(rf"\s*[-+−]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+([{OTHER[mark]}]\d+)?\s*")
    for mark in MARKS
}
_SURELY_DECIMAL = {  # 1,5 and 0,123 and 1234,567; not 1,234
    mark: re.compile(rf"[{mark}](?!\d{{3}}(?!\S))|(?<!\d)0?[{mark}]|\d{{4}}[{mark}]")
    for mark in MARKS
}


class Loaded(NamedTuple):
    """A file's data. `notes` say each choice that the reader made.

    `losses` are those of the notes that tell of data left out, such as the `dropped` rows.
    """

    X: Matrix
    y: Array
    encoding: Encoding
    notes: tuple[str, ...] = ()
    losses: tuple[str, ...] = ()
    dropped: tuple[int, ...] = ()

    @property
    def columns(self) -> tuple[str, ...] | None:
        return self.encoding.feature_names


def open_text(path: Path, encoding: str) -> IO[str]:
    file: IO[str] = OPENERS.get(path.suffix.lower(), open)(path, "rt", encoding=encoding)
    return file


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in MISSING


def is_number(cell: str) -> bool:
    """Whether the cell is a number, under either decimal mark."""
    return _is_plain_number(cell) or any(form.fullmatch(cell) for form in _THOUSANDS.values())


def _is_plain_number(cell: str) -> bool:
    try:
        return "_" not in cell and math.isfinite(float(_plain(cell)))
    except ValueError:
        return False


def evident_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark, if a cell such as 1.234,5 or 1.234.567 can be read in only one way."""
    for cell in (cell for cell in cells if not _is_plain_number(cell)):
        for mark, form in _THOUSANDS.items():
            if form.fullmatch(cell):
                return OTHER[mark]
    return None


def _plain(text: str) -> str:
    return text.replace(",", ".").replace("−", "-")


class Numbers:
    """Reads the numbers of one file, which must all have the same decimal mark.

    If that `mark` is known, the other may separate thousands. If not, a `doubtful` mark must
    be in some cell where it cannot do so.
    """

    def __init__(self, mark: str | None = None, doubtful: str = ",") -> None:
        self.mark = mark
        self._doubtful = set() if mark else set(doubtful)
        self._first: dict[str, str] = {}  # the first cell with each mark, in words
        self._has_thousands = False

    def read(self, cells: Sequence[str], place: Place, cure: str) -> Array:
        text = "\n".join(cells)
        if self.mark and (other := OTHER[self.mark]) in text:
            grouped = _THOUSANDS[other].fullmatch
            cells = [cell.replace(other, "") if grouped(cell) else cell for cell in cells]
            text, self._has_thousands = "\n".join(cells), True
        plain = _plain(text)
        try:
            values = np.array(cells if plain == text else plain.split("\n"), dtype=float)
        except ValueError:
            values = np.array([np.nan])
        if "_" in text or not (np.abs(values) < LARGEST).all():
            raise _first_fault(cells, place, cure)
        for mark in (mark for mark in MARKS if mark in text):
            if mark not in self._first:
                k = next(k for k, cell in enumerate(cells) if mark in cell)
                self._first[mark] = f"{place(k)} holds {cells[k]!r}"
            if mark in self._doubtful and _SURELY_DECIMAL[mark].search(text):
                self._doubtful.remove(mark)
        return values

    def verdict(self) -> tuple[str, ...]:
        """Once all are read: refuse a mark that is in doubt, or give a note on it."""
        for mark, cell in self._first.items():
            if self.mark not in (None, mark):
                raise InputError(f"{cell}, but the decimal mark is {self.mark!r}. Correct it.")
        if len(self._first) == 2:
            raise InputError(
                f"{self._first[',']}, but {self._first['.']}. Use one decimal mark. If the other "
                "separates thousands, name the decimal one with --decimal."
            )
        for mark in self._doubtful & self._first.keys():
            raise InputError(
                f"{self._first[mark]}, whose {MARKS[mark]} may mark decimals or thousands. Pass "
                f'--decimal "{mark}" for decimals, or --decimal "{OTHER[mark]}" for thousands.'
            )
        notes = ["decimal commas"] if "," in self._first else []
        if self.mark and self._has_thousands:
            notes.append(f"{MARKS[OTHER[self.mark]]}s separate thousands")
        return tuple(notes)


def _first_fault(cells: Sequence[str], place: Place, cure: str) -> InputError:
    for k, cell in enumerate(map(str.strip, cells)):
        if cell.lower() in MISSING:
            return missing_value(cell, place(k))
        if not _is_plain_number(cell):
            for mark in (mark for mark in MARKS if _THOUSANDS[mark].fullmatch(cell)):
                return InputError(
                    f"{place(k)} holds {cell!r}. If {MARKS[mark]}s separate thousands in this "
                    f'file, pass --decimal "{OTHER[mark]}".'
                )
            if _GROUPED.fullmatch(cell):
                return InputError(f"{place(k)} holds {cell!r}. Remove the thousands separators.")
            return InputError(f"{place(k)} holds {cell[:40]!r}, which is not a number. {cure}")
        if not abs(float(_plain(cell))) < LARGEST:
            return InputError(f"{place(k)} holds {cell[:40]!r}, which is too large. Rescale it.")
    return InputError(f"{place(0)} is followed by a cell that is not a number. {cure}")


def missing_value(cell: str, place: str) -> InputError:
    found = f"holds {cell!r}, a missing value" if cell else "is empty"
    return InputError(f"{place} {found}. Fill it in, or pass --drop-incomplete.")


def require_one_spelling(cells: Sequence[str], place: Place, noun: str) -> None:
    spellings: dict[str, str] = {}
    for cell, _ in Counter(cells).most_common():
        if (usual := spellings.setdefault(folded(cell), cell)) != cell:
            raise InputError(
                f"{place(cells.index(cell))} holds {cell!a}, and other rows {usual!a}. Spell one "
                f"{noun} one way, and let different ones differ by more than that."
            )


def read_targets(cells: Sequence[str], place: Place, task: Task, numbers: Numbers) -> Array:
    """Numbers for a regression. Labels are all numbers, so that 1 is +1 and 1.0, or all text."""
    cells = [cell.strip() for cell in cells]
    counts = Counter(cells)
    for cell in (cell for cell in counts if cell.lower() in MISSING):
        raise missing_value(cell, place(cells.index(cell)))
    if task == "regression":
        return numbers.read(cells, place, "A regression needs numbers. Is --target right?")
    if any(map(is_number, counts)):
        labels = numbers.read(cells, place, "Other labels are: make all numbers, or all text.")
        whole = (labels == labels.round()).all() and np.abs(labels).max() < 2**53
        labels = labels.astype(int) if whole else labels
    else:
        require_one_spelling(cells, place, "class")
        labels = np.array(cells)
    classes, firsts, sizes = np.unique(labels, return_index=True, return_counts=True)
    if task == "two classes" and len(classes) > 2:
        rarest = int(firsts[sizes.argmin()])
        raise InputError(
            f"{place(rarest)} holds {cells[rarest]!r}, the rarest of {len(classes):,} classes, and "
            "this model takes two. Check --target, or use --model soft (more classes) or --model "
            "svr (a numeric target)."
        )
    return labels
