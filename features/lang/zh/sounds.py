"""How a Chinese character, a digit or an emoji is read aloud, without tones and out of context."""

import tomllib
from functools import cache
from pathlib import Path

import emoji
import regex
from pypinyin.contrib.tone_convert import to_normal
from pypinyin.pinyin_dict import pinyin_dict

EMOJI: dict[str, list[str]] = {
    symbol: words.split()
    for words, symbols in tomllib.loads(Path(__file__).with_name("emoji.toml").read_text("utf-8")).items()
    for symbol in symbols
}
"""The words that an emoji commonly stands for, the likeliest first."""

_DIGITS = dict(zip("0123456789", "零一二三四五六七八九", strict=True))
_MERGERS = (
    *(("^zh", "z"), ("^z(?!h)", "zh"), ("^ch", "c"), ("^c(?!h)", "ch"), ("^sh", "s"), ("^s(?!h)", "sh")),
    *(("^n", "l"), ("^l", "n"), ("^hu(?=.)", "f"), ("^f", "hu"), ("ng$", "n"), ("n$", "ng")),
)


@cache
def syllable(character: str) -> str:
    """Its commonest reading in pinyin, or nothing."""
    readings = pinyin_dict.get(ord(_DIGITS.get(character, character)))
    return to_normal(readings.split(",")[0]) if readings else ""


def other_syllables(character: str) -> set[str]:
    return set(map(to_normal, pinyin_dict.get(ord(character), "").split(",")[:2])) - {syllable(character), ""}


@cache
def all_syllables() -> frozenset[str]:
    return frozenset(map(to_normal, {readings.split(",")[0] for readings in pinyin_dict.values()}))


@cache
def near_syllables(sound: str) -> tuple[str, ...]:
    """Those that many speakers, and their keyboards, do not tell from it: zh and z, n and l, -ng and -n."""
    merged = (regex.sub(pattern, other, sound) for pattern, other in _MERGERS)
    return tuple(near for near in merged if near != sound and near in all_syllables())


def emoji_word(character: str) -> str:
    """What an emoji stands for: from our table, or else the end of its Chinese name. Other characters stay."""
    if character in EMOJI:
        return EMOJI[character][0]
    if character.isascii() or character not in emoji.EMOJI_DATA:
        return character
    return "".join(regex.findall(r"\p{Han}", emoji.demojize(character, language="zh")))[-2:] or character
