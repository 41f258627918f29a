"""Reads tables that people fill in, such as labels, reviews and word lists, where one bad row stops the read."""

import unicodedata
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from uncloak.warehouse.errors import UncloakError, printable_path
from uncloak.warehouse.files.read import BadRow, Row, read_rows

T = TypeVar("T")

_YES = ("yes", "y", "true", "1", "1.0", "1,0", "是", "có")
_NO = ("no", "n", "false", "0", "0.0", "0,0", "否", "không")
_ANSWERS = dict.fromkeys(_YES, True) | dict.fromkeys(_NO, False)


def read_each(
    path: Path, wanted: Collection[str], read: Callable[[Mapping[str, Any]], T], outcome: str = ""
) -> list[T]:
    """What `read` makes of each row's values. A malformed row, or a ValueError from `read`, stops with its line."""
    found = []
    for row in whole_rows(path, wanted, outcome):
        with at_line(path, row.line, outcome):
            found.append(read(row.values))
    return found


def whole_rows(path: Path, wanted: Collection[str], outcome: str = "") -> Iterator[Row]:
    """The file's rows. A malformed one stops the read with its line."""
    for row in read_rows(path, wanted):
        if isinstance(row, BadRow):
            raise _stopped(path, row.line, row.reason, outcome)
        yield row


@contextmanager
def at_line(path: Path, line: int, outcome: str = "") -> Iterator[None]:
    """Turn a ValueError or TypeError into a message that names the line. `outcome` is its last sentence."""
    try:
        yield
    except (ValueError, TypeError) as error:
        raise _stopped(path, line, str(error), outcome) from error


def yes_or_no(value: object) -> bool | None:
    """The answer that a cell spells, in English, Chinese, Vietnamese or as a number. None for anything else."""
    return _ANSWERS.get(unicodedata.normalize("NFC", str(value)).strip().lower())


def _stopped(path: Path, line: int, reason: str, outcome: str) -> UncloakError:
    return UncloakError(f"{printable_path(path)}, line {line}: {reason}. {outcome}".rstrip())
