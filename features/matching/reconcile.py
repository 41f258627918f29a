"""Joins what the lexicon found in a post with what the model made of it, so that each corrects the other."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from uncloak.features.channels.hits import HitChannel
from uncloak.warehouse.records import Annotation, Hit, Span

LISTED_SPELLING = "listed_spelling"
"""The disguise of a hit on a spelling that the gazetteer lists under another term."""
FURTHEST_EDGE = 6
"""A span grows by at most this many characters to reach the edge of a word."""


@dataclass(frozen=True)
class Reconciler:
    """The last step for a model that reads the hits."""

    channel: HitChannel
    is_word_edge: Callable[[str, int], bool] | None
    """For a model that marks tokens. None if it marks whole syllables or words already."""

    def __call__(self, text: str, prediction: Annotation, hits: Sequence[Hit]) -> tuple[Annotation, list[Hit]]:
        """The prediction with whole words, and with the groups of its slurs; and the hits that the model confirms."""
        is_flagged = prediction.kind is not None
        hits = self._confirmed(hits, (prediction.spans or ()) if is_flagged else ())
        if self.is_word_edge and prediction.spans:
            prediction = replace(prediction, spans=_whole_words(text, prediction.spans, hits, self.is_word_edge))
        if is_flagged:
            prediction = self._with_threats(self._with_slurs(prediction, hits), hits)
        return prediction, list(map(self._under_its_term, hits))

    def _confirmed(self, hits: Sequence[Hit], spans: Sequence[Span]) -> list[Hit]:
        """One hit for each stretch. An ambiguous one counts only inside `spans`, a flagged post's offending words."""
        kept: list[Hit] = []
        for hit in sorted(hits, key=lambda hit: (hit.start, -hit.end, hit.disguise is not None)):
            is_marked = any(_overlap(span, hit) for span in spans)
            if (not kept or hit.end > kept[-1].end) and (is_marked or not self.channel.is_ambiguous(hit)):
                kept.append(hit)
        return kept

    def _with_slurs(self, flagged: Annotation, hits: Sequence[Hit]) -> Annotation:
        """The lexicon knows better than the model whom a slur attacks. A team's term with a category is a slur."""
        entries = [self.channel.entries[hit.term] for hit in hits if hit.categories]
        groups = [group for entry in entries if entry.kind in ("group_attack", None) for group in entry.categories]
        if not groups:
            return flagged
        kind = "threat" if flagged.kind == "threat" else "group_attack"
        return replace(flagged, kind=kind, groups=tuple(dict.fromkeys([*groups, *(flagged.groups or ())])))

    def _with_threats(self, flagged: Annotation, hits: Sequence[Hit]) -> Annotation:
        """Threats are rare in the corpora. One that the lexicon lists counts, if the model marks its words."""
        marked = [hit for hit in hits if any(_overlap(span, hit) for span in flagged.spans or ())]
        entries = filter(None, (self.channel.entries.get(hit.term) for hit in marked))
        return replace(flagged, kind="threat") if any(entry.kind == "threat" for entry in entries) else flagged

    def _under_its_term(self, hit: Hit) -> Hit:
        entry = self.channel.entries.get(hit.term)
        if entry and entry.spelling_of:
            return replace(hit, term=entry.spelling_of, disguise=hit.disguise or LISTED_SPELLING)
        return hit


def _whole_words(
    text: str, spans: Sequence[Span], hits: Sequence[Hit], is_edge: Callable[[str, int], bool]
) -> tuple[Span, ...]:
    """The spans, grown over the hits that they touch and to the edges of words. Those that then meet are joined."""
    whole: list[Span] = []
    for span in spans:
        touched: list[Span | Hit] = [span, *(hit for hit in hits if _overlap(span, hit))]
        start, end = min(each.start for each in touched), max(each.end for each in touched)
        start = next((at for at in range(start, max(start - FURTHEST_EDGE, -1), -1) if is_edge(text, at)), start)
        end = next((at for at in range(end, min(end + FURTHEST_EDGE, len(text) + 1)) if is_edge(text, at)), end)
        score = span.score or 0
        while whole and start <= whole[-1].end:
            before = whole.pop()
            start, end, score = min(start, before.start), max(end, before.end), max(score, before.score or 0)
        whole.append(Span.of(text, start, end, score))
    return tuple(whole)


def _overlap(span: Span, hit: Hit) -> bool:
    return span.start < hit.end and hit.start < span.end
