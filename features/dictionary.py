"""Looks a post's syllables or words up in the hated speech dictionary (ViHateOff, equation 2)."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from uncloak.features.normalize import term_of
from uncloak.features.segment import Extent, inside
from uncloak.features.tokens import Tokens
from uncloak.warehouse.records import Entry, Hit, Span
from uncloak.warehouse.windows import Array


class Dictionary:
    def __init__(self, lexicon: Iterable[Entry], form: str) -> None:
        self._counts = {e.term: (e.hateful_count, e.total_count) for e in lexicon if e.form == form}
        # Most entries are everyday syllables that once stood inside a longer insult. They are not worth showing.
        self._reported = {term for term, (hateful, total) in self._counts.items() if hateful >= max(2, 0.7 * total)}

    def mask(
        self, text: str, units: Sequence[Extent], tokens: Tokens, graded: bool, own: Sequence[Span] | None
    ) -> Array:
        """Each token's weight. `own` are the post's gold spans, if its share of the counts is to be taken out.

        With them left in, the mask covers every gold span of a training post and the model learns to copy it.
        """
        terms = [term_of(text[start:end]) for start, end in units]
        seen = Counter(terms if own is not None else ())
        marked = Counter(term for term, unit in zip(terms, units, strict=True) if own and inside(unit, own))
        weights = {}
        for term, (start, _) in zip(terms, units, strict=True):
            hateful, total = self._counts.get(term, (0, 0))
            if (hateful := hateful - marked[term]) > 0:
                weights[start] = hateful / (total - seen[term] + 1) if graded else 1.0
        mask = np.array([weights.get(start, 0.0) for start in tokens.starts.tolist()], np.float32)
        return mask * (tokens.ends > tokens.starts)

    def hits(self, text: str, units: Sequence[Extent]) -> list[Hit]:
        found = ((start, end, term_of(text[start:end])) for start, end in units)
        return [Hit(start, end, text[start:end], term) for start, end, term in found if term in self._reported]
