"""Delimited text. CleverCSV finds the dialect; every cell is then used, or named in an error."""

from __future__ import annotations

import csv
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from formulations.data.dataset import Task
from formulations.errors import InputError
from marginkit.command.cells import (
    Loaded,
    Numbers,
    evident_mark,
    is_number,
    open_text,
    read_targets,
)

DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}
SNIFFED = 2**15  # characters, rounded up to whole lines
CURE = "Correct it, or pass that column to --ignore or --target."
CELLS_AT_ONCE = 2**18  # bounds the memory that cells take while they are still text


class Row(NamedTuple):
    line: int
    cells: list[str]


@dataclass(frozen=True)
class Layout:
    """What each of the file's columns is for. The `spare` ones must stay empty."""

    names: list[str] | None
    width: int
    features: list[int]
    target: int
    spare: list[int]

    def column(self, j: int) -> str:
        named = self.names and j < len(self.names) and self.names[j]
        return f"column {named!r}" if named else f"column {j}"

    def place(self, lines: Sequence[int], start: int, columns: Sequence[int], k: int) -> str:
        """Where cell k is, of those in these columns from row `start` on."""
        row, column = start + k // len(columns), columns[k % len(columns)]
        return f"row {row} (line {lines[row]}), {self.column(column)}"


def read_csv(
    path: Path,
    task: Task,
    encoding: str = "utf-8-sig",
    target: str | None = None,
    ignore: Sequence[str] = (),
    header: bool | None = None,
    decimal: str | None = None,
) -> Loaded:
    with open_text(path, encoding) as file:
        delimiter, rows = _rows(file)
        head = list(islice(rows, 1000))
        titles = _titles(head) if header is not False else []
        head = head[len(titles) :]
        layout = _layout(head, target, ignore, header)
        first = head[layout.names is not None :]
        used = {*layout.features, layout.target}
        decimal = decimal or evident_mark(
            cell for _, cells in first for j, cell in enumerate(cells) if j in used
        )
        body = chain(first, rows)
        numbers = Numbers(decimal, doubtful="," if delimiter == "," else ".,")
        lines, labels, parts = list[int](), list[str](), []
        while batch := list(islice(body, CELLS_AT_ONCE // layout.width + 1)):
            start = len(lines)
            for row in batch:
                _require_shape(row, len(lines), layout)
                lines.append(row.line)
            labels += [cells[layout.target] for _, cells in batch]
            values = [cells[j] for _, cells in batch for j in layout.features]
            place = partial(layout.place, lines, start, layout.features)
            parts.append(numbers.read(values, place, CURE))
    y = read_targets(labels, partial(layout.place, lines, 0, [layout.target]), task, numbers)
    notes = (
        f"separated by {DELIMITERS[delimiter]}",
        *(f"line {title.line} skipped as a title" for title in titles),
        f"names on line {head[0].line}" if layout.names else "no row of names",
        f"the target is {layout.column(layout.target)}",
        *(f"column {name!r} ignored" for name in ignore),
        *numbers.verdict(),
    )
    columns = tuple(layout.names[j] for j in layout.features) if layout.names else None
    return Loaded(np.concatenate(parts).reshape(len(y), -1), y, columns, notes)


def _rows(file: IO[str]) -> tuple[str, Iterator[Row]]:
    """The delimiter, and the rows that are not blank."""
    from clevercsv import Detector

    sample = file.readlines(SNIFFED)
    if not (text := "".join(line for line in sample if line.strip())):
        raise InputError("it has no rows. Check what wrote it.")
    for line in (line for line, content in enumerate(sample, 1) if "\0" in content):
        raise InputError(f"line {line} holds a NUL byte. Save it as UTF-8, or pass --encoding.")
    dialect = Detector().detect(text, delimiters=list(DELIMITERS))
    if dialect is None or dialect.delimiter not in DELIMITERS:
        raise InputError(
            "its rows do not split into columns. Separate the features and the target by commas, "
            "semicolons or tabs."
        )
    marks = {"delimiter": dialect.delimiter, "quotechar": dialect.quotechar or '"'}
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

    return dialect.delimiter, rows()


def _titles(head: list[Row]) -> list[Row]:
    """Rows of one piece of text, above a row of names."""
    for count, row in enumerate(head):
        filled = [cell for cell in row.cells if cell.strip()]
        if any(map(is_number, filled)):
            break
        if len(filled) > 1:
            return head[:count]
    return []


def _layout(
    head: list[Row], target: str | None, ignore: Sequence[str], header: bool | None
) -> Layout:
    if len(head) < 2:
        raise InputError("it has fewer than two rows. Check what wrote it.")
    first = [cell.strip() for cell in head[0].cells]
    used = [
        j
        for j, cell in enumerate(first)
        if cell or any("".join(cells[j : j + 1]).strip() for _, cells in head)
    ]
    position = used[-1] if target is None else _position("--target", target, first, used)
    ignored = {_position("--ignore", name, first, used) for name in ignore}
    if position in ignored:
        raise InputError(f"--ignore names the target, column {position}. Choose another --target.")
    features = [j for j in used if j != position and j not in ignored]
    if not features:
        raise InputError(f"line {head[0].line} leaves no column of features beside the target.")
    if header is None:
        by_name = any(name and name in first and not is_number(name) for name in (target, *ignore))
        header = by_name or _is_header(head, features, position)
    if header:
        _require_names(head[0].line, first, [*features, position])
    spare = sorted(set(range(used[-1])) - set(used))
    return Layout(first if header else None, used[-1] + 1, features, position, spare)


def _position(flag: str, wanted: str, first: list[str], used: list[int]) -> int:
    """A column by name, or by number."""
    width = used[-1] + 1
    numbers = {str(j): j % width for j in range(-width, width)}
    if wanted in numbers:
        return numbers[wanted]
    if wanted in first:
        return first.index(wanted)
    shown = ", ".join(repr(first[j]) for j in used[:40]) + (", …" if len(used) > 40 else "")
    raise InputError(
        f"{flag}: there is no column {wanted!r}. The first row has {shown}. Give one of those "
        f"names, or a number from 0 to {width - 1}."
    )


def _is_header(head: list[Row], features: list[int], target: int) -> bool:
    """Whether the first row is names, if that is beyond doubt."""
    line, cells = head[0].line, [cell.strip() for cell in head[0].cells]
    others = {"".join(row.cells[target : target + 1]).strip() for row in head[1:]}
    label, text = cells[target], [j for j in features if not is_number(cells[j])]
    if len(text) == len(features) and label not in others:
        return True
    fits = label in others or (is_number(label) and any(map(is_number, others)))
    counts_up = len(cells) > 2 and cells == [str(j) for j in range(len(cells))]  # as pandas writes
    if not text and fits and not counts_up:
        return False
    odd = text[0] if text else target
    raise InputError(
        f"line {line} may be names or row 0 of the data: its column {odd} holds {cells[odd]!r}. "
        "Pass --header or --no-header."
    )


def _require_names(line: int, names: list[str], columns: list[int]) -> None:
    seen: dict[str, int] = {}
    for j in columns:
        if not names[j]:
            raise InputError(
                f"line {line}, column {j} has no name. Name it, or if it only numbers the rows, "
                f"pass --ignore {j}."
            )
        if seen.setdefault(names[j], j) != j:
            raise InputError(
                f"line {line} names both column {seen[names[j]]} and column {j} {names[j]!r}. "
                "Rename one."
            )


def _require_shape(row: Row, number: int, layout: Layout) -> None:
    line, cells = row
    if len(cells) < layout.width:
        raise InputError(
            f"row {number} (line {line}) ends before {layout.column(len(cells))}: it has "
            f"{len(cells)} of {layout.width} cells. Complete it, or delete it."
        )
    for j in chain(layout.spare, range(layout.width, len(cells))):
        if cells[j].strip():
            raise InputError(
                f"row {number} (line {line}), column {j} holds {cells[j][:40]!r}, but the first "
                "row has no such column. Check that line's separators."
            )
    if "\n" in cells[layout.target]:
        raise InputError(
            f"row {number} (line {line}), {layout.column(layout.target)} runs over several lines. "
            "Check its quotes."
        )
