"""A moderator at a spreadsheet."""

import polars as pl

from uncloak.warehouse.files.read import read_rows
from uncloak.warehouse.files.write_sheet import write_sheet


def read_sheet(path, key="ref"):
    return [dict(row.values) for row in read_rows(path, [key])]


def fill(path, cells):
    """`cells` has the new values by row. A CSV file comes back as Excel saves it in much of Europe."""
    rows = pl.DataFrame([row | cells.get(place, {}) for place, row in enumerate(read_sheet(path))])
    if path.suffix == ".csv":
        rows.write_csv(path, separator=";", include_bom=True, line_terminator="\r\n")
    else:
        write_sheet(rows, path)
