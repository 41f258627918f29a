"""Stores moderators' verdicts: from a filled-in sheet, from a plain file of ids and verdicts, or one at a time.

Of a sheet, only `ref` and the moderator's own columns are believed.
"""

import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import polars as pl
import regex

from uncloak.warehouse.current import current_posts, overruling_reviews
from uncloak.warehouse.errors import UncloakError, printable_path
from uncloak.warehouse.files.columns import find_columns
from uncloak.warehouse.files.read import Row
from uncloak.warehouse.files.rows import exact_id
from uncloak.warehouse.files.strict import at_line, whole_rows, yes_or_no
from uncloak.warehouse.files.write_sheet import unguarded
from uncloak.warehouse.records import GROUPS, KINDS
from uncloak.warehouse.storage.store import Warehouse
from uncloak.warehouse.tables.columns import INPUT, POST
from uncloak.warehouse.tables.crawl import ALIASES, POSTS
from uncloak.warehouse.tables.review import HARMLESS, HATEFUL, REVIEW_SHEETS, REVIEWS

DETAILS = ("kind", "words", "target", "groups")
"""What a moderator can add to a hateful verdict."""

_VERDICTS = {HATEFUL: True, "offensive": True, HARMLESS: False, "reclaimed": False}
_NOTHING = "Nothing was imported."
_SKIPPED = ("", "?", "skip")
_SEPARATOR = r"[|\n,;，、；]"
_SPACED = r"[\p{Latin}\p{M}]"
"""Letters of the scripts that put spaces between words."""

Post = dict[str, Any]
Review = dict[str, Any]


@dataclass(frozen=True)
class Imported:
    """What became of a sheet's rows."""

    stored: int
    unchanged: int
    blank: int
    gone: int
    """Rows that name no stored post. It may have been forgotten or have expired."""
    without_words: int


def import_sheet(warehouse: Warehouse, path: Path, reviewer: str | None = None, source: str | None = None) -> Imported:
    """Store all of a file's verdicts, or none. `reviewer` and `source` are for the rows that name none."""
    if not (rows := list(_rows(path))):
        raise UncloakError(f"{printable_path(path)} has no rows.")
    filled = [row for row in rows if _filled(row)]
    reviews: dict[tuple[str, ...], Review] = {}
    gone = 0
    with warehouse.lock():
        posts = _named_posts(warehouse, path, rows, source)
        for row in filled:
            with at_line(path, row.line, _NOTHING):
                if not (post := _only(posts[_name(row.values)], _source(row.values, source))):
                    gone += 1
                    continue
                review = _review(row.values, post, reviewer)
                if _says(reviews.setdefault(_key(post), review)) != _says(review):
                    raise ValueError("an earlier row says otherwise about this post")
        stored = _store(warehouse, reviews.values())
    without_words = sum(review["hateful"] and not review["words"] for review in reviews.values())
    return Imported(stored, len(reviews) - stored, len(rows) - len(filled), gone, without_words)


def review_post(warehouse: Warehouse, post_id: str, source: str | None, cells: Mapping[str, str | None]) -> None:
    """Store a verdict on a post's current text. `cells` are a sheet's: `verdict`, `reviewer` and any of `DETAILS`."""
    with warehouse.lock():
        try:
            if not (post := _only(_posts_by_id(warehouse, [post_id])[post_id], source)):
                raise ValueError(f"it is not stored{f' under {source}' if source else ''}")
            review = _review(cells, post, None)
        except ValueError as error:
            raise UncloakError(f"Cannot review {post_id}: {error}.") from error
        _store(warehouse, [review])


def _store(warehouse: Warehouse, reviews: Collection[Review]) -> int:
    """Append and count the reviews that differ from their post's last."""
    known = {_key(row): _says(row) for row in overruling_reviews(warehouse).collect().to_dicts()}
    changed = [review for review in reviews if known.get(_key(review)) != _says(review)]
    now = datetime.now(UTC)
    warehouse.append(REVIEWS, REVIEWS.from_rows(review | {"reviewed_at": now} for review in changed))
    return len(changed)


def _says(review: Review) -> list[Any]:
    return [review[name] for name in ("hateful", *DETAILS)]


def _rows(path: Path) -> Iterator[Row]:
    for row in whole_rows(path, ("verdict", "ref"), _NOTHING):
        with at_line(path, row.line, _NOTHING):
            if "verdict" not in row.values:
                raise ValueError("there is no verdict column")
            if "ref" not in row.values and not _id_column(row.values):
                raise ValueError("there is no ref or id column")
        yield row


def _id_column(values: Mapping[str, Any]) -> str | None:
    return find_columns(tuple(values), text="text").id


def _name(values: Mapping[str, Any]) -> str:
    """What a row calls its post: a sheet's `ref`, or else the id. Raises ValueError if that is spoilt."""
    if "ref" in values:
        if not regex.fullmatch("r[0-9a-f]{12}", ref := _cell(values, "ref").lower()):
            raise ValueError(f"ref is {ref!r}, which is not as it was exported")
        return ref
    if not (post_id := unguarded(exact_id(values, _id_column(values)))):
        raise ValueError("the id is empty")
    return post_id


def _source(values: Mapping[str, Any], default: str | None) -> str | None:
    return None if "ref" in values else _cell(values, "source") or default


def _named_posts(warehouse: Warehouse, path: Path, rows: list[Row], source: str | None) -> dict[str, list[Post]]:
    """The stored posts that go by each row's `_name`. Raises if no row has one."""
    names = []
    for row in rows:
        with suppress(ValueError):  # It is an error only in a row with a verdict.
            names.append((_name(row.values), _source(row.values, source)))
    is_sheet = "ref" in rows[0].values
    posts = (_posts_by_ref if is_sheet else _posts_by_id)(warehouse, [name for name, _ in names])
    if names and not any(source in (None, post["called"]) for name, source in names for post in posts[name]):
        hint = "Was it exported from another UNCLOAK_HOME?" if is_sheet else "Check the ids and their source."
        raise UncloakError(f"No {'ref' if is_sheet else 'post'} in {printable_path(path)} is known here. {hint}")
    return posts


