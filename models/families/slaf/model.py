"""SLAF: extracts (target, argument, groups, hateful) quadruples, guided by a slang lexicon."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from torch import Tensor, nn

from uncloak.models.encoders.backbone import Dropout
from uncloak.models.encoders.batch import Batch
from uncloak.models.families.base import AnyEncoder, Family, Logits
from uncloak.models.families.slaf import grid as quad_grid
from uncloak.models.families.slaf.fusion import SemanticCategoryAggregation, StructuralPriorInjection
from uncloak.models.families.slaf.tagging import PointerTagging, VolumetricTagging
from uncloak.models.recipes.schema import Recipe
from uncloak.models.thresholds import logit
from uncloak.warehouse.inputs.windows import Window
from uncloak.warehouse.records import Annotation


class Outputs(NamedTuple):
    """The logits of a batch."""

    post: Tensor  # [B]
    grid: Tensor  # [B, channels, L, L]; windows bound L, and so the grid's memory.


class Evidence(NamedTuple):
    """What the model says of one window: its probability of hate, and its likely quadruples."""

    post: float
    quads: list[quad_grid.Candidate]


class SLAF(Family):
    """An encoder, the lexicon's fusion, a grid of token pairs, and a head for the whole post."""

    def __init__(self, recipe: Recipe, encoder: AnyEncoder) -> None:
        super().__init__(recipe, encoder)
        settings, hidden = recipe.slaf, encoder.width
        self.fusion = nn.ModuleList()
        if settings.structural_prior:
            self.fusion.append(StructuralPriorInjection(hidden))
        if settings.category_attention:
            self.fusion.append(SemanticCategoryAggregation(hidden))
        self.dropout = Dropout(recipe.train.dropout)
        tagging = VolumetricTagging if settings.grid == "paper" else PointerTagging
        self.tagging: VolumetricTagging | PointerTagging = tagging(hidden, settings)
        self.post = Logits(hidden, 1)

    def targets(self, window: Window, gold: Annotation) -> Evidence:
        return Evidence(float(gold.score or 0), quad_grid.encode(window, gold.quads or ()))

    def forward(self, batch: Batch) -> Outputs:
        hidden = self.encoder(batch, self.input_channels(batch))  # (1)
        final = self.dropout(sum((module(hidden, batch) for module in self.fusion), hidden))  # (2) to (8)
        # The paper has no score for the whole post, so under its grid that head does not train the encoder.
        first = final[:, 0].detach() if self.recipe.slaf.grid == "paper" else final[:, 0]
        return Outputs(self.post(first).squeeze(-1), self.tagging(final))  # (9), (10)

    def loss(self, outputs: Outputs, batch: Batch, targets: Sequence[Evidence]) -> Tensor:
        """The grid's loss plus that of the whole post."""
        gold = batch.tensor(np.stack([quad_grid.to_grid(target.quads, max(batch.lengths)) for target in targets]))
        hateful = batch.floats([target.post for target in targets])
        post = nn.functional.binary_cross_entropy_with_logits(outputs.post, hateful)
        return self.tagging.loss(outputs.grid, gold, batch.mask) + post

    def evidence(self, outputs: Outputs, batch: Batch) -> list[Evidence]:
        grids = self.tagging.probabilities(outputs.grid).cpu().numpy()
        return [
            Evidence(post, quad_grid.candidates(grid[:, : len(window), : len(window)], window))
            for post, grid, window in zip(outputs.post.sigmoid().tolist(), grids, batch.windows, strict=True)
        ]

    def decode(
        self, text: str, windows: Sequence[Window], evidence: Sequence[Evidence], threshold: float
    ) -> Annotation:
        """The best quadruples of all windows, and the highest of their probabilities."""
        quads = quad_grid.select(text, windows, [found.quads for found in evidence], threshold)
        return Annotation(max(found.post for found in evidence), quads=quads)

    def imitation(self, text: str, window: Window, evidence: Evidence, threshold: float) -> Evidence:
        """The decoded quadruples, as if they were gold."""
        return self.targets(window, self.decode(text, [window], [evidence], threshold))

    def item_margin(self, windows: Sequence[Window], evidence: Sequence[Evidence], threshold: float) -> float:
        """The margin of the least sure quadruple. It is 0 for a hateful post in which the model found none."""
        scores = [quad.score for found in evidence for quad in found.quads]
        if max(scores, default=0) < threshold and max(found.post for found in evidence) >= 0.5:
            return 0.0
        return min(abs(logit(score) - logit(threshold)) for score in (*scores, 0.0))
