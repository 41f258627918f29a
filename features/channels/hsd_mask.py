"""Looks a post's syllables or words up in the hated speech dictionary, or HSD (ViHateOff, equation 2)."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache

import numpy as np
import regex

from uncloak.features.text.letters import has_accents, plain_letter, without_accents
from uncloak.features.text.normalize import styling, term_of
from uncloak.features.text.segment import Extent, inside
from uncloak.features.tokens.stream import Tokens
from uncloak.warehouse.records import Array, Entry, Hit, Span

_term = lru_cache(maxsize=100_000)(term_of)


def worth_reporting(entry: Entry) -> bool:
    """Whether an entry is abusive by itself. Most are everyday syllables that once stood inside a longer insult."""
    return entry.hateful_count >= max(2, 0.7 * entry.total_count)


@lru_cache(maxsize=100_000)
def _skeleton(unit: str) -> str:
    return regex.sub(r"(\p{L})\1+", r"\1", without_accents("".join(map(plain_letter, term_of(unit)))))


class HsdMask:
    """The HSD of one form, as a mask for the model and as hits."""

    def __init__(self, lexicon: Sequence[Entry], form: str, disguises: bool) -> None:
        """With `disguises`, a post without any accent is looked up in counts that ignore accents and stretching."""
        entries = [entry for entry in lexicon if entry.form == form]
        self._reported = {entry.term for entry in entries if worth_reporting(entry)}
        self._disguises = disguises
        self._counts: dict[Callable[[str], str], tuple[Mapping[str, int], Mapping[str, int]]] = {}
        for key in (_term, _skeleton):
            hateful, total = self._counts[key] = Counter[str](), Counter[str]()
            for entry in entries:
                hateful[key(entry.term)] += entry.hateful_count
                total[key(entry.term)] += entry.total_count

    def mask(
        self, text: str, units: Sequence[Extent], tokens: Tokens, graded: bool, own: Sequence[Span] | None
    ) -> Array:
        """Each token's weight. `own` are the post's gold spans, if its share of the counts is to be taken out.

        With them left in, the mask covers every gold span of a training post and the model learns to copy it.
        """
        key = _skeleton if self._disguises and not has_accents(text) else _term
        (hateful, total), terms = self._counts[key], [key(text[start:end]) for start, end in units]
        if own is not None:
            seen, marked = Counter(terms), Counter(t for t, unit in zip(terms, units, strict=True) if inside(unit, own))
            hateful = {term: hateful.get(term, 0) - marked[term] for term in seen}
            total = {term: total.get(term, 0) - seen[term] for term in seen}
        weights = {
            start: count / (max(total[term], count) + 1) if graded else 1.0
            for term, (start, _) in zip(terms, units, strict=True)
            if (count := hateful.get(term, 0)) > 0
        }
        mask = np.array([weights.get(start, 0.0) for start in tokens.starts.tolist()], np.float32)
        return mask * (tokens.ends > tokens.starts)

    def hits(self, text: str, units: Sequence[Extent]) -> list[Hit]:
        """The syllables or words of a post that are worth reporting."""
        return [
            Hit(start, end, unit, _term(unit), (), styling(unit))
            for start, end in units
            if _term(unit := text[start:end]) in self._reported
        ]
