"""What the trainer and the scorer ask of a model family."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from uncloak.models.batching import Batch
from uncloak.models.encoder import Encoder
from uncloak.models.recipe import Part, Recipe
from uncloak.warehouse.records import Annotation
from uncloak.warehouse.windows import Window


class Family(nn.Module, ABC):
    def __init__(self, recipe: Recipe, encoder: Encoder) -> None:
        super().__init__()
        self.recipe = recipe
        self.encoder = encoder

    @abstractmethod
    def targets(self, window: Window, gold: Annotation) -> Any:
        """The gold annotation in the form of `evidence`: what a perfect model would say of this window."""

    @abstractmethod
    def forward(self, batch: Batch) -> Any: ...

    @abstractmethod
    def loss(self, outputs: Any, batch: Batch, targets: Sequence[Any]) -> Tensor: ...

    @abstractmethod
    def evidence(self, outputs: Any, batch: Batch) -> Sequence[Any]:
        """For each window, small arrays of probabilities to which no threshold has been applied."""

    @abstractmethod
    def decode(self, text: str, windows: Sequence[Window], evidence: Sequence[Any], threshold: float) -> Annotation:
        """Merge the windows of one post. `threshold` applies to spans and quadruples."""

    def parts(self) -> dict[Part, list[nn.Parameter]]:
        """The parameters by the names that a stage can train."""
        embeddings = self.encoder.backbone.embeddings.word_embeddings.weight
        return {
            "embeddings": [embeddings],
            "encoder": [parameter for parameter in self.encoder.parameters() if parameter is not embeddings],
            "head": [parameter for name, parameter in self.named_parameters() if not name.startswith("encoder.")],
        }


class Logits(nn.Linear):
    """A last layer, kept in fp32: bf16 would round the scores into visible steps."""

    def forward(self, input: Tensor) -> Tensor:
        with torch.autocast(input.device.type, enabled=False):
            return super().forward(input.float())
