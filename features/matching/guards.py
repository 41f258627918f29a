"""Decides whether a stretch that is spelled or sounds like a term is that term in disguise, and names the disguise."""

import math
from functools import lru_cache
from itertools import groupby

import regex

from uncloak.features.lang.en.language import EVERYDAY_SPELLING
from uncloak.features.lang.languages import language
from uncloak.features.lang.zh.tables import WORD_CONTEXT
from uncloak.features.matching.spellings import Speller
from uncloak.features.text.letters import HAN, INVISIBLE, normal_form, without_accents
from uncloak.warehouse.licences import OWN
from uncloak.warehouse.records import Entry

SURPRISE = {"homophone": 11.5, "near_homophone": 20.0, "look_alike": 19.0, "split": 17.0, "initials": 15.0}
"""How unlikely a stretch must be as everyday Chinese, in nats, before it is read as a disguise of this kind."""
EVERYDAY_WORD = 30
"""A word that jieba counts this often is never one."""
COMMON_CHARACTER = 15_000
"""A character that jieba counts this often as a word by itself is a common one."""
ATTESTED = 2
"""With this many hateful training posts for a term, the harmless ones have shown which stretches are everyday."""
CONTEXT = 3

_FUNCTION_WORDS = frozenset(
    "的地得了着过是不没都也就还又很太最更越吗吧呢啊嘛么个只些每这那啥我你他她它们和与被把给让在从到向比对有要能会可去来出吃说看想"
)
_CLAUSE = regex.compile(r"[,。!?;:、…()“”《》【】\"]|\. ")
_WORD = regex.compile(r"[\p{L}\p{N}]+")
_VIETNAMESE_LETTERS = regex.compile("[a-eg-ik-vxy]+")
_LATIN = regex.compile(r"\p{Latin}")
_PICTURE = regex.compile(r"\p{Extended_Pictographic}")
_VIETNAMESE_ACCENT = regex.compile(r"đ|([a-z])([\u0300-\u0303\u0306\u0309\u031b\u0323]+)")


class Guards:
    """The tests that a would-be disguise must pass. Their `text` is in NFKC and lower case."""

    def __init__(self, speller: Speller) -> None:
        self._chinese, self._shape, self._version = speller.chinese, speller.shape, speller.pinned.version

    def by_shape(
        self, text: str, start: int, end: int, entry: Entry, spelling: str, disguise: str | None
    ) -> str | None:
        """The disguise of `text[start:end]`, which has the shape of `spelling`; or None."""
        found = text[start:end]
        if "*" in spelling and "*" not in found:
            return None
        if not found.isalnum() and not _holds_together(text, start, end, spelling):
            return None
        bare, wanted = found.translate(self._shape), spelling.translate(self._shape)
        if HAN.search(entry.term):
            passes = bare == wanted and self._is_chinese_disguise(text, start, end, entry, disguise)
        else:
            passes = _same_word(found, bare, wanted, entry.term, entry.lang)
            if language(entry.lang).drops_accents or self._version < 4:
                passes = passes and not _another_syllable(text, start, end, wanted, entry)
        return (disguise or self._difference(found, bare, entry.term)) if passes else None

    def by_sound(self, text: str, start: int, end: int, entry: Entry, disguise: str | None) -> str | None:
        """The disguise of `text[start:end]`, which sounds like the term, or nearly if `disguise` says so."""
        found = text[start:end]
        if _CLAUSE.search(found):
            return None
        if _LATIN.search(found) and not _LATIN.search(entry.term):
            long_enough = HAN.search(found) or len(found) > 3
            return "pinyin" if long_enough and not disguise and not EVERYDAY_SPELLING.fullmatch(found) else None
        if _PICTURE.search(found):
            # A row of emoji is decoration, and says something by chance.
            return "emoji" if HAN.search(found) and not disguise and " " not in found else None
        if " " in found or sum(map(str.isalnum, found)) != len(entry.term) or not HAN.search(found):
            return None
        disguise = disguise or "homophone"
        return disguise if self._unexpected(text, start, end, entry, disguise) else None

    def _is_chinese_disguise(self, text: str, start: int, end: int, entry: Entry, disguise: str | None) -> bool:
        found = text[start:end]
        if not disguise:
            return self._unexpected_at_edges(text, start, end)
        if " " in found or (disguise == "initials" and not _initials(text, start, end, entry)):
            return False
        return disguise not in SURPRISE or not HAN.search(found) or self._unexpected(text, start, end, entry, disguise)

    def _unexpected(self, text: str, start: int, end: int, entry: Entry, disguise: str) -> bool:
        """Whether the stretch is rare as everyday Chinese, alone and between its neighbours."""
        chinese = self._chinese
        found = chinese.simplified(text[start:end])
        # A term that is often used is also often disguised, and one that shares characters is the likelier source.
        doubt = SURPRISE[disguise] - 0.5 * math.log1p(entry.hateful_count) - (not set(found).isdisjoint(entry.term))
        if chinese.frequencies.get(found, 0) >= EVERYDAY_WORD or chinese.surprise(found) <= doubt:
            return False
        if self._version >= 3:
            first = max(start - WORD_CONTEXT, 0)
            text, start, end = chinese.simplified(text[first : end + WORD_CONTEXT]), start - first, end - first
            if self._is_colloquial(text, start, end, entry):
                return False
        return self._surprise_in_context(text, start, end) > doubt

    def _is_colloquial(self, text: str, start: int, end: int, entry: Entry) -> bool:
        """Whether the stretch is a run of short everyday words, which jieba's counts of single words make look rare."""
        found, counts = text[start:end], self._chinese.frequencies
        all_common = all(counts.get(character, 0) >= COMMON_CHARACTER for character in found)
        if all_common and found[0] in _FUNCTION_WORDS and set(found).isdisjoint(entry.term):
            return True
        if entry.hateful_count >= ATTESTED:
            return False
        if not _FUNCTION_WORDS.isdisjoint(found):
            return True
        return not (self._chinese.word_ends_at(text, start) and self._chinese.word_ends_at(text, end))

    def _surprise_in_context(self, text: str, start: int, end: int) -> float:
        before, after = text[max(start - CONTEXT, 0) : start], text[end : end + CONTEXT]
        surprise = self._chinese.surprise
        return surprise(before + text[start:end] + after) - surprise(before) - surprise(after)

    def _unexpected_at_edges(self, text: str, start: int, end: int) -> bool:
        """Whether neither end of the stretch belongs to a neighbouring word."""
        first = max(start - CONTEXT, 0)
        around, start, end = self._chinese.simplified(text[first : end + CONTEXT]), start - first, end - first
        return self._surprise_in_context(around, start, end) > self._chinese.surprise(around[start:end]) - 1

    def _difference(self, found: str, bare: str, term: str) -> str:
        if INVISIBLE.search(found):
            return "zero_width"
        if self._chinese.simplified(found) != found or self._chinese.simplified(term) != term:
            return "traditional"
        if any(
            not character.translate(self._shape) and found.count(character) > term.count(character)
            for character in found
        ):
            return "symbols"
        if len(bare) > len(term.translate(self._shape)):
            return "stretched"
        if without_accents(found).replace(" ", "") != without_accents(term).replace(" ", ""):
            return "confusable"
        return "no_accents" if _accents(found) < _accents(term) else "confusable" if " " not in term else "symbols"


