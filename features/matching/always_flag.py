"""Flags every post that has one of the terms which a team chose for that, whatever the network says."""

from collections.abc import Sequence
from dataclasses import replace

from uncloak.warehouse.records import Annotation, Entry, Hit, Span


class AlwaysFlag:
    """The rule of a lexicon's `always_flag` entries. It also covers the spellings that the gazetteer lists for them."""

    def __init__(self, lexicon: Sequence[Entry]) -> None:
        chosen = {entry.term for entry in lexicon if entry.form == "always_flag"}
        self._terms = chosen | {entry.term for entry in lexicon if entry.spelling_of in chosen}

    def __call__(self, prediction: Annotation, hits: Sequence[Hit]) -> Annotation:
        """The prediction; with such a hit, it has the score 1, a kind, and the hit among its offending words."""
        if not (found := [hit for hit in hits if hit.term in self._terms]):
            return prediction
        spans = list(prediction.spans or ())
        for hit in found:
            if not any(span.start < hit.end and hit.start < span.end for span in spans):
                spans.append(Span(hit.start, hit.end, hit.text, 1.0))
        groups = tuple(dict.fromkeys(group for hit in found for group in hit.categories))
        return replace(
            prediction,
            score=1.0,
            spans=None if prediction.spans is None else tuple(sorted(spans, key=lambda span: span.start)),
            kind=prediction.kind or ("group_attack" if groups else "insult"),
            groups=prediction.groups or groups,
        )
