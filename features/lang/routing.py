"""Decides which language's models a post goes to."""

import re
from functools import cache, lru_cache
from typing import NamedTuple

import regex
from py3langid.langid import MODEL_FILE, LanguageIdentifier

from uncloak.features.lang.en.language import EVERYDAY_SPELLING, LENT_INSULTS
from uncloak.features.lang.gazetteer import read_gazetteer
from uncloak.features.lang.languages import LANGUAGES, language
from uncloak.features.lang.record import Evidence, Language
from uncloak.features.text.letters import normal_form
from uncloak.features.text.markup import current_markup

UNDETERMINED = "und"
LATIN_LANGUAGES = ("vi", "en", "es", "it", "fr", "de", "pt", "id", "tr", "nl", "pl")
"""Those among which the statistical identifier chooses."""
CONFIDENT = 0.6
CHARACTERS_READ = 2000
SHORT_POST = 10
WORDS_IN_TERM = 4

_NO_LANGUAGE = re.compile("q[a-t][a-z]|und|zxx|art|mis|mul")
_INVISIBLE_OR_BETWEEN_LETTERS = re.compile(
    r"[\xad\u200b-\u200f\u2060\ufeff.*_-](?:(?<![ -~])|(?<=\b\w.)(?=\w\b))"
)  # n.g.u
_LATIN_WORD = regex.compile(r"[\p{Latin}0-9]+")
_OTHER_SCRIPT = regex.compile(r"[^\P{L}\p{Latin}]")
_SCRIPTS = {"ja": regex.compile(r"[\p{Hiragana}\p{Katakana}]"), "ko": regex.compile(r"\p{Hangul}")}
_REPEATS = re.compile(r"(.)\1+")


class _LatinTerm(NamedTuple):
    """The language of a spelling, and whether its gazetteer lists it as such."""

    code: str
    listed: bool


def route(text: str, tag: str | None, assumed: str | None = None) -> str:
    """The language of a post that its platform has tagged `tag`.

    A tag of one of our languages stands unless the text plainly says otherwise. Any other tag stands only if the text
    is in none of ours, and yields to the `assumed` language if the text's own cannot be told.
    """
    for record in LANGUAGES.values():
        if record.obvious and record.obvious.fullmatch(text):
            return record.code
    found, evidence = _detect(text, tag)
    if not tag or _NO_LANGUAGE.fullmatch(tag):
        return found
    if tag in LANGUAGES:
        return found if evidence == Evidence.PLAIN else tag
    if found == UNDETERMINED and assumed:
        return assumed
    return found if found in LANGUAGES else tag


def detect_language(text: str) -> str:
    """An ISO 639-1 code, or `und` where the post is too short to tell or in a script that no model reads."""
    return route(text, None)


def _detect(text: str, tag: str | None) -> tuple[str, Evidence]:
    """The language of the author's own words or, if they have none, of what the post quotes."""
    reading = current_markup().read(text)
    found = _language_of(reading.own.text, tag)
    if found[0] == UNDETERMINED and reading.quoted:
        return _language_of(" ".join(part.text for part in reading.quoted), tag)
    return found


def _language_of(text: str, tag: str | None) -> tuple[str, Evidence]:
    text = _INVISIBLE_OR_BETWEEN_LETTERS.sub("", normal_form("NFKC", text[:CHARACTERS_READ]).lower())
    best, strongest = UNDETERMINED, Evidence.NONE
    for record in LANGUAGES.values():
        if (evidence := record.evidence(text)) == Evidence.PLAIN:
            return record.code, evidence
        if evidence > strongest:
            best, strongest = record.code, evidence

    words = [word for word in _LATIN_WORD.findall(text) if not word.isdigit()]
    if not words or (not text.isascii() and len(_OTHER_SCRIPT.findall(text)) > 2 * len(words)):
        return next((code for code, script in _SCRIPTS.items() if script.search(text)), UNDETERMINED), Evidence.NONE
    if len(words) <= SHORT_POST:
        code, evidence = _listed_terms(words, lent=False)
        if evidence > strongest or (evidence and language(best).lends_terms):
            best, strongest = code, evidence
    if strongest == Evidence.PLAIN or (strongest == Evidence.LIKELY and tag not in LATIN_LANGUAGES):
        return best, strongest
    guess, confidence = _identifier().classify(text)
    if guess == tag or (confidence >= CONFIDENT and strongest < Evidence.LIKELY):
        return guess, Evidence.LIKELY
    if strongest or tag:
        return best, strongest
    # Nothing speaks for any language. A doubtful reading is better than none, which would leave the post unscored.
    code, evidence = _listed_terms(words[:SHORT_POST], lent=True)
    if evidence:
        return code, Evidence.FAINT
    return (guess, Evidence.FAINT) if guess == "en" and len(words) > 1 else (UNDETERMINED, Evidence.NONE)


def _listed_terms(words: list[str], lent: bool) -> tuple[str, Evidence]:
    """The language of a short post's listed terms, such as `nmsl`. The evidence is plain if they are half of it.

    It looks either in the languages whose terms others borrow, or in the rest.
    """
    terms = _latin_terms(*(each for each in LANGUAGES.values() if each.lends_terms == lent))
    keys = list(map(_key, words))
    code, covered = UNDETERMINED, set[int]()
    for first in range(len(keys)):
        key = ""
        for last, word in enumerate(keys[first : first + WORDS_IN_TERM], first):
            key += word.removeprefix(key[-1:])
            if term := terms.get(key):
                # A short spelling can come about by chance: from two words, or as another language's word.
                is_sure = (term.listed and first == last) or len(key) > 6 or last - first + 1 == len(keys)
                if is_sure:
                    code = term.code
                    covered.update(range(first, last + 1))
    share = len(covered) / len(keys)
    return code, Evidence.PLAIN if share >= 0.5 else Evidence.LIKELY if share >= 0.2 else Evidence.NONE


@cache
def _latin_terms(*languages: Language) -> dict[str, _LatinTerm]:
    """The terms as listed and romanized, by their keys. Those that could be another language's word are left out."""
    found: dict[str, _LatinTerm] = {}
    for record in reversed(languages):
        rows = read_gazetteer(record.folder)
        terms = [row.term for row in rows if record.lends_terms or not (row.everyday or row.term in LENT_INSULTS)]
        romanized = [spelling for term in terms for spelling in record.romanized(term)]
        for spellings, listed in ((romanized, False), (terms, True)):
            latin = [term.replace(" ", "") for term in spellings if term.isascii()]
            keys = [_key(word) for word in latin if not EVERYDAY_SPELLING.fullmatch(word)]
            found |= {key: _LatinTerm(record.code, listed) for key in keys if len(key) > 2}
    return found


@lru_cache(maxsize=65_536)
def _key(word: str) -> str:
    """A word without stretching."""
    return _REPEATS.sub(r"\1", word)


@cache
def _identifier() -> LanguageIdentifier:
    identifier = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
    identifier.set_languages(LATIN_LANGUAGES)
    return identifier
