"""What every reader of a file yields, and how its names and cells are read."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from uncloak.warehouse.errors import UncloakError, printable_path
from uncloak.warehouse.files.encoding import MAX_LINE

MAX_NAME = 200
TOO_LONG = f"the row is longer than the limit of {MAX_LINE:,} characters"
UNDECODABLE = "broken Unicode: some bytes are not in the file's encoding"

_ROUNDED_ID = re.compile(r"\d([.,]\d+)?[eE]\+\d+")
_WHOLE_FLOAT = re.compile(r"-?\d+[.,]0")  # As pandas writes the ids of a column that has gaps.
_FORMULA_ERRORS = ("#NAME?", "#VALUE!", "#REF!")
_COMMON_NAME = re.compile(
    r"(\w+_)?(id|time|date|at|url|name)|\w{1,4}(id|时间)|user|author|label|lang|type|source|category|spans"
)
_LIKE_A_NAME = re.compile(r"(?!\d)(?:\w{1,8}|[a-z0-9]{0,16}(?:[_.]{1,2}[a-z0-9]{1,20}){0,4})")


class Row(NamedTuple):
    """A row of a file, and the line on which it starts."""

    line: int
    values: Mapping[str, Any]
    """By column name, as `column_name` spells it. Numbers in text files stay strings, so long ids stay exact."""


class BadRow(NamedTuple):
    """A row that cannot be read. Each cause has one `reason`, which holds nothing of the row."""

    line: int
    reason: str
    raw: str


Rows = Iterator[Row | BadRow]


def column_name(name: str) -> str:
    """A column's name in lower case, with underscores between its words."""
    return _column_name(name[:MAX_NAME])


@lru_cache(maxsize=4096)
def _column_name(name: str) -> str:
    return "_".join(unicodedata.normalize("NFC", name).lstrip("\ufeff").lower().replace("-", " ").split())


@lru_cache(maxsize=4096)
def compact_name(name: str) -> str:
    """A column's name without inner underscores, which makes `created_at` and `createdAt` alike."""
    return name[:1] + name[1:].replace("_", "")


def in_any_style(names: Iterable[str]) -> dict[str, None]:
    """The names in order, each followed by the spelling that it has if it was written in camel case."""
    return dict.fromkeys(spelling for name in names for spelling in (name, compact_name(name)))


def listed_names(names: Iterable[str]) -> str:
    """Column names for a message. One that does not look like a name may be a post, and is left out."""
    return ", ".join(name if _LIKE_A_NAME.fullmatch(name) else "…" for name in islice(filter(None, names), 20))


def missing_column(path: Path, wanted: Collection[str], found: Collection[str]) -> UncloakError:
    """The error for a file with none of the `wanted` columns. `found` is listed only if it looks like a header."""
    has_number = any(name[:1].isdigit() for name in found)
    is_header = len(found) > 1 and not has_number and any(map(_COMMON_NAME.fullmatch, found))
    have = f"Found: {listed_names(found)}." if is_header else "Its first row is not shown, as it may be a post."
    first, *others = wanted
    expected = f"{first}, or another name in docs/inputs.md" if len(others) > 2 else ", ".join(wanted)
    return UncloakError(f"{printable_path(path)} has no {first} column. {have} Expected: {expected}.")


def cell_text(values: Mapping[str, Any], column: str | None) -> str:
    """A cell as a string, empty where there is none. Raises ValueError for a list, an object or broken Unicode."""
    value = values.get(column) if column else None
    if value is None:
        return ""
    if isinstance(value, str):
        value.encode()  # Raises on half a surrogate pair, which JSON can spell and Parquet cannot.
        return value
    if isinstance(value, list | dict):
        raise ValueError(f"{column} is a {type(value).__name__}, not text")
    return value.decode() if isinstance(value, bytes) else str(value)


def exact_id(values: Mapping[str, Any], column: str | None) -> str:
    """A cell as an id. Raises ValueError if a spreadsheet or a float column has spoiled it."""
    value = values.get(column or "")
    if isinstance(value, str) and value.isalnum():
        return value
    post_id = cell_text(values, column).strip()
    if _ROUNDED_ID.fullmatch(post_id):
        raise ValueError("the id was rounded by a spreadsheet or a float column; export ids as text")
    if post_id in _FORMULA_ERRORS:
        raise ValueError("a spreadsheet took the id for a formula; export ids as text")
    if isinstance(value, float) and post_id == "nan":
        return ""
    return post_id[:-2] if _WHOLE_FLOAT.fullmatch(post_id) else post_id
