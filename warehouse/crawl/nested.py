"""Finds the posts in a row of an export: the row itself, what it wraps, its replies, and what it reposts."""

import ast
import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from enum import Enum, auto
from functools import lru_cache
from typing import Any

from uncloak.warehouse.crawl.former import FormerColumns, former_columns
from uncloak.warehouse.files.columns import Columns, Names, profile_columns
from uncloak.warehouse.files.objects import flatten
from uncloak.warehouse.files.profiles import DEFAULT, WRAPPER, Profile
from uncloak.warehouse.files.rows import cell_text, compact_name

NO_TEXT = "no text field"
MAX_REMEMBERED = 2000
"""The most columns that a row may have for its layout to be kept in memory."""
CONTAINERS = frozenset((list, dict))
_ID = re.compile(r"[\w.-]*\d[\w.-]*", re.ASCII)
_ALSO_IN_STATUS = ("message", "msg", "desc")  # An API's own status goes by these names too.

_NEVER_POSTS = frozenset(("error", "errors", *DEFAULT.author))

Values = Mapping[str, Any]


class Place(Enum):
    """Where an object stands. The less likely a post is there, the more the object must have to be one."""

    FILE = auto()
    LIST_OF_POSTS = auto()
    ELSEWHERE = auto()


@dataclass(frozen=True, slots=True, eq=False)
class Layout:
    """How to read the rows that have one set of column names."""

    profile: Profile
    columns: Columns
    replies: tuple[str, ...]
    """The columns whose names say that they hold replies."""
    originals: tuple[str, ...]
    """The prefixes of the columns that hold a reposted or quoted post."""
    is_simple: bool
    """Whether a row without lists or objects is exactly one post."""
    former: FormerColumns | None
    taken: str
    """Which columns are taken, as a sentence for the log."""


@dataclass(slots=True)
class Found:
    """An object that is a post."""

    values: Values
    layout: Layout
    text_column: str | None
    host: "Found | None" = None
    """The post that this one is nested in."""
    is_original: bool = False
    """Whether the host reposts or quotes this post. Otherwise this one replies to the host."""
    original: "Found | None" = None
    post: dict[str, Any] | None = None
    """Its parsed row, set by the consumer, so that later posts can point at it."""


@dataclass(frozen=True, slots=True)
class NoPost:
    """An object that stands where posts do and is none."""

    values: Values
    layout: Layout
    reason: str = NO_TEXT


