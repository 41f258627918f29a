"""The kinds of disguise that all languages have. Each rewrites one word, with a piece for each of its characters."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from random import Random
from typing import NamedTuple, TypeVar

from uncloak.features.lang.zh.shapes import Shapes
from uncloak.features.text.letters import CONFUSABLES, LEET, without_accents

Pieces = Sequence[str]
Key = TypeVar("Key")
Value = TypeVar("Value")


class DisguiseKind(NamedTuple):
    """A way to disguise words, and how much training uses it."""

    rewrite: Callable[[str, Random, Shapes], Pieces]
    weight: float
    """Its share of the disguised training posts, against the others'."""
    reach: tuple[float, float] = (0.1, 0.5)
    """Each post draws from this range the chance that a word is rewritten."""


def grouped(pairs: Iterable[tuple[Key, Value]]) -> dict[Key, list[Value]]:
    """The values of each key, in order."""
    groups = defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return dict(groups)


def swap(word: str, chance: Random, table: Mapping[str, Sequence[str]]) -> Pieces:
    """A word with most of the characters that `table` has others for replaced."""
    return [chance.choice(table[c]) if c in table and (len(word) == 1 or chance.random() < 0.7) else c for c in word]


def stretched(word: str, chance: Random, _: Shapes) -> Pieces:
    """A word with one letter repeated, most often the last."""
    place = chance.choice((len(word) - 1, chance.randrange(len(word))))
    return [c + without_accents(c) * chance.randint(1, 5) if at == place else c for at, c in enumerate(word)]


def _between(marks: str) -> Callable[[str, Random, Shapes], Pieces]:
    def rewrite(word: str, chance: Random, _: Shapes) -> Pieces:
        mark = chance.choice(marks)
        return [*(c + mark * (chance.random() < 0.8) for c in word[:-1]), word[-1]]

    return rewrite


_WIDE = {chr(code): [chr(code + 0xFEE0)] for code in range(0x21, 0x7F)}
_CONFUSED = grouped((latin, other) for other, latin in (CONFUSABLES | LEET).items())

IN_ANY_LANGUAGE = {
    "full_width": DisguiseKind(lambda word, chance, _: swap(word, chance, _WIDE), 0.1),
    "confusable": DisguiseKind(lambda word, chance, _: swap(word, chance, _CONFUSED), 0.3),
    "zero_width": DisguiseKind(_between("\u200b\u200c\u200d\u2060\ufeff"), 0.1),
    "symbols": DisguiseKind(_between(".*-_/ ·~|"), 0.8),
}
