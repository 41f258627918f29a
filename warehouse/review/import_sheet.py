"""Reads a filled-in review sheet. Only `ref` and the moderator's own columns are believed."""

import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import polars as pl
import regex

from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.files.read import Row
from uncloak.warehouse.files.strict import at_line, whole_rows, yes_or_no
from uncloak.warehouse.files.write_sheet import unguarded
from uncloak.warehouse.records import GROUPS
from uncloak.warehouse.review.reviews import latest_reviews
from uncloak.warehouse.storage.store import Warehouse
from uncloak.warehouse.tables.columns import INPUT
from uncloak.warehouse.tables.crawl import POSTS
from uncloak.warehouse.tables.review import REVIEW_SHEETS, REVIEWS

_VERDICTS = {"hateful": True, "offensive": True, "harmless": False, "reclaimed": False}
_NOTHING = "Nothing was imported."
_SKIPPED = ("", "?", "skip")
_DETAILS = ("words", "target", "groups")
_SEPARATOR = r"[|\n,;，、；]"
_SPACED = r"[\p{Latin}\p{M}]"
"""Letters of the scripts that put spaces between words."""

Review = dict[str, Any]


@dataclass(frozen=True)
class Imported:
    """What became of a sheet's rows."""

    stored: int
    unchanged: int
    blank: int
    gone: int
    """Rows whose `ref` names no stored post: it was forgotten or has expired since the export."""
    without_words: int


def import_sheet(warehouse: Warehouse, path: Path) -> Imported:
    """Store all of the sheet's verdicts, or none."""
    if not (rows := list(_rows(path))):
        raise UncloakError(f"{path} has no rows.")
    filled = [row for row in rows if _filled(row)]
    with warehouse.lock():
        posts = _posts(warehouse, [_cell(row.values, "ref").lower() for row in rows])
        if not posts:
            raise UncloakError(f"No ref in {path} is known here. Was it exported from another UNCLOAK_HOME?")
        reviews: dict[tuple[str, ...], Review] = {}
        gone = 0
        for row in filled:
            with at_line(path, row.line, _NOTHING):
                if not (post := posts.get(_ref(row.values))):
                    gone += 1
                    continue
                review = _review(row.values, post)
                if reviews.setdefault(_key(post), review) != review:
                    raise ValueError("an earlier row says otherwise about this post")
        known = {_key(row): row for row in latest_reviews(warehouse).drop("reviewed_at").collect().to_dicts()}
        changed = [review for key, review in reviews.items() if known.get(key) != review]
        now = datetime.now(UTC)
        warehouse.append(REVIEWS, REVIEWS.from_rows(review | {"reviewed_at": now} for review in changed))
    without_words = sum(review["hateful"] and not review["words"] for review in reviews.values())
    return Imported(len(changed), len(reviews) - len(changed), len(rows) - len(filled), gone, without_words)


def _rows(path: Path) -> Iterator[Row]:
    for row in whole_rows(path, ("verdict", "ref"), _NOTHING):
        with at_line(path, row.line, _NOTHING):
            if missing := [name for name in ("ref", "verdict") if name not in row.values]:
                raise ValueError(f"there is no {missing[0]} column")
        yield row


def _posts(warehouse: Warehouse, refs: list[str]) -> dict[str, dict[str, Any]]:
    exported = warehouse.scan(REVIEW_SHEETS).filter(pl.col("ref").is_in(refs)).select("ref", *INPUT)
    posts = warehouse.scan(POSTS).select(*INPUT, "text").join(exported, on=INPUT)
    return {post["ref"]: post for post in posts.collect(engine="streaming").iter_rows(named=True)}


def _key(post: Mapping[str, Any]) -> tuple[str, ...]:
    return tuple(post[name] for name in INPUT)


def _cell(values: Mapping[str, Any], name: str) -> str:
    value = values.get(name)
    return "" if value is None else unicodedata.normalize("NFC", unguarded(str(value))).strip()


def _filled(row: Row) -> bool:
    verdict = _cell(row.values, "verdict").lower()
    return verdict not in _SKIPPED or (not verdict and any(_cell(row.values, name) for name in _DETAILS))


def _ref(values: Mapping[str, Any]) -> str:
    if not regex.fullmatch("r[0-9a-f]{12}", ref := _cell(values, "ref").lower()):
        raise ValueError(f"ref is {ref!r}, which is not as it was exported")
    return ref


def _review(values: Mapping[str, Any], post: Mapping[str, Any]) -> Review:
    verdict = _cell(values, "verdict")
    if (hateful := _VERDICTS.get(verdict.lower(), yes_or_no(regex.sub(r"[.,]0+$", "", verdict)))) is None:
        raise ValueError(f"verdict is {verdict!r}, not hateful or harmless")
    words, target, groups = (_cell(values, name) for name in _DETAILS)
    if not hateful and (words or target or groups):
        raise ValueError("the verdict is harmless, so words, target and groups must be empty")
    named = {name.lower() for name in _parts(groups, _SEPARATOR)}
    if not named <= {group.lower() for group in GROUPS}:
        raise ValueError(f"groups must be among {', '.join(GROUPS)}")
    return {name: post[name] for name in INPUT} | {
        "hateful": hateful,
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

    def either_form(letter: str) -> str:
        return f"(?:{regex.escape(letter)}|{regex.escape(unicodedata.normalize('NFD', letter))})"

    pattern = r"\s+".join("".join(map(either_form, word)) for word in phrase.split()) + r"(?!\p{M})"
    inside_a_word = f"(?<={_SPACED}){_SPACED}"
    for candidate in (f"(?!{inside_a_word}){pattern}(?!{inside_a_word})", pattern):
        if found := [match.span() for match in regex.finditer(candidate, text, regex.IGNORECASE)]:
            return found
    return []
