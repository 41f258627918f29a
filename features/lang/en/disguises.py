"""English disguises: those that training generates, and the spellings under which the matcher meets them."""

import re
from collections.abc import Iterator
from random import Random

from uncloak.features.lang.disguises import DisguiseKind, Pieces, stretched, swap
from uncloak.features.lang.en.words import NEAR_A_TERM
from uncloak.features.lang.zh.shapes import Shapes

SHORTEST = 4
"""A shorter word with a letter moved or missing is nearly always another word."""

_LEET = {"a": "4@", "e": "3", "g": "9", "i": "1!", "l": "1", "o": "0", "s": "5$", "t": "7", "u": "v"}
_OTHER_LEET = (("l", "1"), ("u", "v"), ("g", "9"), ("g", "6"), ("gg", "qq"), ("ck", "cc"), ("f", "ph"))
"""What the respelling of a post cannot undo, since these signs stand for other letters more often."""


def spellings(term: str) -> Iterator[tuple[str, str]]:
    """The term in rarer leetspeak, with two inner letters swapped, and without an inner vowel or all of them."""
    if len(term.removesuffix("s")) < SHORTEST or not term.isalpha():
        return
    inner = range(1, len(term) - 1)
    found = {term.replace(letters, signs): "confusable" for letters, signs in _OTHER_LEET}
    found |= {term[:at] + term[at + 1] + term[at] + term[at + 2 :]: "swapped_letters" for at in inner[:-1]}
    shorter = [term[:at] + term[at + 1 :] for at in inner if term[at] in "aeiou"] + [re.sub(r"\B[aeiou]\B", "", term)]
    for other in shorter:
        stem = other.removesuffix("s")
        if len(stem) >= SHORTEST or (len(other) == len(term) - 1 and not re.search("[aeiouy]", stem)):
            found[other] = "dropped_letters"
    yield from ((other, name) for other, name in found.items() if other != term and not NEAR_A_TERM.fullmatch(other))


def _swapped(word: str, chance: Random, _: Shapes) -> Pieces:
    pieces = list(word)
    if len(word) >= SHORTEST:
        at = chance.randrange(1, len(word) - 1)
        pieces[at], pieces[at + 1] = pieces[at + 1], pieces[at]
    return pieces


def _dropped(word: str, chance: Random, _: Shapes) -> Pieces:
    pieces = list(word)
    if len(word) >= SHORTEST:
        pieces[chance.randrange(1, len(word) - 1)] = ""
    return pieces


def _masked(word: str, chance: Random, _: Shapes) -> Pieces:
    pieces = list(word)
    if len(word) >= SHORTEST:
        start = chance.randint(1, 2)
        end = chance.choice((start + 1, len(word) - 1))
        pieces[start:end] = "*" * (end - start)
    return pieces


DISGUISES = {
    "leetspeak": DisguiseKind(lambda word, chance, _: swap(word, chance, _LEET), 1, (0.05, 0.3)),
    "spacing": DisguiseKind(lambda word, *_: [*(f"{letter} " for letter in word[:-1]), word[-1]], 0.5, (0.05, 0.2)),
    "swapped_letters": DisguiseKind(_swapped, 2, (0.1, 0.4)),
    "dropped_letters": DisguiseKind(_dropped, 2, (0.1, 0.4)),
    "asterisks": DisguiseKind(_masked, 1, (0.0, 0.1)),
    "stretched": DisguiseKind(stretched, 0.5, (0.0, 0.2)),
}
