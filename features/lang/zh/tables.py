"""What is known of Chinese characters and words: from OpenCC, pypinyin, jieba, `emoji` and our own emoji.toml.

A model version keeps a copy of the tables that it needs, so that it reads posts the same whatever is installed.
"""

import gzip
import json
import math
import re
import tomllib
import unicodedata
from collections.abc import Callable, Mapping
from functools import cache, cached_property, lru_cache
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import emoji
from opencc import OpenCC

from uncloak.features.text.letters import HAN
from uncloak.features.text.normalize import Respelling

LONGEST_WORD = 5
"""Longer words are too rare to change how likely a stretch is."""
WORD_CONTEXT = 10
"""At most this many characters on each side of a place decide whether a word ends there."""

_DIGITS = dict(zip("0123456789", "零一二三四五六七八九", strict=True))
_TONES = "\u0304\u0301\u030c\u0300"
_MERGERS = (
    *(("^zh", "z"), ("^z(?!h)", "zh"), ("^ch", "c"), ("^c(?!h)", "ch"), ("^sh", "s"), ("^s(?!h)", "sh")),
    *(("^n", "l"), ("^l", "n"), ("^hu(?=.)", "f"), ("^f", "hu"), ("ng$", "n"), ("n$", "ng")),
)


def _emoji() -> dict[str, dict[str, Any]]:
    ours = tomllib.loads(Path(__file__).with_name("emoji.toml").read_text("utf-8"))
    symbols = (symbol for symbol in emoji.EMOJI_DATA if len(symbol) == 1)
    return {
        "words": {symbol: words.split() for words, symbols in ours.items() for symbol in symbols},
        "names": {symbol: "".join(HAN.findall(emoji.demojize(symbol, language="zh")))[-2:] for symbol in symbols},
    }


def _simplified() -> dict[str, str]:
    characters = HAN.findall("".join(map(chr, [*range(0x2E80, 0xD800), *range(0xF900, 0x40000)])))
    converted = OpenCC("t2s").convert("\n".join(characters)).split("\n")
    return {old: new for old, new in zip(characters, converted, strict=True) if old != new}


def _readings() -> dict[str, str]:
    listed = json.loads(_data_file("pypinyin", "pinyin_dict.json"))
    return {chr(int(code)): readings for code, readings in listed.items()}


def _phrases() -> dict[str, str]:
    listed = json.loads(_data_file("pypinyin", "phrases_dict.json"))
    return {phrase: " ".join([each[0] for each in readings]) for phrase, readings in listed.items()}


def _frequencies() -> dict[str, int]:
    cells = _data_file("jieba", "dict.txt").split()
    return dict(zip(cells[::3], map(int, cells[1::3]), strict=True))


def _data_file(package: str, name: str) -> str:
    """A package's file, without its start-up: pypinyin's is slow, and jieba's unmarshals a shared cache."""
    return Path(str(distribution(package).locate_file(f"{package}/{name}"))).read_text("utf-8")


INSTALLED: dict[str, Callable[[], Any]] = {
    "emoji": cache(_emoji),
    "simplified": cache(_simplified),
    "readings": cache(_readings),
    "phrases": cache(_phrases),
    "frequencies": cache(_frequencies),
}
"""How each table is made from the installed packages."""


def pack(table: object) -> bytes:
    """A table as gzipped JSON. Equal tables give equal bytes."""
    return gzip.compress(json.dumps(table, ensure_ascii=False, separators=(",", ":")).encode(), 4, mtime=0)


@lru_cache(maxsize=12)
def unpack(packed: bytes) -> Any:
    """The table that `pack` was given. Model versions with the same table share it."""
    return json.loads(gzip.decompress(packed))


@cache
def toned(reading: str) -> str:
    """A reading with its tone as a digit: lv4 for lǜ, and de5 for de."""
    letters = unicodedata.normalize("NFD", reading).replace("u\u0308", "v")
    tone = next((number for number, mark in enumerate(_TONES, 1) if mark in letters), 5)
    return unicodedata.normalize("NFC", re.sub(f"[{_TONES}]", "", letters)) + str(tone)


