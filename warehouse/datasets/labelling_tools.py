"""The shapes in which doccano and Label Studio export labels, and what the labels' names mean."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from uncloak.warehouse.files.strict import yes_or_no
from uncloak.warehouse.records import GROUPS, KINDS

Values = Mapping[str, Any]

TASK_TEXT = ("data.text", "data.content")
"""Where Label Studio's full JSON has the post."""
LABEL_COLUMNS = ("label", "labels", "cats", "entities", "sentiment")
"""The last is the name in Label Studio's template for classes, and is read only in its exports."""

_ABUSIVE = {"hate", "hateful", "hate_speech", "offensive", "toxic", "abuse", "abusive", "slur", "profanity", *KINDS}
_ABUSIVE |= {group.lower() for group in GROUPS} - {"others"}  # A class called "others" may well be the harmless one.
_HARMLESS = {"harmless", "clean", "normal", "neutral"}


def annotations(values: Values) -> list[Values]:
    """A flat row for each annotation in a row of the file. A Label Studio task may have several, or none."""
    if "annotations" not in values or values.keys().isdisjoint(TASK_TEXT):
        unlabelled = "annotation_id" in values and "annotator" in values and not values["annotation_id"]
        return [] if unlabelled else [values]
    data = {name.removeprefix("data."): value for name, value in values.items() if name.startswith("data.")}
    post = {name: value for name, value in data.items() if name not in (*LABEL_COLUMNS, "spans")}
    made = [each for each in _objects(values["annotations"]) if not each.get("was_cancelled")]
    rows: list[Values] = []
    for annotation in [each for each in made if each.get("ground_truth")] or made:
        results = _objects([result.get("value", {}) for result in _objects(annotation.get("result"))])
        rows.append(post | {"label": [result for result in results if "start" in result or "choices" in result]})
    return rows


def _objects(items: Any) -> list[dict[str, Any]]:
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise ValueError("the annotations are not lists of objects, as Label Studio writes them")
    return items


def classes_and_spans(values: Values) -> tuple[list[str], list[Any]]:
    """The names of the classes, and the spans, in a row's label columns."""
    classes: list[str] = []
    spans = []
    for column in LABEL_COLUMNS if "annotator" in values else LABEL_COLUMNS[:-1]:
        if column == "entities" and not values.keys() & {"cats", "relations"}:
            continue  # Not doccano's: a tweet has entities too.
        for item in cell_items(values.get(column), column):
            if isinstance(item, dict) and "choices" in item and "start" not in item:
                classes += map(str, cell_items(item["choices"], "choices"))
            elif isinstance(item, dict | list):
                spans.append(item)
            else:
                classes.append(str(item))
    return classes, spans


def cell_items(cell: Any, column: str) -> list[Any]:
    """The items of a cell that holds a list, JSON, one value, or names joined by `#` as in doccano's CSV."""
    if isinstance(cell, str) and cell.lstrip().startswith(("[", "{")):
        cell = parse_json(cell, column)
    if isinstance(cell, str):
        return [name.strip() for name in cell.split("#") if name.strip()]
    if cell is None or cell != cell:  # NaN is pandas' empty cell.
        return []
    return cell if isinstance(cell, list) else [cell]


def parse_json(cell: str, column: str) -> Any:
    """The value that a cell of a CSV or a workbook spells in JSON."""
    try:
        return json.loads(cell.strip())
    except json.JSONDecodeError as error:
        raise ValueError(f"{column} is not JSON ({error.msg})") from error


def span_labels(item: Any) -> list[str]:
    """The names of a span's labels."""
    if isinstance(item, dict):
        return [str(name) for key in ("label", "labels", "choices") for name in cell_items(item.get(key), key)]
    return list(map(str, item[2:])) if isinstance(item, list) else []


def label_name(name: str) -> str:
    """A label's name in lower case, with underscores between its words."""
    return re.sub(r"[\s_-]+", "_", name.strip().lower())


def is_abusive(name: str) -> bool | None:
    """Whether a label of this name marks abuse. None if the name does not say."""
    plain = label_name(name)
    if plain in _ABUSIVE:
        return True
    if plain in _HARMLESS or re.sub("^(not|non|no)_?", "", plain) in _ABUSIVE:
        return False
    return yes_or_no(name)


def groups_among(names: Iterable[str]) -> tuple[str, ...]:
    """Those of `GROUPS` that are named, in any case."""
    named = set(map(label_name, names))
    return tuple(group for group in GROUPS if group.lower() in named)
