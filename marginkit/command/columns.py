"""What a table's features hold: numbers, levels to encode, or ids that no model should see."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from formulations.errors import InputError
from formulations.types import Array
from marginkit.command.cells import (
    Place,
    is_missing,
    is_number,
    missing_value,
    require_one_spelling,
)
from marginkit.command.layout import Layout, Row, TableOptions
from marginkit.encoding import Encoding, folded

FEW_LEVELS, MOST_LEVELS = 10, 1_000
LEAST_NUMBERED_ROWS = 20  # in fewer, a measurement may count up by chance
# A number with a currency or a percent sign, or in brackets. Encoding it would lose its order.
_AMOUNT = re.compile(r"[-+−(]?[$€£¥]?\s?[-+−]?\d[\d.,'’\s]*[%$€£¥]?\)?")


def _is_amount(cell: str) -> bool:
    return is_number(cell) or bool(_AMOUNT.fullmatch(cell))


def _positions(layout: Layout, flag: str, names: Sequence[str]) -> set[int]:
    positions = {layout.position(flag, name) for name in names}
    for j in sorted(positions - set(layout.features)):
        raise InputError(f"{flag} names {layout.column(j)}, which is not one of the features.")
    return positions


def text_columns(layout: Layout, rows: list[Row], options: TableOptions) -> list[int]:
    """The features that hold text and no number in these rows, or that the user named."""
    categorical = _positions(layout, "--categorical", options.categorical)
    numeric = _positions(layout, "--numeric", options.numeric)
    for j in sorted(categorical & numeric):
        raise InputError(f"--categorical and --numeric both name {layout.column(j)}. Choose one.")

    def is_text(j: int) -> bool:
        if j in numeric or any(_is_amount(row.cell(j)) for row in rows):
            return False
        return not all(is_missing(row.cell(j)) for row in rows)

    return [k for k, j in enumerate(layout.features) if j in categorical or is_text(j)]


def encoding_of(
    layout: Layout,
    texts: Mapping[int, list[str]],
    places: Mapping[int, Place],
    options: TableOptions,
) -> Encoding:
    """The encoding of a training file."""
    categorical, levels = _positions(layout, "--categorical", options.categorical), {}
    for k, cells in texts.items():
        distinct = list(dict.fromkeys(cells))
        for cell in filter(is_missing, distinct):
            raise missing_value(cell, places[k](cells.index(cell)))
        if set(map(folded, distinct)) <= {"true", "false"}:
            distinct = [cell.upper() for cell in distinct]
        else:
            if layout.features[k] not in categorical:
                _require_levels(cells, distinct, places[k], layout.option(layout.features[k]))
            require_one_spelling(cells, places[k], "level")
        levels[k] = tuple(sorted(set(distinct), key=folded))
    order, target = {j: k for k, j in enumerate(layout.columns)}, layout.target
    return Encoding(
        count=len(layout.features),
        names=tuple(layout.first[j] for j in layout.features) if layout.has_names else None,
        levels=levels,
        target=layout.first[target] if layout.has_names and target is not None else None,
        width=len(order),
        positions=tuple(order[j] for j in layout.features),
        target_position=None if target is None else order[target],
    )


def _require_levels(cells: list[str], distinct: list[str], place: Place, option: str) -> None:
    cure = f"Pass --ignore {option}, or to encode it as it is, --categorical {option}."
    for cell in filter(is_number, distinct):
        raise InputError(f"{place(cells.index(cell))} holds {cell!r}, a number among text. {cure}")
    count, n = len(distinct), len(cells)
    if count == n or count > min(max(n / 2, FEW_LEVELS), MOST_LEVELS):
        raise InputError(
            f"{place(0)} holds {cells[0][:40]!r}. With {count:,} different values in {n:,} rows, "
            f"that column looks like an id or free text. {cure}"
        )


def refuse_row_numbers(
    layout: Layout, numeric: list[int], values: Array, rows: list[int], options: TableOptions
) -> None:
    """In a sorted file, a column that numbers the rows gives the target away."""
    if len(rows) < LEAST_NUMBERED_ROWS or len(layout.features) == 1:
        return
    wanted, numbers = _positions(layout, "--numeric", options.numeric), np.array(rows)
    for j, column in zip(numeric, values.T, strict=True):
        start = column[0] - numbers[0]
        if j not in wanted and start in (0, 1) and (column == numbers + start).all():
            raise InputError(
                f"{layout.column(j)} only numbers the rows, so it looks like an id. Pass --ignore "
                f"{layout.option(j)}, or to keep it, --numeric {layout.option(j)}."
            )


def require_seen(
    known: Encoding, texts: Mapping[int, list[str]], places: Mapping[int, Place]
) -> None:
    for k, cells in texts.items():
        seen = set(map(folded, known.levels[k]))
        for cell in (cell for cell in dict.fromkeys(cells) if folded(cell) not in seen):
            place = places[k](cells.index(cell))
            if is_missing(cell):
                raise missing_value(cell, place)
            raise InputError(
                f"{place} holds {cell[:40]!r}, a level that training did not have "
                f"({_listed(known.levels[k])}). Correct it, or pass --drop-incomplete."
            )


def notes_on(layout: Layout, encoding: Encoding) -> Iterator[str]:
    for k, levels in encoding.levels.items():
        yield f"{layout.column(layout.features[k])} one-hot encoded ({_listed(levels)})"


def _listed(levels: Sequence[str]) -> str:
    more = len(levels) - FEW_LEVELS
    return ", ".join(levels[:FEW_LEVELS]) + f" and {more:,} more" * (more > 0)
