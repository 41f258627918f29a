"""Streams the rows of a CSV, JSON, Excel or Parquet file, as people really save them."""

import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import pyarrow as pa
from fastexcel import FastExcelError

from uncloak.warehouse.errors import UncloakError, first_line, printable_path
from uncloak.warehouse.files.delimited import read_delimited
from uncloak.warehouse.files.encoding import ZstdError, suffix
from uncloak.warehouse.files.excel import read_workbook
from uncloak.warehouse.files.json import read_json
from uncloak.warehouse.files.objects import unwrapped
from uncloak.warehouse.files.parquet import read_parquet
from uncloak.warehouse.files.rows import BadRow, Row, Rows, column_name, missing_column

__all__ = ["BadRow", "Row", "check_readable", "column_name", "read_rows", "suffix"]

READERS: dict[str, Callable[[Path, Collection[str]], Rows]] = {
    ".csv": read_delimited,
    ".tsv": read_delimited,
    ".txt": read_delimited,
    ".jsonl": read_json,
    ".ndjson": read_json,
    ".json": read_json,
    ".xlsx": read_workbook,
    ".parquet": read_parquet,
}
ROWS_WITHOUT_COLUMN = 1000
"""Objects have no header, so a missing column shows as this many first rows without it."""

_DAMAGE = (OSError, EOFError, UnicodeError, RecursionError, zlib.error, ZstdError, zipfile.BadZipFile)


def check_readable(path: Path) -> None:
    """Raise unless `path` is a file of a kind that has a reader."""
    if not path.is_file():
        raise UncloakError(f"No such file: {printable_path(path)}")
    if suffix(path) not in READERS:
        raise UncloakError(f"{printable_path(path)} is not a kind of file that uncloak reads ({', '.join(READERS)}).")


@contextmanager
def file_errors(path: Path) -> Iterator[None]:
    """Turn the many errors of a damaged file into one message."""
    try:
        yield
    except (*_DAMAGE, pa.ArrowException, FastExcelError) as error:
        cause = getattr(error, "strerror", None) or first_line(error)
        raise UncloakError(f"Cannot read {printable_path(path)}: {printable_path(cause)}") from error


def outer_rows(path: Path, wanted: Collection[str]) -> Rows:
    """Each row that is not blank, with whatever is nested in it. A header is known by one of the `wanted` names."""
    check_readable(path)
    with file_errors(path):
        yield from READERS[suffix(path)](path, wanted)


def read_rows(path: Path, wanted: Collection[str]) -> Rows:
    """Each row that is not blank, also from inside an API's pages. The file must have a `wanted` column."""
    rows, head = unwrapped(outer_rows(path, wanted), wanted), []
    for row in islice(rows, ROWS_WITHOUT_COLUMN):
        head.append(row)
        if isinstance(row, Row) and not row.values.keys().isdisjoint(wanted):
            break
    else:
        if found := dict.fromkeys(name for row in head if isinstance(row, Row) for name in row.values):
            raise missing_column(path, wanted, found)
    yield from head
    yield from rows
