"""Sheets that people open in a spreadsheet, fill in and hand back. A post in one is only ever text."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import polars as pl
import xlsxwriter

from uncloak.warehouse.errors import UncloakError, printable_path
from uncloak.warehouse.storage.atomic import atomic

SUFFIXES = (".xlsx", ".csv")
MAX_ROWS = 1_048_575
MAX_CELL = 32_767
MAX_LINKS, MAX_LINK = 65_530, 690
"""Excel's limits: rows under a header, UTF-16 code units in a cell, links, and a link's length before escaping."""

_WIDTHS = 10, 70
_FORMULA = r"^('*\s*[=+\-@]|'*[\t\r])"
_FRAGILE_NUMBER = r"^([0-9]{12,}|0[0-9]+|[0-9]+[.,:/eE%-][0-9.,:/eE%+ -]*)$"
"""Text that a spreadsheet would round or rewrite: a long number, 007, 1.10, 12E3, 1-2 or a date."""
_TIMES = (
    pl.selectors.datetime(time_zone="*").dt.to_string("%Y-%m-%d %H:%M:%S%:z"),
    pl.selectors.datetime(time_zone=None).dt.to_string("%Y-%m-%d %H:%M:%S"),
    pl.selectors.date().dt.to_string(),
)


def check_sheet_path(path: Path) -> None:
    """Raise unless a sheet can be written to `path`."""
    if path.suffix.lower() not in SUFFIXES or path.is_dir():
        raise UncloakError(f"A sheet must be a {' or '.join(SUFFIXES)} file, not {printable_path(path)}.")


def is_web_address(url: str | None) -> bool:
    """Whether a post's address may become a link. Any scheme but http and https could run or open something."""
    return bool(url and url.isprintable() and re.fullmatch(r"(?ai)https?://[^\s/\\]\S*", url))


def write_sheet(rows: pl.DataFrame, path: Path, choices: Mapping[str, Sequence[str]] | None = None) -> None:
    """Write numbers and booleans as such, times to the second, and lists of strings joined by commas.

    In a workbook, each column of `choices` gets a drop-down, and the web addresses under `url` become links.
    """
    check_sheet_path(path)
    if len(rows) > MAX_ROWS:
        raise UncloakError(f"A sheet holds at most {MAX_ROWS:,} rows, not {len(rows):,}.")
    rows = rows.with_columns(pl.col(pl.List(pl.String)).list.join(", "))
    rows = rows.with_columns(pl.col(pl.String).map_elements(_fitted, pl.String))
    with atomic(path) as draft:
        if path.suffix.lower() == ".xlsx":
            _write_xlsx(rows.with_columns(_TIMES), draft, choices or {})
        else:
            _write_csv(rows, draft)


def unguarded(cell: str) -> str:
    """A cell of a CSV sheet without the marks that kept a spreadsheet from taking it for a formula or a number."""
    if cell.startswith("'") and re.match(_FORMULA, cell):
        return cell[1:]
    return cell[:-1] if cell.endswith("\t") and re.match(_FRAGILE_NUMBER, cell[:-1]) else cell


def _fitted(text: str) -> str:
    units = text.encode("utf-16-le")
    room = 2 * (MAX_CELL - 1)  # For the apostrophe of a CSV cell.
    return text if len(units) <= room else units[: room - 2].decode("utf-16-le", "ignore") + "…"


def _write_csv(rows: pl.DataFrame, path: Path) -> None:
    """CSV has no types. An apostrophe before a formula and a tab after a number make both text."""
    guarded = pl.col(pl.String).str.replace(_FORMULA, "'${1}").str.replace(_FRAGILE_NUMBER, "${1}\t")
    # Unquoted, a post would start a new cell at each semicolon in a spreadsheet that splits on those.
    rows.with_columns(guarded, *_TIMES).write_csv(
        path, include_bom=True, quote_style="non_numeric", line_terminator="\r\n"
    )


def _write_xlsx(rows: pl.DataFrame, path: Path, choices: Mapping[str, Sequence[str]]) -> None:
    options = {"in_memory": True, "strings_to_formulas": False, "strings_to_urls": False, "nan_inf_to_errors": True}
    with xlsxwriter.Workbook(path, options) as book:
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        sheet.autofilter(0, 0, len(rows), rows.width - 1)
        heading, plain = book.add_format({"bold": True, "bottom": 1}), book.add_format({"valign": "top"})
        text = book.add_format({"valign": "top", "text_wrap": True, "num_format": "@"})
        link = book.add_format({"valign": "top", "num_format": "@", "font_color": "blue", "underline": 1})
        for place, column in enumerate(rows):
            style = text if column.dtype in (pl.String, pl.Null) else plain
            sheet.set_column(place, place, _width(column), style)
            sheet.write_string(0, place, column.name, heading)
            write = sheet.write_string if style is text else sheet.write  # `write` takes "{=A1}" for a formula.
            for line, value in enumerate(column, 1):
                if column.name == "url" and line <= MAX_LINKS and is_web_address(value) and len(value) <= MAX_LINK:
                    sheet.write_url(line, place, value, link, value)
                elif value is not None:
                    write(line, place, value, style)
            if column.name in choices:  # Other spellings are allowed, and checked on import.
                drop_down = {"validate": "list", "source": list(choices[column.name]), "show_error": False}
                sheet.data_validation(1, place, max(len(rows), 1), place, drop_down)


def _width(column: pl.Series) -> int:
    cells = [column.name, *column.drop_nulls().head(200)] if column.dtype == pl.String else [column.name]
    widest = max(len(cell.encode("gb18030")) for cell in cells)  # Two bytes, as two columns, for a Chinese character.
    return min(max(widest + 3, _WIDTHS[0]), _WIDTHS[1])
