"""The sections of a recipe that say how its data is prepared. docs/training.md describes each key."""

from dataclasses import dataclass
from typing import Literal

from uncloak.warehouse.errors import UncloakError


@dataclass(frozen=True)
class SplitSettings:
    validation: float = 0.2
    test: float = 0.1
    seed: int = 42

    def __post_init__(self) -> None:
        if self.validation <= 0 or self.validation + self.test >= 1:
            raise UncloakError("split.validation must be above 0, and with split.test it must leave posts to train on.")


@dataclass(frozen=True)
class LexiconSettings:
    hsd: bool = False
    lists: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    allow: tuple[str, ...] = ()
    non_commercial: bool = False


@dataclass(frozen=True)
class FeatureSettings:
    unit: Literal["token", "syllable", "word"] = "token"
    lowercase: bool = False
    window: int = 128
    overlap: int = 32
    mask: Literal["none", "binary", "graded"] = "none"
    mask_own_labels: bool = False
    phrases: bool = False
    pinyin: bool = False
    glyphs: bool = False
    english: bool = False

    def __post_init__(self) -> None:
        if self.window < 8 or self.overlap * 2 > self.window:
            raise UncloakError("features.window must be at least 8, and at least twice features.overlap.")
        if self.mask != "none" and self.unit == "token":
            raise UncloakError("features.mask needs features.unit to be syllable or word.")
