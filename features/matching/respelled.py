"""Finds a lexicon's terms in disguise. Time is linear in the text: two automata, and a bounded look at each match."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from ahocorasick_rs import AhoCorasick

from uncloak.features.channels.hsd_mask import worth_reporting
from uncloak.features.lang.pinned import Pinned
from uncloak.features.lang.zh.shapes import Shapes
from uncloak.features.matching.exact import Match, inside_spelled_words
from uncloak.features.matching.guards import Guards
from uncloak.features.matching.masked import MaskMatcher
from uncloak.features.matching.spellings import BREAK, Speller
from uncloak.features.text.normalize import code_points, text_of
from uncloak.warehouse.records import Array, Entry

LONGEST = 200
"""Characters that one disguised term can stretch over."""
_REPEATS = re.compile(r"([a-z])\1+")


class Pattern(NamedTuple):
    """One spelling of an entry, and its disguise if the spelling tells."""

    entry: Entry
    spelling: str
    disguise: str | None


Candidates = Iterator[tuple[int, int, list[Pattern]]]


class _Patterns:
    def __init__(self, patterns: Iterable[tuple[str, Pattern]]) -> None:
        by_key: dict[str, dict[str, Pattern]] = defaultdict(dict)
        for key, pattern in patterns:
            if key:
                by_key[key].setdefault(pattern.entry.term, pattern)
        self._patterns = [list(namesakes.values()) for namesakes in by_key.values()]
        self._automaton = AhoCorasick(list(by_key))

    def find(self, text: str, starts: Array, ends: Array, inside: Array) -> Candidates:
        """Matches in a respelled text, in the offsets of the one it came from. They cut no character or word of it."""
        numbers, first, after = np.array(self._automaton.find_matches_as_indexes(text, True), int).reshape(-1, 3).T
        edges = np.append(np.diff(starts, prepend=-1) > 0, True)
        whole = edges[first] & edges[after] & (ends[after - 1] - starts[first] <= LONGEST)
        whole &= ~(inside[starts[first]] | inside[ends[after - 1]])
        for number, start, end in np.stack([numbers, starts[first], ends[after - 1]], 1)[whole].tolist():
            yield start, end, self._patterns[number]


class DisguiseMatcher:
    """A finder of terms that are not spelled as listed."""

    def __init__(self, lexicon: Sequence[Entry], shapes: Shapes, pinned: Pinned) -> None:
        self._speller = speller = Speller(pinned)
        self._guards = Guards(speller)
        entries = [e for e in lexicon if e.form == "phrase" or (e.form == "syllable" and worth_reporting(e))]
        entries = [entry for entry in entries if any(map(str.isalpha, entry.term))]
        self._everyday = {entry.term for entry in lexicon if entry.form == "everyday"} | {e.term for e in entries}
        # An everyday word that stands for a term is a disguise already. A disguise of it is one step too far.
        entries = [entry for entry in entries if not (entry.ambiguous and entry.spelling_of)]
        self._masks = MaskMatcher([entry for entry in entries if pinned.language(entry.lang).masks_letters])
        self._shapes = _Patterns(
            (key, Pattern(entry, spelling, disguise))
            for entry in entries
            for spelling, disguise in speller.by_shape(entry, shapes)
            for key in _unstretched(spelling, speller)
        )
        self._sounds = _Patterns((s, Pattern(entry, s, d)) for entry in entries for s, d in speller.by_sound(entry))

    def matches(self, folded: Sequence[str]) -> list[list[Match]]:
        """The disguised terms in each text, which has been through `FOLDED`."""
        text = BREAK.join(folded)
        inside = inside_spelled_words(text)
        firsts = list(accumulate((len(post) + 1 for post in folded), initial=0))
        post_at = np.repeat(np.arange(len(folded)), np.diff(firsts))
        found: list[dict[tuple[int, int, str], Match]] = [{} for _ in folded]
        for by_sound, candidates in ((False, self._by_shape(text, inside)), (True, self._by_sound(text, inside))):
            for start, end, patterns in candidates:
                if text[start:end] in self._everyday:
                    continue
                post = post_at[start]
                here = folded[post], start - firsts[post], end - firsts[post]
                for entry, spelling, hint in patterns:
                    if by_sound:
                        name = self._guards.by_sound(*here, entry, hint)
                    else:
                        name = self._guards.by_shape(*here, entry, spelling, hint)
                    # A stretch names a term once, and not each of its listed spellings too.
                    key = start, end, entry.spelling_of or entry.term
                    earlier = found[post].get(key)
                    if name and (not earlier or (earlier.entry.spelling_of and not entry.spelling_of)):
                        found[post][key] = Match(*here[1:], entry, name)
        return [[*self._masks.matches(post), *others.values()] for post, others in zip(folded, found, strict=True)]

    def _by_shape(self, text: str, inside: Array) -> Candidates:
        shape, origins = self._speller.shape.origins(text)
        if not shape:
            return iter(())
        codes = code_points(shape)
        repeats = (np.diff(codes) == 0) & (np.diff(origins) <= 1) & (ord("a") <= codes[1:]) & (codes[1:] <= ord("z"))
        first, last = np.append(True, ~repeats), np.append(~repeats, True)
        return self._shapes.find(text_of(codes[first]), origins[first], origins[last] + 1, inside)

    def _by_sound(self, text: str, inside: Array) -> Candidates:
        sound, origins = self._speller.sound.origins(text)
        return self._sounds.find(sound, origins, origins + 1, inside)


def _unstretched(spelling: str, speller: Speller) -> set[str]:
    """Its shape with each repeated letter once: written with its spaces, and without them."""
    if not _REPEATS.search(shape := spelling.translate(speller.shape)):
        return {shape}
    words = [word.translate(speller.shape) for word in spelling.split()]
    return {"".join(_REPEATS.sub(r"\1", word) for word in words), _REPEATS.sub(r"\1", "".join(words))}
