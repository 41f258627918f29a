"""Normalisation that remembers where each character came from."""

import sys
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import regex

from uncloak.warehouse.windows import Array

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


def styling(found: str) -> str | None:
    """The disguise of a stretch that folds to a term."""
    return None if unicodedata.is_normalized("NFKC", unicodedata.normalize("NFC", found)) else "full_width"


def code_points(text: str) -> Array:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.int32)


class Respelling(dict[int, str]):
    """Replaces each character by any number of characters, whatever its neighbours are."""

    def __init__(self, respell: Callable[[str], str]) -> None:
        self._respell = respell
        self._sizes = np.zeros(sys.maxunicode + 1, np.uint8)
        self._uneven: set[str] = set()

    def __missing__(self, code: int) -> str:
        respelled = self._respell(chr(code))
        self._sizes[code] = len(respelled)
        if len(respelled) != 1:
            self._uneven.add(chr(code))
        return self.setdefault(code, respelled)

    def origins(self, text: str) -> tuple[str, Array]:
        """The respelled text, and for each of its characters the position that it came from."""
        respelled = text.translate(self)
        return respelled, np.repeat(np.arange(len(text)), self._sizes[code_points(text)])

    def after(self, aligned: Aligned) -> Aligned:
        respelled = aligned.text.translate(self)
        if self._uneven.isdisjoint(aligned.text):
            return Aligned(respelled, aligned.starts, aligned.ends)
        places = self.origins(aligned.text)[1].tolist()
        return Aligned(respelled, [aligned.starts[p] for p in places], [aligned.ends[p] for p in places])
