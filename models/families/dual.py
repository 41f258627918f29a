"""The dual encoder: tells a harmless use of a slur from an attack, from the post and its author's biography."""

from collections.abc import Sequence
from copy import deepcopy
from statistics import fmean

import torch
from torch import Tensor, nn

from uncloak.models.encoders.backbone import Dropout
from uncloak.models.encoders.batch import Batch
from uncloak.models.families.base import AnyEncoder, Family, Logits
from uncloak.models.recipes.schema import Objective, Recipe, Stage
from uncloak.warehouse.inputs.windows import Window
from uncloak.warehouse.records import Annotation

FOCUS = 2.0


class Gate(nn.Module):
    """The gate of equations 1 and 2, which weighs the two encoders against each other."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.w1, self.w2 = nn.Linear(2 * width, width), nn.Linear(width, width)

    def forward(self, text: Tensor, user: Tensor) -> Tensor:
        """The mixture of the two vectors, [B, H]."""
        g = self.w2(self.w1(torch.cat([text, user], dim=-1)).tanh()).sigmoid()  # (1)
        return g * text + (1 - g) * user  # (2)


class DualEncoder(Family):
    """A text encoder and a user encoder, joined by a gate.

    Evidence is the window's probability. A recipe without a `proxy` stage has the text encoder alone.
    """

    def __init__(self, recipe: Recipe, encoder: AnyEncoder) -> None:
        super().__init__(recipe, encoder)
        self.user_encoder = deepcopy(encoder) if recipe.learns_proxy else None
        self.gate = Gate(encoder.width) if recipe.learns_proxy else None
        self.dropout = Dropout(recipe.train.dropout)
        self.output = Logits(encoder.width, 1)
        self.proxy_output: Logits | None = None
        """Exists only during its stage, so that no bundle can guess at a person."""
        self._objective: Objective = recipe.stages[-1].objective
        self._positive_share = 0.5

    def begin(self, stage: Stage, targets: Sequence[float]) -> None:
        """Note the stage's objective and class balance, and give a `proxy` stage its own head."""
        self._objective, self._positive_share = stage.objective, min(max(fmean(targets), 0.01), 0.99)
        self.proxy_output = None
        if stage.objective == "proxy":
            self.proxy_output = Logits(self.encoder.width, 1, device=self.output.weight.device)
            for parameter in self.proxy_output.parameters():
                nn.init.zeros_(parameter)

    def targets(self, window: Window, gold: Annotation) -> float:
        return float(gold.score or 0)

    def forward(self, batch: Batch) -> Tensor:
        """Logits, [B]."""

        def read(encoder: nn.Module) -> Tensor:
            return self.dropout(encoder(batch, self.input_channels(batch), first_only=True)[:, 0])

        if self.user_encoder and self.proxy_output:
            return self.proxy_output(read(self.user_encoder)).squeeze(-1)
        if self.user_encoder and self.gate and self._objective == "task":
            return self.output(self.gate(read(self.encoder), read(self.user_encoder))).squeeze(-1)
        return self.output(read(self.encoder)).squeeze(-1)

    def loss(self, outputs: Tensor, batch: Batch, targets: Sequence[float]) -> Tensor:
        """Cross-entropy or focal loss, in which both classes weigh the same."""
        gold = batch.floats(targets)
        losses = nn.functional.binary_cross_entropy_with_logits(outputs, gold, reduction="none")
        if self.recipe.dual.loss == "focal":
            losses = losses * (1 - (-losses).exp()) ** FOCUS
        class_shares = torch.where(gold > 0.5, self._positive_share, 1 - self._positive_share)
        return (losses / (2 * class_shares)).mean()

    def evidence(self, outputs: Tensor, batch: Batch) -> list[float]:
        return outputs.sigmoid().tolist()

    def decode(self, text: str, windows: Sequence[Window], evidence: Sequence[float], threshold: float) -> Annotation:
        """The post's probability, from those of its windows as `dual.windows` says."""
        joined = {"mean": fmean(evidence), "first": evidence[0], "lowest": min(evidence)}
        return Annotation(joined[self.recipe.dual.windows])
