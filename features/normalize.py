"""Normalisation that remembers where each character came from."""

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import regex

_GRAPHEME = regex.compile(r"\X")


@dataclass(frozen=True, slots=True)
class Aligned:
    """Character `i` of `text` came from `original[starts[i]:ends[i]]`."""

    text: str
    starts: Sequence[int]
    ends: Sequence[int]

    def original(self, start: int, end: int) -> tuple[int, int]:
        return self.starts[start], self.ends[end - 1]


class Normalizer(dict[int, str]):
    """Applies `convert` to a text. The dictionary caches its result for single characters."""

    def __init__(self, convert: Callable[[str], str]) -> None:
        self.convert = convert

    def __missing__(self, code: int) -> str:
        converted = self.convert(chr(code))
        return self.setdefault(code, converted if len(converted) == 1 else chr(code))

    def align(self, text: str) -> Aligned:
        converted = self.convert(text)
        if converted == text or converted == text.translate(self):
            return Aligned(converted, range(len(text)), range(1, len(text) + 1))
        pieces: list[str] = []
        starts: list[int] = []
        ends: list[int] = []
        for match in _GRAPHEME.finditer(text):
            pieces.append(piece := self.convert(match[0]))
            starts += [match.start()] * len(piece)
            ends += [match.end()] * len(piece)
        return Aligned("".join(pieces), starts, ends)


COMPOSED = Normalizer(lambda text: unicodedata.normalize("NFC", text))
LOWERED = Normalizer(lambda text: unicodedata.normalize("NFC", text.lower()))
FOLDED = Normalizer(lambda text: unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold()))
"""For matching. Posts and lexicon terms both go through it."""


def term_of(text: str) -> str:
    """The spelling under which `text` stands in a lexicon."""
    return " ".join(FOLDED.convert(text).split())
