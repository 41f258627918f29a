"""Reads files of cells under a header: CSV and its kin, and Excel workbooks."""

import csv
import io
import math
import re
import zipfile
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from pathlib import Path

import fastexcel
import polars as pl
from xlsxwriter.utility import xl_cell_to_rowcol

from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.files.encoding import DAMAGED, MAX_LINE, lines_of, open_bytes, open_text
from uncloak.warehouse.files.rows import TOO_LONG, UNDECODABLE, BadRow, Row, Rows, column_name, missing_column

HEADER_LINES = 30
SEPARATORS = ",\t;|"
MAX_WORKBOOK, MAX_CELLS = 2**30, 50_000_000
_LONG_NUMBER = r"^[0-9]{16,}$"

Record = tuple[int, Sequence[str]]
"""The line on which a row starts, and its cells."""
Split = Callable[[Iterable[str]], Iterator[list[str]]]


def read_delimited(path: Path, wanted: Collection[str]) -> Rows:
    csv.field_size_limit(2 * MAX_LINE)
    with open_text(path) as file:
        lines = lines_of(file)
        head = list(islice(lines, HEADER_LINES))
        if not "".join(head).strip():
            return
        above, separator, header = _find_header(path, head, wanted)
        split = partial(csv.reader, delimiter=separator, skipinitialspace=f"{separator} " in head[above], strict=True)
        records = _records(path, chain(head[above + 1 :], lines), above + 2, split, len(header))
        yield from _rows(path, header, records, wanted, separator)


def read_workbook(path: Path, wanted: Collection[str]) -> Rows:
    """The rows of every sheet that has a wanted column."""
    with open_bytes(path) as file:
        content = file.read(MAX_WORKBOOK)
    _check_size(path, zipfile.ZipFile(io.BytesIO(content)))
    book, others, found = fastexcel.read_excel(content), [], False
    for name in book.sheet_names:
        cells = _cells(book, name)
        head = [list(map(column_name, row)) for row in cells.head(HEADER_LINES).iter_rows()]
        above = next((place for place in range(len(head)) if _is_header(head, place, wanted)), None)
        if above is None:
            others += next((list(filter(None, row)) for row in head if any(row)), [])
        else:
            found = True
            yield from _rows(path, head[above], enumerate(cells[above + 1 :].iter_rows(), above + 2), wanted, ",")
    if others and not found:
        raise missing_column(path, wanted, others)


def _check_size(path: Path, book: zipfile.ZipFile) -> None:
    """A sheet is held whole, empty cells included, so one stray cell in its far corner would exhaust the memory."""
    if sum(part.file_size for part in book.infolist()) > MAX_WORKBOOK:
        raise UncloakError(f"{path} unpacks to more than the limit of {MAX_WORKBOOK >> 20:,} MB. Save it as CSV.")
    for name in book.namelist():
        with book.open(name) as part:
            corner = re.search(r'<dimension ref="\w+:([A-Z]+\d+)"', part.read(4096).decode(errors="replace"))
        if corner and math.prod(place + 1 for place in xl_cell_to_rowcol(corner[1])) > MAX_CELLS:
            raise UncloakError(
                f"{path} has a sheet that reaches to {corner[1]}, past the limit of {MAX_CELLS:,} cells."
            )


def _cells(book: fastexcel.ExcelReader, sheet: str) -> pl.DataFrame:
    """Every cell as text. A number whose last digits Excel has dropped is spelled 1.79E+18, as it would be in CSV."""
    cells = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="string").to_polars().fill_null("")
    if long := [column for column in cells if column.str.contains(_LONG_NUMBER).any()]:
        # Numbers convert to booleans and strings of digits do not, which is the only way to tell them apart.
        numbers = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="boolean").to_polars()
        for column in long:
            at_risk = numbers[column.name].is_not_null() & column.str.contains(_LONG_NUMBER)
            # A float holds 16 digits, so a program may have written them all. Excel keeps 15 and pads with zeros.
            if column.filter(at_risk).str.contains(r"^[0-9]{17}|^[0-9]{15}0$").all():
                rounded = column.filter(at_risk).map_elements(lambda digits: f"{float(digits):.14E}", pl.String)
                cells = cells.with_columns(column.scatter(at_risk.arg_true(), rounded))
    return cells


def _rows(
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
                raise UncloakError(f"{path}, line {line}: {TOO_LONG}, or a quote is never closed.") from None
            yield BadRow(line, TOO_LONG, held[0])
            again = []
        except csv.Error:
            yield BadRow(line, "a quote is misplaced or never closed", held[0])
            # The quote ran over these lines, so each is a row or a scrap of one. The last may begin a longer row.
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


def _find_header(path: Path, head: list[str], wanted: Collection[str]) -> tuple[int, str, list[str]]:
    """The first line that names a wanted column under some separator. Anything above it is a title."""
    preferred = "\t" if ".tsv" in path.name.lower() else ","
    names = {separator: [_names(line, separator) for line in head] for separator in SEPARATORS}
    for above, line in enumerate(head):
        for separator in sorted(SEPARATORS, key=lambda mark: (-line.count(mark), mark != preferred)):
            if _is_header(names[separator], above, wanted):
                return above, separator, names[separator][above]
    raise missing_column(path, wanted, [next(line.strip() for line in head if line.strip())])


def _names(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line[:65_536]], delimiter=separator, skipinitialspace=True), [])
    return [column_name(cell[:200]) for cell in cells]


def _is_header(lines: list[list[str]], place: int, wanted: Collection[str]) -> bool:
    """A cell such as "text" may also be a value, say of a `type` column, in a table whose real header is above."""
    cells = lines[place]
    column = next((column for column, name in enumerate(cells) if name in wanted), None)
    if column is None:
        return False
    if not any(len(line) == len(cells) and all(line) for line in lines[:place]):
        return True
    recurs = any(line != cells and line[column : column + 1] == [cells[column]] for line in lines[place + 1 :])
    return not recurs and not any(cell[:1].isdigit() for cell in cells)
