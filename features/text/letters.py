"""What a character is when its styling or accents are taken off."""

import re
import unicodedata
from itertools import pairwise
from typing import Literal

import regex

HAN = regex.compile(r"\p{Han}")
INVISIBLE = regex.compile(r"[\p{Cf}\p{Default_Ignorable_Code_Point}\p{Emoji_Modifier}\u20e3]")

CONFUSABLES = {
    **dict(zip("авсԁеһнііјкӏмпорԛгѕтухԝьи", "abcdehhiijklmnopqrstyxwbu", strict=True)),
    **dict(zip("αβϲεηικμνορτυχγω", "abcenikuvoptuxyw", strict=True)),
    **dict(zip("ɑɡıɩłøð", "agiilođ", strict=True)),
}
"""Cyrillic, Greek and phonetic letters that pass for Latin ones."""

LEET = dict(zip("013457@$", "oieastas", strict=True))
_ACCENT = regex.compile(r"[\u0300-\u036f]")
_COMMON_ACCENTS = re.compile("[àáâêìíòóôùúđơư\u1ea0-\u1ef9]")
_THIRTY_MARKS = regex.compile(r"([\p{M}\uff9e\uff9f]{30})(?=[\p{M}\uff9e\uff9f])")
_STYLED = regex.compile(r"(?:SMALL CAPITAL|(?:CIRCLED|SQUARED|PARENTHESIZED) LATIN \w+ LETTER|SYMBOL LETTER) ([A-Z])$")


def plain_letter(character: str) -> str:
    """Full-width, styled and look-alike letters and digits as the usual ones, and invisible characters as nothing."""
    if INVISIBLE.match(character):
        return ""
    if styled := _STYLED.search(unicodedata.name(character, "")):
        return styled[1].lower()
    if not (usual := unicodedata.normalize("NFKC", character)).isalnum():
        return character
    latin = CONFUSABLES.get(usual.lower())
    return usual if latin is None else latin.upper() if usual.isupper() else latin


def normal_form(form: Literal["NFC", "NFD", "NFKC"], text: str) -> str:
    """`unicodedata.normalize` in linear time. It sorts combining marks by insertion, so it gets thirty at a time."""
    if len(text) < 500:
        return unicodedata.normalize(form, text)
    cuts = [0, *(marks.end() for marks in _THIRTY_MARKS.finditer(text)), len(text)]
    return "".join(unicodedata.normalize(form, text[start:end]) for start, end in pairwise(cuts))


def without_accents(text: str) -> str:
    """A text without tone marks and other accents, and with đ as d."""
    letters = normal_form("NFD", text.replace("đ", "d").replace("Đ", "D"))
    return normal_form("NFC", _ACCENT.sub("", letters))


def has_accents(text: str) -> bool:
    """Whether `without_accents` would change a text."""
    return not text.isascii() and (bool(_COMMON_ACCENTS.search(text)) or without_accents(text) != text)
