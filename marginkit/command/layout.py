"""Which of a table's columns are the features, and which is the target."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from formulations.errors import InputError
from marginkit.command.cells import is_missing, is_number
from marginkit.encoding import Encoding, folded


@dataclass(frozen=True)
class TableOptions:
    """The command's options for reading a table."""

    target: str | None = None
    ignore: Sequence[str] = ()
    categorical: Sequence[str] = ()
    numeric: Sequence[str] = ()
    header: bool | None = None
    delimiter: str | None = None
    decimal: str | None = None
    drop_incomplete: bool = False


class Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, j: int) -> str:
        return self.cells[j].strip() if j < len(self.cells) else ""


@dataclass(frozen=True)
class Layout:
    """What each of the file's columns is for. `used` are those that are not empty."""

    first: list[str]
    used: list[int]
    has_names: bool = False
    has_row_names: bool = False
    features: Sequence[int] = ()
    target: int | None = None

    @classmethod
    def of(cls, head: list[Row]) -> Layout:
        """Before any column has a use."""
        first = [cell.strip() for cell in head[0].cells]
        return cls(first, [j for j in range(len(first)) if any(row.cell(j) for row in head)])

    @property
    def width(self) -> int:
        return self.used[-1] + 1

    @property
    def columns(self) -> list[int]:
        """Those that hold data."""
        return self.used[self.has_row_names :]

    def column(self, j: int) -> str:
        named = self.has_names and j < len(self.first) and self.first[j]
        return f"column {named!r}" if named else f"column {j}"

    def option(self, j: int) -> str:
        """The column, as an option takes it."""
        named = self.has_names and self.first[j] and not is_number(self.first[j])
        return shlex.quote(self.first[j]) if named else str(j)

    def position(self, flag: str, wanted: str) -> int:
        """A column by name, or by number."""
        numbers = {str(j): j % self.width for j in range(-self.width, self.width)}
        if wanted in numbers:
            return numbers[wanted]
        if wanted in self.first:
            return self.first.index(wanted)
        raise InputError(
            f"{flag}: there is no column {wanted!r}. The first row has {self.listed()}. Give one "
            f"of those names, or a number from 0 to {self.width - 1}."
        )

    def listed(self) -> str:
        shown = ", ".join(repr(self.first[j]) for j in self.used[:40])
        return shown + (", …" if len(self.used) > 40 else "")

    def without(self, options: TableOptions, target: int | None) -> Layout:
        """With all columns as features, but for the target and those to ignore."""
        ignored = {self.position("--ignore", name) for name in options.ignore}
        if target in ignored:
            raise InputError(
                f"--ignore names the target, column {target}. Choose another --target."
            )
        features = [j for j in self.columns if j != target and j not in ignored]
        return replace(self, features=features, target=target)


def titles_of(head: list[Row]) -> list[Row]:
    """Rows of one piece of text, above a row of names."""
    for count, row in enumerate(head):
        filled = [cell for cell in row.cells if cell.strip()]
        if any(map(is_number, filled)):
            break
        if len(filled) > 1:
            return head[:count]
    return []


def with_short_header_filled(head: list[Row]) -> list[Row]:
    """R's write.table gives the column of row names no cell among the names."""
    (line, names), body = head[0], head[1:]
    are_names = len(names) > 1 and all(cell.strip() and not is_number(cell) for cell in names)
    longer = all(len(row.cells) == len(names) + 1 for row in body)
    ends = any(row.cell(len(names)) for row in body)
    # A stray separator in each row looks the same, so ask for a sure sign of row names.
    starts = [row.cell(0) for row in body]
    numbers = [int(cell) for cell in starts if cell.isdecimal()]
    distinct = len(set(starts)) == len(starts) > 1 and numbers == sorted(numbers)
    if are_names and longer and ends and distinct:
        return [Row(line, ["", *names]), *body]
    return head


def _has_row_names(layout: Layout, head: list[Row]) -> bool:
    """Whether column 0 has no name, beside named ones, and holds no measurement."""
    unnamed = [j for j in layout.used if not layout.first[j]]
    cells = (row.cell(0) for row in head[1:])
    plain = all(cell.isdigit() or not is_number(cell) for cell in cells)
    return unnamed[:1] == [0] and len(unnamed) < len(layout.used) and plain


def training_layout(head: list[Row], options: TableOptions, labelled: bool) -> Layout:
    if len(head) < 2:
        raise InputError("it has fewer than two rows. Check what wrote it.")
    layout, header = Layout.of(head), options.header
    target = layout.used[-1] if labelled else None
    if options.target is not None:
        target = layout.position("--target", options.target)
    has_row_names = header is not False and target != 0 and _has_row_names(layout, head)
    layout = replace(layout, has_row_names=has_row_names).without(options, target)
    if not layout.features:
        raise InputError(f"line {head[0].line} leaves no column of features beside the target.")
    if header is None:
        named = (options.target, *options.ignore, *options.categorical, *options.numeric)
        by_name = any(name and name in layout.first and not is_number(name) for name in named)
        header = by_name or _is_header(head, layout)
    if not header:
        return replace(layout, has_row_names=False).without(options, target)
    _require_names(
        head[0].line, layout.first, [j for j in (*layout.features, target) if j is not None]
    )
    return replace(layout, has_names=True)


