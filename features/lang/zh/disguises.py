"""The kinds of disguise that training generates for Chinese."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from itertools import accumulate
from random import Random

import emoji
from opencc import OpenCC

from uncloak.features.lang.disguises import DisguiseKind, Pieces, grouped, swap
from uncloak.features.lang.zh.shapes import Shapes
from uncloak.features.lang.zh.tables import CURRENT
from uncloak.features.text.letters import HAN


@cache
def _keyboard() -> dict[str, tuple[list[str], list[float]]]:
    """What an input method offers for one or two syllables, with cumulative weights that favour common words."""
    counts = Counter({word: count for word, count in CURRENT.frequencies.items() if len(word) == 2})
    for word, count in CURRENT.frequencies.items():
        for character in word:
            counts[character] += count
    offered = grouped((" ".join(map(CURRENT.syllable, word)), word) for word in counts if HAN.match(word))
    return {sound: (words, list(accumulate(counts[word] ** 0.7 for word in words))) for sound, words in offered.items()}


@lru_cache(maxsize=100_000)
def _reading(word: str) -> list[str]:
    """A syllable for each Chinese character, and nothing for any other."""
    return [sound[:-1] for sound in CURRENT.read_aloud(word)]


def _typed(word: str, sounds: Sequence[str], chance: Random) -> Pieces:
    """Type the sounds, and pick a wrong candidate: a whole word if there is one, or else character by character."""
    as_a_word = all(sounds) and (len(word) == 1 or chance.random() < 0.75)
    if as_a_word and (offered := _keyboard().get(" ".join(sounds))):
        others = [other for other in chance.choices(offered[0], cum_weights=offered[1], k=6) if other != word]
        if others:
            return others[0]
    if len(word) == 1:
        return word
    return [
        _typed(c, [sound], chance)[0] if chance.random() < 0.8 else c for c, sound in zip(word, sounds, strict=True)
    ]


def _homophone(word: str, chance: Random, _: Shapes) -> Pieces:
    return _typed(word, _reading(word), chance)


def _near_homophone(word: str, chance: Random, _: Shapes) -> Pieces:
    sounds = [chance.choice(CURRENT.near_syllables(sound) or (sound,)) for sound in _reading(word)]
    return _typed(word, sounds, chance) if sounds != _reading(word) else word


def _spelled_out(letters: int | None) -> Callable[[str, Random, Shapes], Pieces]:
    def rewrite(word: str, chance: Random, _: Shapes) -> Pieces:
        share = chance.choice((0.5, 1))
        return [s[:letters] if s and chance.random() < share else c for c, s in zip(word, _reading(word), strict=True)]

    return rewrite


@cache
def _emoji_by() -> tuple[dict[str, list[str]], dict[str, list[str]]]:
    """The emoji that stand for each word, and those that sound like each syllable."""
    named = [(word, symbol) for symbol, words in CURRENT.emoji.items() for word in words]
    named += [(digit, f"{place}\ufe0f\u20e3") for place, digit in enumerate("零一二三四五六七八九")]
    symbols = [symbol for symbol in emoji.EMOJI_DATA if len(symbol) == 1 and symbol not in CURRENT.emoji]
    others = [(word, symbol) for symbol in symbols if (word := CURRENT.emoji_word(symbol)) != symbol]
    named += [(word, symbol) for word, symbol in others if len(word) == 1]
    named += [(part, symbol) for word, symbol in others[::2] for part in (word, word[-1]) if len(word) > 1]
    return grouped(named), grouped((CURRENT.syllable(word), symbol) for word, symbol in named if len(word) == 1)


def _emoji(word: str, chance: Random, _: Shapes) -> Pieces:
    meanings, sounds = _emoji_by()
    if word in meanings:
        return [chance.choice(meanings[word][:3]), *[""] * (len(word) - 1)]
    by_sound = {
        c: sounds[sound][:4] for c, sound in zip(word, _reading(word), strict=True) if sound and sound in sounds
    }
    return swap(
        word, chance, (by_sound if chance.random() < 0.5 else {}) | {c: meanings[c][:3] for c in word if c in meanings}
    )


@cache
def _traditional(character: str) -> str:
    return _converter().convert(character) if HAN.match(character) else character


@cache
def _converter() -> OpenCC:
    return OpenCC("s2t")


DISGUISES = {
    "homophone": DisguiseKind(_homophone, 7, (0.15, 0.6)),
    "near_homophone": DisguiseKind(_near_homophone, 0.8, (0.2, 0.7)),
    "pinyin": DisguiseKind(_spelled_out(None), 1, (0.05, 0.3)),
    "initials": DisguiseKind(_spelled_out(1), 0.6, (0.05, 0.25)),
    "look_alike": DisguiseKind(lambda word, chance, shapes: swap(word, chance, shapes["look_alike"]), 0.8, (0.05, 0.3)),
    "split": DisguiseKind(lambda word, chance, shapes: swap(word, chance, shapes["split"]), 0.6, (0.05, 0.25)),
    "traditional": DisguiseKind(lambda word, *_: list(map(_traditional, word)), 0.1, (1, 1)),
    "emoji": DisguiseKind(_emoji, 4, (0.2, 0.9)),
}
