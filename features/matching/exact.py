"""Finds a gazetteer's phrases as they are listed."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import regex
from ahocorasick_rs import AhoCorasick

from uncloak.features.lang.zh.tables import ChineseTables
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
    """A finder of the lexicon's terms as they are listed."""

    def __init__(self, lexicon: Iterable[Entry], chinese: ChineseTables) -> None:
        self._entries, self._chinese = [entry for entry in lexicon if entry.form == "phrase"], chinese
        self._automaton = AhoCorasick([entry.term for entry in self._entries])

    def matches(self, folded: str) -> list[Match]:
        """Every term that stands between word boundaries, nested ones too."""
        return [
            Match(start, end, self._entries[number])
            for number, start, end in self._automaton.find_matches_as_indexes(folded, overlapping=True)
            if self.is_word_edge(folded, start) and self.is_word_edge(folded, end)
        ]

    def is_word_edge(self, text: str, place: int) -> bool:
        """Whether a word can begin or end at this place."""
        if place and _TWO_HAN.match(text, place - 1):
            return self._chinese.word_ends_at(text, place)
        return not (place and _SPELLED.match(text, place - 1, place + 1))


def inside_spelled_words(text: str) -> Array:
    """For each place in `text`, its end included, whether it lies between two letters or digits of a word."""
    codes, places = np.unique(code_points(text), return_inverse=True)
    spelled = np.array([_SPELLED.match(chr(code) * 2) is not None for code in codes.tolist()], bool)[places]
    return np.append(False, spelled) & np.append(spelled, False)
