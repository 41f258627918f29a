"""Fills in a sheet of proposed terms."""

import polars as pl

from uncloak.lexicon_builder.mining.term_sheets import export_sheet
from uncloak.warehouse.files.read import read_rows
from uncloak.warehouse.files.write_sheet import write_sheet


def filled(warehouse, sheet, **by_term):
    export_sheet(warehouse, sheet)
    rows = [{name: str(value or "") for name, value in row.values.items()} for row in read_rows(sheet, ("term",))]
    write_sheet(pl.DataFrame([row | by_term.get(row["term"], {}) for row in rows]), sheet)
    return sheet
