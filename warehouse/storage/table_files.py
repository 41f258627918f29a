"""Tells a table's own files from the strays in its folder: copies, damaged files, and what file managers leave."""

import logging
import re
import uuid
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from uncloak.warehouse.errors import printable_path
from uncloak.warehouse.home import Home
from uncloak.warehouse.storage.spec import format_version, stored_schema

log = logging.getLogger(__name__)

APPENDED_NAME = re.compile(r"\d{8}T\d{12}-[0-9a-f]{8}\.parquet")
_OWN_NAME = re.compile(rf"{APPENDED_NAME.pattern}|[0-9a-f]{{32}}\.parquet")
_BY_PRODUCT = re.compile(r"\._.*|\.DS_Store|Thumbs\.db|desktop\.ini")


def new_file_name(in_place_of: Path | None = None) -> str:
    """A name that sorts by the time of the commit. A file that replaces another keeps its place."""
    moment = in_place_of.name.partition("-")[0] if in_place_of else f"{datetime.now(UTC):%Y%m%dT%H%M%S%f}"
    return f"{moment}-{uuid.uuid4().hex[:8]}.parquet"


def own_files(folder: Path) -> list[Path]:
    """The files that make up a table, oldest first. A stray is named in the log, once."""
    own, strays = _sort_out(folder)
    for stray in strays:
        if not _BY_PRODUCT.fullmatch(stray.name):
            _warn_once(stray)
    return own


def table_folders(home: Home) -> list[Path]:
    """The tables that exist. A folder of the user's own, which has no file under one of our names, is none."""
    folders = sorted(home.warehouse.glob("*/"))
    return [folder for folder in folders if any(_OWN_NAME.fullmatch(file.name) for file in folder.glob("*"))]


def set_aside_strays(home: Home) -> None:
    """Move strays out of the tables, where polars and DuckDB would count them twice or fail on them."""
    for folder in table_folders(home):
        with suppress(FileNotFoundError):  # The holder of the other lock has just swapped this table.
            for stray in _sort_out(folder)[1]:
                _set_aside(stray, home.set_aside / folder.name / stray.name)


def all_strays(home: Home) -> list[Path]:
    """Those that the user has yet to look at, in a table or set aside."""
    in_tables = [stray for folder in table_folders(home) for stray in _sort_out(folder)[1]]
    strays = [*in_tables, *sorted(home.set_aside.glob("*/*"))]
    return [stray for stray in strays if not _BY_PRODUCT.fullmatch(stray.name)]


def _sort_out(folder: Path) -> tuple[list[Path], list[Path]]:
    """A folder's own files, which uncloak named and which still open, and its strays."""
    own: list[Path] = []
    strays: list[Path] = []
    for file in sorted(folder.glob("*")):
        is_own = _OWN_NAME.fullmatch(file.name) and format_version(stored_schema(file))
        (own if is_own else strays).append(file)
    return own, strays


def _set_aside(stray: Path, target: Path) -> None:
    try:
        if _BY_PRODUCT.fullmatch(stray.name):
            stray.unlink()
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        target = stray.rename(target.with_stem(f"{target.stem}-{uuid.uuid4().hex[:8]}") if target.exists() else target)
        log.warning("%s is damaged or is not ours. It is now %s", printable_path(stray), printable_path(target))
    except OSError as error:
        log.warning("Cannot move %s out of its table: %s", printable_path(stray), error.strerror)


@cache
def _warn_once(stray: Path) -> None:
    log.warning("%s is damaged or is not ours, and is not read.", printable_path(stray))
