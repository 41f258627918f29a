"""Reads files whose rows name their own fields: JSON in its three layouts, and Parquet."""

import json
import re
import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

import pyarrow.parquet as pq

from uncloak.warehouse.errors import UncloakError, first_line
from uncloak.warehouse.files.encoding import DAMAGED, MAX_LINE, lines_of, open_bytes, open_text
from uncloak.warehouse.files.rows import TOO_LONG, UNDECODABLE, BadRow, Row, Rows, column_name, missing_column

MAX_VALUE = 64_000_000
_JSON = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None)
_BETWEEN_VALUES = re.compile(r"[\s,\ufeff]*")


def read_json(path: Path, wanted: Collection[str]) -> Rows:
    """An object per line, an array of objects, or objects that span lines, such as the pages of an API."""
    with open_text(path) as file:
        start = file.read(MAX_LINE).lstrip("\ufeff \t\r\n")
        first, *more = re.split("[\r\n]", start, maxsplit=1)
        file.seek(0)
        spread = first.rstrip().endswith(("{", "[", ",")) or not more
        if start.startswith("[") or (spread and path.name.lower().endswith((".json", ".json.gz"))):
            rows = _numbered(_values(path, file), wanted)
        else:
            rows = _json_lines(file, wanted)
        yield from _with_column(path, wanted, rows)


def read_parquet(path: Path, wanted: Collection[str]) -> Rows:
    with ExitStack() as stack:
        source = stack.enter_context(open_bytes(path))
        if path.suffix.lower() == ".gz":  # Parquet is read from its end, and gzip only from its start.
            packed, source = source, stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(packed, source)
        batches = pq.ParquetFile(source, buffer_size=2**20, pre_buffer=False).iter_batches(4096, use_threads=False)
        items = chain.from_iterable(batch.to_pylist() for batch in batches)
        yield from _with_column(path, wanted, _numbered(items, wanted))


def _json_lines(file: TextIO, wanted: Collection[str]) -> Rows:
    for number, line in enumerate(lines_of(file), 1):
        if len(line) > MAX_LINE:
            yield BadRow(number, TOO_LONG, line)
        elif DAMAGED.search(line):
            yield BadRow(number, UNDECODABLE, line)
        elif not line.isspace():
            try:
                yield from _rows(number, _JSON.decode(line.lstrip("\ufeff")), wanted)
            except (json.JSONDecodeError, RecursionError) as error:
                yield BadRow(number, f"not JSON: {first_line(error)}", line)


def _values(path: Path, file: TextIO) -> Iterator[object]:
    """The items of the file's array, or else its values, holding only a few of them in memory."""
    text, place, in_array = "", 0, False
    while True:
        place = _BETWEEN_VALUES.match(text, place).end()  # type: ignore[union-attr]
        if text.startswith("]" if in_array else "[", place):
            place, in_array = place + 1, not in_array
            continue
        try:
            value, place = _JSON.raw_decode(text, place)
        except json.JSONDecodeError as error:
            text, place = text[place:], 0
            if len(text) <= MAX_VALUE and (more := file.read(max(len(text), 2**20))):
                text += more
            elif text or in_array:
                raise UncloakError(
                    f"{path} is cut off, is not JSON ({error.msg}), "
                    f"or has an object of more than {MAX_VALUE:,} characters."
                ) from error
            else:
                return
        else:
            yield value


def _numbered(items: Iterable[object], wanted: Collection[str]) -> Rows:
    for number, item in enumerate(items, 1):
        yield from _rows(number, item, wanted)


def _rows(line: int, item: object, wanted: Collection[str]) -> list[Row | BadRow]:
    """The item itself, or the rows that it wraps, as an API's {"data": {"comments": [...]}} does."""
    if not isinstance(item, dict):
        return [BadRow(line, "not an object", repr(item))]
    values = _flatten(item)
    if values.keys().isdisjoint(wanted):
        lists = [value for value in values.values() if isinstance(value, list) and _has_rows(value, wanted)]
        if lists:
            return [row for inner in chain(*lists) for row in _rows(line, inner, wanted)]
    return [Row(line, values)]


def _has_rows(items: list[object], wanted: Collection[str]) -> bool:
    return any(column_name(key) in wanted for item in items if isinstance(item, dict) for key in item)


def _flatten(item: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    values = dict(zip(_names(prefix, *item), item.values(), strict=True))
    if dict in map(type, item.values()):
        for name, value in list(values.items()):
            if isinstance(value, dict):
                values.update(_flatten(value, f"{name}."))
    return values


@lru_cache(maxsize=256)
def _names(prefix: str, *keys: str) -> list[str]:
    return [prefix + column_name(key) for key in keys]


def _with_column(path: Path, wanted: Collection[str], rows: Rows) -> Rows:
    """Objects have no header, so a missing column shows as a first thousand rows without it."""
    head = list(islice(rows, 1000))
    found = dict.fromkeys(name for row in head if isinstance(row, Row) for name in row.values)
    if head and isinstance(head[0], BadRow) and not found:
        raise UncloakError(f"{path} has no readable row. Line {head[0].line}: {head[0].reason}.")
    if head and found.keys().isdisjoint(wanted):
        raise missing_column(path, wanted, found)
    yield from chain(head, rows)