def _posts_by_ref(warehouse: Warehouse, refs: list[str]) -> dict[str, list[Post]]:
    """The revisions that sheets showed."""
    exported = warehouse.scan(REVIEW_SHEETS).filter(pl.col("ref").is_in(refs))
    shown = exported.select(*INPUT, name="ref", called="source")
    return _by_name(warehouse.scan(POSTS).select(*INPUT, "text").join(shown, on=INPUT))


def _posts_by_id(warehouse: Warehouse, ids: list[str]) -> dict[str, list[Post]]:
    """The current revisions with these ids, in any source. A post also goes by its alias."""
    names = pl.concat(
        warehouse.scan(spec).select(*POST, name=post_id, called=source).filter(pl.col("name").is_in(ids))
        for spec, source, post_id in ((POSTS, "source", "post_id"), (ALIASES, "alias_source", "alias_id"))
    )
    return _by_name(current_posts(warehouse).select(*INPUT, "text").join(names.unique(), on=POST))


def _by_name(posts: pl.LazyFrame) -> dict[str, list[Post]]:
    found = defaultdict(list)
    for post in posts.collect(engine="streaming").iter_rows(named=True):
        found[post["name"]].append(post)
    return found


def _only(posts: list[Post], source: str | None) -> Post | None:
    """The one of these posts that is meant. Raises ValueError if that takes a source."""
    meant = {_key(post): post for post in posts if source in (None, post["called"])}
    if len(meant) > 1:
        sources = " and ".join(sorted(post["source"] for post in meant.values()))
        raise ValueError(f"the id is stored under {sources}, so give its source")
    return next(iter(meant.values()), None)


def _key(post: Mapping[str, Any]) -> tuple[str, ...]:
    return tuple(post[name] for name in INPUT)


def _cell(values: Mapping[str, Any], name: str) -> str:
    value = values.get(name)
    return "" if value is None else unicodedata.normalize("NFC", unguarded(str(value))).strip()


def _filled(row: Row) -> bool:
    verdict = _cell(row.values, "verdict").lower()
    return verdict not in _SKIPPED or (not verdict and any(_cell(row.values, name) for name in DETAILS))


def _review(values: Mapping[str, Any], post: Post, reviewer: str | None) -> Review:
    verdict = _cell(values, "verdict")
    if (hateful := _VERDICTS.get(verdict.lower(), yes_or_no(regex.sub(r"[.,]0+$", "", verdict)))) is None:
        raise ValueError(f"verdict is {verdict!r}, not hateful or harmless")
    kind, words, target, groups = (_cell(values, name) for name in DETAILS)
    if not hateful and (kind or words or target or groups):
        raise ValueError("the verdict is harmless, so kind, words, target and groups must be empty")
    if (kind := kind.lower().replace(" ", "_")) not in ("", *KINDS):
        raise ValueError(f"kind must be one of {', '.join(KINDS)}")
    named = {name.lower() for name in _parts(groups, _SEPARATOR)}
    if not named <= {group.lower() for group in GROUPS}:
        raise ValueError(f"groups must be among {', '.join(GROUPS)}")
    return {name: post[name] for name in INPUT} | {
        "hateful": hateful,
        "reviewer": _cell(values, "reviewer") or reviewer or "unknown",
        "kind": kind or None,
        "words": _places(post["text"], words),
        "target": next(iter(_places(post["text"], target)), None),
        "groups": [group for group in GROUPS if group.lower() in named],
    }


def _parts(cell: str, separator: str) -> list[str]:
    return [part.strip() for part in regex.split(separator, cell) if part.strip()]


def _places(text: str, cell: str) -> list[dict[str, int]]:
    """Where a cell's phrases occur, overlapping ones joined. A comma separates, unless the post has it too."""
    phrases = []
    for phrase in _parts(cell, r"[|\n]"):
        phrases += [phrase] if _find(text, phrase) else _parts(phrase, _SEPARATOR)
    if absent := [phrase for phrase in phrases if not _find(text, phrase)]:
        raise ValueError(f"{absent[0]!r} does not occur in the post")
    places: list[dict[str, int]] = []
    for start, end in sorted(place for phrase in phrases for place in _find(text, phrase)):
        if places and start < places[-1]["end"]:
            places[-1]["end"] = max(end, places[-1]["end"])
        else:
            places.append({"start": start, "end": end})
    return places


def _find(text: str, phrase: str) -> list[tuple[int, int]]:
    """Where a phrase is, whatever its case, spacing and accent encoding. Inside a word only if nowhere else."""
    letters = list(regex.finditer(r"\P{M}\p{M}*|\p{M}+", text))
    parts = [unicodedata.normalize("NFD", letter[0]) for letter in letters]
    letter_at = [letter for letter, part in zip(letters, parts, strict=True) for _ in part]
    pattern = r"\s+".join(map(regex.escape, unicodedata.normalize("NFD", phrase).split())) + r"(?!\p{M})"
    inside_a_word = f"(?<={_SPACED}){_SPACED}"
    for candidate in (f"(?!{inside_a_word}){pattern}(?!{inside_a_word})", pattern):
        if found := list(regex.finditer(candidate, "".join(parts), regex.IGNORECASE)):
            return [(letter_at[match.start()].start(), letter_at[match.end() - 1].end()) for match in found]
    return []
