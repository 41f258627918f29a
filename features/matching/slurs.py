"""The slurs of a language's reclaimable.txt, and posts with neutral names in their place."""

from collections.abc import Sequence
from functools import cache

from uncloak.features.lang.languages import language
from uncloak.warehouse.records import Hit


@cache
def slurs(lang: str) -> dict[str, tuple[str, ...]]:
    """Each listed slur and its plural, with the neutral names for one and for several, if its line gives them."""
    record, names = language(lang), {}
    for line in record.reclaimable:
        terms, _, neutral = line.partition("=")
        for term in _items(terms):
            names[term] = _items(neutral)
            if record.plural and not term.endswith("s"):
                names[record.plural(term)] = names[term]
    return names


def with_neutral_names(text: str, hits: Sequence[Hit], lang: str) -> tuple[str, list[str]]:
    """The text with a neutral name in place of each slur among `hits`, and those slurs as they were written."""
    parts, replaced, done = [], [], 0
    for hit in sorted(hits, key=lambda hit: (hit.start, -hit.end)):
        if hit.start >= done and (names := slurs(lang).get(hit.term)):
            parts += [text[done : hit.start], names[-1] if hit.text.lower().endswith("s") else names[0]]
            replaced.append(hit.text)
            done = hit.end
    return "".join([*parts, text[done:]]), list(dict.fromkeys(replaced))


def _items(listed: str) -> tuple[str, ...]:
    return tuple(item.strip() for item in listed.split(",") if item.strip())
