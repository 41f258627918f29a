"""Reads the public word lists, and the user's own, into lexicon entries."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from uncloak.features.lang.gazetteer import read_gazetteer
from uncloak.features.lang.languages import language
from uncloak.features.text.normalize import term_of
from uncloak.warehouse.datasets.downloads import SOURCES, fetch
from uncloak.warehouse.files.strict import read_each
from uncloak.warehouse.licences import OWN
from uncloak.warehouse.records import GROUPS, Entry
from uncloak.warehouse.settings import Settings

Listed = Iterator[tuple[str, str, str | None]]
"""Term, categories as written, definition."""


def _state_toxicn(settings: Settings) -> Listed:
    for item in json.loads(fetch("state-toxicn", "data/annotated lexicon.json", settings).read_bytes())["terms"]:
        yield item["term"], item["category"], item["definition"]


def _toxicn(settings: Settings) -> Listed:
    files = {"LGBT": "LGBTQ", "general": "others", "racism": "Racism", "region": "Region", "sexism": "Sexism"}
    for file, group in files.items():
        path = fetch("toxicn", f"ToxiCN_ex/ToxiCN/lexicon/{file}.json", settings)
        yield from ((term, group, None) for term in json.loads(path.read_bytes()))


def _ldnoobw(settings: Settings) -> Listed:
    return ((term, "", None) for term in fetch("ldnoobw", "en", settings).read_text("utf-8").splitlines())


LISTS: dict[str, tuple[str, Callable[[Settings], Listed]]] = {
    "state-toxicn": ("zh", _state_toxicn),
    "toxicn": ("zh", _toxicn),
    "ldnoobw": ("en", _ldnoobw),
}


PARTS = "chaizi"
"""The one list that has no terms, but the parts that characters can be split into."""


def character_parts(settings: Settings) -> dict[str, list[list[str]]]:
    """The ways to split each character."""
    rows = (line.split("\t") for line in fetch(PARTS, "chaizi-jt.txt", settings).read_text("utf-8").splitlines())
    return {character: [way.split() for way in ways] for character, *ways in rows}


GAZETTEER = "gazetteer"
"""The list that comes with each language."""


def gazetteer_entries(lang: str) -> list[Entry]:
    """The language's own gazetteer."""
    return [
        Entry(
            term_of(term.term),
            "phrase",
            lang,
            GAZETTEER,
            "Apache-2.0",
            term.groups,
            term.definition,
            kind=term.kind,
            ambiguous=term.everyday,
            spelling_of=term.spelling_of,
        )
        for term in read_gazetteer(language(lang).folder)
    ]


def public_list(name: str, settings: Settings) -> list[Entry]:
    """The entries of a public list. No list says which terms have an everyday sense, so any of them may."""
    lang, read = LISTS[name]
    return [
        Entry(
            term_of(term),
            "phrase",
            lang,
            name,
            SOURCES[name].licence,
            named_groups(categories),
            definition,
            ambiguous=True,
        )
        for term, categories, definition in read(settings)
        if term_of(term)
    ]


def own_list(path: Path, lang: str) -> list[Entry]:
    """The entries of a table with a `term` column, and optionally `categories`, `definition` and `lang`."""

    def entry(values: Mapping[str, Any]) -> Entry:
        cells = {name: str(value).strip() for name, value in values.items() if value is not None}
        if not (term := term_of(cells.get("term", ""))):
            raise ValueError("the term is empty")
        groups = named_groups(cells.get("categories") or cells.get("category", ""))
        return Entry(
            term, "phrase", cells.get("lang", "").lower() or lang, OWN, OWN, groups, cells.get("definition") or None
        )

    return read_each(path, ("term",), entry)


def named_groups(written: str) -> tuple[str, ...]:
    """The groups that a cell names, in any case and with any separator."""
    named = set(re.findall(r"\w+", written.lower()))
    if strange := named - {group.lower() for group in GROUPS}:
        raise ValueError(f"the category {min(strange)!r} is not one of {', '.join(GROUPS)}")
    return tuple(group for group in GROUPS if group.lower() in named)
