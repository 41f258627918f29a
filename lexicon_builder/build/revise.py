"""Brings a trained model's lexicon up to date with reviewers' decisions, and compares two lexicons."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from uncloak.warehouse.licences import OWN
from uncloak.warehouse.records import Entry

TERM_FORMS = ("phrase", "syllable", "word", "allowed", "always_flag")
"""The forms of entry that are terms. The others are the matcher's own notes."""


def revised(lexicon: Sequence[Entry], lang: str, accepted: Iterable[Entry], rejected: Collection[str]) -> list[Entry]:
    """The lexicon with the accepted terms and without the rejected ones.

    Entries in another language never change: a model knows its English terms by their rank among them.
    """
    new = {(entry.form, entry.term): entry for entry in accepted}
    decided = {*rejected, *(term for _, term in new)}
    entries = []
    for entry in lexicon:
        wanted = new.pop((entry.form, entry.term), None)
        is_revisable = (entry.form, entry.lang) == ("phrase", lang)
        is_taken_back = entry.form == "always_flag" and entry.term in decided and not wanted
        if is_revisable and wanted and entry.source == OWN:
            entries.append(replace(entry, categories=wanted.categories, definition=wanted.definition))
        elif not (is_taken_back or (is_revisable and entry.term in rejected)):
            entries.append(entry)
    return [*entries, *new.values()]


@dataclass(frozen=True)
class Difference:
    """What changed from one lexicon to another."""

    added: list[Entry]
    removed: list[Entry]
    changed: list[tuple[Entry, Entry]]
    """Old and new entries that differ in categories or definition. Counts change with every training set."""


def difference(old: Iterable[Entry], new: Iterable[Entry]) -> Difference:
    """The terms that `new` adds to `old`, removes from it, or describes otherwise."""
    before = {(entry.form, entry.term): entry for entry in old if entry.form in TERM_FORMS}
    after = {(entry.form, entry.term): entry for entry in new if entry.form in TERM_FORMS}
    kept = ((before[key], after[key]) for key in sorted(before.keys() & after.keys()))
    return Difference(
        [after[key] for key in sorted(after.keys() - before.keys())],
        [before[key] for key in sorted(before.keys() - after.keys())],
        [(a, b) for a, b in kept if (a.categories, a.definition) != (b.categories, b.definition)],
    )