@dataclass
class PostFinder:
    """Applies one file's profiles to its rows."""

    profiles: list[Profile]
    wrapper_names: frozenset[str]
    source: str | None
    text_column: str | None
    id_column: str | None
    on_unread: Callable[[str, list[Any]], None]
    """Is told of each list in which no post was found, with its name."""
    with_former: bool
    """Whether layouts say how release 0.3.1 read a row."""

    def __post_init__(self) -> None:
        self._remembered_layout = lru_cache(maxsize=256)(self._choose_layout)
        self._last_names: tuple[str, ...] | None = None

    def in_row(self, values: Values) -> list[Found | NoPost]:
        """The row's posts, each after the post that it points at, or one `NoPost` if it has none."""
        if (names := tuple(values)) != self._last_names:  # Most rows are like the one before.
            self._last_names, self._last_layout = names, self._layout(values)
        layout = self._last_layout
        if layout.is_simple and CONTAINERS.isdisjoint(map(type, values.values())):
            return [Found(values, layout, layout.columns.texts[0])]
        return self._in_object(values, None, Place.FILE) or [NoPost(values, layout)]

    def _in_object(self, values: Values, host: Found | None, place: Place) -> list[Found | NoPost]:
        layout, is_flat = self._layout(values), CONTAINERS.isdisjoint(map(type, values.values()))
        text_column = _text_column(values, layout.columns)
        if not _is_post(layout, text_column, place, is_flat):
            return [] if is_flat else list(self._in_wrapper(values, layout, host, place))
        post = Found(values, layout, text_column, host)
        return [*self._originals(post), post, *self._replies(post)]

    def _in_wrapper(self, values: Values, layout: Layout, host: Found | None, place: Place) -> Iterator[Found | NoPost]:
        """The posts in an object that is none itself, such as an API's page or a chat."""
        context = self._context(values)
        for name, value in values.items():
            is_inner = "." in name and name.rpartition(".")[0] in values  # It is reached through its own object.
            if is_inner or name in _NEVER_POSTS:
                continue
            if isinstance(value, list):
                is_expected = host is None or place is Place.LIST_OF_POSTS or name in layout.replies
                found = self._in_list(value, context, host, Place.LIST_OF_POSTS if is_expected else Place.ELSEWHERE)
                if not found:
                    self.on_unread(name, value)
                yield from found
            elif isinstance(value, dict):
                inner = flatten(value) | context
                columns = self._layout(inner).columns
                if columns.texts and not columns.id and layout.columns.id:  # As in {"id": 1, "post": {"text": ""}}.
                    inner = {key: cell for key, cell in values.items() if type(cell) not in CONTAINERS} | inner
                yield from self._in_object(inner, host, Place.ELSEWHERE)

    def _in_list(
        self, items: list[Any], context: dict[str, Any], host: Found | None, place: Place
    ) -> list[Found | NoPost]:
        """The posts in a list. In a list of posts, an object that holds none is a `NoPost`."""
        found: list[Found | NoPost] = []
        for item in items:
            if isinstance(item, list):
                found += self._in_list(item, context, host, place)
            elif isinstance(item, dict):
                values = flatten(item) | context
                if inner := self._in_object(values, host, place):
                    found += inner
                elif place is Place.LIST_OF_POSTS:
                    found.append(NoPost(values, self._layout(values)))
        return found if Found in map(type, found) else []

    def _originals(self, post: Found) -> Iterator[Found]:
        for prefix in post.layout.originals:
            items = post.values.get(prefix.rstrip("."))
            prefixed = {name.removeprefix(prefix): v for name, v in post.values.items() if name.startswith(prefix)}
            objects = (
                [flatten(item) for item in items if isinstance(item, dict)] if isinstance(items, list) else [prefixed]
            )
            for values in objects:
                layout = self._layout(values)
                column = _text_column(values, layout.columns)
                if column and values[column]:
                    original = Found(values, layout, column, post, is_original=True)
                    yield from self._originals(original)
                    yield original
                    post.original = post.original or original

    def _replies(self, post: Found) -> Iterator[Found | NoPost]:
        layout = post.layout
        for name, value in post.values.items():
            is_named = name in layout.replies
            if is_named and isinstance(value, str) and value.startswith("[{"):
                try:
                    value = _list_in_cell(value)
                except (ValueError, TypeError, SyntaxError, MemoryError, OverflowError):
                    yield NoPost({name: value}, layout, "the cell of replies is neither JSON nor a Python list")
            if not value or not isinstance(value, list):
                continue
            if name == post.text_column or f"{name}.".startswith(layout.originals):
                continue
            found = []
            if is_named:  # A string in such a list is a reply, or the id of one.
                items = [
                    {"text": item} if isinstance(item, str) and not _ID.fullmatch(item) else item for item in value
                ]
                found = self._in_list(items, self._context(post.values), post, Place.LIST_OF_POSTS)
            elif dict in map(type, value):
                found = self._in_list(value, {}, post, Place.ELSEWHERE)
            if not found and (is_named or layout.profile is DEFAULT):
                self.on_unread(name, value)
            yield from found

    def _context(self, values: Values) -> dict[str, Any]:
        """The fields that profiles ask of an enclosing object: its own, or else those that it got from above."""
        above = {name: value for name, value in values.items() if name.startswith(WRAPPER)}
        own = {name: value for name, value in values.items() if compact_name(name) in self.wrapper_names}
        return above | {WRAPPER + name: None if type(value) in CONTAINERS else value for name, value in own.items()}

    def _layout(self, values: Values) -> Layout:
        names = tuple(values)
        return self._remembered_layout(names) if len(names) < MAX_REMEMBERED else self._choose_layout(names)

    def _choose_layout(self, row_names: tuple[str, ...]) -> Layout:
        """The first profile that recognises the names, and finds a text among them or calls the row a by-product."""
        names = Names(row_names)
        for profile in self.profiles:
            marks = names.among(profile.columns)
            if len(marks) < len(profile.columns):
                continue
            columns = profile_columns(profile, names, self.text_column, self.id_column)
            texts = {*columns.texts, *filter(None, [columns.title])}
            if texts <= set(marks) if profile.skip else texts:
                break
        lists = set(map(compact_name, profile.replies))
        replies = tuple(
            name for name in row_names if compact_name(name.rpartition(".")[2]) in lists or name in profile.replies
        )
        originals = _prefixes(profile.original, row_names)
        return Layout(
            profile,
            columns,
            replies,
            originals,
            is_simple=len(columns.texts) == 1 and not (profile.skip or replies or originals),
            former=former_columns(set(row_names), self.source, self.text_column, self.id_column)
            if self.with_former
            else None,
            taken=_describe(profile.name, columns),
        )


