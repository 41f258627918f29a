"""Reads the user's own labelled file. docs/labelled-data.md has the format."""

import logging
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from uncloak.warehouse.datasets import labelling_tools as tools
from uncloak.warehouse.datasets.offsets import OffsetError, Offsets, place
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.files.columns import TEXT, find_columns
from uncloak.warehouse.files.strict import at_line, whole_rows, yes_or_no
from uncloak.warehouse.language_codes import language_code
from uncloak.warehouse.records import GROUPS, KINDS, SPLIT_NAMES, Annotation, Example, Output, Quad, Span, Split

log = logging.getLogger(__name__)

OWN_CORPUS = "own"

_SPLITS: dict[str | None, Split | None] = {None: None, "valid": "validation", "val": "validation", "dev": "validation"}
_SPLITS.update({split: split for split in SPLIT_NAMES})
_LONGEST_SHOWN = 20
Placed = Mapping[Offsets, Span]


@dataclass(frozen=True)
class _Row:
    """One annotation of one post, with the classes and the spans that its label columns hold."""

    line: int
    values: Mapping[str, Any]
    text: str
    classes: list[str]
    labelled_spans: list[Any]

    def cell(self, column: str | None) -> str | None:
        value = self.values.get(column or "")
        return None if value is None or value != value else str(value).strip() or None  # NaN is pandas' empty cell.

    def items(self, output: Output) -> list[Any]:
        """The spans or the quadruples, as the file gives them."""
        if output == "labels":
            return []
        return _list(self.values, output) + (self.labelled_spans if output == "spans" else [])


def read_labelled(path: Path, output: Output, context: bool = False) -> list[Example]:
    """All the file's posts; with `context`, those for the reclaim model, with biography, language, term and group.

    One bad label stops the read: a model must not learn from a guess.
    """
    rows = _read_rows(path)
    if not rows:
        raise UncloakError(f"{path} has no rows with labels.")
    span_labels = {tools.label_name(name) for row in rows for name in _span_labels(row.labelled_spans)}
    marks_spans = any(row.labelled_spans for row in rows)
    placed, examples = _place_offsets(path, rows, output), []
    for row in rows:
        with at_line(path, row.line):
            if context:
                examples.append(_with_context(row))
            else:
                _check_span_labels(row, only_label=len(span_labels) == 1)
                examples.append(Example(row.text, _gold(row, output, placed, marks_spans), OWN_CORPUS, _split(row)))
    return examples


def read_proxies(path: Path) -> dict[tuple[str, str | None], bool]:
    """The `proxy` column, by text and biography. It is kept out of `Example`, so that no table can come to hold it."""
    proxies = {}
    for row in _read_rows(path):
        if cell := row.cell("proxy"):
            with at_line(path, row.line):
                proxies[row.text, _with_context(row).bio] = _truth(cell, "proxy")
    return proxies


def _read_rows(path: Path) -> list[_Row]:
    rows, unlabelled = [], 0
    for row in whole_rows(path, (*TEXT, *tools.TASK_TEXT)):
        with at_line(path, row.line):
            found = tools.annotations(row.values)
            rows += [_Row(row.line, values, _text(values), *tools.classes_and_spans(values)) for values in found]
            if not found:
                unlabelled += 1
    if unlabelled:
        log.warning("Left out %d tasks of %s that were skipped or are not labelled yet.", unlabelled, path)
    return rows


def _text(values: Mapping[str, Any]) -> str:
    text = values.get(find_columns(tuple(values)).text or "")
    if not isinstance(text, str) or not text.strip():
        raise ValueError("the text is empty")
    text.encode()  # Raises on half a surrogate pair, which JSON can spell.
    return text


def _split(row: _Row) -> Split | None:
    name = (row.cell("split") or "").lower() or None
    if name not in _SPLITS:
        raise ValueError(f"split is {_shown(name)}, not train, validation or test")
    return _SPLITS[name]


