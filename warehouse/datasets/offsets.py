"""Finds out how a labelled file's offsets were counted, and turns them into code points of its texts.

Browsers count UTF-16 units, so that an emoji takes two, and a text may have been normalised since it was labelled.
Each way of counting is tried on the whole file. Offsets are taken only if those that remain plausible all agree.
"""

import unicodedata
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import regex

from uncloak.warehouse.records import Span

_MANY_SPANS = 20
_composed = partial(unicodedata.normalize, "NFC")
_decomposed = partial(unicodedata.normalize, "NFD")
_INSIDE_WORD = regex.compile(r"(?V1)(?<=[\w--\p{Han}])(?=[\w--\p{Han}])")


class Offsets(NamedTuple):
    """A span as a file gives it. `quote` is the marked text, if the file has that too."""

    line: int
    post: str
    start: int
    end: int
    quote: str | None = None


class OffsetError(ValueError):
    """A span that cannot be placed. The message does not quote the post."""

    def __init__(self, given: Offsets, reason: str) -> None:
        super().__init__(f"the span [{given.start}, {given.end}] {reason}")
        self.line = given.line


@dataclass(frozen=True)
class Counting:
    """A way to count: the form that the text had, and whether UTF-16 units were counted or code points."""

    form: Callable[[str], str]
    utf16: bool
    rare: bool = False
    """A rare counting that matters to only a few spans of a long file is dropped unless it fits them better."""

    def length(self, text: str) -> int:
        """The length of `text`, counted this way."""
        return len(self.form(text).encode("utf-16-le")) // 2 if self.utf16 else len(self.form(text))

    def span(self, given: Offsets) -> Span:
        """The span that `given` means, counted this way. Raises `OffsetError` if it can mean none."""
        post, start, end = given.post, given.start, given.end
        if not start < end <= self.length(post):
            raise OffsetError(given, f"does not lie in a text of {len(post)} characters")
        if self.form(post) != post or self.length(post) != len(post):
            places = self._places(post)
            start, end = places.get(start, -1), places.get(end, -1)
        if -1 in (start, end) or any(map(unicodedata.combining, post[start] + post[end : end + 1])):
            raise OffsetError(given, "cuts through a character, or parts a letter from its accent")
        if given.quote is not None and _plain(given.quote) != _plain(post[start:end]):
            raise OffsetError(given, "does not hold the text that is given with it")
        return Span.of(post, start, end)

    def _places(self, post: str) -> dict[int, int]:
        """For each offset between two letters, the code point that it stands for."""
        joined = [unicodedata.combining(post[at]) or post[at - 1 : at + 1] == "\r\n" for at in range(1, len(post))]
        edges = [0, *(at for at, inside in enumerate(joined, 1) if not inside), len(post)]
        places, counted = {0: 0}, 0
        for start, end in pairwise(edges):
            counted += self.length(post[start:end])
            places[counted] = end
        return places


def _unix_lines(text: str) -> str:
    return text.replace("\r\n", "\n")


def _plain(text: str) -> str:
    return _composed(_unix_lines(text))


_CODE_POINTS = Counting(str, utf16=False)
_COUNTINGS = (
    _CODE_POINTS,
    Counting(str, utf16=True),
    Counting(_composed, utf16=False),
    Counting(_composed, utf16=True),
    Counting(_decomposed, utf16=False, rare=True),
    Counting(_decomposed, utf16=True, rare=True),
    Counting(_unix_lines, utf16=False, rare=True),
    Counting(_unix_lines, utf16=True, rare=True),
)


def place(given: Sequence[Offsets]) -> dict[Offsets, Span]:
    """The span that each of a file's offsets means. Raises `OffsetError` at one that is impossible or ambiguous."""
    fitting: dict[Counting, list[Span]] = {}
    failures = []
    for counting in _COUNTINGS:
        try:
            spans = [counting.span(each) for each in given]
        except OffsetError as error:
            if not counting.rare:
                failures.append(error)
            continue
        # A rare counting must not win merely by making room for one mistyped offset.
        odd = (_odd_edges(each.post, span) for each, span in zip(given, spans, strict=True) if each.quote is None)
        if not counting.rare or 2 * sum(odd) <= len(given):
            fitting[counting] = spans
    if not fitting:
        # The counting that got furthest is likeliest the file's own, so its failure is the one to show.
        return _place_by_quotes(given, max(failures, key=lambda error: error.line))
    plausible = [
        spans
        for counting, spans in fitting.items()
        if not any(_rules_out(other, counting, given, fitting) for other in fitting)
    ]
    for each, *meanings in zip(given, *(plausible or fitting.values()), strict=True):
        if len(set(meanings)) > 1:
            raise OffsetError(
                each,
                "could be counted in code points, in UTF-16 or in another Unicode form. "
                'Write it as {"start": ..., "end": ..., "text": ...}, which settles this for the whole file',
            )
    return dict(zip(given, plausible[0], strict=True))


def _place_by_quotes(given: Sequence[Offsets], failure: OffsetError) -> dict[Offsets, Span]:
    """The spans of a file that mixes countings, which is readable only if each span's own text settles it."""
    placed = {}
    for each in given:
        spans = set()
        for counting in _COUNTINGS:
            with suppress(OffsetError):
                spans.add(counting.span(each))
        if each.quote is None or len(spans) != 1:
            raise failure
        placed[each] = spans.pop()
    return placed


def _rules_out(one: Counting, other: Counting, given: Sequence[Offsets], fitting: dict[Counting, list[Span]]) -> bool:
    """Whether `one` fits the words so much better than `other`, where they differ, that `other` is not plausible."""
    ours = theirs = agreed = 0
    for each, our_span, their_span in zip(given, fitting[one], fitting[other], strict=True):
        if our_span == their_span:
            agreed += 1
        else:
            ours += _odd_edges(each.post, our_span)
            theirs += _odd_edges(each.post, their_span)
    if other.rare and not one.rare and agreed >= _MANY_SPANS:
        return theirs >= ours
    # One odd edge may be a slip of the mouse, which is too little to overrule the documented counting.
    return theirs >= 2 * ours + (2 if other is _CODE_POINTS else 1)


def _odd_edges(post: str, span: Span) -> int:
    """How many of the span's two edges lie inside a word, or take in a space."""
    edges = ((span.start, span.text[0]), (span.end, span.text[-1]))
    return sum(character.isspace() or bool(_INSIDE_WORD.match(post, at)) for at, character in edges)
