"""Reads the user's own labelled file. docs/training.md has the format."""

import json
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from uncloak.warehouse.crawl.parse import language_code
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.files.columns import TEXT, find_columns
from uncloak.warehouse.files.read import BadRow, read_rows
from uncloak.warehouse.records import GROUPS, Annotation, Example, Output, Quad, Span, Split

OWN_CORPUS = "own"
T = TypeVar("T")

_SIDES: dict[str, Split | None] = {"": None, "train": "train", "test": "test"}
_SIDES |= dict.fromkeys(("validation", "valid", "val", "dev"), "validation")
_TRUTH = dict.fromkeys(("1", "1.0", "true", "yes"), True) | dict.fromkeys(("0", "0.0", "false", "no"), False)
_COLUMN: dict[Output, str] = {"labels": "label", "spans": "spans", "quads": "quads"}


def read_labelled(path: Path, output: Output, context: bool = False) -> list[Example]:
    """All the file's posts; with `context`, also their biography, language, term and group."""
    examples = _each_row(path, lambda values: _with_context(values) if context else _example(values, output))
    if not examples:
        raise UncloakError(f"{path} has no rows.")
    return examples


def read_proxies(path: Path) -> dict[tuple[str, str | None], bool]:
    """The `proxy` column, by text and biography. It is kept out of `Example`, so that no table can come to hold it."""

    def proxy(values: Mapping[str, Any]) -> tuple[Example, bool | None]:
        return _with_context(values), _truth(values["proxy"], "proxy") if _cell(values, "proxy") else None

    return {(example.text, example.bio): label for example, label in _each_row(path, proxy) if label is not None}


def _each_row(path: Path, read: Callable[[Mapping[str, Any]], T]) -> list[T]:
    """One bad label stops the read: a model must not learn from a guess."""
    found = []
    for row in read_rows(path, TEXT):
        try:
            if isinstance(row, BadRow):
                raise ValueError(row.reason)
            found.append(read(row.values))
        except (ValueError, TypeError) as error:
            raise UncloakError(f"{path}, line {row.line}: {error}.") from error
    return found


def _cell(values: Mapping[str, Any], column: str | None) -> str | None:
    value = values.get(column or "")
    return None if value is None or value != value else str(value).strip() or None  # NaN is pandas' empty cell.


def _with_context(values: Mapping[str, Any]) -> Example:
    columns = find_columns(tuple(values))
    if (lang := _cell(values, columns.lang)) and not language_code(lang):
        raise ValueError(f"lang is {lang!r}, not a language code such as it or es")
    bio, term, group = (_cell(values, column) for column in (columns.bio, "term", "group"))
    return replace(_example(values, "labels"), bio=bio, lang=lang and language_code(lang), term=term, group=group)


def _example(values: Mapping[str, Any], output: Output) -> Example:
    text = values.get(find_columns(tuple(values)).text or "")
    if not isinstance(text, str) or not text.strip():
        raise ValueError("the text is empty")
    text.encode()  # Raises on half a surrogate pair, which JSON can spell.
    if _COLUMN[output] not in values:
        raise ValueError(f"there is no {_COLUMN[output]} column, which this recipe learns from")
    side = str(values.get("split") or "").strip().lower()
    if side not in _SIDES:
        raise ValueError(f"split is {side!r}, not train, validation or test")
    if output == "spans":
        spans = sorted(
            {s for item in _items(values, output) for s in _spans(text, item)}, key=lambda s: (s.start, s.end)
        )
        gold = Annotation(float(bool(spans)), spans=tuple(spans))
    elif output == "quads":
        quads = tuple(_quad(text, item) for item in _items(values, output))
        gold = Annotation(float(any(quad.hateful for quad in quads)), quads=quads)
    else:
        gold = Annotation(float(_truth(values.get("label"))))
    if values.get("label") not in (None, "") and _truth(values["label"]) != gold.score:
        raise ValueError(f"label is {values['label']}, but the {output} say otherwise")
    return Example(text, gold, OWN_CORPUS, _SIDES[side])