def _with_context(row: _Row) -> Example:
    """A post for the reclaim model. Its label says whether a slur is reclaimed, so "hate" must not pass for a yes."""
    columns = find_columns(tuple(row.values))
    if (lang := row.cell(columns.lang)) and not language_code(lang):
        raise ValueError(f"lang is {_shown(lang)}, not a language code such as it or es")
    if len(row.classes) != 1:
        raise ValueError("there must be one label, 0 or 1")
    example = Example(row.text, Annotation(float(_truth(row.classes[0], "label"))), OWN_CORPUS, _split(row))
    lang = lang and language_code(lang)
    return replace(example, bio=row.cell(columns.bio), lang=lang, term=row.cell("term"), group=row.cell("group"))


def _gold(row: _Row, output: Output, placed: Placed, marks_spans: bool) -> Annotation:
    """The row's annotation. In a file that `marks_spans` in a label column, a post without any is harmless."""
    said = _called_abusive(row.classes)
    if output == "labels":
        if said is None and not marks_spans:
            raise ValueError("label is empty" if "label" in row.values else "there is no label column")
        gold = Annotation(float(bool(row.labelled_spans) if said is None else said))
    elif output not in row.values and not (output == "spans" and marks_spans):
        raise ValueError(f"there is no {output} column, which this recipe learns from")
    elif output == "spans":
        spans = {span for item in row.items(output) for span in _spans(row, item, placed)}
        gold = Annotation(float(bool(spans)), spans=tuple(sorted(spans, key=lambda span: (span.start, span.end))))
    else:
        quads = tuple(_quad(row, item, placed) for item in row.items(output))
        gold = Annotation(float(any(quad.hateful for quad in quads)), quads=quads)
    if said is not None and said != gold.score:
        raise ValueError(f"label is {int(said)}, but the {output} say otherwise")
    marked = row.items(output) if output == "spans" else row.labelled_spans
    return _with_kind_and_groups(gold, row, row.classes + _span_labels(marked))


def _called_abusive(classes: list[str]) -> bool | None:
    """Whether the classes call the post abusive. None if there are none."""
    meanings = {name: tools.is_abusive(name) for name in classes}
    for name, abusive in meanings.items():
        if abusive is None and not (tools.groups_among([name]) and any(meanings.values())):
            raise ValueError(f"label is {_shown(name)}, not 0, 1 or a name such as hate or harmless")
    if {True, False} <= set(meanings.values()):
        raise ValueError("the labels call the post both abusive and harmless")
    return any(meanings.values()) if classes else None


def _span_labels(items: Iterable[Any]) -> list[str]:
    return [name for item in items for name in tools.span_labels(item)]


def _check_span_labels(row: _Row, only_label: bool) -> None:
    """Refuse a span that may mark something else than abuse, such as its target. A file's only label can be any."""
    for name in _span_labels(row.labelled_spans):
        abusive = True if tools.groups_among([name]) else tools.is_abusive(name)
        if abusive is False or (abusive is None and not only_label):
            raise ValueError(
                f"a span is labelled {_shown(name)}, which may not mean abuse. Rename it to hate, or remove such spans"
            )


def _with_kind_and_groups(gold: Annotation, row: _Row, labels: list[str]) -> Annotation:
    """`gold` with the kind and the groups of the row's own columns, or else with those that its `labels` name."""
    kind = tools.label_name(row.cell("kind") or "")
    if kind and kind not in KINDS:
        raise ValueError(f"kind is {_shown(kind)}, not one of {', '.join(KINDS)}")
    names = tools.cell_items(row.values.get("groups"), "groups")
    groups = _groups(part for name in names for part in re.split("[,;|]", str(name)))
    if not gold.score:
        if kind or groups:
            raise ValueError("a harmless post can have no kind and no groups")
        return gold
    named = set(map(tools.label_name, labels))
    gravest = next((each for each in KINDS if each in named), None)
    if row.cell("groups") is None:
        return replace(gold, kind=kind or gravest, groups=tools.groups_among(labels) or None)
    return replace(gold, kind=kind or gravest, groups=groups)


