"""Projects lexicon hits onto tokens: SLAF's boundary indices, category indicators and attention gate."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from ahocorasick_rs import AhoCorasick

from uncloak.features.text.normalize import FOLDED
from uncloak.features.tokens.stream import Tokens
from uncloak.warehouse.records import GROUPS, Array, Entry, Hit

FIRST, INSIDE, LAST, ALONE = 1, 2, 3, 4
_WEIGHT = np.array([0.0, 1.5, 1.0, 1.5, 3.0], np.float32)  # ψ of equation 5, by boundary index
_OVERLAP = 1.5


class Priors(NamedTuple):
    """The three channels that a post's hits give."""

    boundaries: Array  # [tokens]
    categories: Array  # [tokens, groups]
    gate: Array  # [tokens, groups]


class Substrings:
    """A finder of terms as SLAF matches them: anywhere, and so also inside a longer word."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self._entries = entries
        self._automaton = AhoCorasick([entry.term for entry in entries])

    def added_to(self, hits: Iterable[Hit], text: str) -> list[Hit]:
        """A post's hits, and each other place where it has a term."""
        found, folded = {(hit.start, hit.end, hit.term): hit for hit in hits}, FOLDED.align(text)
        for number, first, after in self._automaton.find_matches_as_indexes(folded.text, overlapping=True):
            entry, (start, end) = self._entries[number], folded.original(first, after)
            hit = Hit(start, end, text[start:end], entry.term, entry.categories)
            found.setdefault((start, end, entry.term), hit)
        return list(found.values())


def lexicon_priors(tokens: Tokens, hits: Iterable[Hit]) -> Priors:
    """The priors of one post."""
    size = len(tokens.ids)
    boundaries, cover = np.zeros(size, np.int32), np.zeros((size, 1), np.float32)
    gate = np.zeros((size, len(GROUPS)), np.float32)
    for hit in sorted(hits, key=lambda hit: hit.end - hit.start):  # The longest phrase sets the boundary index.
        if len(covered := tokens.covering(hit.start, hit.end)):
            marks = [ALONE] if len(covered) == 1 else [FIRST, *[INSIDE] * (len(covered) - 2), LAST]
            boundaries[covered] = marks
            gate[covered] += np.outer(_WEIGHT[marks], [group in hit.categories for group in GROUPS])
            cover[covered] += 1
    # Appendix A.2: overlaps weigh more, and are averaged so that many nested phrases do not swamp the rest.
    gate *= np.where(cover > 1, _OVERLAP, 1) / np.maximum(cover, 1)
    return Priors(boundaries, (gate > 0).astype(np.float32), gate)
