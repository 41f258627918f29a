"""Learns from the training posts which would-be disguises are everyday words."""

from collections import Counter
from collections.abc import Sequence

from uncloak.features.lang.languages import language
from uncloak.features.lang.zh.shapes import Shapes
from uncloak.features.matching.matcher import Matcher
from uncloak.features.text.letters import without_accents
from uncloak.features.text.normalize import term_of
from uncloak.warehouse.records import Entry, Example

HARMLESS_SHARE = 0.15


def everyday_words(
    lexicon: Sequence[Entry], shapes: Shapes, train: Sequence[Example], lang: str, source: str, licence: str
) -> list[Entry]:
    """Stretches that would be taken for a term in disguise, but that harmless posts use."""
    posts = [(example.text, example.gold.abusive) for example in train]
    if language(lang).drops_accents:  # Many everyday words are then spelled like an insult.
        posts += [(without_accents(text), hateful) for text, hateful in posts]
    total: Counter[str] = Counter()
    harmless: Counter[str] = Counter()
    for (_, hateful), hits in zip(posts, Matcher(lexicon, shapes).hits([text for text, _ in posts]), strict=True):
        stretches = {term_of(hit.text) for hit in hits if hit.disguise} - {hit.term for hit in hits}
        total.update(stretches)
        if not hateful:
            harmless.update(stretches)
    return [
        Entry(term, "everyday", lang, source, licence, hateful_count=total[term] - count, total_count=total[term])
        for term, count in sorted(harmless.items())
        if count >= HARMLESS_SHARE * total[term]
    ]
