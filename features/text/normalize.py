"""Normalisation that remembers where each character came from."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import regex

from uncloak.features.text.letters import normal_form
from uncloak.warehouse.records import Array, Hit, Span

_GRAPHEME = regex.compile(r"\X")


@dataclass(frozen=True, slots=True)
class Aligned:
    """A rewritten text with its offsets: character `i` of `text` came from `original[starts[i]:ends[i]]`."""

    text: str
    starts: Sequence[int]
    ends: Sequence[int]

    @classmethod
    def unchanged(cls, text: str) -> Self:
        """A text whose characters all stand where they stood."""
        return cls(text, range(len(text)), range(1, len(text) + 1))

    @property
    def moved(self) -> bool:
        """Whether its offsets differ from the original's."""
        return not isinstance(self.starts, range)

    def original(self, start: int, end: int) -> tuple[int, int]:
        """The stretch of the original that `text[start:end]` came from."""
        return self.starts[start], self.ends[end - 1]

    def hits_in(self, original: str, hits: list[Hit]) -> list[Hit]:
        """Hits in `text`, as hits in the original."""
        if not self.moved:
            return hits
        places = (self.original(hit.start, hit.end) for hit in hits)
        return [replace(h, start=a, end=b, text=original[a:b]) for h, (a, b) in zip(hits, places, strict=True)]

    def spans_from(self, spans: Sequence[Span]) -> list[Span]:
        """Spans of the original, as spans of `text`. Those with nothing left of them are dropped."""
        places = ((bisect_right(self.ends, span.start), bisect_left(self.starts, span.end)) for span in spans)
        return [Span.of(self.text, start, end) for start, end in places if start < end]


class Normalizer(dict[int, str]):
    """A conversion of whole texts that keeps offsets. The dictionary caches its result for single characters."""

    def __init__(self, convert: Callable[[str], str]) -> None:
        self.convert = convert

    def __missing__(self, code: int) -> str:
        converted = self.convert(chr(code))
        return self.setdefault(code, converted if len(converted) == 1 else chr(code))

    def align(self, text: str) -> Aligned:
        """The converted text, with offsets into `text`."""
        converted = self.convert(text)
        if converted == text or converted == text.translate(self):
            return Aligned.unchanged(converted)
        pieces: list[str] = []
        starts: list[int] = []
        ends: list[int] = []
        for match in _GRAPHEME.finditer(text):
            pieces.append(piece := self.convert(match[0]))
            starts += [match.start()] * len(piece)
            ends += [match.end()] * len(piece)
        return Aligned("".join(pieces), starts, ends)


COMPOSED = Normalizer(lambda text: normal_form("NFC", text))
LOWERED = Normalizer(lambda text: normal_form("NFC", text.lower()))
FOLDED = Normalizer(lambda text: normal_form("NFKC", normal_form("NFKC", text).casefold()))
"""For matching. Posts and lexicon terms both go through it."""


def term_of(text: str) -> str:
    """The spelling under which `text` stands in a lexicon."""
    return " ".join(FOLDED.convert(text).split())


def styling(found: str) -> str | None:
    """The disguise of a stretch that folds to a term."""
    return None if normal_form("NFKC", found) == normal_form("NFC", found) else "full_width"


def code_points(text: str) -> Array:
    """A text as an array."""
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.int32)


def text_of(codes: Array) -> str:
    """The text of an array of code points."""
    return codes.tobytes().decode("utf-32-le", "surrogatepass")


class Respelling(dict[int, str]):
    """A table that replaces each character by any number of characters, whatever its neighbours are."""

    def __init__(self, respell: Callable[[str], str]) -> None:
        self._respell = respell

    def __missing__(self, code: int) -> str:
        return self.setdefault(code, self._respell(chr(code)))

    def origins(self, text: str) -> tuple[str, Array]:
        """The respelled text, and for each of its characters the position that it came from. Made for long texts."""
        codes = code_points(text)
        distinct = np.flatnonzero(np.bincount(codes))
        spellings = [self[code] for code in distinct.tolist()]
        sizes, ends = np.zeros((2, codes.max(initial=0) + 1), np.int32)
        sizes[distinct] = list(map(len, spellings))
        ends[distinct] = sizes[distinct].cumsum()
        origins = np.repeat(np.arange(len(text)), sizes[codes])
        places = np.arange(len(origins)) + (ends[codes] - sizes[codes].cumsum())[origins]
        return text_of(code_points("".join(spellings))[places]), origins

    def after(self, posts: Sequence[Aligned]) -> Iterator[Aligned]:
        """The posts respelled, with offsets into what they came from."""
        respelled, origins = self.origins("".join(post.text for post in posts))
        edges = np.cumsum([0, *(len(post.text) for post in posts)])
        cuts = origins.searchsorted(edges).tolist()
        uneven = np.append(0, np.cumsum(np.bincount(origins, minlength=edges[-1]) != 1))[edges]
        for post, first, start, end, moved in zip(posts, edges, cuts, cuts[1:], np.diff(uneven), strict=False):
            starts, ends = post.starts, post.ends
            if moved:
                places = (origins[start:end] - first).tolist()
                starts, ends = [starts[place] for place in places], [ends[place] for place in places]
            yield Aligned(respelled[start:end], starts, ends)
