"""A lexicon's hits in posts, plain and in disguise, with offsets into the original text."""

from collections.abc import Iterator, Sequence

from uncloak.features.lang.zh.shapes import Shapes
from uncloak.features.matching.exact import Match, PhraseMatcher
from uncloak.features.matching.respelled import DisguiseMatcher
from uncloak.features.text.markup import Markup, current_markup
from uncloak.features.text.normalize import FOLDED, Aligned, styling
from uncloak.warehouse.records import Entry, Hit


class Matcher:
    """A finder of a lexicon's terms. Without `shapes`, it finds them only as they are listed."""

    def __init__(self, lexicon: Sequence[Entry], shapes: Shapes | None = None, markup: Markup | None = None) -> None:
        self._markup = markup or current_markup()
        self._phrases = PhraseMatcher(lexicon)
        self._disguises = None if shapes is None else DisguiseMatcher(lexicon, shapes)

    def hits(self, texts: Sequence[str]) -> list[list[Hit]]:
        """The hits in each post's own words, with offsets into the post."""
        own = [self._markup.read(text).own for text in texts]
        found = self.hits_in_words([words.text for words in own])
        return [words.hits_in(text, hits) for words, text, hits in zip(own, texts, found, strict=True)]

    def hits_in_words(self, texts: Sequence[str]) -> list[list[Hit]]:
        """The hits in texts whose markup is already left out."""
        folded = [FOLDED.align(text) for text in texts]
        matches = [self._phrases.matches(aligned.text) for aligned in folded]
        if self._disguises:
            for plain, disguised in zip(matches, self._disguises.matches([f.text for f in folded]), strict=True):
                plain += disguised
        return [list(_hits(*post)) if post[2] else [] for post in zip(texts, folded, matches, strict=True)]


def _hits(text: str, folded: Aligned, matches: list[Match]) -> Iterator[Hit]:
    """In order, and without those that lie in an allowed phrase or in a longer hit of the same term."""
    allowed_until, reached = 0, dict[str, int]()
    for start, end, entry, disguise in sorted(matches, key=lambda m: (m.start, -m.end, m.entry.form, m.entry.term)):
        if entry.form == "allowed":
            allowed_until = max(allowed_until, end)
        elif end > max(allowed_until, reached.get(entry.term, 0)):
            reached[entry.term] = end
            start, end = folded.original(start, end)
            yield Hit(start, end, text[start:end], entry.term, entry.categories, disguise or styling(text[start:end]))
