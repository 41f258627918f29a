"""Turns objects that name their own fields, as those of JSON and Parquet do, into rows."""

from collections.abc import Collection, Iterable
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any

from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.files.rows import BadRow, Row, Rows, column_name, missing_column


def numbered(items: Iterable[object], wanted: Collection[str]) -> Rows:
    for number, item in enumerate(items, 1):
        yield from object_rows(number, item, wanted)


def object_rows(line: int, item: object, wanted: Collection[str]) -> list[Row | BadRow]:
    """The item itself, or the rows that it wraps, as an API's {"data": {"comments": [...]}} does."""
    if not isinstance(item, dict):
        return [BadRow(line, "not an object", repr(item))]
    values = _flatten(item)
    if values.keys().isdisjoint(wanted):
        lists = [value for value in values.values() if isinstance(value, list) and _has_rows(value, wanted)]
        if lists:
            return [row for inner in chain(*lists) for row in object_rows(line, inner, wanted)]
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


def with_column(path: Path, wanted: Collection[str], rows: Rows) -> Rows:
    """Objects have no header, so a missing column shows as a first thousand rows without it."""
    head = list(islice(rows, 1000))
    found = dict.fromkeys(name for row in head if isinstance(row, Row) for name in row.values)
    if head and isinstance(head[0], BadRow) and not found:
        raise UncloakError(f"{path} has no readable row. Line {head[0].line}: {head[0].reason}.")
    if head and found.keys().isdisjoint(wanted):
        raise missing_column(path, wanted, found)
    yield from chain(head, rows)
