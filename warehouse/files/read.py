"""Streams the rows of a CSV, JSON, Excel or Parquet file, as people really save them."""

import zipfile
import zlib
from collections.abc import Callable, Collection
from pathlib import Path

import pyarrow as pa
from fastexcel import FastExcelError

from uncloak.warehouse.errors import UncloakError, first_line
from uncloak.warehouse.files.delimited import read_delimited
from uncloak.warehouse.files.excel import read_workbook
from uncloak.warehouse.files.json import read_json
from uncloak.warehouse.files.parquet import read_parquet
from uncloak.warehouse.files.rows import BadRow, Row, Rows, column_name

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
_DAMAGE = (OSError, EOFError, UnicodeError, RecursionError, zlib.error, zipfile.BadZipFile)


def suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def check_readable(path: Path) -> None:
    if not path.is_file():
        raise UncloakError(f"No such file: {path}")
    if suffix(path) not in READERS:
        raise UncloakError(f"{path} is not a kind of file that uncloak reads ({', '.join(READERS)}).")


def read_rows(path: Path, wanted: Collection[str]) -> Rows:
    """Yield each row that is not blank. The file must have a column with one of the `wanted` names."""
    check_readable(path)
    try:
        yield from READERS[suffix(path)](path, wanted)
    except (*_DAMAGE, pa.ArrowException, FastExcelError) as error:
        raise UncloakError(f"Cannot read {path}: {first_line(error)}") from error
