"""The terms that a `reclaim` model applies to."""

from collections.abc import Sequence

from uncloak.features.text.normalize import term_of
from uncloak.warehouse.licences import OWN
from uncloak.warehouse.records import Entry, Example

SLURS = {
    "en": "queer fag faggot dyke tranny sissy femboy shemale transvestite homo",
    "es": "maricón maricon maricones marica maricona mariconas mariquita bollera tortillera travelo joto trolo sarasa",
    "it": "frocio froci frocia frocie froce finocchio finocchi ricchione ricchioni checca checche culattone lella",
}
"""Model-written, for labelled posts that come without a `term` column or a word list."""


def reclaimable_terms(train: Sequence[Example], lang: str, source: str, licence: str, has_list: bool) -> list[Entry]:
    terms = {(term_of(example.term), example.lang or lang) for example in train if example.term}
    if not terms and not has_list:
        languages = {example.lang or lang for example in train}
        terms, source, licence = {(t, each) for each in languages for t in SLURS.get(each, "").split()}, "uncloak", OWN
    terms |= {(_plural(term), each) for term, each in terms if each in ("en", "es") and not term.endswith("s")}
    return [Entry(term, "phrase", each, source, licence, ("LGBTQ",)) for term, each in sorted(terms)]


def _plural(term: str) -> str:
    return f"{term[:-1]}ies" if term.endswith("y") and term[-2:-1] not in "aeiou" else f"{term}s"
