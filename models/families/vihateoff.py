"""ViHateOff: a token tagger that is told which tokens stand in the HSD, a lexicon counted from gold spans."""

import math
from bisect import bisect_left
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from uncloak.models.encoders.batch import Batch
from uncloak.models.families.base import AnyEncoder, Family, Logits
from uncloak.models.recipes.schema import Recipe
from uncloak.models.thresholds import logit
from uncloak.warehouse.inputs.windows import Window
from uncloak.warehouse.records import Annotation, Array, Span

MASK_LEVELS = 8


class ViHateOff(Family):
    """A tagger of hateful spans. Evidence is a probability per token. The first token's is that of the whole window."""

    def __init__(self, recipe: Recipe, encoder: AnyEncoder) -> None:
        super().__init__(recipe, encoder)
        width, masked = encoder.width, recipe.features.mask != "none"
        self.dl1 = nn.Linear(width, width)
        self.dl2 = nn.Linear(width, width) if masked else None
        self.dl3 = nn.Linear(width, width // 4)
        self.dl4 = Logits(width // 4, 1)
        at_input = masked and recipe.vihateoff.mask_at_input
        self.mask_embedding = nn.Embedding(MASK_LEVELS, encoder.words.embedding_dim) if at_input else None
        if self.mask_embedding:
            nn.init.zeros_(self.mask_embedding.weight)

    def targets(self, window: Window, gold: Annotation) -> Array:
        """1 for each token in a gold span, and for the first token if there is any such."""
        hated = np.zeros(len(window), np.float32)
        for span in gold.spans or ():
            hated[(window.starts < span.end) & (span.start < window.ends) & window.visible] = 1
        hated[0] = hated.max()
        return hated

    def forward(self, batch: Batch) -> Tensor:
        """Logits, [B, L]."""
        return self.tag(self.encode(batch), batch)

    def encode(self, batch: Batch) -> Tensor:
        """The encoder's output, [B, L, H]."""
        own = []
        if self.mask_embedding:
            own.append(self.mask_embedding((batch.packed("lexicon_mask") * (MASK_LEVELS - 1)).ceil().long()))
        return self.encoder(batch, self.input_channels(batch, *own))  # (1)

    def tag(self, y1: Tensor, batch: Batch) -> Tensor:
        """The logit of each token of the encoder's output."""
        with torch.autocast(y1.device.type, enabled=False):
            logits = self.dl4(self.dl3.bias) + self._contribution(self.dl1, y1)  # (4), before the sigmoid
            if self.dl2:
                y2 = batch.pad(batch.packed("lexicon_mask"))  # (2)
                logits = logits + self._contribution(self.dl2, y1 * y2[..., None])  # (3)
        return logits

    def _contribution(self, layer: nn.Linear, input: Tensor) -> Tensor:
        """What `layer(input)` adds to the logits. The paper's head is linear, so it folds into one vector."""
        onward = self.dl4.weight[0] @ self.dl3.weight
        return input @ (onward @ layer.weight) + onward @ layer.bias

    def loss(self, outputs: Tensor, batch: Batch, targets: Sequence[Array]) -> Tensor:
        """The mean cross-entropy of the post's tokens and the first token."""
        counted = batch.visible.clone()
        counted[:, 0].fill_(True)
        hated = batch.pad(batch.tensor(np.concatenate(targets)))
        total = nn.functional.binary_cross_entropy_with_logits(outputs, hated, counted.float(), reduction="sum")
        return total / counted.sum()

    def evidence(self, outputs: Tensor, batch: Batch) -> list[Array]:
        probabilities = outputs.sigmoid().cpu().numpy()
        return [row[:length] for row, length in zip(probabilities, batch.lengths, strict=True)]

    def decode(self, text: str, windows: Sequence[Window], evidence: Sequence[Array], threshold: float) -> Annotation:
        """The spans that neighbouring units above `threshold` form, and the highest of the windows' probabilities."""
        score = max([probabilities.item(0) for probabilities in evidence])
        if all(self._peak(*window) < threshold for window in zip(windows, evidence, strict=True)):  # As in most posts.
            return Annotation(score, spans=())
        runs: list[tuple[int, int, float, int]] = []
        for start, end, probability in self.units(windows, evidence):
            if probability < threshold:
                continue
            if runs and not text[runs[-1][1] : start].strip():
                first, _, total, count = runs.pop()
                runs.append((first, end, total + probability, count + 1))
            else:
                runs.append((start, end, probability, 1))
        spans = tuple(Span.of(text, start, end, total / count) for start, end, total, count in runs)
        return Annotation(score, spans=spans)

    def item_margin(self, windows: Sequence[Window], evidence: Sequence[Array], threshold: float) -> float:
        probabilities = sorted([probability for _, _, probability in self.units(windows, evidence)])
        above = bisect_left(probabilities, threshold)
        nearest = probabilities[max(above - 1, 0) : above + 1]
        return min((abs(logit(probability) - logit(threshold)) for probability in nearest), default=math.inf)

    def units(self, windows: Sequence[Window], evidence: Sequence[Array]) -> list[tuple[int, int, float]]:
        """Each syllable or word with the mean of its tokens. Where windows overlap, more context weighs more."""
        sums: dict[int, tuple[int, float, int]] = {}
        for window, probabilities in zip(windows, evidence, strict=True):
            gate = self._gate(probabilities)
            tokens = zip(window.starts.tolist(), window.ends.tolist(), probabilities.tolist(), strict=False)
            for place, (start, end, probability) in enumerate(tokens):
                if end > start:
                    weight = min(place, len(window) - 1 - place) if len(windows) > 1 else 1
                    reach, total, weights = sums.get(start, (end, 0.0, 0))
                    sums[start] = (max(reach, end), total + weight * gate * probability, weights + weight)
        return [(start, end, total / weights) for start, (end, total, weights) in sorted(sums.items())]

    def _gate(self, probabilities: Array) -> float:
        """The factor by which a window's own probability scales those of its tokens."""
        return math.pow(probabilities[0], 0.5) if self.recipe.vihateoff.sentence_gate else 1.0

    def _peak(self, window: Window, probabilities: Array) -> float:
        """A probability that no unit of the window exceeds."""
        highest: float = max(probabilities[: len(window)].tolist())
        return self._gate(probabilities) * highest
