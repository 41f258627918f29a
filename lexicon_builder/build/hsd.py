"""The HSD (ViHateOff's hated speech dictionary, section 2.1): the lexicon that is counted from gold spans."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

from uncloak.features.text.markup import current_markup
from uncloak.features.text.normalize import term_of
from uncloak.features.text.segment import SEGMENTERS, inside
from uncloak.warehouse.records import Entry, Example

FORMS: tuple[Literal["syllable", "word"], ...] = ("syllable", "word")


def hated_speech_dictionary(train: Sequence[Example], lang: str, source: str, licence: str) -> list[Entry]:
    """Every syllable and word that stands in a gold span of a training post, the commonest first."""
    entries = []
    posts = [current_markup().read(example.text).own for example in train]
    for form in FORMS:
        total: Counter[str] = Counter()
        hateful: Counter[str] = Counter()
        for example, post in zip(train, posts, strict=True):
            for start, end in SEGMENTERS[form](post.text):
                term = term_of(post.text[start:end])
                total[term] += 1
                hateful[term] += inside(post.original(start, end), example.gold.spans or ())
        entries += [
            Entry(term, form, lang, source, licence, hateful_count=count, total_count=total[term])
            for term, count in hateful.most_common()
            if count and term
        ]
    return entries
