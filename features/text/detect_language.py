"""Decides which language's models a post goes to."""

import re
import unicodedata
from functools import cache, lru_cache

import regex
from py3langid.langid import MODEL_FILE, LanguageIdentifier

UNDETERMINED = "und"
LATIN_LANGUAGES = ("vi", "en", "es", "it", "fr", "de", "pt", "id", "tr", "nl", "pl")
CONFIDENT = 0.6

# Most Chinese posts hold only Han, digits, punctuation and emoji, which takes a tenth of the time to see.
_NEUTRAL = r"\s0-9!\"$-/:-?\[\]_~·—‘’“”…、。《》「」【】！（），：；？～\U0001f300-\U0001faff"
_PLAIN_CHINESE = re.compile(rf"[{_NEUTRAL}]{{0,100}}+[\u4e00-\u9fff][{_NEUTRAL}\u4e00-\u9fff]*+")
_NOISE = regex.compile(r"https?://\S+|www\.\S+|[@#]\w+(?<!\p{Han})|\p{Cf}")
_HAN = regex.compile(r"\p{Han}")
_KANA = regex.compile(r"[\p{Hiragana}\p{Katakana}]")
_HANGUL = regex.compile(r"\p{Hangul}")
_OTHER_SCRIPT = regex.compile(r"[^\P{L}\p{Latin}\p{Han}]")
_LATIN_WORD = regex.compile(r"\p{Latin}[\p{Latin}'’]*")
_ONLY_VIETNAMESE = regex.compile(r"[đăơưĩũ\u1ea0-\u1ef9]")
_STRETCH = regex.compile(r"(.)\1{2,}")

# A Vietnamese syllable without its accents: an onset and one of the rhymes that the spelling allows.
_SYLLABLE = regex.compile(
    r"(?:ngh?|[cgknpt]h|tr|gi|qu|[bcdghklmnrstvx])?"
    r"(?:(?:a|oa|ua)(?:[cimnoptuy]|ch|ng|nh)?|(?:e|oe|ue)(?:[cmnoptu]|ch|ng|nh)?|(?:i|uy)(?:[amnptu]|ch|nh)?"
    r"|(?:ie|ye|uye)(?:[cmnptu]|ng)|(?:o|uo)(?:[cimnpt]|ng)?|uou|u(?:[cimnptu]|ng)?|y)"
)
# Chat abbreviations, which have no such shape.
_TEENCODE = regex.compile(
    r"v[ck]*l+|vc|d[ck]*m+|c[cl]+|cmn[rl]?|clm+|clgt|k[og]?|hok|dc|[jzrvte]|cmt|ae|ad|vn|vs|ns|cx|mk|mn|ntn"
)
# English words that do have it, or that look like teencode.
_ENGLISH = regex.compile(
    r"a|i|the|to|at|it|in|on|me|my|he|so|no|go|do|up|hi|him|be|an|am|can|that|then|than|them|not|but|got|get|let|hot"
    r"|man|men|out|much|such|long|thing|gay|hat|bet|put|run|sun|cut|top|hit|lot"
)


def detect_language(text: str) -> str:
    """An ISO 639-1 code, or `und` where the post is too short to tell or in a script that no model reads."""
    if _PLAIN_CHINESE.fullmatch(text):
        return "zh"
    text = _NOISE.sub(" ", unicodedata.normalize("NFKC", text[:2000]).lower())
    words = _LATIN_WORD.findall(text)
    han, other = len(_HAN.findall(text)), len(_OTHER_SCRIPT.findall(text))
    if other > len(words) and other > han / 3:
        if len(_KANA.findall(text)) > 2:
            return "ja"
        if other > 2 * han:
            return "ko" if _HANGUL.search(text) else UNDETERMINED
    if han and 2 * han >= len(words):
        return "zh"
    if not words:
        return UNDETERMINED
    leanings = list(map(_leaning, words))
    if sum(leanings) > 0:
        return "vi"
    guess, confidence = _identifier().classify(text)
    if confidence >= CONFIDENT:
        return guess
    return "vi" if max(leanings) >= 1 and sum(leanings) >= -1 else UNDETERMINED


@lru_cache(maxsize=65_536)
def _leaning(word: str) -> float:
    """Evidence for Vietnamese, or below zero against it. Names and loanwords are common, so they weigh little."""
    if _ONLY_VIETNAMESE.search(word):
        return 3
    word = _STRETCH.sub(r"\1", word)
    bare = "".join(mark for mark in unicodedata.normalize("NFD", word) if not unicodedata.combining(mark))
    if _ENGLISH.fullmatch(word):
        return 0
    if _SYLLABLE.fullmatch(bare):
        return 1.5 if word != bare else 1 if len(word) > 2 else 0.5
    return 1 if _TEENCODE.fullmatch(word) else -1


@cache
def _identifier() -> LanguageIdentifier:
    identifier = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
    identifier.set_languages(LATIN_LANGUAGES)
    return identifier
