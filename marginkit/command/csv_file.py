"""Delimited text. CleverCSV finds the dialect; every cell is then used, or named in an error."""

from __future__ import annotations

import csv
import sys
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from typing import IO, Any

import numpy as np

from formulations.data.dataset import Task
from formulations.errors import InputError
from formulations.types import Array
from marginkit.command import columns
from marginkit.command.cells import Loaded, Numbers, Place, evident_mark, is_missing, read_targets
from marginkit.command.layout import (
    Layout,
    Row,
    TableOptions,
    known_layout,
    titles_of,
    training_layout,
    with_short_header_filled,
)
from marginkit.encoding import Encoding, folded

DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}
SNIFFED = 2**15  # characters, rounded up to whole lines
CURE = "Correct it, or pass that column to --ignore or --categorical."
CELLS_AT_ONCE = 2**18  # bounds the memory that cells take while they are still text


def read_csv(
    file: IO[str], task: Task | None, options: TableOptions, known: Encoding | None = None
) -> Loaded:
    """With no `task`, no target is read. A `known` encoding fixes the columns and their levels."""
    labelled = task not in (None, "unlabelled")
    delimiter, rows = _rows(file, options.delimiter, known, labelled)
    if not (head := list(islice(rows, 1000))):
        raise InputError("it has no rows. Check what wrote it.")
    titles = titles_of(head) if options.header is not False else []
    head = head[len(titles) :]
    head = with_short_header_filled(head) if options.header is not False else head
    if known:
        layout = known_layout(head, options, labelled, known)
    else:
        layout = training_layout(head, options, labelled)
    first = head[layout.has_names :]
    text = list(known.levels) if known else columns.text_columns(layout, first, options)
    body = _Body(layout, text, layout.target if labelled else None)
    mark = options.decimal or evident_mark(
        row.cell(j) for row in first for j in body.numeric_or_target
    )
    numbers = Numbers(mark, doubtful="," if delimiter == "," else ".,")
    values = body.read(chain(first, rows), numbers, options.drop_incomplete, known)

    y = np.zeros(len(values))
    if task is not None and body.target is not None:
        y = read_targets(body.labels, body.place([body.target]), task, numbers)
    places = {k: body.place([layout.features[k]]) for k in text}
    if known:
        columns.require_seen(known, body.texts, places)
    else:
        columns.refuse_row_numbers(layout, body.numeric, values, body.row_numbers, options)
    encoding = known or columns.encoding_of(layout, body.texts, places, options)
    count = len(body.dropped)
    losses = (f"{count:,} of {count + len(y):,} rows dropped as incomplete",) if count else ()
    notes = (
        f"separated by {DELIMITERS.get(delimiter, repr(delimiter))}",
        *(f"line {title.line} skipped as a title" for title in titles),
        f"names on line {head[0].line}" if layout.has_names else "no row of names",
        *["column 0 skipped as row names"] * layout.has_row_names,
        "no target" if layout.target is None else f"the target is {layout.column(layout.target)}",
        *(f"column {name!r} ignored" for name in options.ignore),
        *numbers.verdict(),
        *columns.notes_on(layout, encoding),
        *losses,
    )
    X = encoding.features(values, body.texts)
    return Loaded(X, y, encoding, notes, losses, tuple(body.dropped))


