"""The record of Chinese."""

import re
from pathlib import Path

import regex
import rjieba

from uncloak.features.lang.record import Evidence, Language
from uncloak.features.lang.zh.disguises import DISGUISES
from uncloak.features.lang.zh.shapes import build_shapes
from uncloak.features.lang.zh.tables import CURRENT

# Most Chinese posts begin with a Chinese word of their own and have no other script, which is ten times quicker to see.
_SIGNS = r"\s0-9·\u2000-\u2bff\u3000-\u303f\ufe0f\uff00-\uff65\U0001f000-\U0001faff"
_OBVIOUS = re.compile(
    rf"[{_SIGNS}!-/?~]{{0,100}}+(?!回[复覆]|[转轉][发發]|[来來发發]自|网页|展开|原始)"
    rf"[\u4e00-\u9fff]{{2}}[{_SIGNS}!-~\u4e00-\u9fff]*+"
)
_CHINESE = re.compile(r"[\u3105-\u312f\u3400-\u9fff\U00020000-\U000323af]")  # Zhuyin and Han.
_CHINESE_WORD = regex.compile(r"[\p{Han}\p{Bopomofo}]{2}|(?<![^\sa-z])\p{Han}(?![^\sa-z.,!?])")  # Not (ノಠ益ಠ)ノ.
_OTHER_SCRIPT = regex.compile(r"[^\P{L}\p{Latin}\p{Han}\p{Bopomofo}\p{scx=Hiragana}\p{scx=Katakana}]{2,}")
_LATIN_WORD = regex.compile(r"\p{Latin}[\p{Latin}'’]*")
_ACCENTED = regex.compile(r"[^\P{Latin}a-z]")
# Chinese posts borrow の, and single kana for faces.
_KANA_WORD = regex.compile(
    r"\p{Hiragana}{2,}|(?<=[\p{Han}\p{Katakana}])(?!の)\p{Hiragana}|\p{Katakana}[\p{Katakana}ー]{2,}"
)


def words(text: str) -> list[str]:
    """A text cut into jieba's words."""
    return rjieba.cut(text, False)  # The hidden Markov model would glue unknown slang to its neighbours.


def _evidence(text: str) -> Evidence:
    characters = "".join(_CHINESE.findall(text))
    if not characters or _is_japanese(text, characters) or _length(_OTHER_SCRIPT, text) > 2 * len(characters):
        return Evidence.NONE
    if 2 * len(characters) >= len(_LATIN_WORD.findall(text)):
        return Evidence.PLAIN
    if not _CHINESE_WORD.search(text):
        return Evidence.NONE
    return Evidence.FAINT if len(_ACCENTED.findall(text)) > 1 else Evidence.PLAIN  # A few words among English ones.


def _is_japanese(text: str, characters: str) -> bool:
    """Whether kana words outweigh the characters that Japanese does not have."""
    kana = _length(_KANA_WORD, text)
    if "の" in text and any(_lacks("gb2312", character) and _lacks("big5", character) for character in characters):
        kana += 1
    return 8 * kana >= len(characters) and kana > 2 * sum(_lacks("shift_jis", character) for character in characters)


def _lacks(encoding: str, character: str) -> bool:
    return not character.encode(encoding, "ignore")


def _length(pattern: regex.Pattern[str], text: str) -> int:
    return sum(map(len, pattern.findall(text)))


def _romanized(term: str) -> list[str]:
    """Its pinyin and, for a long term, its initials."""
    sounds = list(map(CURRENT.syllable, term))
    if len(sounds) < 2 or not all(sounds):
        return []
    return ["".join(sounds), *(["".join(sound[0] for sound in sounds)] if len(sounds) > 3 else [])]


CHINESE = Language(
    "zh",
    Path(__file__).parent,
    evidence=_evidence,
    obvious=_OBVIOUS,
    romanized=_romanized,
    words=words,
    disguises=DISGUISES,
    shapes=build_shapes,
)
