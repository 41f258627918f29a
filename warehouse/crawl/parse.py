"""Turns the rows of an input file into posts, or into the reason why they are none."""

import logging
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import tzinfo
from pathlib import Path
from typing import Any

import pyarrow as pa

from uncloak.warehouse.crawl.nested import CONTAINERS, NO_TEXT, Found, NoPost, PostFinder, text_of
from uncloak.warehouse.crawl.notices import Notices
from uncloak.warehouse.errors import printable_path
from uncloak.warehouse.files.dates import unix_microseconds
from uncloak.warehouse.files.profiles import BUILT_IN, WRAPPER, Profiles
from uncloak.warehouse.files.read import ROWS_WITHOUT_COLUMN, file_errors, outer_rows
from uncloak.warehouse.files.rows import BadRow, cell_text, column_name, exact_id, in_any_style, missing_column
from uncloak.warehouse.fingerprint import text_fingerprint
from uncloak.warehouse.language_codes import chosen_language, language_code
from uncloak.warehouse.records import MAX_TEXT
from uncloak.warehouse.tables.columns import TIME
from uncloak.warehouse.tables.crawl import POSTS

log = logging.getLogger(__name__)

MAX_REFERENCE = 2000

Route = Callable[[str, str | None], str]
"""Gives a post's language from its text and its row's tag."""

_ADDED_AT_COMMIT = ("revision", "created_at", "file", "ingested_at", "run_id")
_FORMER = ("former_source", "former_id", "former_text", "former_bio")
PARSED = pa.schema(
    [field for field in POSTS.schema if field.name not in _ADDED_AT_COMMIT]
    + [("day_first", TIME), ("month_first", TIME)]
    + [(name, pa.string()) for name in (*_FORMER, "former_lang")]
)
"""The columns of a parsed post. In Python, its two times are Unix microseconds."""

_POSTING_APP = re.compile(r"(?i)<a |iphone|ipad|for android|twitter web|客户端|weibo\.com")
_NO_REFERENCE = ("", "0", "-1", "nan", "None", "null")


@dataclass(frozen=True)
class ReadOptions:
    """What the user said about the files. A row's own `lang` and `source` come first."""

    lang: str | None = None
    source: str | None = None
    text_column: str | None = None
    id_column: str | None = None

    def __post_init__(self) -> None:
        chosen_language(self.lang)


def parse_posts(
    path: Path,
    options: ReadOptions,
    zone: tzinfo,
    route: Route,
    profiles: Profiles = BUILT_IN,
    with_former: bool = True,
) -> Iterator[dict[str, Any] | BadRow]:
    """Yield a `PARSED` row or a reject for each post of the file, nested ones included, and log how it was read."""
    with file_errors(path):
        entries = profiles.for_file(path)
    if skipping := next((entry for entry in entries if entry.skips_file), None):
        log.info("%s: passed over as a by-product (%s).", printable_path(path), skipping.name)
        return
    text_column, id_column = (name and column_name(name) for name in (options.text_column, options.id_column))
    wanted = in_any_style([text_column] if text_column else []) | profiles.header_names
    notices, has_posts = Notices(path, id_column), False
    finder = PostFinder(
        entries, profiles.wrapper_names, options.source, text_column, id_column, notices.saw_unread, with_former
    )
    without_text: list[list[str]] = []  # The first names of each row before the first post.

    for row in outer_rows(path, wanted):
        if isinstance(row, BadRow):
            yield row
            continue
        try:
            items = finder.in_row(row.values)
        except RecursionError:
            yield BadRow(row.line, "nested too deeply", "")
            continue
        for item in items:
            if isinstance(item, Found):
                has_posts = True
                try:
                    item.post = _post(item, options, zone, route)
                except ValueError as error:
                    reason = "broken Unicode" if isinstance(error, UnicodeError) else str(error)
                    yield BadRow(row.line, reason, _raw(item))
                else:
                    notices.saw_post(item, item.post)
                    yield item.post
            elif item.reason != NO_TEXT or not notices.excuses(item):
                if not has_posts:
                    without_text.append(list(item.values)[:20])
                yield BadRow(row.line, item.reason, _raw(item))
        if not has_posts and len(without_text) >= ROWS_WITHOUT_COLUMN:
            break
    if without_text and not has_posts:
        raise missing_column(path, wanted, without_text[0])
    notices.say(profiles.described)


def _raw(item: Found | NoPost) -> str:
    return repr({name: value for name, value in item.values.items() if not name.startswith(WRAPPER)})


