"""A lexicon's hits in posts, plain and in disguise, with offsets into the original text."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ahocorasick_rs import AhoCorasick

from uncloak.features.lang.pinned import Pinned
from uncloak.features.lang.zh.shapes import Shapes
from uncloak.features.matching.exact import Match, PhraseMatcher
from uncloak.features.matching.respelled import DisguiseMatcher
from uncloak.features.text.normalize import FOLDED, Aligned, styling
from uncloak.warehouse.records import Entry, Hit


class Matcher:
    """A finder of a lexicon's terms. Without `shapes`, it finds them only as they are listed."""

    def __init__(self, lexicon: Sequence[Entry], shapes: Shapes | None = None, pinned: Pinned | None = None) -> None:
        self._pinned = pinned = pinned or Pinned.current()
        self._singulars = _singulars(lexicon, pinned)
        lexicon = [*lexicon, *(replace(entry, term=plural) for plural, entry in self._singulars.items())]
        self.phrases = PhraseMatcher(lexicon, pinned.chinese)
        self._disguises = None if shapes is None else DisguiseMatcher(lexicon, shapes, pinned)
        allowed = [pinned.chinese.simplified(entry.term) for entry in lexicon if entry.form == "allowed"]
        self._allowed = AhoCorasick(allowed) if allowed else None

    def hits(self, texts: Sequence[str]) -> list[list[Hit]]:
        """The hits in each post's own words, with offsets into the post."""
        own = [self._pinned.markup.read(text).own for text in texts]
        return list(map(Aligned.hits_in, own, texts, self.hits_in_words([words.text for words in own])))

    def hits_in_words(self, texts: Sequence[str]) -> list[list[Hit]]:
        """The hits in texts whose markup is already left out."""
        folded = [FOLDED.align(text) for text in texts]
        matches = [self.phrases.matches(aligned.text) for aligned in folded]
        if self._disguises:
            for plain, disguised in zip(matches, self._disguises.matches([f.text for f in folded]), strict=True):
                plain += disguised
        if self._pinned.version >= 3:
            matches = [
                [match for match in found if not self._is_everyday(post.text, match)]
                for post, found in zip(folded, matches, strict=True)
            ]
        return [
            self.without_allowed(text, list(_hits(text, aligned, found, self._singulars))) if found else []
            for text, aligned, found in zip(texts, folded, matches, strict=True)
        ]

    def _is_everyday(self, folded: str, match: Match) -> bool:
        return self._pinned.language(match.entry.lang).is_everyday(folded, match.start, match.end, match.entry)

    def without_allowed(self, text: str, hits: list[Hit]) -> list[Hit]:
        """The hits that do not lie inside an allowed phrase, in Simplified or in Traditional characters."""
        if not self._allowed or not hits:
            return hits
        folded = FOLDED.align(text)
        allowed_until: dict[int, int] = {}
        for _, first, after in self._allowed.find_matches_as_indexes(
            self._pinned.chinese.simplified(folded.text), True
        ):
            start, end = folded.original(first, after)
            allowed_until |= {place: max(end, allowed_until.get(place, 0)) for place in range(start, end)}
        return [hit for hit in hits if hit.end > allowed_until.get(hit.start, 0)]


def _singulars(lexicon: Sequence[Entry], pinned: Pinned) -> dict[str, Entry]:
    """The entry of each plural that the lexicon does not list itself."""
    if pinned.version < 4:
        return {}
    listed = {entry.term for entry in lexicon}
    terms = [entry for entry in lexicon if entry.form == "phrase" and not entry.term.endswith("s")]
    plurals = {plural(entry.term): entry for entry in terms if (plural := pinned.language(entry.lang).plural)}
    return {plural: entry for plural, entry in plurals.items() if plural not in listed}


def _hits(text: str, folded: Aligned, matches: list[Match], singulars: Mapping[str, Entry]) -> Iterator[Hit]:
    """Matches as hits, in order, and without those that lie in a longer hit of the same term."""
    reached: dict[str, int] = {}
    for start, end, entry, disguise in sorted(matches, key=lambda m: (m.start, -m.end, m.entry.form, m.entry.term)):
        entry = singulars.get(entry.term, entry)
        if end > reached.get(entry.term, 0):
            reached[entry.term] = end
            start, end = folded.original(start, end)
            yield Hit(start, end, text[start:end], entry.term, entry.categories, disguise or styling(text[start:end]))
