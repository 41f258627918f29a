"""What every reader of a file yields."""

from collections.abc import Collection, Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.files.encoding import MAX_LINE

TOO_LONG = f"the row is longer than the limit of {MAX_LINE:,} characters"
UNDECODABLE = "broken Unicode: some bytes are not in the file's encoding"


class Row(NamedTuple):
    line: int
    values: Mapping[str, Any]
    """By column name, as `column_name` spells it. Numbers in text files stay strings, so long ids stay exact."""


class BadRow(NamedTuple):
    line: int
    reason: str
    raw: str


Rows = Iterator[Row | BadRow]


@lru_cache(maxsize=4096)
def column_name(name: str) -> str:
    return "_".join(name.lstrip("\ufeff").lower().replace("-", " ").split())


def missing_column(path: Path, wanted: Collection[str], found: Collection[str]) -> UncloakError:
    have = "".join(filter(str.isprintable, ", ".join(found)[:200])) or "nothing"
    return UncloakError(f"{path} has no {next(iter(wanted))} column. Found: {have}. Expected: {', '.join(wanted)}.")
