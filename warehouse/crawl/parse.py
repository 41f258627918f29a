"""Turns the rows of an input file into posts, or into the reason why they are none."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import tzinfo
from functools import lru_cache
from pathlib import Path
from typing import Any

import pyarrow as pa

from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.files.columns import TEXT, find_columns
from uncloak.warehouse.files.dates import readings
from uncloak.warehouse.files.read import BadRow, column_name, read_rows
from uncloak.warehouse.fingerprint import text_fingerprint
from uncloak.warehouse.tables.columns import TIME
from uncloak.warehouse.tables.crawl import POSTS

MAX_TEXT = 100_000

_ADDED_AT_COMMIT = ("revision", "created_at", "file", "ingested_at", "run_id")
PARSED = pa.schema(
    [field for field in POSTS.schema if field.name not in _ADDED_AT_COMMIT]
    + [("day_first", TIME), ("month_first", TIME)]
)

_SPELLINGS = {
    "vi": ("vie", "vn", "vietnamese", "tiếng việt"),
    "zh": ("zho", "chi", "cmn", "cn", "chinese", "中文"),
    "en": ("eng", "english"),
}
_CODES = {spelling: code for code, spellings in _SPELLINGS.items() for spelling in spellings}
_ROUNDED_ID = re.compile(r"\d([.,]\d+)?[eE]\+\d+")
_FORMULA_ERRORS = ("#NAME?", "#VALUE!", "#REF!")


@dataclass(frozen=True)
class ReadOptions:
    """What the user said about the files. A row's own `lang` and `source` come first."""

    lang: str | None = None
    source: str | None = None
    text_column: str | None = None
    id_column: str | None = None

    def __post_init__(self) -> None:
        if self.lang and not language_code(self.lang):
            raise UncloakError(f"--lang takes a language code such as vi or zh, not {self.lang!r}.")


@lru_cache(maxsize=1024)
def language_code(spelling: str) -> str | None:
    """`vi` for VI, vi-VN or Vietnamese. None for anything that names no language."""
    name = re.split("[-_]", spelling.strip().lower())[0]
    code = _CODES.get(name, name)
    return code if re.fullmatch("[a-z]{2,3}", code) and code not in ("und", "nan", "unk", "zxx", "na") else None


def parse_posts(
    path: Path, options: ReadOptions, zone: tzinfo, detect: Callable[[str], str]
) -> Iterator[dict[str, Any] | BadRow]:
    """Yield a `PARSED` row or a reject for each row of the file."""
    text_column, id_column = (name and column_name(name) for name in (options.text_column, options.id_column))

    def post(values: Mapping[str, Any]) -> dict[str, Any]:
        columns = find_columns(tuple(values), text_column, id_column)
        if columns.text is None:
            raise ValueError("no text field")
        text, bio = _string(values, columns.text), _string(values, columns.bio)
        if len(text) > MAX_TEXT:
            raise ValueError(f"the text is longer than the limit of {MAX_TEXT:,} characters")
        declared = language_code(_string(values, columns.lang)) or language_code(options.lang or "")
        lang = declared or detect(text)
        input_hash = text_fingerprint(f"{lang}\0{text}")
        time = _string(values, columns.time).strip()
        day_first, month_first = readings(time, zone) if time else (None, None)
        return {
            "source": _string(values, "source").strip() or options.source or columns.platform or "default",
            "post_id": exact_id(values, columns.id) or text_fingerprint(text),
            "text": text,
            "lang": lang,
            "lang_detected": declared is None,
            "bio": bio or None,
            "created_at_raw": time or None,
            "input_hash": input_hash,
            "content_hash": text_fingerprint(input_hash + bio),
            "day_first": day_first,
            "month_first": month_first,
        }

    for row in read_rows(path, (text_column,) if text_column else TEXT):
        try:
            yield row if isinstance(row, BadRow) else post(row.values)
        except UncloakError as error:
            raise UncloakError(f"{path}: {error}") from error
        except UnicodeError:
            yield BadRow(row.line, "broken Unicode", repr(row[1]))
        except ValueError as error:
            yield BadRow(row.line, str(error), repr(row[1]))


def _string(values: Mapping[str, Any], column: str | None) -> str:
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
    post_id = _string(values, column).strip()
    if _ROUNDED_ID.fullmatch(post_id):
        raise ValueError(f"the id {post_id} was rounded by a spreadsheet or a float column; export ids as text")
    if post_id in _FORMULA_ERRORS:
        raise ValueError(f"a spreadsheet took the id for a formula and left {post_id}; export ids as text")
    if isinstance(values.get(column or ""), float):
        return "" if post_id == "nan" else post_id.removesuffix(".0")
    return post_id
