"""The record of English, and the English that posts in other languages borrow."""

from pathlib import Path

import regex

from uncloak.features.lang.en.disguises import DISGUISES, spellings
from uncloak.features.lang.en.words import COMMON_WORD, is_everyday, plural
from uncloak.features.lang.record import Evidence, Language

EVERYDAY_SPELLING = regex.compile(
    r"[a-z]|ok|tv|pc|pk|ps|vs|hr|it|ai|ip|id|qq|wx|pm|am|kg|km|cm|mm|ml|ct|cp|jk|dj|mv|cd|hk|tw|us|uk|jj|gg|hh+|yy|xx+"
    r"|bb|dd|ww+|ms|mr|by|my|he|we|me|be|no|so|to|do|go|lz|ls|up|bgm|app|nba|cba|ktv|kfc|gdp|ceo|cpu|dna|ppt|pdf|bbc"
    r"|cnn|cctv|lgbt|http|html|jpg|png|txt|xswl|yyds|yysy|nsdd|u1s1|why|try|dry|fly|sky|cry|shy|gym"
    r"|made|make|like|nine|name|line|mine|time|take|here|women|change|china|long|song|sure|pure|date|late|hate|dance"
)
"""Words and abbreviations that happen to spell pinyin or a term's initials."""

LENT_INSULTS = frozenset(
    ("fuck", "fxxk", "shit", "wtf", "bitch", "easy girl", "nigger", "nigga", "chink", "delay no more", "parky", "barky")
)
"""English that other languages' gazetteers list. It does not speak for those languages."""

_WORD = regex.compile(r"\p{L}[\p{L}'’]*")


def _evidence(text: str) -> Evidence:
    """Never plain, since posts in every language borrow from English."""
    words = _WORD.findall(text)
    common = sum(COMMON_WORD.fullmatch(word) is not None for word in words)
    if not common or 5 * common < len(words):
        return Evidence.NONE
    return Evidence.LIKELY if common > 1 and 3 * common >= len(words) else Evidence.FAINT


ENGLISH = Language(
    "en",
    Path(__file__).parent,
    since=4,
    evidence=_evidence,
    lends_terms=True,
    plural=plural,
    disguises=DISGUISES,
    spellings=spellings,
    masks_letters=True,
    is_everyday=is_everyday,
)
