"""The spellings under which a term is looked for. Posts are respelled by shape and by sound to meet them."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache

import regex
from pypinyin import lazy_pinyin

from uncloak.features.lang.vi.teencode import chat_spellings
from uncloak.features.lang.zh.shapes import Shapes, everyday_characters
from uncloak.features.lang.zh.sounds import EMOJI, emoji_word, near_syllables, other_syllables, syllable
from uncloak.features.text.letters import HAN, LEET, plain_letter, simplified, without_accents
from uncloak.features.text.normalize import Respelling
from uncloak.warehouse.records import Entry

BREAK = "\n"
"""No match crosses it."""

Spellings = Iterator[tuple[str, str | None]]
"""A spelling, and the disguise that it is, if that follows from the spelling alone."""


def _shape(character: str) -> str:
    letters = LEET.get(character) or simplified(without_accents(plain_letter(character)))
    return letters if letters.isalnum() or character in EMOJI or character in f"{BREAK}'’" else ""


def _sound(character: str) -> str:
    letters = emoji_word(character) if not character.isalnum() else plain_letter(character)
    if not letters.isalnum():
        return BREAK if character == BREAK else ""
    return "".join(syllable(letter) or without_accents(letter) for letter in simplified(letters))


SHAPE = Respelling(_shape)
"""Letters without accents or styling, simplified characters and our table's emoji. All else drops out."""
SOUND = Respelling(_sound)
"""Pinyin for characters, digits and emoji."""

_EMOJI_FOR = defaultdict(list)
for _symbol, _words in EMOJI.items():
    for _word in _words:
        _EMOJI_FOR[_word].append(_symbol)


@cache
def _polyphones() -> dict[str, list[str]]:
    """The characters whose second reading is a given syllable. `SOUND` knows only their first."""
    found = defaultdict(list)
    for character in everyday_characters():
        for sound in other_syllables(character):
            found[sound].append(character)
    return found


def by_shape(entry: Entry, shapes: Shapes) -> Spellings:
    term = entry.term
    if HAN.search(term) and not all(character.translate(SHAPE) for character in term):
        return  # Without its symbol, such a term is an everyday word.
    yield term, None
    if entry.lang == "vi":
        once = chat_spellings(term)
        twice = (again for spelling in once for again in chat_spellings(spelling)) if " " in term else ()
        yield from ((spelling, "teencode") for spelling in (*once, *twice) if len(spelling) > 2)
    if not HAN.search(term):
        for vowel in regex.finditer("(?<=.)[aeiouy](?=.)", without_accents(term)):
            yield f"{term[: vowel.start()]}*{term[vowel.end() :]}", "symbols"
        return
    options = {"split": shapes["split"], "emoji": _EMOJI_FOR}
    if len(term) > 1:
        initials = {character: [syllable(character)[0]] for character in HAN.findall(term) if syllable(character)}
        polyphones = {character: _polyphones().get(syllable(character), []) for character in initials}
        options |= {"look_alike": shapes["look_alike"], "initials": initials, "homophone": polyphones}
        for disguise, table in options.items():
            yield from ((spelling, disguise) for spelling in _substitutions(term, table))
    else:
        yield from ((spelling, "split") for spelling in _substitutions(term, shapes["split"]))


def _substitutions(term: str, table: dict[str, list[str]]) -> set[str]:
    """With one character or word replaced; and, for short terms, with any number."""
    spellings = {""}
    for character in term if len(term) <= 2 else ():
        spellings = {head + tail for head in spellings for tail in (character, *table.get(character, ()))}
    spellings.add("".join((table.get(character) or character)[0] for character in term))
    for start in range(len(term)):
        for end in (start + 1, start + 2):
            spellings.update(term[:start] + other + term[end:] for other in table.get(term[start:end], ()))
    return spellings - {"", term}


def by_sound(entry: Entry) -> Spellings:
    """A single character has too many homophones to be known by its sound."""
    term = entry.term
    if len(term) < 2 or not HAN.search(term) or not all(character.translate(SOUND) for character in term):
        return
    readings = [[character.translate(SOUND) for character in term], lazy_pinyin(term, errors=list)]  # type: ignore[arg-type]
    yield from (("".join(reading), None) for reading in readings)
    for place, sound in enumerate(readings[1]):
        for near in near_syllables(sound):
            yield "".join([*readings[1][:place], near, *readings[1][place + 1 :]]), "near_homophone"
