"""Reads JSON in its three layouts."""

import json
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import TextIO

from uncloak.warehouse.errors import UncloakError, first_line
from uncloak.warehouse.files.encoding import DAMAGED, MAX_LINE, lines_of, open_text
from uncloak.warehouse.files.objects import numbered, object_rows, with_column
from uncloak.warehouse.files.rows import TOO_LONG, UNDECODABLE, BadRow, Rows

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
            rows = numbered(_values(path, file), wanted)
        else:
            rows = _json_lines(file, wanted)
        yield from with_column(path, wanted, rows)


def _json_lines(file: TextIO, wanted: Collection[str]) -> Rows:
    for number, line in enumerate(lines_of(file), 1):
        if len(line) > MAX_LINE:
            yield BadRow(number, TOO_LONG, line)
        elif DAMAGED.search(line):
            yield BadRow(number, UNDECODABLE, line)
        elif not line.isspace():
            try:
                yield from object_rows(number, _JSON.decode(line.lstrip("\ufeff")), wanted)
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
