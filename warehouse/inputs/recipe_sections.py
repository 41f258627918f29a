"""The sections of a recipe that say how its data is prepared. docs/recipes.md describes each key."""

from dataclasses import dataclass, field
from typing import Literal

from uncloak.warehouse.errors import UncloakError


@dataclass(frozen=True)
class MixSettings:
    """The section `mix`: what a model for a real crawl learns from, beside its corpus. A benchmark has none."""

    weights: dict[str, float] = field(default_factory=dict)
    second_opinions: bool = False
    generated: int = 0
    research: bool = False
    prevalence: float = 0.0
    beta: float = 1.0

    def __post_init__(self) -> None:
        if self.prevalence >= 1:
            raise UncloakError("mix.prevalence must be a share below 1, such as 0.1.")


@dataclass(frozen=True)
class SplitSettings:
    """The section `split`."""

    validation: float = 0.2
    test: float = 0.1
    seed: int = 42
    folds: int = 0
    fold: int = 0

    def __post_init__(self) -> None:
        if self.validation <= 0 or self.validation + self.test >= 1:
            raise UncloakError("split.validation must be above 0, and with split.test it must leave posts to train on.")
        if self.folds == 1 or self.fold >= max(self.folds, 1):
            raise UncloakError("split.folds must be 0 or at least 2, and split.fold must be below it.")


@dataclass(frozen=True)
class LexiconSettings:
    """The section `lexicon`."""

    hsd: bool = False
    lists: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    allow: tuple[str, ...] = ()
    non_commercial: bool = False


@dataclass(frozen=True)
class FeatureSettings:
    """The section `features`."""

    unit: Literal["token", "syllable", "word"] = "token"
    lowercase: bool = False
    window: int = 128
    overlap: int = 32
    mask: Literal["none", "binary", "graded"] = "none"
    mask_own_labels: bool = False
    phrases: bool = False
    substrings: bool = False
    pinyin: bool = False
    glyphs: bool = False
    english: bool = False
    plain: Literal["none", "letters", "chinese", "english"] = "none"
    disguises: bool = False
    hearing: bool = False
    bio: bool = False
    markup: bool = False
    hits: bool = False

    @property
    def bio_tokens(self) -> int:
        """The part of a window that is kept for the author's biography."""
        return self.window // 4 * self.bio

    def __post_init__(self) -> None:
        if self.window < 8 or self.overlap * 2 > self.window:
            raise UncloakError("features.window must be at least 8, and at least twice features.overlap.")
        if self.mask != "none" and self.unit == "token":
            raise UncloakError("features.mask needs features.unit to be syllable or word.")
        if self.substrings and not self.phrases:
            raise UncloakError("features.substrings needs features.phrases to be true.")
        if self.bio and (self.mask != "none" or self.phrases or self.pinyin or self.glyphs or self.hearing):
            raise UncloakError("features.bio cannot be combined with mask, phrases, pinyin, glyphs or hearing.")


@dataclass(frozen=True)
class DisguiseSettings:
    """The section `disguise`."""

    copies: int = 0
    share: float = 0.5
    sample: int = 500

    def __post_init__(self) -> None:
        if self.share > 1:
            raise UncloakError("disguise.share must be at most 1.")
