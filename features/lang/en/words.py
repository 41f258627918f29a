"""Tells everyday English from other languages, and from terms. The word lists are model-written."""

import re

from uncloak.warehouse.records import Entry

CONTEXT = 30

COMMON_WORD = re.compile(
    r"the|and|you|your|youre|yourself|are|is|were|was|be|been|being|have|had|does|did|will|would|should|could|cant|dont"
    r"|not|this|that|these|those|they|their|them|there|she|her|his|him|he|we|our|my|it|its|im|what|who|why|how|when"
    r"|which|where|of|for|with|from|about|like|just|all|every|some|any|more|very|really|only|never|always|such|if|or|but"
    r"|because|than|then|at|by|out|off|up|get|got|make|know|think|want|need|hope|look|love|hate|kill|good|people|women"
    r"|[a-z]+['’](?:s|t|m|d|re|ve|ll)|[a-z]{3,}(?:ing|ness|ful)"
)
"""Words that other languages in Latin letters have seldom."""

NEAR_A_TERM = re.compile("(?:carp|dole|grid|hebe|morn|quer|spc|tht|trad|trmp|tron|whre|wore|[ps]s+)s?")
"""Words and names that a swapped or dropped letter would make of a term."""

_EVERYDAY_PHRASE = re.compile(
    r"\b(?:chinks? (?:in (?:\w+(?:['’]s)? ){0,2}armou?r|of (?:day|sun)?light)|spick? (?:and|&|n) span|maine coons?"
    r"|homo (?:sapiens|erectus|habilis|economicus|milk)|van dyke|moby[ -]dick|spotted dick|pussy (?:cat|willow)s?"
    r"|(?:blue|great|coal) tits?|fairy (?:tale|light|godmother|dust)s?|tooth fairy|guinea pigs?|april fool(?:['’]?s)?"
    r"|jerk (?:chicken|pork|sauce)|knee[ -]jerk|honky[ -]tonk|space invaders|cock[ -]a[ -]doodle|r[ií]o negro"
    r"|trash (?:cans?|bags?|bins?)|he ?/ ?she|rat race|cash cows?"
    r"|freak (?:accident|storm|wave)s?|(?:pin|finger)[ -]pricks?)\b"
)


def is_everyday(text: str, start: int, end: int, entry: Entry) -> bool:
    """Whether a match lies inside a harmless set phrase. `text` is in NFKC and lower case."""
    phrases = _EVERYDAY_PHRASE.finditer(text, max(start - CONTEXT, 0), end + CONTEXT)
    return any(p.start() <= start and end <= p.end() and p[0] != entry.term for p in phrases)


def plural(word: str) -> str:
    """The regular plural of a noun."""
    if re.search("[^aeiou]y$", word):
        return f"{word[:-1]}ies"
    return f"{word}es" if word.endswith(("s", "x", "z", "ch", "sh")) else f"{word}s"
