"""Finds a gazetteer's phrases as they are listed."""

from collections.abc import Iterable
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import regex
from ahocorasick_rs import AhoCorasick

from uncloak.features.lang.zh.words import words
from uncloak.features.text.normalize import code_points
from uncloak.warehouse.records import Array, Entry

_TWO_HAN = regex.compile(r"\p{Han}{2}")
_SPELLED = regex.compile(r"[\p{Latin}\p{Cyrillic}\p{Greek}\p{Nd}]{2,}")


class Match(NamedTuple):
    """A hit, in the offsets of the folded text."""

    start: int
    end: int
    entry: Entry
    disguise: str | None = None


class PhraseMatcher:
    def __init__(self, lexicon: Iterable[Entry]) -> None:
        self._entries = [entry for entry in lexicon if entry.form in ("phrase", "allowed")]
        self._automaton = AhoCorasick([entry.term for entry in self._entries])

    def matches(self, folded: str) -> list[Match]:
        """Every allowed phrase, and every term that stands between word boundaries, nested ones too."""
        found, cuts = [], set[int]()

        def is_edge(place: int) -> bool:
            if not place or not _TWO_HAN.match(folded, place - 1):
                return not (place and _SPELLED.match(folded, place - 1, place + 1))
            if not cuts:
                cuts.update(accumulate(map(len, words(folded))))
            return place in cuts

        for number, start, end in self._automaton.find_matches_as_indexes(folded, overlapping=True):
            entry = self._entries[number]
            if entry.form == "allowed" or (is_edge(start) and is_edge(end)):
                found.append(Match(start, end, entry))
        return found


def inside_spelled_words(text: str) -> Array:
    """For each place in `text`, its end included, whether it lies between two letters or digits of a word."""
    codes, places = np.unique(code_points(text), return_inverse=True)
    spelled = np.array([_SPELLED.match(chr(code) * 2) is not None for code in codes.tolist()], bool)[places]
    return np.append(False, spelled) & np.append(spelled, False)
