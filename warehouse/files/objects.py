"""Turns objects that name their own fields, as those of JSON and Parquet do, into rows."""

from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from typing import Any

from uncloak.warehouse.files.rows import MAX_NAME, BadRow, Row, Rows, column_name


def object_row(line: int, item: object) -> Row | BadRow:
    """The row that one item of a file is."""
    return Row(line, flatten(item)) if isinstance(item, dict) else BadRow(line, "not an object", repr(item))


def flatten(item: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """An object's values by column name. Those of an inner object are also there, under names such as `user.id`."""
    is_small = sum(map(len, item)) < 4096  # Only these recur, and only these are cheap to remember.
    values = dict(zip((_remembered_names if is_small else _names)(prefix, *item), item.values(), strict=True))
    if dict in map(type, item.values()):
        for name, value in list(values.items()):
            if isinstance(value, dict) and len(name) < MAX_NAME:  # A long name would be repeated for each child.
                values.update(flatten(value, f"{name}."))
    return values


def _names(prefix: str, *keys: str) -> list[str]:
    return [prefix + column_name(key) for key in keys]


_remembered_names = lru_cache(maxsize=256)(_names)


def unwrapped(rows: Iterable[Row | BadRow], wanted: Collection[str]) -> Rows:
    """The rows, and in place of a page such as {"data": {"items": [...]}} the rows that it wraps."""
    for row in rows:
        if isinstance(row, Row) and row.values.keys().isdisjoint(wanted):
            lists = [value for value in row.values.values() if isinstance(value, list) and _has_rows(value, wanted)]
            if lists:
                yield from unwrapped((object_row(row.line, item) for items in lists for item in items), wanted)
                continue
        yield row


def _has_rows(items: list[object], wanted: Collection[str]) -> bool:
    return any(column_name(key) in wanted for item in items if isinstance(item, dict) for key in item)
