"""Recognises a forgotten post in text that has no columns, such as a rejected row.

A trace is the hash of one whole value: an id, an author, or the start of a text. Only letters and digits count, so it
is the same however a file quotes or escapes the value.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self

import polars as pl

from uncloak.warehouse.fingerprint import text_fingerprint
from uncloak.warehouse.storage.store import Warehouse
from uncloak.warehouse.tables.crawl import TOMBSTONES

OPENING = 40
"""A copy may be cut short, so a value is known by this many letters of its start."""
DISTINCTIVE_BYTES = 8
"""A shorter value, such as `ok` or `17`, is in unrelated rows by chance. Three Chinese characters are enough."""

# What a trace's key in `tombstones` begins with. A short id and a short text count only together.
_ENOUGH, _SHORT_ID, _SHORT_TEXT = "trace:", "trace-id:", "trace-text:"
_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|x([0-9a-f]{2})|U[0-9a-f]{8}|[bfnrt])")
_DELIMITER = re.compile(r"""["',;:|\t\n]""")
_NOT_LETTERS = re.compile("[\\W_\U00010000-\U0010ffff]+")  # JSON splits the last range into halves.


@dataclass(frozen=True)
class Traces:
    """The traces of some posts."""

    keys: frozenset[str]

    @classmethod
    def of(cls, ids: Iterable[str], texts: Iterable[str], authors: Collection[str] = ()) -> Self:
        """The traces that these values leave."""
        names = [name for name in authors if not name.isdigit()]
        numbers = [name for name in authors if name.isdigit()]
        keys = set()
        for values, if_short in (([*ids, *numbers], _SHORT_ID), (texts, _SHORT_TEXT), (names, _ENOUGH)):
            for value in values:
                if letters := _letters(_unescaped(value)):
                    keys.add((_ENOUGH if is_distinctive(value) else if_short) + text_fingerprint(letters[:OPENING]))
        return cls(frozenset(keys))

    @classmethod
    def stored(cls, warehouse: Warehouse) -> Self:
        """The traces of all forgotten posts."""
        keys = warehouse.scan(TOMBSTONES).select("key").filter(pl.col("key").str.starts_with("trace"))
        return cls(frozenset(keys.collect().to_series()))

    def store(self, warehouse: Warehouse) -> None:
        """Keep them in `tombstones`. Call it under the lock."""
        now, new = datetime.now(UTC), sorted(self.keys - self.stored(warehouse).keys)
        warehouse.append(TOMBSTONES, TOMBSTONES.from_rows({"key": key, "removed_at": now} for key in new))

    def are_in(self, row: str) -> bool:
        """Whether one of the posts is in this row of a file, whatever its format."""
        if not self.keys:
            return False
        hashes = set(map(text_fingerprint, _values(row)))
        enough, short_id, short_text = (
            any(kind + found in self.keys for found in hashes) for kind in (_ENOUGH, _SHORT_ID, _SHORT_TEXT)
        )
        return enough or (short_id and short_text)

    def match(self, post_id: str, text: str, any_id: bool) -> bool:
        """Whether one of the posts had this text and this id. With `any_id`, a distinctive text is enough."""
        traces = self.of([] if any_id and is_distinctive(text) else [post_id], [text]).keys
        return traces <= self.keys and (len(traces) > 1 or any(key.startswith(_ENOUGH) for key in traces))

    def are_in_column(self, name: str) -> pl.Expr:
        """`are_in` for each row of a column."""
        return pl.col(name).map_elements(self.are_in, pl.Boolean)


def without_forgotten(warehouse: Warehouse, rejects: pl.LazyFrame) -> pl.LazyFrame:
    """The rejects whose `raw` holds no forgotten post."""
    traces = Traces.stored(warehouse)
    return rejects.filter(~traces.are_in_column("raw")) if traces.keys else rejects


def is_distinctive(value: str) -> bool:
    """Whether an id or a text is too long to be anywhere by chance."""
    return len(_letters(value).encode()) >= DISTINCTIVE_BYTES


def _values(row: str) -> Iterator[str]:
    """All that could be a value of the row. A text may have delimiters of its own, so neighbours are also joined."""
    pieces = list(filter(None, map(_letters, _DELIMITER.split(_unescaped(row)))))
    for first in range(len(pieces)):
        value = ""
        for piece in pieces[first : first + OPENING]:
            value += piece
            yield value[:OPENING]
            if len(value) >= OPENING:
                break


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda escape: chr(int(escape[1] or escape[2] or "20", 16)), text)


def _letters(text: str) -> str:
    return _NOT_LETTERS.sub("", text.casefold())
