"""Reads delimited text: CSV and its kin."""

import csv
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path

from uncloak.warehouse.errors import UncloakError, printable_path
from uncloak.warehouse.files.encoding import MAX_LINE, lines_of, open_text
from uncloak.warehouse.files.header import (
    HEADER_LINES,
    Header,
    Record,
    choose_header,
    is_header,
    rows_under,
)
from uncloak.warehouse.files.rows import TOO_LONG, BadRow, Rows, column_name, missing_column

SEPARATORS = ",\t;|"

Split = Callable[[Iterable[str]], Iterator[list[str]]]


def read_delimited(path: Path, wanted: Collection[str]) -> Rows:
    """The rows under the first line that names a wanted column."""
    csv.field_size_limit(2 * MAX_LINE)
    with open_text(path) as file:
        lines = lines_of(file)
        head = _head(lines)
        if not "".join(head).strip():
            return
        header = _find_header(path, head, wanted)
        above, names, separator = header
        split = partial(csv.reader, delimiter=separator, skipinitialspace=f"{separator} " in head[above], strict=True)
        records = _records(path, chain(head[above + 1 :], lines), above + 2, split, len(names))
        yield from rows_under(path, header, records, wanted)


def _head(lines: Iterator[str]) -> list[str]:
    """The first lines, among which the header must be."""
    head, size = [], 0
    for line in islice(lines, HEADER_LINES):
        head.append(line)
        if (size := size + len(line)) > MAX_LINE:
            break
    return head


def _records(path: Path, lines: Iterator[str], line: int, split: Split, width: int) -> Iterator[Record | BadRow]:
    """Split lines into cells. A row that cannot be split costs its first line, and the others are read again."""
    held: list[str] = []

    def feed(again: list[str]) -> Iterator[str]:
        size = 0
        for text in chain(again, lines):
            size = len(text) + (size if held else 0)
            held.append(text)
            if size > MAX_LINE:
                raise OverflowError
            yield text

    again: list[str] = []
    while True:
        try:
            for cells in split(feed(again)):
                yield line, cells
                line += len(held)
                held.clear()
            return
        except OverflowError:
            if "".join(held).count('"') % 2:  # Inside a quoted cell, nobody can tell where the next row begins.
                raise UncloakError(
                    f"{printable_path(path)}, line {line}: {TOO_LONG}, or a quote is never closed."
                ) from None
            yield BadRow(line, TOO_LONG, held[0])
            again = []
        except csv.Error:
            yield BadRow(line, "a quote is misplaced or never closed", held[0])
            # The quote ran over these lines, so each is a row or part of one. The last may begin a longer row.
            yield from (_alone(text, place, split, width) for place, text in enumerate(held[1:-1], line + 1))
            again = held[1:][-1:]
        line += len(held) - len(again)
        held.clear()


def _alone(text: str, line: int, split: Split, width: int) -> Record | BadRow:
    try:
        cells = next(split([text]))
    except csv.Error:
        cells = []
    whole = len(cells) == width or not text.strip()
    return (line, cells) if whole else BadRow(line, "follows a quote that is never closed", text)


def _find_header(path: Path, head: list[str], wanted: Collection[str]) -> Header:
    """The first line that names a wanted column under some separator. Anything above it is a title."""
    preferred = "\t" if ".tsv" in path.name.lower() else ","
    names = {separator: [_names(line, separator) for line in head] for separator in SEPARATORS}
    splits = [
        Header(above, names[separator][above], separator)
        for above, line in enumerate(head)
        for separator in sorted(SEPARATORS, key=lambda mark: (-line.count(mark), mark != preferred))
    ]
    if header := choose_header(split for split in splits if is_header(names[split.separator], split.above, wanted)):
        return header
    raise missing_column(path, wanted, next((split.names for split in splits if any(split.names)), []))


def _names(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line[:65_536]], delimiter=separator, skipinitialspace=True), [])
    return [column_name(cell) for cell in cells]
