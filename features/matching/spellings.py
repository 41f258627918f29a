"""The spellings under which a term is looked for. Posts are respelled by shape and by sound to meet them."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import regex

from uncloak.features.lang.disguises import grouped
from uncloak.features.lang.pinned import Pinned
from uncloak.features.lang.zh.shapes import Shapes, everyday_characters
from uncloak.features.text.letters import HAN, LEET, plain_letter, without_accents
from uncloak.features.text.normalize import Respelling
from uncloak.warehouse.records import Entry

BREAK = "\n"
"""No match crosses it."""

Spellings = Iterator[tuple[str, str | None]]
"""A spelling, and the disguise that it is, if that follows from the spelling alone."""


class Speller:
    """The two respellings of posts, and the spellings of terms that meet them."""

    def __init__(self, pinned: Pinned) -> None:
        self.pinned, self.chinese = pinned, pinned.chinese
        self.shape = Respelling(self._shape)
        """Letters without accents or styling, simplified characters and our table's emoji. All else drops out."""
        self.sound = Respelling(self._sound)
        """Pinyin for characters, digits and emoji."""

    def _shape(self, character: str) -> str:
        letters = LEET.get(character) or self.chinese.simplified(without_accents(plain_letter(character)))
        return letters if letters.isalnum() or character in self.chinese.emoji or character in f"{BREAK}'’" else ""

    def _sound(self, character: str) -> str:
        letters = plain_letter(character) if character.isalnum() else self.chinese.emoji_word(character)
        if not letters.isalnum():
            return BREAK if character == BREAK else ""
        return "".join(self.chinese.syllable(c) or without_accents(c) for c in self.chinese.simplified(letters))

    def by_shape(self, entry: Entry, shapes: Shapes) -> Spellings:
        """The term, and what can be written for it."""
        term = entry.term
        if HAN.search(term) and not all(character.translate(self.shape) for character in term):
            return  # Without its symbol, such a term is an everyday word.
        yield term, None
        yield from self.pinned.language(entry.lang).spellings(term)
        if not HAN.search(term):
            for vowel in regex.finditer("(?<=.)[aeiouy](?=.)", without_accents(term)):
                yield f"{term[: vowel.start()]}*{term[vowel.end() :]}", "symbols"
            return
        options: dict[str, Mapping[str, Sequence[str]]] = {"split": shapes["split"]}
        if len(term) > 1:
            sounds = {c: sound for c in HAN.findall(term) if (sound := self.chinese.syllable(c))}
            options |= {
                "emoji": self._emoji_for,
                "look_alike": shapes["look_alike"],
                "initials": {character: [sound[0]] for character, sound in sounds.items()},
                "homophone": {character: self._polyphones.get(sound, []) for character, sound in sounds.items()},
            }
        for disguise, table in options.items():
            yield from ((spelling, disguise) for spelling in _substitutions(term, table))

    def by_sound(self, entry: Entry) -> Spellings:
        """The term's pinyin, and pinyin near it. A single character has too many homophones to be known by sound."""
        term = entry.term
        alone = [character.translate(self.sound) for character in term]
        if len(term) < 2 or not HAN.search(term) or not all(alone):
            return
        in_context = [sound[:-1] or c for c, sound in zip(term, self.chinese.read_aloud(term), strict=True)]
        yield from (("".join(reading), None) for reading in (alone, in_context))
        for place, sound in enumerate(in_context):
            for near in self.chinese.near_syllables(sound):
                yield "".join([*in_context[:place], near, *in_context[place + 1 :]]), "near_homophone"

    @cached_property
    def _emoji_for(self) -> dict[str, list[str]]:
        return grouped((word, symbol) for symbol, words in self.chinese.emoji.items() for word in words)

    @cached_property
    def _polyphones(self) -> dict[str, list[str]]:
        """The characters whose second reading is a given syllable. `sound` knows only their first."""
        readings = ((character, self.chinese.syllables(character)[:2]) for character in everyday_characters())
        return grouped((sounds[1], character) for character, sounds in readings if len(set(sounds)) == 2)


def _substitutions(term: str, table: Mapping[str, Sequence[str]]) -> set[str]:
    """The term with one character or word replaced; and, for short terms, with any number."""
    spellings = {""}
    for character in term if len(term) <= 2 else ():
        spellings = {head + tail for head in spellings for tail in (character, *table.get(character, ()))}
    spellings.add("".join((table.get(character) or character)[0] for character in term))
    for start in range(len(term)):
        for end in (start + 1, start + 2):
            spellings.update(term[:start] + other + term[end:] for other in table.get(term[start:end], ()))
    return spellings - {"", term}
