"""The terms that a `reclaim` model applies to."""

from collections.abc import Sequence

from uncloak.features.lang.languages import language
from uncloak.features.text.normalize import term_of
from uncloak.warehouse.licences import OWN
from uncloak.warehouse.records import Entry, Example


def reclaimable_terms(train: Sequence[Example], lang: str, source: str, licence: str, has_list: bool) -> list[Entry]:
    """The terms that the posts name, with their plurals. Without any, and without a word list, the language's own."""
    terms = {(term_of(example.term), example.lang or lang) for example in train if example.term}
    if not terms and not has_list:
        codes = {example.lang or lang for example in train}
        terms = {(term, code) for code in codes for term in language(code).reclaimable}
        source, licence = "uncloak", OWN
    for term, code in list(terms):
        plural = language(code).plural
        if plural and not term.endswith("s"):
            terms.add((plural(term), code))
    return [Entry(term, "phrase", code, source, licence, ("LGBTQ",)) for term, code in sorted(terms)]
