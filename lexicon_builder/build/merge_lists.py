"""Merges a recipe's word lists, and counts their terms in the training posts."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from uncloak.features.matching.matcher import Matcher
from uncloak.features.text.normalize import term_of
from uncloak.lexicon_builder.build.word_lists import GAZETTEER, LISTS, PARTS, gazetteer_entries, own_list, public_list
from uncloak.warehouse.datasets.downloads import SOURCES
from uncloak.warehouse.errors import unknown
from uncloak.warehouse.inputs.recipe_sections import LexiconSettings
from uncloak.warehouse.licences import NON_COMMERCIAL, OWN, strictest
from uncloak.warehouse.records import GROUPS, Entry, Example
from uncloak.warehouse.settings import Settings

log = logging.getLogger(__name__)

IDENTITY_TERMS = (
    "gay",
    "lesbian",
    "bisexual",
    "sexual",
    "sexuality",
    "同志",
    "同性恋",
    "男同",
    "女同",
    "黑人",
    "穆斯林",
)
"""Public lists count some neutral names of groups as abuse. Only the user's own list can make these a hit."""


def listed_terms(wanted: LexiconSettings, lang: str, data_licence: str, settings: Settings) -> list[Entry]:
    """The entries of all the lists that the recipe may use, unmerged."""
    entries = [entry for file in wanted.files for entry in own_list(Path(file), lang)]
    own = {entry.term for entry in entries}
    for name in wanted.lists:
        if name == PARTS:
            continue
        if name == GAZETTEER:
            entries += gazetteer_entries(lang)
        elif name not in LISTS:
            raise unknown("word list", name, [GAZETTEER, *LISTS, PARTS])
        elif SOURCES[name].licence in NON_COMMERCIAL and not (wanted.non_commercial or data_licence in NON_COMMERCIAL):
            log.info("Left out the non-commercial list %s; --set lexicon.non_commercial=true adds it", name)
        else:
            entries += [e for e in public_list(name, settings) if e.term in own or e.term not in IDENTITY_TERMS]
    return entries + [Entry(term, "allowed", lang, OWN, OWN) for term in map(term_of, wanted.allow) if term]


def merged_and_counted(listed: Iterable[Entry], train: Sequence[Example]) -> list[Entry]:
    """One entry for each term, with the number of training posts that have it."""
    namesakes: dict[tuple[str, str], list[Entry]] = defaultdict(list)
    for entry in listed:
        namesakes[entry.form, entry.term].append(entry)
    entries = [_merge(namesakes[key]) for key in sorted(namesakes)]
    total: Counter[str] = Counter()
    hateful: Counter[str] = Counter()
    for example, hits in zip(train, Matcher(entries).hits([example.text for example in train]), strict=True):
        terms = {hit.term for hit in hits}
        total.update(terms)
        if example.gold.abusive:
            hateful.update(terms)
    return [replace(entry, hateful_count=hateful[entry.term], total_count=total[entry.term]) for entry in entries]


def _merge(entries: list[Entry]) -> Entry:
    best_described = min(entries, key=lambda entry: (entry.source != GAZETTEER, entry.source != OWN))
    return replace(
        best_described,
        lang="en" if any(entry.lang == "en" for entry in entries) else entries[0].lang,
        source="+".join(dict.fromkeys(entry.source for entry in entries)),
        licence=strictest(entry.licence for entry in entries),
        categories=tuple(group for group in GROUPS if any(group in entry.categories for entry in entries)),
        definition=next((entry.definition for entry in entries if entry.definition), None),
    )
