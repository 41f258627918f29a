"""Finds the header of a grid of cells, and names the cells under it."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from uncloak.warehouse.errors import UncloakError, printable_path
from uncloak.warehouse.files.encoding import DAMAGED
from uncloak.warehouse.files.rows import UNDECODABLE, BadRow, Row, Rows, column_name

HEADER_LINES = 30

Record = tuple[int, Sequence[str]]
"""The line on which a row starts, and its cells."""


class Header(NamedTuple):
    """A line that may be the header: how many lines are above it, its column names, and what separates them."""

    above: int
    names: list[str]
    separator: str = ","


def is_header(lines: list[list[str]], place: int, wanted: Collection[str]) -> bool:
    """Whether a line names a wanted column. "text" may also be a value, say of a `type` column, under a header."""
    cells = lines[place]
    column = next((column for column, name in enumerate(cells) if name in wanted), None)
    if column is None:
        return False
    if not any(len(line) == len(cells) and all(line) for line in lines[:place]):
        return True
    recurs = any(line != cells and line[column : column + 1] == [cells[column]] for line in lines[place + 1 :])
    return not recurs and not _has_number(cells)


def choose_header(candidates: Iterator[Header]) -> Header | None:
    """The first candidate, unless it is a title such as "Comment" or "Title,March" above a wider one."""
    first = next(candidates, None)
    if first is None or _width(first) > 2 or "text" in first.names:
        return first
    below = (later for later in candidates if later.above > first.above and not _has_number(later.names))
    titled = first.names[0] == "title" or _width(first) == 1
    return next((later for later in below if titled and _width(later) >= 2 and later.names != first.names), first)


def _width(header: Header) -> int:
    return sum(map(bool, header.names))


def _has_number(cells: list[str]) -> bool:
    return any(cell[:1].isdigit() for cell in cells)


def rows_under(path: Path, header: Header, records: Iterable[Record | BadRow], wanted: Collection[str]) -> Rows:
    """The records as rows, but for blank ones and repeats of the header."""
    names, separator = header.names, header.separator
    named = [name for name in wanted if name in names]
    if twice := next((name for name in named if names.count(name) > 1), None):
        raise UncloakError(f"{printable_path(path)} has two columns named {twice!r}. Remove or rename one.")
    main, width = names.index(named[0]), len(names)
    repeat_limit = len(named[0]) + 10  # A longer cell is not that name again, even with spaces or a byte-order mark.
    for record in records:
        if isinstance(record, BadRow):
            yield record
            continue
        line, cells = record
        if not (joined := "".join(cells)) or joined.isspace():
            continue
        if DAMAGED in joined:
            yield BadRow(line, UNDECODABLE, separator.join(cells))
        elif len(cells) <= main:
            yield BadRow(line, "fewer cells than the header has", separator.join(cells))
        elif len(cells) > width and "".join(cells[width:]).strip():
            yield BadRow(line, "more cells than the header has", separator.join(cells))
        elif len(cells[main]) > repeat_limit or not _repeats(cells, names):
            yield Row(line, dict(zip(names, cells, strict=False)))


def _repeats(cells: Sequence[str], names: list[str]) -> bool:
    return len(cells) == len(names) > 1 and all(map(str.__eq__, map(column_name, cells), names))
