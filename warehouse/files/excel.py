"""Reads Excel workbooks."""

import io
import math
import re
import zipfile
from collections.abc import Collection
from pathlib import Path

import fastexcel
import polars as pl
from xlsxwriter.utility import xl_cell_to_rowcol

from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.files.encoding import open_bytes
from uncloak.warehouse.files.header import HEADER_LINES, is_header, rows_under
from uncloak.warehouse.files.rows import Rows, column_name, missing_column

MAX_WORKBOOK, MAX_CELLS = 2**30, 50_000_000
_LONG_NUMBER = r"^[0-9]{16,}$"


def read_workbook(path: Path, wanted: Collection[str]) -> Rows:
    """The rows of every sheet that has a wanted column."""
    with open_bytes(path) as file:
        content = file.read(MAX_WORKBOOK)
    _check_size(path, zipfile.ZipFile(io.BytesIO(content)))
    book, others, found = fastexcel.read_excel(content), [], False
    for name in book.sheet_names:
        cells = _cells(book, name)
        head = [list(map(column_name, row)) for row in cells.head(HEADER_LINES).iter_rows()]
        above = next((place for place in range(len(head)) if is_header(head, place, wanted)), None)
        if above is None:
            others += next((list(filter(None, row)) for row in head if any(row)), [])
        else:
            found = True
            yield from rows_under(path, head[above], enumerate(cells[above + 1 :].iter_rows(), above + 2), wanted, ",")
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
