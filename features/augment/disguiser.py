"""Disguises a labelled post, and moves its spans and quadruples along."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from random import Random

from uncloak.features.lang.disguises import IN_ANY_LANGUAGE
from uncloak.features.lang.languages import language
from uncloak.features.lang.zh.shapes import Shapes
from uncloak.warehouse.records import Annotation, Example, Hit, Span

TERM_REACH = 0.7
"""People disguise the words that a filter would catch more often than the rest."""


class Disguiser:
    """A maker of disguised copies in one language."""

    def __init__(self, lang: str, shapes: Shapes) -> None:
        self.disguise_kinds = {**language(lang).disguises, **IN_ANY_LANGUAGE}
        self._cut, self._shapes = language(lang).words, shapes

    def disguise(self, example: Example, hits: Sequence[Hit], kind: str, chance: Random) -> Example:
        """A copy of the post with some of its words rewritten in one kind of disguise."""
        text, gold, disguise = example.text, example.gold, self.disguise_kinds[kind]
        offending: list[Hit | Span] = [*hits, *(gold.spans or ())]
        edges = {0, *accumulate(map(len, self._cut(text)))}
        edges.update(edge for span in gold.all_spans() if span.located for edge in (span.start, span.end))
        reach, pieces = chance.uniform(*disguise.reach), list(text)
        for start, end in pairwise(sorted(edges)):
            is_term = any(place.start < end and start < place.end for place in offending)
            if chance.random() < max(reach, TERM_REACH * is_term) and text[start].isalnum():
                pieces[start:end] = disguise.rewrite(text[start:end], chance, self._shapes)
        disguised = "".join(pieces)
        return replace(example, text=disguised, gold=_moved(gold, disguised, pieces))

    def any_kind(self, chance: Random) -> str:
        """A kind of disguise, drawn by weight."""
        return chance.choices(list(self.disguise_kinds), [kind.weight for kind in self.disguise_kinds.values()])[0]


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
