"""What the trainer and the scorer ask of a model family."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from uncloak.models.encoders.backbone import Encoder
from uncloak.models.encoders.batch import Batch
from uncloak.models.encoders.input_channels import ShapeChannel, SoundChannel
from uncloak.models.encoders.student import StudentEncoder
from uncloak.models.recipes.schema import Part, Recipe, Stage
from uncloak.warehouse.inputs.windows import Window
from uncloak.warehouse.records import Annotation

AnyEncoder = Encoder | StudentEncoder


class Family(nn.Module, ABC):
    """A kind of model: an encoder with its heads, their loss, and how their outputs become an annotation."""

    def __init__(self, recipe: Recipe, encoder: AnyEncoder) -> None:
        super().__init__()
        self.recipe = recipe
        self.encoder = encoder
        self.sound_cue = SoundChannel(encoder.words.embedding_dim) if recipe.features.hearing else None
        self.shape_cue = ShapeChannel(encoder.words.embedding_dim) if recipe.glyphs_at_input else None

    @abstractmethod
    def targets(self, window: Window, gold: Annotation) -> Any:
        """The gold annotation in the form of `evidence`: what a perfect model would say of this window."""

    @abstractmethod
    def forward(self, batch: Batch) -> Any:
        """The network's outputs, in the form that `loss` and `evidence` take."""

    @abstractmethod
    def loss(self, outputs: Any, batch: Batch, targets: Sequence[Any]) -> Tensor:
        """The loss of a batch, given the `targets` of each of its windows."""

    @abstractmethod
    def evidence(self, outputs: Any, batch: Batch) -> Sequence[Any]:
        """For each window, small arrays of probabilities to which no threshold has been applied."""

    @abstractmethod
    def decode(self, text: str, windows: Sequence[Window], evidence: Sequence[Any], threshold: float) -> Annotation:
        """Merge the windows of one post. `threshold` applies to spans and quadruples."""

    def explain(self, flagged: Annotation, text: str, windows: Sequence[Window], evidence: Sequence[Any]) -> Annotation:
        """The annotation of a post that is flagged, with whatever more the family can say about why."""
        return flagged

    def imitation(self, text: str, window: Window, evidence: Any, threshold: float) -> Any:
        """The targets for a student that is to say what this model said."""
        return evidence

    def item_margin(self, windows: Sequence[Window], evidence: Sequence[Any], threshold: float) -> float:
        """How far, in logits, the least sure decision on a span or a quadruple is from `threshold`."""
        return math.inf

    def begin(self, stage: Stage, targets: Sequence[Any]) -> None:
        """Prepare for a stage of training, given the targets of its first epoch."""

    def input_channels(self, batch: Batch, *own: Tensor) -> Tensor | None:
        """The sum of all that is added to the word embeddings, [T, H]. None if nothing is."""
        channels = [*own, batch.perturbation]
        if self.sound_cue:
            channels.append(self.sound_cue(batch, self.encoder.words))
        if self.shape_cue:
            channels.append(self.shape_cue(batch))
        present = [channel for channel in channels if channel is not None]
        return sum(present[1:], present[0]) if present else None

    def parts(self) -> dict[Part, list[nn.Parameter]]:
        """The parameters by the names that a stage can train."""
        parts: dict[Part, list[nn.Parameter]] = {"embeddings": [], "encoder": [], "user_encoder": [], "head": []}
        # Each architecture has its own name for the table of word embeddings.
        tables = {child.words.weight for child in self.children() if isinstance(child, Encoder)}
        for name, parameter in self.named_parameters():
            owner: Any = "embeddings" if parameter in tables else name.partition(".")[0]
            parts.get(owner, parts["head"]).append(parameter)
        return parts


class Logits(nn.Linear):
    """A last layer, kept in fp32: bf16 would round the scores into visible steps."""

    def forward(self, input: Tensor) -> Tensor:
        with torch.autocast(input.device.type, enabled=False):
            return super().forward(input.float())
