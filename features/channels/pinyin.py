"""The sound of each Chinese character, with polyphones read in context."""

from collections.abc import Sequence

import numpy as np
from pypinyin import Style, lazy_pinyin
from pypinyin.contrib.tone_convert import to_normal
from pypinyin.pinyin_dict import pinyin_dict

from uncloak.warehouse.records import Array


def pinyin_vocabulary() -> list[str]:
    """Every syllable in five tones. Id 0 is for characters without a reading."""
    readings = {reading for entry in pinyin_dict.values() for reading in entry.split(",")}
    return ["", *(f"{syllable}{tone}" for syllable in sorted(set(map(to_normal, readings))) for tone in "12345")]


class Pinyin:
    def __init__(self, vocabulary: Sequence[str]) -> None:
        self.vocabulary = vocabulary
        self._ids = {reading: number for number, reading in enumerate(vocabulary)}

    def ids(self, text: str) -> Array:
        """One id per character."""
        readings = lazy_pinyin(text, Style.TONE3, errors=list, neutral_tone_with_five=True)  # type: ignore[arg-type]
        return np.array([self._ids.get(reading, 0) for reading in readings], np.int32)
