"""The record of English, and the English that posts in other languages borrow."""

from pathlib import Path

import regex

from uncloak.features.lang.record import Language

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
"""English that other languages' gazetteers list. It says nothing of a post's language."""


def _plural(word: str) -> str:
    return f"{word[:-1]}ies" if word.endswith("y") and word[-2:-1] not in "aeiou" else f"{word}s"


ENGLISH = Language("en", Path(__file__).parent, plural=_plural)
