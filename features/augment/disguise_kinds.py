"""Each kind of disguise, as a way to rewrite one word. A rewriting has a piece for each character of the word."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, lru_cache
from itertools import accumulate
from random import Random
from typing import NamedTuple

import emoji
from pypinyin import lazy_pinyin

from uncloak.features.lang.vi.teencode import chat_spellings
from uncloak.features.lang.zh.shapes import Shapes
from uncloak.features.lang.zh.sounds import EMOJI, emoji_word, near_syllables, syllable
from uncloak.features.lang.zh.words import frequencies
from uncloak.features.text.letters import CONFUSABLES, HAN, LEET, traditional, without_accents

Pieces = Sequence[str]


class DisguiseKind(NamedTuple):
    rewrite: Callable[[str, Random, Shapes], Pieces]
    weight: float
    """Its share of the disguised training posts, against the others'."""
    reach: tuple[float, float] = (0.1, 0.5)
    """Each post draws from this range the chance that a word is rewritten."""


def _grouped(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return dict(groups)


def _swap(word: str, chance: Random, table: Mapping[str, Sequence[str]]) -> Pieces:
    """Most of the characters that `table` has others for."""
    return [chance.choice(table[c]) if c in table and (len(word) == 1 or chance.random() < 0.7) else c for c in word]


@cache
def _keyboard() -> dict[str, tuple[list[str], list[float]]]:
    """What an input method offers for one or two syllables, with cumulative weights that favour common words."""
    counts = Counter({word: count for word, count in frequencies().items() if len(word) == 2})
    for word, count in frequencies().items():
        for character in word:
            counts[character] += count
    offered = _grouped((" ".join(map(syllable, word)), word) for word in counts if HAN.match(word))
    return {sound: (words, list(accumulate(counts[word] ** 0.7 for word in words))) for sound, words in offered.items()}


@lru_cache(maxsize=100_000)
def _reading(word: str) -> list[str]:
    """A syllable for each Chinese character, and nothing for any other."""
    sounds = lazy_pinyin(word, errors=list)  # type: ignore[arg-type]
    return [sound if sound != character else "" for character, sound in zip(word, sounds, strict=True)]


def _typed(word: str, sounds: Sequence[str], chance: Random) -> Pieces:
    """Type the sounds, and pick a wrong candidate: a whole word if there is one, or else character by character."""
    if (
        offered := _keyboard().get(" ".join(sounds))
        if all(sounds) and (len(word) == 1 or chance.random() < 0.75)
        else None
    ):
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
    sounds = [chance.choice(near_syllables(sound) or (sound,)) for sound in _reading(word)]
    return _typed(word, sounds, chance) if sounds != _reading(word) else word


def _spelled_out(letters: int | None) -> Callable[[str, Random, Shapes], Pieces]:
    def rewrite(word: str, chance: Random, _: Shapes) -> Pieces:
        share = chance.choice((0.5, 1))
        return [s[:letters] if s and chance.random() < share else c for c, s in zip(word, _reading(word), strict=True)]

    return rewrite


@cache
def _emoji_by() -> tuple[dict[str, list[str]], dict[str, list[str]]]:
    """Meaning, and sound."""
    named = [(word, symbol) for symbol, words in EMOJI.items() for word in words]
    named += [(digit, f"{place}\ufe0f\u20e3") for place, digit in enumerate("零一二三四五六七八九")]
    others = [(emoji_word(s), s) for s in emoji.EMOJI_DATA if len(s) == 1 and s not in EMOJI and emoji_word(s) != s]
    named += [(word, symbol) for word, symbol in others if len(word) == 1]
    named += [(part, symbol) for word, symbol in others[::2] for part in {word, word[-1]} if len(word) > 1]
    return _grouped(named), _grouped((syllable(word), symbol) for word, symbol in named if len(word) == 1)


def _emoji(word: str, chance: Random, _: Shapes) -> Pieces:
    meanings, sounds = _emoji_by()
    if word in meanings:
        return [chance.choice(meanings[word][:3]), *[""] * (len(word) - 1)]
    heard = {c: sounds[sound][:4] for c, sound in zip(word, _reading(word), strict=True) if sound and sound in sounds}
    return _swap(
        word, chance, (heard if chance.random() < 0.5 else {}) | {c: meanings[c][:3] for c in word if c in meanings}
    )


def _teencode(word: str, chance: Random, _: Shapes) -> Pieces:
    return [chance.choice(chat_spellings(word.lower()) or [word]), *[""] * (len(word) - 1)]


def _stretched(word: str, chance: Random, _: Shapes) -> Pieces:
    place = chance.choice((len(word) - 1, chance.randrange(len(word))))
    return [c + without_accents(c) * chance.randint(1, 5) if at == place else c for at, c in enumerate(word)]


def _between(marks: str) -> Callable[[str, Random, Shapes], Pieces]:
    def rewrite(word: str, chance: Random, _: Shapes) -> Pieces:
        mark = chance.choice(marks)
        return [*(c + mark * (chance.random() < 0.8) for c in word[:-1]), word[-1]]

    return rewrite


_WIDE = {chr(code): [chr(code + 0xFEE0)] for code in range(0x21, 0x7F)}
_CONFUSED = _grouped((latin, other) for other, latin in (CONFUSABLES | LEET).items())

_ANY = {
    "full_width": DisguiseKind(lambda word, chance, _: _swap(word, chance, _WIDE), 0.1),
    "confusable": DisguiseKind(lambda word, chance, _: _swap(word, chance, _CONFUSED), 0.3),
    "zero_width": DisguiseKind(_between("\u200b\u200c\u200d\u2060\ufeff"), 0.1),
    "symbols": DisguiseKind(_between(".*-_/ ·~|"), 0.8),
}
_BY_LANGUAGE = {
    "zh": {
        "homophone": DisguiseKind(_homophone, 7, (0.15, 0.6)),
        "near_homophone": DisguiseKind(_near_homophone, 0.8, (0.2, 0.7)),
        "pinyin": DisguiseKind(_spelled_out(None), 1, (0.05, 0.3)),
        "initials": DisguiseKind(_spelled_out(1), 0.6, (0.05, 0.25)),
        "look_alike": DisguiseKind(
            lambda word, chance, shapes: _swap(word, chance, shapes["look_alike"]), 0.8, (0.05, 0.3)
        ),
        "split": DisguiseKind(lambda word, chance, shapes: _swap(word, chance, shapes["split"]), 0.6, (0.05, 0.25)),
        "traditional": DisguiseKind(lambda word, *_: list(map(traditional, word)), 0.1, (1, 1)),
        "emoji": DisguiseKind(_emoji, 4, (0.2, 0.9)),
    },
    "vi": {
        "no_accents": DisguiseKind(lambda word, *_: list(map(without_accents, word)), 7, (1, 1)),
        "teencode": DisguiseKind(_teencode, 2),
        "stretched": DisguiseKind(_stretched, 0.8),
    },
}


def disguise_kinds(lang: str) -> dict[str, DisguiseKind]:
    return _BY_LANGUAGE.get(lang, {}) | _ANY
