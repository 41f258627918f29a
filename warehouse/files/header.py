"""Finds the header of a grid of cells, and names the cells under it."""

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.files.encoding import DAMAGED
from uncloak.warehouse.files.rows import UNDECODABLE, BadRow, Row, Rows, column_name

HEADER_LINES = 30

Record = tuple[int, Sequence[str]]
"""The line on which a row starts, and its cells."""


def is_header(lines: list[list[str]], place: int, wanted: Collection[str]) -> bool:
    """A cell such as "text" may also be a value, say of a `type` column, in a table whose real header is above."""
    cells = lines[place]
    column = next((column for column, name in enumerate(cells) if name in wanted), None)
    if column is None:
        return False
    if not any(len(line) == len(cells) and all(line) for line in lines[:place]):
        return True
    recurs = any(line != cells and line[column : column + 1] == [cells[column]] for line in lines[place + 1 :])
    return not recurs and not any(cell[:1].isdigit() for cell in cells)


def rows_under(
    path: Path, header: list[str], records: Iterable[Record | BadRow], wanted: Collection[str], separator: str
) -> Rows:
    named = [name for name in header if name in wanted]
    if len(set(named)) < len(named):
        raise UncloakError(f"{path} has two columns named {max(named, key=named.count)!r}. Remove or rename one.")
    needed, width = header.index(named[-1]) + 1, len(header)
    for record in records:
        if isinstance(record, BadRow):
            yield record
            continue
        line, cells = record
        if not (joined := "".join(cells)).strip():
            continue
        if DAMAGED.search(joined):
            yield BadRow(line, UNDECODABLE, separator.join(cells))
        elif len(cells) < needed or "".join(cells[width:]).strip():
            yield BadRow(line, f"{len(cells)} cells where the header has {width}", separator.join(cells))
        elif not _repeats(cells, header):
            yield Row(line, dict(zip(header, cells, strict=False)))


def _repeats(cells: Sequence[str], header: list[str]) -> bool:
    return len(cells) == len(header) > 1 and all(map(str.__eq__, map(column_name, cells), header))
