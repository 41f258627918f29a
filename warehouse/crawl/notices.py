"""Says how a file was read: which columns were taken, what text was left, and where texts share an id."""

import logging
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from uncloak.warehouse.crawl.nested import CONTAINERS, Found, Layout, NoPost
from uncloak.warehouse.errors import UncloakError, printable_path
from uncloak.warehouse.files.columns import TEXT
from uncloak.warehouse.files.profiles import DEFAULT, WRAPPER
from uncloak.warehouse.files.rows import listed_names

log = logging.getLogger(__name__)

ROWS_SEARCHED = 200
"""How many first rows of a kind are searched for unread text. After them, every `SEARCH_STEP`th is."""
SEARCH_STEP = 100
IDS_REMEMBERED = 100_000
MANY_EDITS = 10

_PROSE = re.compile(r"[\u4e00-\u9fff]{6}|(?:\b[^\W\d_]{1,20}[,.!?]? ){3}[^\W\d_]")
_TEXT_NAMES = frozenset((*TEXT, *DEFAULT.title))
_LISTS_OF_PEOPLE = ("users", "participants", "members")


class Notices:
    """What there is to say about one file. It is gathered row by row, and names columns but never their values."""

    def __init__(self, path: Path, id_column: str | None) -> None:
        self._name = printable_path(path)
        self._ids = _SharedIds(id_column)
        self._rows: dict[str, int] = {}
        self._skipped: Counter[str] = Counter()
        self._unread: dict[str, None] = {}
        self._lists_searched: Counter[str] = Counter()

    def saw_post(self, found: Found, post: dict[str, Any]) -> None:
        """Note a post and the columns that it came from."""
        taken = found.layout.taken
        rows = self._rows[taken] = self._rows.get(taken, 0) + 1
        if _is_sampled(rows):
            self._unread.update(dict.fromkeys(_unread_columns(found, post["text"])))
        self._ids.add(post, found.layout)

    def saw_unread(self, name: str, items: list[Any]) -> None:
        """Note a list in which no post was found."""
        if items and name not in self._unread and name not in _LISTS_OF_PEOPLE:
            self._lists_searched[name] += 1
            if _is_sampled(self._lists_searched[name]) and any(map(_is_prose, _leaves(items))):
                self._unread[name] = None

    def excuses(self, item: NoPost) -> bool:
        """Whether an object without a post is a by-product or an empty page, and so no reject."""
        profile, columns, values = item.layout.profile, item.layout.columns, item.values
        if profile.skip:
            self._skipped[profile.name] += 1
            return True
        if columns.times:
            return False
        prose = [name for name, value in values.items() if "." not in name and _is_prose(value)]
        if any(values[name] == [] for name in item.layout.replies):
            self._unread.update(dict.fromkeys(prose))
            return True
        has_items = any(isinstance(value, list) and value for value in values.values())
        has_room = not values or any(value is None or type(value) in CONTAINERS for value in values.values())
        return has_room and not (columns.id or columns.authors or has_items or prose)

    def say(self, described: set[str]) -> None:
        """Log the notices, but for the choices of columns that are `described` already. Raises if ids are no ids."""
        self._ids.check(self._name)
        for taken in self._rows:
            if taken not in described:
                log.info("%s: %s", self._name, taken)
                described.add(taken)
        for profile, rows in self._skipped.items():
            log.info("%s: passed over %d rows that are no posts (%s).", self._name, rows, profile)
        if self._unread:
            log.warning(
                "%s: the text in %s was not read. If it is posts, describe the file in a profile (docs/inputs.md).",
                *(self._name, listed_names(self._unread)),
            )


class _SharedIds:
    """Counts the texts that come under the id of another text. A few are edits; many mean that it is no id."""

    def __init__(self, id_column: str | None) -> None:
        self._id_column = id_column
        self._first: dict[int, tuple[int, int]] = {}  # Hashes: of the id, the text, and the author with the thread.
        self._others: dict[tuple[int, int], bool] = {}  # By id and text: whether the author or the thread differs.
        self._layout: Layout | None = None

    def add(self, post: dict[str, Any], layout: Layout) -> None:
        key = hash((post["source"], post["post_id"]))
        text, origin = hash(post["text"]), hash((post["author"], post["thread"]))
        first = self._first.get(key)
        if first is None:
            if len(self._first) < IDS_REMEMBERED:
                self._first[key] = text, origin
        elif first[0] != text and len(self._others) < IDS_REMEMBERED:
            self._others[key, text], self._layout = first[1] != origin, layout

    def check(self, file: str) -> None:
        if not self._layout:
            return
        columns, others = self._layout.columns, len(self._others)
        problem = f"{file}: {others:,} texts have the same {columns.id} as another text"
        remedy = "name the column with each post's own id, by --id-column or in a profile (docs/inputs.md)."
        is_guess = self._layout.profile.id == DEFAULT.id and columns.id != self._id_column
        are_no_edits = 2 * sum(self._others.values()) > others or columns.id in columns.threads
        is_many = 2 * others > len(self._first) and others >= (2 if are_no_edits else MANY_EDITS)
        if is_guess and is_many and (are_no_edits or columns.id != "id"):
            raise UncloakError(f"{problem}, so it does not identify a post. Nothing was stored: {remedy}")
        log.warning("%s, and were taken as its edits. If they are different posts, %s", problem, remedy)


def _is_sampled(number: int) -> bool:
    return number <= ROWS_SEARCHED or not number % SEARCH_STEP


def _unread_columns(found: Found, text: str) -> Iterator[str]:
    """The columns with words that the post's text lacks. Of a known tool's, only those named like a text count."""
    layout, columns = found.layout, found.layout.columns
    known = {found.text_column, columns.title, columns.bio, columns.source, *columns.authors, *columns.times}
    known.update(layout.replies, columns.texts if layout.profile.text != DEFAULT.text else ())
    for name, value in found.values.items():
        if not isinstance(value, str) or name in known or name.startswith((WRAPPER, *layout.originals)):
            continue
        if name in _TEXT_NAMES:
            has_words = any(map(str.isalpha, value[:1000]))
        else:
            has_words = layout.profile is DEFAULT and _is_prose(value)
        if has_words and value[:20] not in text:
            yield name


def _leaves(value: object) -> Iterator[object]:
    if isinstance(value, list | dict):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _leaves(inner)
    else:
        yield value


def _is_prose(value: object) -> bool:
    return isinstance(value, str) and bool(_PROSE.search(value, 0, 1000))
