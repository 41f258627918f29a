"""Tells an everyday Vietnamese word from a term that has lost its accents. The word lists are model-written."""

import re

import regex

from uncloak.features.text.letters import has_accents, without_accents
from uncloak.warehouse.records import Entry

CONTEXT = 40

# A Vietnamese syllable without its accents: an onset and one of the rhymes that the spelling allows.
SYLLABLE = regex.compile(
    r"(?:ngh?|[cgknpt]h|tr|gi|qu|[bcdghklmnrstvx])?"
    r"(?:(?:a|oa|ua)(?:[cimnoptuy]|ch|ng|nh)?|(?:e|oe|ue)(?:[cmnoptu]|ch|ng|nh)?|(?:i|uy)(?:[amnptu]|ch|nh)?"
    r"|(?:ie|ye|uye)(?:[cmnptu]|ng)|(?:o|uo)(?:[cimnpt]|ng)?|uou|u(?:[cimnptu]|ng)?|y)"
)
_STRETCH = re.compile(r"(.)\1+")
_COMMON_WORD = re.compile(
    "ai|ba|bao|ca|cam|cao|cha|cho|con|dân|do|đeo|đi|đo|em|hai|hơi|ma|mà|mai|mài|may|nha|ra|sao|ta|tay|than|thôi|tim|tôi"
    "|tra|vay|zai"
)
"""Words that are written this way far more often for themselves than for a term."""
_COMMON_WITHOUT_ACCENTS = re.compile(
    _COMMON_WORD.pattern + "|bo|cai|can|co|cu|dai|day|di|hoi|la|no|tam|thang|thoi|toi|vo"
)
_EVERYDAY_PHRASE = re.compile(
    r"\b(?:buoi (?:sang|trua|chieu|toi|dem|hoc|hop|le|tiec|dau)|(?:mot|moi|nua|may|trai|qua|\d) buoi"
    r"|cac (?:ban|anh|chi|em|bac|co|chu|ong|ba|con|be|nuoc|loai|nha|tinh|cau|thay|kieu)"
    r"|lon (?:bia|nuoc|sua|coca|len|nhat|hon|tuoi|xon)|(?:rat|to|nguoi|thit|phan) lon"
    r"|ngu (?:ngon|day|trua|som|quen|gat|phap|van)|(?:di|buon|giac|phong|mat|ngon|doi) ngu"
    r"|deo (?:kinh|khau trang|nhan|dong ho|tai nghe|hai van)|con di (?:hoc|lam|choi|ngu|dau))\b"
)


def is_everyday(text: str, start: int, end: int, entry: Entry) -> bool:
    """Whether a match is an ordinary word or phrase. `text` is in NFKC and lower case."""
    found, first = text[start:end], max(start - CONTEXT, 0)
    around = text[first : end + CONTEXT]
    writer_drops_accents = not has_accents(around)
    if writer_drops_accents:
        phrases = _EVERYDAY_PHRASE.finditer(around)
        if any(phrase.start() <= start - first and end - first <= phrase.end() for phrase in phrases):
            return True
    written, listed = _STRETCH.sub(r"\1", found).split(), _STRETCH.sub(r"\1", entry.term).split()
    if written == listed:
        return False
    well_formed = all(SYLLABLE.fullmatch(without_accents(syllable)) for syllable in written)
    if len(written) != len(listed):
        return well_formed  # "bom" is no "bố m".
    changed = [ours for ours, theirs in zip(written, listed, strict=True) if ours != theirs]
    if writer_drops_accents and entry.hateful_count >= 2 and without_accents(entry.term).split() == written:
        return False  # The harmless training posts have shown which of these are everyday.
    common = _COMMON_WITHOUT_ACCENTS if writer_drops_accents else _COMMON_WORD
    return all(map(common.fullmatch, changed))