class _Body:
    """The rows of data, as they are read. `texts` go by their number among the features."""

    def __init__(self, layout: Layout, text: Sequence[int], target: int | None) -> None:
        self.layout, self.target = layout, target
        self.texts: dict[int, list[str]] = {k: [] for k in text}
        self.numeric = [j for k, j in enumerate(layout.features) if k not in self.texts]
        self.numeric_or_target = self.numeric + ([] if target is None else [target])
        self.labels: list[str] = []
        self.lines: list[int] = []
        self.row_numbers: list[int] = []
        self.dropped: list[int] = []

    def place(self, columns: Sequence[int], start: int = 0) -> Place:
        """Where each cell is, of those in these columns from the kept row `start` on."""
        return partial(self._place, columns, start)

    def _place(self, columns: Sequence[int], start: int, k: int) -> str:
        row, column = start + k // len(columns), self.layout.column(columns[k % len(columns)])
        return f"row {self.row_numbers[row]} (line {self.lines[row]}), {column}"

    def read(
        self, rows: Iterable[Row], numbers: Numbers, drop: bool, known: Encoding | None
    ) -> Array:
        """The columns of numbers. The other cells are kept as text."""
        kept, parts = self._kept(rows, drop, known), []
        while batch := list(islice(kept, CELLS_AT_ONCE // self.layout.width + 1)):
            if self.target is not None:
                self.labels += [cells[self.target] for cells in batch]
            for k, column in self.texts.items():
                column += [_level(cells[self.layout.features[k]]) for cells in batch]
            place = self.place(self.numeric, len(self.lines) - len(batch))
            parts.append(
                numbers.read([cells[j] for cells in batch for j in self.numeric], place, CURE)
            )
        if not parts:
            raise InputError("every row is incomplete." if self.dropped else "it has only names.")
        return np.concatenate(parts).reshape(len(self.lines), len(self.numeric))

    def _kept(self, rows: Iterable[Row], drop: bool, known: Encoding | None) -> Iterator[list[str]]:
        layout, levels = self.layout, known.levels if known else {}
        spare = sorted(set(range(layout.width)) - set(layout.used))
        needed = {*layout.features, *self.numeric_or_target}
        seen = {layout.features[k]: set(map(folded, names)) for k, names in levels.items()}
        for number, row in enumerate(rows):
            _require_shape(row, number, layout, spare)
            if drop and (
                any(is_missing(row.cells[j]) for j in needed)
                or any(folded(row.cells[j]) not in names for j, names in seen.items())
            ):
                self.dropped.append(number)
                continue
            self.lines.append(row.line)
            self.row_numbers.append(number)
            yield row.cells


def _level(cell: str) -> str:
    """Interned, since a column repeats a few levels many times."""
    return sys.intern(unicodedata.normalize("NFC", cell.strip()))


def _rows(
    file: IO[str], delimiter: str | None, known: Encoding | None, labelled: bool
) -> tuple[str, Iterator[Row]]:
    """The delimiter, and the rows that are not blank."""
    sample = file.readlines(SNIFFED)
    if not (text := "".join(line for line in sample if line.strip())):
        raise InputError("it has no rows. Check what wrote it.")
    for line in (line for line, content in enumerate(sample, 1) if "\0" in content):
        raise InputError(f"line {line} holds a NUL byte. Save it as UTF-8, or pass --encoding.")
    marks = _dialect(text, delimiter, known, labelled)
    reader = csv.reader(chain(sample, file), skipinitialspace=True, strict=True, **marks)

    def rows() -> Iterator[Row]:
        line = 1
        try:
            for cells in reader:
                if any(map(str.strip, cells)):
                    yield Row(line, cells)
                line = reader.line_num + 1
        except csv.Error as error:
            raise InputError(f"line {line} cannot be read ({error}). Check its quotes.") from error

    return marks["delimiter"], rows()


def _dialect(
    text: str, delimiter: str | None, known: Encoding | None, labelled: bool
) -> dict[str, Any]:
    from clevercsv import Detector

    if known and known.names == (text.splitlines()[0].strip(' "'),):
        return {"delimiter": delimiter or "\t"}  # one column, in which any comma is a decimal
    dialect = Detector().detect(text, delimiters=[delimiter] if delimiter else list(DELIMITERS))
    if dialect and dialect.delimiter:
        return {"delimiter": dialect.delimiter, "quotechar": dialect.quotechar or '"'}
    if delimiter or not labelled:
        return {"delimiter": delimiter or "\t"}
    raise InputError(
        "its rows do not split into columns. Separate the features and the target by commas, "
        "semicolons or tabs, or pass --delimiter."
    )


def _require_shape(row: Row, number: int, layout: Layout, spare: list[int]) -> None:
    line, cells = row
    if len(cells) < layout.width:
        raise InputError(
            f"row {number} (line {line}) ends before {layout.column(len(cells))}: it has "
            f"{len(cells)} of {layout.width} cells. Complete it, or delete it."
        )
    for j in chain(spare, range(layout.width, len(cells))):
        if cells[j].strip():
            raise InputError(
                f"row {number} (line {line}), column {j} holds {cells[j][:40]!r}, but the first "
                "row has no such column. Check that line's separators."
            )
    if layout.target is not None and "\n" in cells[layout.target]:
        raise InputError(
            f"row {number} (line {line}), {layout.column(layout.target)} runs over several lines. "
            "Check its quotes."
        )
