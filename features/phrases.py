"""Finds a gazetteer's phrases in a post."""

from collections.abc import Iterable
from functools import cache
from itertools import accumulate
from typing import Any

import regex
from ahocorasick_rs import AhoCorasick

from uncloak.features.normalize import FOLDED
from uncloak.warehouse.records import Entry, Hit

_HAN = regex.compile(r"\p{Han}")
_SPELLED = regex.compile(r"[\p{Latin}\p{Cyrillic}\p{Greek}\p{Nd}]{2}")


class PhraseMatcher:
    def __init__(self, lexicon: Iterable[Entry]) -> None:
        self._entries = [entry for entry in lexicon if entry.form in ("phrase", "allowed")]
        self._automaton = AhoCorasick([entry.term for entry in self._entries])

    def hits(self, text: str) -> list[Hit]:
        """Every occurrence, nested ones too, that stands between word boundaries and in no allowed phrase."""
        if not self._entries:
            return []
        folded = FOLDED.align(text)
        matches = self._automaton.find_matches_as_indexes(folded.text, overlapping=True)
        if not matches:
            return []
        cuts = _word_boundaries(folded.text)
        allowed_until = 0
        hits = []
        for number, start, end in sorted(matches, key=lambda m: (m[1], -m[2], self._entries[m[0]].form)):
            entry = self._entries[number]
            if entry.form == "allowed":
                allowed_until = max(allowed_until, end)
            elif end > allowed_until and _is_edge(folded.text, start, cuts) and _is_edge(folded.text, end, cuts):
                start, end = folded.original(start, end)
                hits.append(Hit(start, end, text[start:end], entry.term, entry.categories))
        return hits


def _is_edge(text: str, place: int, cuts: set[int]) -> bool:
    around = text[max(place - 1, 0) : place + 1]
    return place in cuts if len(_HAN.findall(around)) == 2 else not _SPELLED.match(around)


def _word_boundaries(text: str) -> set[int]:
    # The hidden Markov model would glue unknown slang to its neighbours.
    return set(accumulate(map(len, _jieba().cut(text, HMM=False)))) if _HAN.search(text) else set()


@cache
def _jieba() -> Any:
    import jieba

    # Loaded by hand because jieba's own start-up unmarshals a cache from the shared temporary folder.
    segmenter = jieba.Tokenizer()
    segmenter.FREQ, segmenter.total = segmenter.gen_pfdict(segmenter.get_dict_file())
    segmenter.initialized = True
    return segmenter
