"""A recipe says everything about how a model is made. docs/recipes.md describes each key."""

from dataclasses import dataclass, field
from typing import Literal

from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.inputs.recipe_sections import (
    DisguiseSettings,
    FeatureSettings,
    LexiconSettings,
    MixSettings,
    SplitSettings,
)
from uncloak.warehouse.records import Output

Part = Literal["embeddings", "encoder", "user_encoder", "head"]
Objective = Literal["task", "text", "proxy"]
FamilyName = Literal["vihateoff", "pglhate", "slaf", "dual", "explainer"]

OUTPUTS: dict[FamilyName, Output] = {"vihateoff": "spans", "pglhate": "labels", "slaf": "quads", "dual": "labels"}


@dataclass(frozen=True)
class Stage:
    """One of a recipe's `stages`: which parts learn, toward which objective, for how long and how fast."""

    objective: Objective = "task"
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
    """The section `train`."""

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
    swap_terms: float = 0.0

    def __post_init__(self) -> None:
        if self.batch_size < 1:
            raise UncloakError("train.batch_size must be at least 1.")
        if max(self.warmup, self.dropout, self.attention_dropout, self.averaging) >= 1:
            raise UncloakError("train.warmup, dropout, attention_dropout and averaging must be below 1.")


@dataclass(frozen=True)
class ViHateOffSettings:
    """The section `vihateoff`."""

    mask_at_input: bool = False
    sentence_gate: bool = False


@dataclass(frozen=True)
class PGLHateSettings:
    """The section `pglhate`."""

    semantic_augmentation: bool = True
    fusion: Literal["gated", "static"] = "gated"


@dataclass(frozen=True)
class SLAFSettings:
    """The section `slaf`."""

    structural_prior: bool = True
    category_attention: bool = True
    multi_label: bool = True
    grid: Literal["paper", "pointer"] = "paper"
    scaled: bool = True


@dataclass(frozen=True)
class DualSettings:
    """The section `dual`."""

    loss: Literal["weighted", "focal"] = "weighted"
    needs_proxy: bool = False
    windows: Literal["mean", "first", "lowest"] = "mean"
    lift: float = 0.0

    def __post_init__(self) -> None:
        if self.lift > 1:
            raise UncloakError("dual.lift must be a score of at most 1, or 0 for a model that lifts no flag.")


@dataclass(frozen=True)
class ExplainerSettings:
    """The section `explainer`."""

    output: Literal["labels", "spans"] = "labels"
    post_weight: float = 1.0


@dataclass(frozen=True)
class EvaluateSettings:
    """The section `evaluate`."""

    outside: bool = True


@dataclass(frozen=True)
class FastSettings:
    """The section `fast`: how the fast tier's student is distilled."""

    epochs: int = 0
    rate: float = 2e-3
    blend: float = 0.0
    splices: int = 3
    clauses: int = 0
    crawl: int = 50_000
    fewest_validation_posts: int = 500
    fewest_crawl_posts: int = 0

    def __post_init__(self) -> None:
        if self.blend >= 1:
            raise UncloakError("fast.blend is the student's share of the full model, so it must be below 1.")


@dataclass(frozen=True)
class Recipe:
    """A whole recipe. One whose keys contradict each other cannot be made."""

    name: str
    family: FamilyName
    lang: str
    corpus: str
    backbone: str
    glyphs_at_input: bool = False
    stages: tuple[Stage, ...] = (Stage(),)
    mix: MixSettings = field(default_factory=MixSettings)
    split: SplitSettings = field(default_factory=SplitSettings)
    lexicon: LexiconSettings = field(default_factory=LexiconSettings)
    features: FeatureSettings = field(default_factory=FeatureSettings)
    disguise: DisguiseSettings = field(default_factory=DisguiseSettings)
    train: TrainSettings = field(default_factory=TrainSettings)
    fast: FastSettings = field(default_factory=FastSettings)
    evaluate: EvaluateSettings = field(default_factory=EvaluateSettings)
    explainer: ExplainerSettings = field(default_factory=ExplainerSettings)
    vihateoff: ViHateOffSettings = field(default_factory=ViHateOffSettings)
    pglhate: PGLHateSettings = field(default_factory=PGLHateSettings)
    slaf: SLAFSettings = field(default_factory=SLAFSettings)
    dual: DualSettings = field(default_factory=DualSettings)

    def __post_init__(self) -> None:
        if not self.stages:
            raise UncloakError("A recipe needs at least one stage.")
        if not (self.lang.isalpha() and self.lang.islower() and len(self.lang) in (2, 3)):
            raise UncloakError(f"lang must be a lower-case language code such as vi or zh, not {self.lang!r}.")
        if self.features.mask != "none" and not self.lexicon.hsd:
            raise UncloakError("features.mask needs lexicon.hsd to be true.")
        if self.lexicon.hsd and self.output != "spans":
            raise UncloakError("lexicon.hsd is counted from gold spans, which this family does not have.")
        slaf_reads_phrases = self.family == "slaf" and (self.slaf.structural_prior or self.slaf.category_attention)
        if slaf_reads_phrases and not self.features.phrases:
            raise UncloakError("slaf.structural_prior and slaf.category_attention need features.phrases to be true.")
        if self.glyphs_at_input and not self.features.glyphs:
            raise UncloakError("glyphs_at_input needs features.glyphs to be true.")
        if self.features.hits and self.family != "explainer":
            raise UncloakError("features.hits is for the family explainer.")
        at_gates = self.features.glyphs and not self.glyphs_at_input
        if (self.features.pinyin or self.features.english or at_gates) and self.family == "explainer":
            raise UncloakError("features.pinyin, glyphs and english feed PGLHate's gates. Start from zh-hate-tuned.")
        if self.fast.blend and self.family == "slaf":
            raise UncloakError("fast.blend cannot average quadruples.")
        if self.reclaims:
            self._check_dual()
        elif self.features.bio or any(stage.objective != "task" for stage in self.stages):
            raise UncloakError("features.bio and the objectives text and proxy are for the family dual.")

    def _check_dual(self) -> None:
        if self.stages[-1].objective == "proxy" or (self.learns_proxy and self.stages[-1].objective != "task"):
            raise UncloakError("After a proxy stage, the last stage must have the objective task.")
        if self.disguise.copies or self.fast.epochs:
            raise UncloakError("The family dual has neither disguise.copies nor a fast tier.")

    @property
    def output(self) -> Output:
        """What the model is trained to give, and is measured on."""
        return self.explainer.output if self.family == "explainer" else OUTPUTS[self.family]

    @property
    def reclaims(self) -> bool:
        """Whether a positive label means that a slur is not derogatory, and not that a post is hateful."""
        return self.family == "dual"

    @property
    def learns_proxy(self) -> bool:
        """Whether a stage learns from an LLM's proxy labels."""
        return any(stage.objective == "proxy" for stage in self.stages)

    @property
    def meets_outside_suite(self) -> bool:
        """Whether the model is measured on the outside suite, whose labels are about abuse."""
        return self.evaluate.outside and not self.reclaims

    def wants_fast_tier(self, validation_posts: int) -> bool:
        """A few validation posts could not show that the student is safe."""
        return self.fast.epochs > 0 and validation_posts >= self.fast.fewest_validation_posts
