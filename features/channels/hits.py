"""The lexicon as an input of the model, and the model as the judge of hits that may be harmless."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from uncloak.features.tokens.stream import TokenStream
from uncloak.warehouse.inputs.windows import AMBIGUOUS_HIT, CLEAR_HIT
from uncloak.warehouse.licences import OWN
from uncloak.warehouse.records import Annotation, Array, Entry, Hit

LISTED_SPELLING = "listed_spelling"
"""The disguise of a hit on a spelling that the gazetteer lists under another term."""


class HitChannel:
    """Tells the model where the hits are, and chooses those to report from its answer."""

    def __init__(self, lexicon: Sequence[Entry]) -> None:
        self._entries = {entry.term: entry for entry in lexicon if entry.form == "phrase"}

    def is_ambiguous(self, hit: Hit) -> bool:
        """Whether the stretch may be an everyday word. A team's own term never is, unless the gazetteer says so."""
        entry = self._entries.get(hit.term)
        if entry is None or entry.ambiguous:  # The HSD's syllables have no entry.
            return True
        return hit.disguise is not None and OWN not in entry.source.split("+")

    def ids(self, tokens: TokenStream, hits: Sequence[Sequence[Hit]]) -> Array:
        """The `hit_ids` of all posts' tokens, end to end."""
        ids = np.zeros(len(tokens.ids), np.int32)
        for post, found in enumerate(hits):
            for hit in found:
                places = tokens.bounds[post] + tokens.post(post).covering(hit.start, hit.end)
                ids[places] = np.maximum(ids[places], AMBIGUOUS_HIT if self.is_ambiguous(hit) else CLEAR_HIT)
        return ids

    def reported(self, hits: Sequence[Hit], prediction: Annotation) -> list[Hit]:
        """One hit for each stretch. An ambiguous one counts only where the model marks its words as offending."""

        def is_marked(hit: Hit) -> bool:
            return any(span.start < hit.end and hit.start < span.end for span in prediction.spans or ())

        def longest_and_plainest_first(hit: Hit) -> tuple[int, int, bool]:
            return hit.start, -hit.end, hit.disguise is not None

        kept: list[Hit] = []
        for hit in sorted(hits, key=longest_and_plainest_first):
            if (not kept or hit.end > kept[-1].end) and (not self.is_ambiguous(hit) or is_marked(hit)):
                kept.append(self._under_its_term(hit))
        return kept

    def _under_its_term(self, hit: Hit) -> Hit:
        entry = self._entries.get(hit.term)
        if entry and entry.spelling_of:
            return replace(hit, term=entry.spelling_of, disguise=hit.disguise or LISTED_SPELLING)
        return hit
