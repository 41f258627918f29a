"""Reads Excel workbooks."""

import io
import logging
import math
import re
import zipfile
from collections.abc import Collection
from pathlib import Path

import fastexcel
import polars as pl
from xlsxwriter.utility import xl_cell_to_rowcol

from uncloak.warehouse.errors import UncloakError, printable_path
from uncloak.warehouse.files.encoding import open_bytes
from uncloak.warehouse.files.header import HEADER_LINES, Header, choose_header, is_header, rows_under
from uncloak.warehouse.files.rows import Rows, column_name, missing_column

log = logging.getLogger(__name__)

MAX_WORKBOOK = 2**30
MAX_CELLS = 50_000_000
_LONG_NUMBER = r"^[0-9]{16,}$"


def read_workbook(path: Path, wanted: Collection[str]) -> Rows:
    """The rows of every sheet that has a wanted column."""
    with open_bytes(path) as file:
        content = file.read(MAX_WORKBOOK)
    _check_size(path, zipfile.ZipFile(io.BytesIO(content)))
    book, found = fastexcel.read_excel(content), False
    unread: dict[int, list[str]] = {}  # The first row of each sheet without such a column, by the sheet's number.
    for number, name in enumerate(book.sheet_names, 1):
        cells = _cells(book, name)
        head = [list(map(column_name, row)) for row in cells.head(HEADER_LINES).iter_rows()]
        header = choose_header(Header(above, row) for above, row in enumerate(head) if is_header(head, above, wanted))
        if header:
            found = True
            records = enumerate(cells[header.above + 1 :].iter_rows(), header.above + 2)
            yield from rows_under(path, header, records, wanted)
        elif first := next(filter(any, head), None):
            unread[number] = first
    if unread and not found:
        raise missing_column(path, wanted, unread[min(unread)])
    for number in unread:
        log.warning(
            "%s: sheet %d has no %s column, and was not read.", printable_path(path), number, next(iter(wanted))
        )


def _check_size(path: Path, book: zipfile.ZipFile) -> None:
    """Refuse a huge workbook. A sheet is held whole, so one stray cell in its far corner would exhaust the memory."""
    if sum(part.file_size for part in book.infolist()) > MAX_WORKBOOK:
        raise UncloakError(
            f"{printable_path(path)} unpacks to more than the limit of {MAX_WORKBOOK >> 20:,} MB. Save it as CSV."
        )
    for name in book.namelist():
        with book.open(name) as part:
            corner = re.search(r'<dimension ref="\w+:([A-Z]+\d+)"', part.read(4096).decode(errors="replace"))
        if corner and math.prod(place + 1 for place in xl_cell_to_rowcol(corner[1])) > MAX_CELLS:
            raise UncloakError(
                f"{printable_path(path)} has a sheet that reaches to {corner[1]}; the limit is {MAX_CELLS:,} cells."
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
