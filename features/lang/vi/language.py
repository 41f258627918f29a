"""The record of Vietnamese."""

import re
from functools import lru_cache
from pathlib import Path
from random import Random

import regex

from uncloak.features.lang.disguises import DisguiseKind, Pieces, stretched
from uncloak.features.lang.record import Evidence, Language
from uncloak.features.lang.vi.guards import SYLLABLE, is_everyday
from uncloak.features.lang.vi.teencode import chat_spellings
from uncloak.features.lang.zh.shapes import Shapes
from uncloak.features.text.letters import without_accents

_LETTERS = r"a-z\xdf-\xf6\xf8-\u024f\u1e00-\u1eff"
_WORD = re.compile(f"[{_LETTERS}][{_LETTERS}'’]*")
_ONLY_VIETNAMESE = regex.compile(r"[đăơưĩũ\u1ea0-\u1ef9]")
_STRETCH = regex.compile(r"(.)\1{2,}")

# Chat abbreviations, which have no such shape.
_TEENCODE = regex.compile(
    r"[a-z]{0,6}v[ck]*l+|vc|d[ck]*m+(?:[cdlnsv]{2,4})?|c[cl]+|cm[mn][rl]?|clm+"
    r"|clgt|k[og]?|hok|dc|[jzrvte]|cmt|ae|ad|vn|vs|ns|cx|mk|mn|ntn"
)
# English words that do have it, or that look like teencode.
_ENGLISH = regex.compile(
    r"a|i|the|to|at|it|in|on|me|my|he|so|no|go|do|up|hi|him|be|an|am|can|that|then|than|them|not|but|got|get|let|hot"
    r"|man|men|out|much|such|long|thing|gay|hat|bet|put|run|sun|cut|top|hit|lot"
)


def _evidence(text: str) -> Evidence:
    weights = list(map(_weight, _WORD.findall(text)))
    total = sum(weights)
    if total > 0:
        return Evidence.PLAIN if total >= 3 and _ONLY_VIETNAMESE.search(text) else Evidence.LIKELY
    return Evidence.FAINT if total >= -1 and max(weights, default=0) >= 1 else Evidence.NONE


@lru_cache(maxsize=65_536)
def _weight(word: str) -> float:
    """A word's evidence for Vietnamese, or against it. Names and loanwords are common, so they weigh little."""
    if _ONLY_VIETNAMESE.search(word):
        return 3
    word = _STRETCH.sub(r"\1", word)
    bare = without_accents(word)
    if _ENGLISH.fullmatch(word):
        return 0
    if SYLLABLE.fullmatch(bare):
        return 1.5 if word != bare else 1 if len(word) > 2 else 0.5
    return 1 if _TEENCODE.fullmatch(word) else -1


def _spellings(term: str) -> list[tuple[str, str]]:
    """Its teencode: by one rule, or for a phrase by two."""
    once = chat_spellings(term)
    twice = [again for spelling in once for again in chat_spellings(spelling)] if " " in term else []
    return [(spelling, "teencode") for spelling in (*once, *twice) if len(spelling) > 2]


def _teencode(word: str, chance: Random, _: Shapes) -> Pieces:
    return [chance.choice(chat_spellings(word.lower()) or [word]), *[""] * (len(word) - 1)]


VIETNAMESE = Language(
    "vi",
    Path(__file__).parent,
    evidence=_evidence,
    romanized=lambda term: [without_accents(term)] if " " in term else [],
    disguises={
        "no_accents": DisguiseKind(lambda word, *_: list(map(without_accents, word)), 7, (1, 1)),
        "teencode": DisguiseKind(_teencode, 2),
        "stretched": DisguiseKind(stretched, 0.8),
    },
    spellings=_spellings,
    is_everyday=is_everyday,
    drops_accents=True,
    has_double_letters=False,
)