def _truth(value: object, column: str = "label") -> bool:
    if (spelling := str(value).strip().lower().replace(",", ".")) not in _TRUTH:
        raise ValueError(f"{column} is {value!r}, not 0 or 1")
    return _TRUTH[spelling]


def _items(values: Mapping[str, Any], column: str) -> list[Any]:
    items = values.get(column) or []
    if isinstance(items, str):
        try:
            items = json.loads(items.strip() or "[]")
        except json.JSONDecodeError as error:
            raise ValueError(f"{column} is not JSON ({error.msg})") from error
    if not isinstance(items, list):
        raise ValueError(f"{column} is not a list")
    return items


def _spans(text: str, item: Any) -> Iterator[Span]:
    """`item` is `[start, end]`, an object with those keys, or a string, which marks each whole-word occurrence."""
    if isinstance(item, str):
        found = list(re.finditer(rf"(?<!\w){re.escape(item)}(?!\w)", text)) if item.strip() else []
        if not found:
            raise ValueError(f"the span {item!r} does not occur in the text as whole words")
        yield from (Span.of(text, *match.span()) for match in found)
        return
    pair: Any = [item.get("start"), item.get("end")] if isinstance(item, dict) else item
    if not isinstance(pair, list) or len(pair) != 2 or not all(str(offset).isdecimal() for offset in pair):
        raise ValueError(f"the span {item!r} is neither a string nor [start, end]")
    start, end = map(int, pair)
    if not start < end <= len(text):
        raise ValueError(f"the span [{start}, {end}] does not lie in a text of {len(text)} characters")
    if any(map(unicodedata.combining, text[start] + text[end : end + 1])):
        raise ValueError(f"the span [{start}, {end}] parts a letter from its accent; was the text normalised since?")
    if isinstance(item, dict) and item.get("text") not in (None, text[start:end]):
        raise ValueError(f"the span [{start}, {end}] is {text[start:end]!r}, not {item['text']!r}")
    yield Span.of(text, start, end)


def _quad(text: str, item: Any) -> Quad:
    if not isinstance(item, dict) or not item.get("argument"):
        raise ValueError("each quadruple must be an object with an argument")
    parts = [item.get("target") or None, item["argument"]]
    strings: list[Any] = [part.get("text") if isinstance(part, dict) else part for part in parts]
    if all(isinstance(part, dict) for part in parts if part):
        target, argument = (parts[0] and next(_spans(text, parts[0]))), next(_spans(text, parts[1]))
    else:
        target, argument = locate_pair(text, *strings)
    for span in (target, argument):
        if span and not span.located:
            raise ValueError(f"{span.text!r} does not occur in the text")
    named = {str(group).strip().lower() for group in _items(item, "groups")}
    groups = tuple(group for group in GROUPS if group.lower() in named)
    if len(groups) < len(named):
        raise ValueError(f"groups must be among {', '.join(GROUPS)}")
    if item.get("hateful") is not None and _truth(item["hateful"]) != bool(groups):
        raise ValueError("a hateful quadruple needs a group, and a harmless one must have none")
    return Quad(target, argument, groups, bool(groups))


def locate_pair(text: str, target: str | None, argument: str) -> tuple[Span | None, Span]:
    """Find two strings in `text`. Where one repeats, take the closest pair that does not overlap."""
    arguments = _occurrences(text, argument)
    if target is None:
        return None, arguments[0]

    def distance(pair: tuple[Span, Span]) -> tuple[bool, int]:
        gap = max(pair[1].start - pair[0].end, pair[0].start - pair[1].end)
        return gap < 0, gap

    return min(((t, a) for t in _occurrences(text, target) for a in arguments), key=distance)


def _occurrences(text: str, string: str) -> list[Span]:
    found = [Span.of(text, *match.span()) for match in re.finditer(re.escape(string), text)]
    return found if string and found else [Span(-1, -1, string)]
