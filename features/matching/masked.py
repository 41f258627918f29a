"""Finds terms that have a sign in place of each of some letters, such as f**k, a##hole and sh!t."""

import re
from collections.abc import Iterable, Iterator

from uncloak.features.lang.disguises import grouped
from uncloak.features.matching.exact import Match
from uncloak.warehouse.records import Entry

EMPHASIS = 80
"""Asterisks that follow a word may close emphasis that was opened this far before it."""

_SIGN = re.compile("[*#!]")
_MASKED = re.compile(r"(?<![\w*#])[a-z]++(?:(?:(?:[*#]++|!)[a-z]++)++|[*#]{2,}+)(?![\w*#])")
_OPENING = re.compile(r"(?<![\w*])\*+\w")


class MaskMatcher:
    """A finder of masked words. Of the terms that fit one, it names the commonest in hateful training posts."""

    def __init__(self, lexicon: Iterable[Entry]) -> None:
        words = sorted((e for e in lexicon if e.term.isalpha()), key=lambda e: (-e.hateful_count, bool(e.ambiguous)))
        self._entries = grouped(((entry.term[0], len(entry.term)), entry) for entry in words)

    def matches(self, folded: str) -> Iterator[Match]:
        """The masked terms in a text that has been through `FOLDED`."""
        if not self._entries or not _SIGN.search(folded):
            return
        for found in _MASKED.finditer(folded):
            word, start = found[0], found.start()
            if word.endswith("*") and _OPENING.search(folded, max(start - EMPHASIS, 0), start):
                continue
            for entry in self._entries.get((word[0], len(word)), ()):
                if all(ours == theirs or not ours.isalpha() for ours, theirs in zip(word, entry.term, strict=True)):
                    yield Match(*found.span(), entry, "symbols")
                    break
