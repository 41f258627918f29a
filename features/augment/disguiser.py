"""Disguises a labelled post, and moves its spans and quadruples along."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from random import Random

import regex

from uncloak.features.augment.disguise_kinds import disguise_kinds
from uncloak.features.lang.zh.shapes import Shapes
from uncloak.features.lang.zh.words import words
from uncloak.warehouse.records import Annotation, Example, Hit, Span

TERM_REACH = 0.7
"""People disguise the words that a filter would catch more often than the rest."""
_WORD = regex.compile(r"[\p{L}\p{M}\p{N}]+|.", regex.DOTALL)


class Disguiser:
    def __init__(self, lang: str, shapes: Shapes) -> None:
        self.disguise_kinds, self._shapes = disguise_kinds(lang), shapes
        self._cut = words if lang == "zh" else _WORD.findall

    def disguise(self, example: Example, hits: Sequence[Hit], kind: str, chance: Random) -> Example:
        text, gold, cloak = example.text, example.gold, self.disguise_kinds[kind]
        offending: list[Hit | Span] = [*hits, *(gold.spans or ())]
        edges = {0, *accumulate(map(len, self._cut(text)))}
        edges.update(edge for span in gold.all_spans() if span.located for edge in (span.start, span.end))
        reach, pieces = chance.uniform(*cloak.reach), list(text)
        for start, end in pairwise(sorted(edges)):
            is_term = any(place.start < end and start < place.end for place in offending)
            if chance.random() < max(reach, TERM_REACH * is_term) and text[start].isalnum():
                pieces[start:end] = cloak.rewrite(text[start:end], chance, self._shapes)
        disguised = "".join(pieces)
        return replace(example, text=disguised, gold=_moved(gold, disguised, pieces))

    def any_kind(self, chance: Random) -> str:
        return chance.choices(list(self.disguise_kinds), [cloak.weight for cloak in self.disguise_kinds.values()])[0]


def _moved(gold: Annotation, text: str, pieces: Sequence[str]) -> Annotation:
    offsets = list(accumulate(map(len, pieces), initial=0))

    def move(span: Span) -> Span:
        return Span.of(text, offsets[span.start], offsets[span.end]) if span.located else span

    return Annotation(
        gold.score,
        gold.spans and tuple(map(move, gold.spans)),
        gold.quads
        and tuple(replace(q, target=q.target and move(q.target), argument=move(q.argument)) for q in gold.quads),
    )