def _groups(names: Iterable[str]) -> tuple[str, ...]:
    named = {tools.label_name(name) for name in names if name.strip()}
    if len(groups := tools.groups_among(named)) < len(named):
        raise ValueError(f"groups must be among {', '.join(GROUPS)}")
    return groups


def _truth(value: object, column: str) -> bool:
    if (answer := yes_or_no(value)) is None:
        raise ValueError(f"{column} is {_shown(value)}, not 0 or 1")
    return answer


def _shown(value: object) -> str:
    """A cell for a message. A long one could be a post in the wrong column, and messages are stored."""
    return repr(value) if len(str(value)) <= _LONGEST_SHOWN else "a long text"


def _list(values: Mapping[str, Any], column: str) -> list[Any]:
    items = values.get(column) or []
    if isinstance(items, str):
        items = tools.parse_json(items.strip() or "[]", column)
    if not isinstance(items, list):
        raise ValueError(f"{column} is not a list")
    return items


def _place_offsets(path: Path, rows: list[_Row], output: Output) -> Placed:
    """The spans that the file's offsets mean. How they were counted shows only in all of them together."""
    given = []
    for row in rows:
        with at_line(path, row.line):
            items = row.items(output)
            if output == "quads":
                items = [part for item in items for part in _quad_parts(item) if part]
            given += [_offsets(row, item) for item in items if not isinstance(item, str)]
    try:
        return place(given)
    except OffsetError as error:
        with at_line(path, error.line):
            raise


def _offsets(row: _Row, item: Any) -> Offsets:
    """The offsets in `[start, end]`, `[start, end, label]` or an object."""
    pair, quote = item[:2] if isinstance(item, list) and len(item) <= 3 else [], None
    if isinstance(item, dict):
        pair = [item.get("start", item.get("start_offset")), item.get("end", item.get("end_offset"))]
        quote = None if item.get("text") is None else str(item["text"])
    is_list_of_positions = isinstance(item, list) and len(item) == 3 and "spans" in row.values and _is_offset(item[2])
    if len(pair) != 2 or not all(map(_is_offset, pair)) or is_list_of_positions:
        raise ValueError("a span is neither a string nor [start, end]")
    return Offsets(row.line, row.text, int(float(pair[0])), int(float(pair[1])), quote)


def _is_offset(value: object) -> bool:
    return bool(re.fullmatch(r"\d{1,9}(\.0+)?", str(value)))


def _spans(row: _Row, item: Any, placed: Placed) -> list[Span]:
    """The spans that `item` marks. A string marks each of its whole-word occurrences."""
    if not isinstance(item, str):
        return [placed[_offsets(row, item)]]
    found = list(re.finditer(rf"(?<!\w){re.escape(item)}(?!\w)", row.text)) if item.strip() else []
    if not found:
        raise ValueError("a span does not occur in the text as whole words")
    return [Span.of(row.text, *match.span()) for match in found]


def _quad_parts(item: Any) -> tuple[Any, Any]:
    if not isinstance(item, dict) or not item.get("argument"):
        raise ValueError("each quadruple must be an object with an argument")
    return item.get("target") or None, item["argument"]


def _quad(row: _Row, item: Any, placed: Placed) -> Quad:
    target, argument = (
        part if part is None or isinstance(part, str) else placed[_offsets(row, part)] for part in _quad_parts(item)
    )
    if isinstance(target, str) or not isinstance(argument, Span):
        strings: list[Any] = [part.text if isinstance(part, Span) else part for part in (target, argument)]
        target, argument = locate_pair(row.text, *strings)
    if not argument.located or (target and not target.located):
        raise ValueError("a quadruple's target or argument does not occur in the text")
    groups = _groups(map(str, _list(item, "groups")))
    if item.get("hateful") is not None and _truth(item["hateful"], "hateful") != bool(groups):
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
