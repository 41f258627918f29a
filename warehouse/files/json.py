"""Reads JSON in its three layouts."""

import json
import re
from collections.abc import Collection, Iterator
from functools import partial
from itertools import starmap
from pathlib import Path
from typing import TextIO

from uncloak.warehouse.errors import UncloakError, printable_path
from uncloak.warehouse.files.encoding import DAMAGED, MAX_LINE, lines_of, open_text, suffix
from uncloak.warehouse.files.objects import object_row
from uncloak.warehouse.files.rows import TOO_LONG, UNDECODABLE, BadRow, Rows

MAX_VALUE = 64_000_000
_JSON = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None)
_BLANK = "\ufeff \t\r\n"
_BETWEEN_VALUES = re.compile(r"[\s,\ufeff]*")


def read_json(path: Path, wanted: Collection[str]) -> Rows:
    """An object per line, an array of objects, or objects that span lines, such as the pages of an API."""
    first_bad, has_rows = None, False
    for row in _rows(path):
        if isinstance(row, BadRow):
            first_bad = first_bad or row
        else:
            has_rows = True
        yield row
    if first_bad and not has_rows:
        raise UncloakError(f"{printable_path(path)} has no readable row. Line {first_bad.line}: {first_bad.reason}.")


def _rows(path: Path) -> Rows:
    with open_text(path) as file:
        lines = iter(partial(file.readline, MAX_LINE), "")
        first = next(filter(None, (line.lstrip(_BLANK) for line in lines)), "")
        file.seek(0)
        spread = first.rstrip().endswith(("{", "[", ",")) or not first.endswith(("\r", "\n"))
        if first.startswith("[") or (spread and suffix(path) == ".json"):
            yield from starmap(object_row, enumerate(_values(path, file), 1))
        else:
            yield from _json_lines(file)


def _json_lines(file: TextIO) -> Rows:
    for number, line in enumerate(lines_of(file), 1):
        if len(line) > MAX_LINE:
            yield BadRow(number, TOO_LONG, line)
        elif DAMAGED in line:
            yield BadRow(number, UNDECODABLE, line)
        elif not line.isspace():
            try:
                value, end = _JSON.raw_decode(text := line.strip(_BLANK))  # `decode` takes a third longer.
                yield object_row(number, value) if end == len(text) else BadRow(number, "not JSON", line)
            except (json.JSONDecodeError, RecursionError):
                yield BadRow(number, "not JSON", line)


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
                    f"{printable_path(path)} is cut off, is not JSON ({error.msg}), "
                    f"or has an object of more than {MAX_VALUE:,} characters."
                ) from error
            else:
                return
        else:
            yield value