def _describe(profile: str, columns: Columns) -> str:
    fields = {
        "text": [*filter(None, [columns.title]), *columns.texts[:1]],
        "id": [columns.id] if columns.id else [],
        "time": columns.times[:1],
        "author": columns.authors[:1],
        "thread": columns.threads[:1],
        "parent": columns.parents[:1],
        "url": columns.urls[:1],
        "source": [columns.source] if columns.source else [],
    }
    taken = [f"{field} from {' and '.join(names)}" for field, names in fields.items() if names]
    absent = [f"no {field}" for field in ("id", "time") if not fields[field]]
    return f"took {', '.join(taken + absent)} ({profile} profile)."


def _prefixes(prefixes: tuple[str, ...], names: tuple[str, ...]) -> tuple[str, ...]:
    """The prefixes that some name begins with. One that ends in a dot names an object, in any case style."""
    objects = [compact_name(prefix) for prefix in prefixes if prefix.endswith(".")]
    spellings = dict.fromkeys([*prefixes, *objects])
    return tuple(prefix for prefix in spellings if any(f"{name}.".startswith(prefix) for name in names))


def _text_column(values: Values, columns: Columns) -> str | None:
    """The first text column that holds text, or else one that is null."""
    null = None
    for name in columns.texts:
        value = values[name]
        if value is None:
            null = null or name
        elif type(value) not in CONTAINERS or _is_rich_text(value):
            return name
    return null


def _is_rich_text(value: object) -> bool:
    """Whether it is a list of strings and formatted parts, as Telegram writes a message that has a link."""

    def is_part(item: object) -> bool:
        return isinstance(item, str) or (
            isinstance(item, dict) and {"type", "text"} <= item.keys() and "id" not in item
        )

    return isinstance(value, list) and bool(value) and all(map(is_part, value))


def text_of(values: Values, column: str | None) -> str:
    """The text in a column, with the parts of rich text joined. Broken Unicode shows only when it is hashed."""
    value = values[column] if column else None
    if isinstance(value, str):
        return value
    if not isinstance(value, list):
        return cell_text(values, column)
    if all(isinstance(part, str) for part in value):
        return "\n".join(value)
    return "".join(part if isinstance(part, str) else cell_text(part, "text") for part in value)


def _is_post(layout: Layout, text_column: str | None, place: Place, is_flat: bool) -> bool:
    profile, columns = layout.profile, layout.columns
    if profile.skip:
        return False
    if place is Place.ELSEWHERE:  # Users, topics and pictures have an id and a `desc` too.
        return bool(text_column and (columns.id or columns.times) and (text_column != "desc" or profile.columns))
    if not text_column:  # A title alone may be that of a page or a chat.
        return bool(columns.title and (columns.id or columns.threads or (is_flat and place is Place.FILE)))
    if text_column in _ALSO_IN_STATUS and profile.text == DEFAULT.text:
        return bool(is_flat or columns.id or columns.threads or columns.authors)
    return True


def _list_in_cell(cell: str) -> Any:
    """A list that a CSV cell spells in JSON, or as Python prints it, times included."""
    try:
        return json.loads(cell, parse_int=str, parse_float=str)
    except json.JSONDecodeError:
        return ast.literal_eval(_TimesAsText().visit(ast.parse(cell, mode="eval")))


class _TimesAsText(ast.NodeTransformer):
    def visit_Call(self, node: ast.Call) -> ast.AST:
        if ast.unparse(node.func) != "datetime.datetime":
            return node
        # A time with a zone of its own stays unreadable, and is not taken for local time.
        return ast.Constant(ast.unparse(node) if node.keywords else str(datetime(*map(ast.literal_eval, node.args))))
