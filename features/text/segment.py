"""Cuts a post into syllables or words, as offsets into the original text."""

from collections.abc import Callable, Sequence
from itertools import accumulate

import regex

from uncloak.features.text.normalize import COMPOSED
from uncloak.warehouse.records import Span

Extent = tuple[int, int]

_LETTER = r"(?:\p{L}\p{M}*)"
_SYLLABLE = regex.compile(
    rf"{_LETTER}(?:\.{_LETTER}{{1,2}})+(?![\p{{L}}\p{{M}}\p{{N}}])"  # đ.m
    rf"|{_LETTER}{{1,3}}\*+{_LETTER}+"  # l*n
    r"|[\p{L}\p{N}][\p{L}\p{M}\p{N}]*"
    r"|(?=\S)\X"
)


def syllables(text: str) -> list[Extent]:
    """Runs of letters and digits, and each other visible character alone. Censored spellings stay whole."""
    return [match.span() for match in _SYLLABLE.finditer(text)]


def words(text: str) -> list[Extent]:
    """Syllables, joined where underthesea sees one word. It never splits a syllable."""
    from underthesea import word_tokenize  # Slow to import, and only word recipes need it.

    composed = COMPOSED.align(text)
    pieces = [piece.split() for piece in word_tokenize(composed.text, use_token_normalize=False)]
    # underthesea gives no offsets and collapses spaces, so positions are counted in visible characters.
    visible = [place for place, character in enumerate(composed.text) if not character.isspace()]
    parts = [(part, number > 0) for piece in pieces for number, part in enumerate(piece)]
    counts = accumulate((len(part) for part, _ in parts), initial=0)
    continued = {
        composed.starts[visible[count]]
        for count, (_, inner) in zip(counts, parts, strict=False)
        if inner and count < len(visible)
    }
    extents: list[Extent] = []
    for start, end in syllables(text):
        extents.append((extents.pop()[0] if extents and start in continued else start, end))
    return extents


SEGMENTERS: dict[str, Callable[[str], list[Extent]]] = {"syllable": syllables, "word": words}


def inside(extent: Extent, spans: Sequence[Span]) -> bool:
    """Whether a syllable or word overlaps any of the spans."""
    return any(span.start < extent[1] and extent[0] < span.end for span in spans)
