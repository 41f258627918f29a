"""A recipe says everything about how a model is made. docs/training.md describes each key."""

from dataclasses import dataclass, field
from typing import Literal

from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.preparation import FeatureSettings, LexiconSettings, SplitSettings
from uncloak.warehouse.records import Kind

Part = Literal["embeddings", "encoder", "head"]
FamilyName = Literal["vihateoff", "pglhate", "slaf"]

KINDS: dict[FamilyName, Kind] = {"vihateoff": "spans", "pglhate": "labels", "slaf": "quads"}


@dataclass(frozen=True)
class Stage:
    objective: Literal["task"] = "task"
    trainable: tuple[Part, ...] = ("embeddings", "encoder", "head")
    epochs: int = 3
    patience: int = 3
    rate: float = 3e-5
    head_rate: float = 3e-4

    def __post_init__(self) -> None:
        if self.epochs < 1 or self.patience < 1 or not self.trainable:
            raise UncloakError("A stage needs at least one epoch, a patience of one, and a trainable part.")


@dataclass(frozen=True)
class TrainSettings:
    seed: int = 42
    batch_size: int = 32
    weight_decay: float = 0.01
    schedule: Literal["linear", "cosine", "constant"] = "linear"
    warmup: float = 0.06
    dropout: float = 0.1
    attention_dropout: float = 0.1
    adversarial: float = 0.0
    averaging: float = 0.0
    tune_thresholds: bool = True

    def __post_init__(self) -> None:
        if self.batch_size < 1:
            raise UncloakError("train.batch_size must be at least 1.")
        if max(self.warmup, self.dropout, self.attention_dropout, self.averaging) >= 1:
            raise UncloakError("train.warmup, dropout, attention_dropout and averaging must be below 1.")


@dataclass(frozen=True)
class ViHateOffSettings:
    mask_at_input: bool = False
    sentence_gate: bool = False


@dataclass(frozen=True)
class PGLHateSettings:
    semantic_augmentation: bool = True
    fusion: Literal["gated", "static"] = "gated"


@dataclass(frozen=True)
class SLAFSettings:
    structural_prior: bool = True
    category_attention: bool = True
    multi_label: bool = True
    grid: Literal["paper", "pointer"] = "paper"


@dataclass(frozen=True)
class Recipe:
    name: str
    family: FamilyName
    lang: str
    corpus: str
    backbone: str
    stages: tuple[Stage, ...] = (Stage(),)
    split: SplitSettings = field(default_factory=SplitSettings)
    lexicon: LexiconSettings = field(default_factory=LexiconSettings)
    features: FeatureSettings = field(default_factory=FeatureSettings)
    train: TrainSettings = field(default_factory=TrainSettings)
    vihateoff: ViHateOffSettings = field(default_factory=ViHateOffSettings)
    pglhate: PGLHateSettings = field(default_factory=PGLHateSettings)
    slaf: SLAFSettings = field(default_factory=SLAFSettings)

    def __post_init__(self) -> None:
        if not self.stages:
            raise UncloakError("A recipe needs at least one stage.")
        if not (self.lang.isalpha() and self.lang.islower() and len(self.lang) in (2, 3)):
            raise UncloakError(f"lang must be a lower-case language code such as vi or zh, not {self.lang!r}.")
        if self.features.mask != "none" and not self.lexicon.hsd:
            raise UncloakError("features.mask needs lexicon.hsd to be true.")
        if self.lexicon.hsd and self.kind != "spans":
            raise UncloakError("lexicon.hsd is counted from gold spans, which this family does not have.")
        slaf_reads_phrases = self.family == "slaf" and (self.slaf.structural_prior or self.slaf.category_attention)
        if slaf_reads_phrases and not self.features.phrases:
            raise UncloakError("slaf.structural_prior and slaf.category_attention need features.phrases to be true.")

    @property
    def kind(self) -> Kind:
        return KINDS[self.family]
