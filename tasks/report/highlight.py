"""Cuts a post into segments, so that marks can overlap where HTML elements cannot."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

SHOWN = 360
"""Characters of a long post, from a little before its first mark."""


@dataclass(frozen=True)
class Segment:
    """A stretch of a post whose characters all have the same marks."""

    text: str
    marks: tuple[str, ...] = ()
    """Of `offence`, `target`, `hit` and `quoted`."""
    ends_hit: bool = False


def segments(post: Mapping[str, Any]) -> list[Segment]:
    """The part of a post to show, as segments. `post` is a row of `current_verdicts`."""
    text, marks = post["text"], list(_marks(post))
    earliest = min((place["start"] for _, place in marks), default=0)
    first = max(0, min(earliest - SHOWN // 4, len(text) - SHOWN))
    last = min(len(text), first + SHOWN)
    edges = {place[edge] for _, place in marks for edge in ("start", "end")}
    cut = [
        Segment(
            text[start:end],
            tuple(sorted({mark for mark, place in marks if place["start"] <= start < place["end"]})),
            any(mark == "hit" and place["end"] == end for mark, place in marks),
        )
        for start, end in pairwise(sorted({first, last} | {edge for edge in edges if first < edge < last}))
    ]
    if first > 0:
        cut.insert(0, Segment("…"))
    if last < len(text):
        cut.append(Segment("…"))
    return cut


def _marks(post: Mapping[str, Any]) -> Iterator[tuple[str, Mapping[str, Any]]]:
    yield from (("offence", span) for span in post["spans"] or ())
    yield from (("hit", hit) for hit in post["lexicon_hits"] or ())
    yield from (("quoted", part) for part in post["quoted"] or () if part["flagged"])
    for quad in post["quads"] or ():
        if quad["hateful"]:
            yield "offence", quad["argument"]
            if quad["target"]:
                yield "target", quad["target"]