class ChineseTables:
    """Look-ups in a model version's packed tables. A table that is not among them is the installed one."""

    def __init__(self, packed: Mapping[str, bytes]) -> None:
        self._packed, self._tables = dict(packed), dict[str, Any]()
        self._simplify = Respelling(lambda character: self._table("simplified").get(character, character))
        self.surprise: Callable[[str], float] = lru_cache(maxsize=50_000)(self._surprise)

    def packed(self, name: str) -> bytes:
        """A table, as a model version stores it."""
        if name not in self._packed:
            self._packed[name] = pack(self._table(name))
        return self._packed[name]

    def _table(self, name: str) -> Any:
        if name not in self._tables:
            self._tables[name] = unpack(self._packed[name]) if name in self._packed else INSTALLED[name]()
        return self._tables[name]

    def simplified(self, text: str) -> str:
        """A text with each Traditional character as its Simplified one. Its length stays."""
        return text.translate(self._simplify) if HAN.search(text) else text

    @cached_property
    def emoji(self) -> dict[str, list[str]]:
        """The words that an emoji commonly stands for, the likeliest first."""
        return dict(self._table("emoji")["words"])

    def emoji_word(self, character: str) -> str:
        """What an emoji stands for: from our table, or else the end of its Chinese name. Other characters stay."""
        if character in self.emoji:
            return self.emoji[character][0]
        return self._table("emoji")["names"].get(character) or character

    @cached_property
    def readings(self) -> dict[str, str]:
        """Each character's readings in pinyin, the commonest first, with commas between."""
        return dict(self._table("readings"))

    def syllables(self, character: str) -> list[str]:
        """The readings of a character or a digit without tones, the commonest first."""
        readings = self.readings.get(_DIGITS.get(character, character))
        return [toned(reading)[:-1] for reading in readings.split(",")] if readings else []

    def syllable(self, character: str) -> str:
        """Its commonest reading without the tone, or nothing."""
        return next(iter(self.syllables(character)), "")

    def near_syllables(self, sound: str) -> list[str]:
        """Those that many speakers, and their keyboards, do not tell from it: zh and z, n and l, -ng and -n."""
        merged = (re.sub(pattern, other, sound) for pattern, other in _MERGERS)
        return [near for near in merged if near != sound and near in self._all_syllables]

    @cached_property
    def _all_syllables(self) -> set[str]:
        return {toned(readings.split(",")[0])[:-1] for readings in self.readings.values()}

    def read_aloud(self, text: str) -> list[str]:
        """Each character's toned reading, as in the longest known phrase that it is part of; or nothing."""
        phrases, sounds = self._table("phrases"), list[str]()
        while (start := len(sounds)) < len(text):
            longest = self._longest_phrase.get(text[start : start + 2], 0)
            known = (phrases.get(text[start : start + size]) for size in range(longest, 1, -1))
            readings = next(filter(None, known), None) or self.readings.get(text[start], "").split(",")[0]
            sounds += [toned(reading) for reading in readings.split()] or [""]
        return sounds

    @cached_property
    def _longest_phrase(self) -> dict[str, int]:
        return {phrase[:2]: len(phrase) for phrase in sorted(self._table("phrases"), key=len)}

    @cached_property
    def frequencies(self) -> dict[str, int]:
        """How often jieba counted each word of everyday Chinese."""
        counts: dict[str, int] = self._table("frequencies")
        return counts

    @cached_property
    def _log_total(self) -> float:
        return math.log(sum(self.frequencies.values()))

    def _surprise(self, text: str) -> float:
        """Minus the log of the probability of `text`, cut into its likeliest words."""
        if not text:
            return 0.0
        known = self.frequencies
        least = self.surprise(text[1:]) - math.log(known.get(text[0], 1))
        for size in range(2, min(len(text), LONGEST_WORD) + 1):
            if count := known.get(text[:size]):
                least = min(least, self.surprise(text[size:]) - math.log(count))
        return self._log_total + least

    def word_ends_at(self, text: str, place: int) -> bool:
        """Whether the likeliest way to cut the text around `place` into words has a cut there."""
        if not self._in_a_word(text, place):
            return True
        # Only the stretch between the nearest places that no word lies across can matter.
        start, end = place - 1, place + 1
        while start > place - WORD_CONTEXT and self._in_a_word(text, start):
            start -= 1
        while end < place + WORD_CONTEXT and self._in_a_word(text, end):
            end += 1
        apart = self.surprise(text[start:place]) + self.surprise(text[place:end])
        return apart < self.surprise(text[start:end]) + 1e-9

    def _in_a_word(self, text: str, place: int) -> bool:
        """Whether any known word lies across a place."""
        known = self.frequencies
        for start in range(place - 1, max(place - LONGEST_WORD, -1), -1):
            for end in range(place + 1, min(start + LONGEST_WORD, len(text)) + 1):
                if text[start:end] in known:
                    return True
        return False


CURRENT = ChineseTables({})
"""The installed tables: for routing, mining, generated disguises and newly trained models."""
