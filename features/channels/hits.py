"""The lexicon's hits as an input of the model."""

from collections.abc import Sequence

import numpy as np

from uncloak.features.tokens.stream import TokenStream
from uncloak.warehouse.inputs.windows import AMBIGUOUS_HIT, CLEAR_HIT
from uncloak.warehouse.licences import OWN
from uncloak.warehouse.records import Array, Entry, Hit


class HitChannel:
    """The channel that tells the model where the hits are, and which of them may be harmless."""

    def __init__(self, lexicon: Sequence[Entry]) -> None:
        self.entries = {entry.term: entry for entry in lexicon if entry.form == "phrase"}

    def is_ambiguous(self, hit: Hit) -> bool:
        """Whether the stretch may be an everyday word. A team's own term never is, unless the gazetteer says so."""
        entry = self.entries.get(hit.term)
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
