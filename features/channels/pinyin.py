"""The sound of each Chinese character, with polyphones read in context."""

from collections.abc import Sequence

import numpy as np

from uncloak.features.lang.zh.tables import CURRENT, ChineseTables, toned
from uncloak.warehouse.records import Array


def pinyin_vocabulary() -> list[str]:
    """Every syllable in five tones. Id 0 is for characters without a reading."""
    syllables = {toned(reading)[:-1] for readings in CURRENT.readings.values() for reading in readings.split(",")}
    return ["", *(f"{syllable}{tone}" for syllable in sorted(syllables) for tone in "12345")]


class Pinyin:
    """A vocabulary of toned syllables."""

    def __init__(self, vocabulary: Sequence[str], chinese: ChineseTables = CURRENT) -> None:
        self.vocabulary, self._chinese = vocabulary, chinese
        self._ids = {reading: number for number, reading in enumerate(vocabulary)}

    def ids(self, text: str) -> Array:
        """The id of each character's reading."""
        return np.array([self._ids.get(reading, 0) for reading in self._chinese.read_aloud(text)], np.int32)
