"""Rewrites English posts as a backbone has seen English: emoji in words, and no leetspeak or spaced-out letters."""

import re
import unicodedata

import regex

from uncloak.features.text.letters import LEET, plain_letter
from uncloak.features.text.normalize import Aligned

_PICTURE = regex.compile(r"(?![©®™‼⁉])\p{Extended_Pictographic}")
_NAMES = {
    **{"🔪": "knife", "🔫": "gun", "⚧": "transgender", "☪": "islam", "✡": "jewish", "♿": "disabled", "🧕": "hijab"},
    **{"\U0001f3fb": "white", "\U0001f3fc": "pale", "\U0001f3fd": "tan", "\U0001f3fe": "brown", "\U0001f3ff": "black"},
}
"""Emoji and skin tones whose names in Unicode would tell a model nothing."""
_ABOUT_THE_DRAWING = re.compile(r"\b(?:black|white|heavy|sign|symbol) ?")
_APOSTROPHES = {"’": "'", "‘": "'"}

_SPACED = re.compile(r"(?<![\w'])[^\W_]([ .*_/|~·-])[^\W_](?:\1[^\W_])+(?![\w'])")
_WITH_SIGNS = re.compile(r"(?<![\w@$])[a-z]*+[013457@$][a-z013457@$]*+(?!\w)", re.IGNORECASE)
_NUMBER = re.compile(r"\$?\d+(?:st|nd|rd|th|[ap]m|[kmgt]b|k[gm]|[cm]m|mph|lbs?|ft|yrs?|hrs?|min|bn)", re.IGNORECASE)
_LEET = str.maketrans(LEET)


def plain_character(character: str) -> str:
    """A styled letter as the usual one, and an emoji as its name, which Unicode never changes."""
    if character in _NAMES:
        return f" {_NAMES[character]} "
    plain = _APOSTROPHES.get(character) or plain_letter(character)
    if not _PICTURE.fullmatch(plain):
        return plain
    return f" {_ABOUT_THE_DRAWING.sub('', unicodedata.name(plain, '').lower())} "


def plain_words(post: Aligned) -> Aligned:
    """The post with spaced-out letters joined, and leetspeak as letters."""
    words = (found for found in _SPACED.finditer(post.text) if sum(map(str.isalpha, found[0])) > 1)
    if gaps := {place for word in words for place in range(word.start() + 1, word.end(), 2)}:
        kept = [place for place in range(len(post.text)) if place not in gaps]
        text = "".join(post.text[place] for place in kept)
        post = Aligned(text, [post.starts[place] for place in kept], [post.ends[place] for place in kept])
    return Aligned(_WITH_SIGNS.sub(_in_letters, post.text), post.starts, post.ends)


def _in_letters(found: re.Match[str]) -> str:
    word = found[0]
    if _NUMBER.fullmatch(word) or 2 * sum(map(str.isdigit, word)) > len(word) or not any(map(str.isalpha, word)):
        return word
    return word.replace("11", "ll").translate(_LEET) if len(word) > 2 else word