def _holds_together(text: str, start: int, end: int, spelling: str) -> bool:
    """Spaces and punctuation part words and clauses, unless they stand between all the letters."""
    found = text[start:end]
    pieces = _WORD.findall(INVISIBLE.sub("", found))
    if len(pieces) > 2 and all(len(piece) == 1 for piece in pieces):
        return True
    if _CLAUSE.search(found) and not _CLAUSE.search(spelling):
        return not (text[start - 1 : start].isalnum() or text[end : end + 1].isalnum()) and bool(HAN.search(found))
    return bool(HAN.search(found)) or len(found.split()) <= len(spelling.split())


def _initials(text: str, start: int, end: int, entry: Entry) -> bool:
    found = text[start:end]
    if not all(character.isalpha() for character in found):
        return False
    if HAN.search(found):
        return True
    well_known = entry.hateful_count >= (20 if len(found) == 2 else 3) or OWN in entry.source.split("+")
    in_chinese = HAN.search(text[max(start - 10, 0) : end + 10])
    return bool(in_chinese) and (len(found) > 3 or well_known) and not EVERYDAY_SPELLING.fullmatch(found)


@lru_cache(maxsize=100_000)
def _same_word(found: str, bare: str, wanted: str, term: str, lang: str) -> bool:
    """Whether a word in an alphabet is the term, given that only repeated letters differ. "Good" is no "god"."""
    if not _accents(found) <= _accents(term) or 2 * sum(map(str.isdigit, found)) > len(bare):
        return False
    runs = [[len(list(run)) for _, run in groupby(word)] for word in (bare, wanted)]
    longer = [ours - theirs for ours, theirs in zip(*runs, strict=False) if ours != theirs]
    return not longer or (min(longer) > 0 and (max(runs[0]) > 2 or not language(lang).has_double_letters))


def _another_syllable(text: str, start: int, end: int, wanted: str, entry: Entry) -> bool:
    """A syllable in ordinary letters is the word that it spells, unless its writer uses no accents at all.

    Even then it is most often another word, and only training posts can say that it is not.
    """
    found, around = text[start:end], text[max(start - 40, 0) : end + 40]
    if " " in entry.term or len(found) != len(wanted) or not _VIETNAMESE_LETTERS.fullmatch(without_accents(found)):
        return False
    return entry.hateful_count < 2 or bool(_accents(around))


def _accents(text: str) -> set[str]:
    found = _VIETNAMESE_ACCENT.finditer(normal_form("NFD", text))
    return {f"{match[1]}{mark}" for match in found for mark in match[2] or "đ"}
