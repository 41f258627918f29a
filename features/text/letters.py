"""What a character is when its styling, script or accents are taken off."""

import unicodedata
from functools import cache

import regex
from opencc import OpenCC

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


def without_accents(text: str) -> str:
    letters = unicodedata.normalize("NFD", text.replace("đ", "d").replace("Đ", "D"))
    return unicodedata.normalize("NFC", _ACCENT.sub("", letters))


def simplified(text: str) -> str:
    return _converter("t2s").convert(text) if HAN.search(text) else text


def traditional(text: str) -> str:
    return _converter("s2t").convert(text) if HAN.search(text) else text


@cache
def _converter(direction: str) -> OpenCC:
    return OpenCC(direction)