def _post(found: Found, options: ReadOptions, zone: tzinfo, route: Route) -> dict[str, Any]:
    """The `PARSED` row of a post, less its null former fields. Raises ValueError with the reason for a reject."""
    values, profile, columns = found.values, found.layout.profile, found.layout.columns
    text = text_of(values, found.text_column)
    bio = cell_text(values, columns.bio) if columns.bio else ""
    author = _reference(values, columns.authors) if columns.authors else None
    if columns.title:
        text = _under_title(text, _first_filled(values, (columns.title,), MAX_TEXT + 1))
    if profile.escapes:
        text, author = _unescaped(text, profile.escapes), author and _unescaped(author, profile.escapes)
    if len(text) > MAX_TEXT or len(bio) > MAX_TEXT:
        raise ValueError(f"the text is longer than the limit of {MAX_TEXT:,} characters")

    tag = language_code(cell_text(values, columns.lang)) if columns.lang else None
    given = chosen_language(options.lang)
    lang = route(text, tag) if tag or not given else given
    if given and lang != tag:  # --lang yields only to a tag that the router accepts.
        lang = given
    input_hash = text_fingerprint(f"{lang}\0{text}")

    time = _first_filled(values, columns.times)
    day_first, month_first = unix_microseconds(time, _zone(found) or zone) if time else (None, None)
    thread, parent = _thread_and_parent(found)
    source, post_id = _source(found, options), exact_id(values, columns.id)
    if not post_id:  # Two people may write the same words, and one may write them twice.
        context = (author, thread, parent, None if day_first is None and month_first is None else time)
        post_id = text_fingerprint("\0".join([text, *filter(None, context)]))
    post = {
        "source": source,
        "post_id": post_id,
        "text": text,
        "lang": lang,
        "lang_detected": lang != tag and not given,
        "bio": bio or None,
        "author": author,
        "thread": thread,
        "parent": parent,
        "url": _url(found, post_id, thread) if columns.urls or profile.address else None,
        "created_at_raw": time,
        "input_hash": input_hash,
        "content_hash": text_fingerprint(input_hash + bio),
        "day_first": day_first,
        "month_first": month_first,
    }
    if tag and tag != lang:
        post["former_lang"] = tag
    former = found.layout.former
    if former and not (found.host and found.host.layout.former):  # Release 0.3.1 did not look inside a post.
        stored = former.read(values)
        if stored and stored != (source, post_id, text, bio):
            post.update(zip(_FORMER, stored, strict=True))
    return post


def _under_title(text: str, title: str | None) -> str:
    if not title or text.lstrip().startswith(title):
        return text
    return title if text.strip() in ("", "-") else f"{title}\n{text}"  # Bilibili writes "-" for no description.


def _url(found: Found, post_id: str, thread: str | None) -> str | None:
    columns, address = found.layout.columns, found.layout.profile.address
    url = _first_filled(found.values, columns.urls)
    if url or not address or not columns.id or ("{thread}" in address and not thread):
        return url
    return address.replace("{id}", post_id).replace("{thread}", thread or "")


def _unescaped(text: str, escapes: str) -> str:
    if escapes == "newlines":
        return text.replace("\\n", "\n")
    with suppress(UnicodeError):
        return text.encode("latin-1").decode()  # Each character stands for one byte of UTF-8.
    return text


def _source(found: Found, options: ReadOptions) -> str:
    """The row's own source, else --source, else that of its profile or of the post that it is nested in."""
    values, columns = found.values, found.layout.columns
    own = cell_text(values, columns.source).strip() if columns.source else ""
    if own and not _POSTING_APP.search(own):
        return own
    if found.host and not columns.id_scope:
        return _source(found.host, options)
    source = options.source or found.layout.profile.source or "default"
    return f"{source}/{scope}" if columns.id_scope and (scope := exact_id(values, columns.id_scope)) else source


def _zone(found: Found) -> tzinfo | None:
    return found.layout.profile.zone or (_zone(found.host) if found.host else None)


def _thread_and_parent(found: Found) -> tuple[str | None, str | None]:
    """The ids that the row gives, or else those that follow from how it is nested."""
    columns, prefix = found.layout.columns, found.layout.profile.reference_prefix
    thread = _reference(found.values, columns.threads) if columns.threads else None
    parent = _reference(found.values, columns.parents) if columns.parents else None
    if prefix:
        thread, parent = (reference and prefix.sub("", reference, 1) for reference in (thread, parent))
    if found.host and found.host.post and not found.is_original:
        host = found.host.post
        thread, parent = thread or host["thread"] or host["post_id"], parent or host["post_id"]
    if found.original and found.original.post:
        parent = parent or found.original.post["post_id"]
    return thread, parent


def _first_filled(values: Mapping[str, Any], columns: tuple[str, ...], limit: int = MAX_REFERENCE) -> str | None:
    for column in columns:
        value = values[column]
        is_plain = type(value) not in CONTAINERS and value == value  # NaN is pandas' empty cell.
        if is_plain and (text := cell_text(values, column).strip()):
            return text[:limit]
    return None


def _reference(values: Mapping[str, Any], columns: tuple[str, ...]) -> str | None:
    """The first of the columns that names an author or another post. A spoiled id names nobody."""
    for column in columns:
        try:
            reference = exact_id(values, column)
        except ValueError:
            continue
        if reference not in _NO_REFERENCE:
            return reference[:MAX_REFERENCE]
    return None