def _is_header(head: list[Row], layout: Layout) -> bool:
    """Whether the first row is names, if that is beyond doubt."""
    cells, target = layout.first, layout.target

    def recurs(j: int) -> bool:
        return bool(cells[j]) and any(row.cell(j) == cells[j] for row in head[1:])

    odd = [j for j in layout.features if not (is_number(cells[j]) or recurs(j))]
    if len(odd) == len(layout.features) and (target is None or not recurs(target)):
        return True
    if target is not None and not recurs(target):
        among_numbers = any(is_number(row.cell(target)) for row in head[1:])
        odd += [] if is_number(cells[target]) and among_numbers else [target]
    if odd or _counts_up(layout):
        raise _ambiguous(head[0], odd[0] if odd else layout.columns[0])
    return False


def _counts_up(layout: Layout) -> bool:
    """0, 1, 2, …, as pandas names columns that have no names."""
    cells = [layout.first[j] for j in layout.columns]
    return len(cells) > 2 and cells == [str(j) for j in range(len(cells))]


def _ambiguous(row: Row, j: int) -> InputError:
    return InputError(
        f"line {row.line} may be names or row 0 of the data: its column {j} holds {row.cell(j)!r}. "
        "Pass --header or --no-header."
    )


def _require_names(line: int, names: list[str], columns: list[int]) -> None:
    seen: dict[str, int] = {}
    for j in columns:
        if not names[j]:
            raise InputError(
                f"line {line}, column {j} has no name. Name it, or pass --ignore {j}. If that "
                "line is not the names, delete it."
            )
        if seen.setdefault(names[j], j) != j:
            raise InputError(
                f"line {line} names both column {seen[names[j]]} and column {j} {names[j]!r}. "
                "Rename one."
            )


def known_layout(head: list[Row], options: TableOptions, labelled: bool, known: Encoding) -> Layout:
    """Where a trained model's columns are in another file."""
    by_name = known.names is not None and options.header is not False
    layout = (_by_name if by_name else _by_position)(head, options, known)
    if labelled and layout.target is None:
        named = f", {known.target!r}" if known.target else ""
        raise InputError(f"it has no column for the target{named}, which a score needs.")
    return layout if labelled else replace(layout, target=None)


def _by_name(head: list[Row], options: TableOptions, known: Encoding) -> Layout:
    layout, names = Layout.of(head), known.names or ()
    places: dict[str, list[int]] = {}
    for j in layout.used:
        places.setdefault(folded(layout.first[j]), []).append(j)

    def find(name: str) -> int | None:
        alike = places.get(folded(name), [])
        found = [j for j in alike if layout.first[j] == name] or alike
        if len(found) > 1:
            raise InputError(f"line {head[0].line} has {len(found)} columns {name!r}. Rename one.")
        # A column with exactly the name of another of the model's is that other.
        taken = found and layout.first[found[0]] != name and layout.first[found[0]] in names
        return found[0] if found and not taken else None

    found = {name: find(name) for name in names}
    if missing := [name for name, j in found.items() if j is None]:
        shown = ", ".join(map(repr, missing[:10])) + (", …" if len(missing) > 10 else "")
        cure = " If it has no names, and the training file's order, pass --no-header."
        raise InputError(
            f"it has no column {shown}, which the model needs. Line {head[0].line} has "
            f"{layout.listed()}.{cure * (len(missing) == len(names))}"
        )
    features = [j for j in found.values() if j is not None]
    target = find(known.target) if known.target else None
    return replace(layout, has_names=True, features=features, target=target)


def _by_position(head: list[Row], options: TableOptions, known: Encoding) -> Layout:
    layout = Layout.of(head)
    are_names = not any(map(is_number, layout.first)) or options.header
    if options.header is not False and are_names and _has_row_names(layout, head):
        layout = replace(layout, has_row_names=True)
    target = None if options.target is None else layout.position("--target", options.target)
    layout, columns = layout.without(options, target), layout.columns
    if target is None and not options.ignore and len(columns) == known.width:
        target = None if known.target_position is None else columns[known.target_position]
        layout = replace(
            layout, features=[columns[k] for k in known.positions or ()], target=target
        )
    elif target is None and len(layout.features) == known.count + 1:
        if known.width and not options.ignore:  # a training file of this width matched above
            raise InputError("it has one column more than the model. Name it in --ignore.")
        layout = layout.without(options, layout.features[-1])
    if len(layout.features) != known.count:
        raise InputError(
            f"it has {len(layout.features)} columns, and the model takes {known.count}. They go by "
            "position, so name any others in --target or --ignore."
        )
    if options.header is not None:
        return replace(layout, has_names=options.header)
    if _counts_up(layout):
        raise _ambiguous(head[0], columns[0])
    cells = (layout.first[j] for j in layout.features)
    return replace(layout, has_names=not any(_could_be(known, k, c) for k, c in enumerate(cells)))


def _could_be(known: Encoding, k: int, cell: str) -> bool:
    """Whether the cell could be data in the model's column k."""
    if k in known.levels:
        return is_missing(cell) or folded(cell) in map(folded, known.levels[k])
    return is_missing(cell) or is_number(cell)
