"""Cuts a post into segments, so that marks can overlap where HTML elements cannot."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

SHOWN = 360
"""A longer post is shown in excerpts."""
EXCERPTS, EXCERPT, LEAD = 3, 120, 40
"""How many excerpts, their length, and how far before its mark each begins."""


@dataclass(frozen=True)
class Segment:
    """A stretch of a post whose characters all have the same marks."""

    text: str
    marks: tuple[str, ...] = ()
    """Of `offence`, `target`, `hit` and `quoted`."""
    ends_hit: bool = False


class _Mark(NamedTuple):
    name: str
    start: int
    end: int
    score: float = 0


def segments(post: Mapping[str, Any]) -> list[Segment]:
    """The parts of a post to show, as segments. `post` is a row of `current_verdicts`."""
    text, marks = post["text"], _marks(post)
    edges = {edge for mark in marks for edge in (mark.start, mark.end)}
    cut, shown_to = [], 0
    for first, last in _excerpts(text, marks):
        if first > shown_to:
            cut.append(Segment("…"))
        first = max(first, shown_to)
        for start, end in pairwise(sorted({first, last} | {edge for edge in edges if first < edge < last})):
            names = sorted({mark.name for mark in marks if mark.start <= start < mark.end})
            ends_hit = any(mark.name == "hit" and mark.end == end for mark in marks)
            cut.append(Segment(text[start:end], tuple(names), ends_hit))
        shown_to = last
    return cut if shown_to == len(text) else [*cut, Segment("…")]


def offending_words(post: Mapping[str, Any]) -> list[str]:
    """Why a post is flagged, the worst words first: those marked as an offence, or else its lexicon terms."""
    marks = _marks(post)
    chosen = [mark for mark in marks if mark.name == "offence"] or [mark for mark in marks if mark.name == "hit"]
    return list(dict.fromkeys(post["text"][mark.start : mark.end] for mark in chosen))


def _excerpts(text: str, marks: list[_Mark]) -> list[tuple[int, int]]:
    """The stretches to show, in order: around the worst marks of a long post. They can overlap."""
    if len(text) <= SHOWN or not marks:
        return [(0, min(len(text), SHOWN))]
    found: list[tuple[int, int]] = []
    seen = set()
    for mark in marks:
        words = text[mark.start : mark.end]
        if words not in seen and not any(first <= mark.start and mark.end <= last for first, last in found):
            first = max(0, min(mark.start - LEAD, len(text) - EXCERPT))
            found.append((first, first + EXCERPT))
            if len(found) == EXCERPTS:
                break
        seen.add(words)
    return sorted(found)


def _marks(post: Mapping[str, Any]) -> list[_Mark]:
    """A post's marks, by falling score."""
    marks = (_Mark(name, place["start"], place["end"], score or 0) for name, place, score in _places(post))
    return sorted(marks, key=lambda mark: -mark.score)


def _places(post: Mapping[str, Any]) -> Iterator[tuple[str, Mapping[str, Any], float | None]]:
    """Each mark's name, place and score. A moderator's words replace the models'."""
    hateful = [quad for quad in post["quads"] or () if quad["hateful"]]
    if post["review_words"]:
        yield from (("offence", words, 1) for words in post["review_words"])
    else:
        yield from (("offence", span, span["score"]) for span in post["spans"] or ())
        yield from (("offence", quad["argument"], quad["score"]) for quad in hateful)
    yield from (("quoted", part, part["score"]) for part in post["quoted"] or () if part["flagged"])
    yield from (("hit", hit, None) for hit in post["lexicon_hits"] or ())
    yield from (("target", quad["target"], None) for quad in hateful if quad["target"])
