"""The default recipes' model: ViHateOff's tagger, which also reads the lexicon's hits and explains each flag."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from uncloak.models.encoders.batch import Batch
from uncloak.models.families.base import AnyEncoder, Logits
from uncloak.models.families.vihateoff import ViHateOff
from uncloak.models.recipes.schema import Recipe
from uncloak.warehouse.inputs.windows import HIT_IDS, Window
from uncloak.warehouse.records import GROUPS, KINDS, Annotation, Array

LABELS = len(KINDS) + len(GROUPS)
UNMARKED_TOKEN = 0.05
"""The target of a token outside every hit, in an abusive post whose offending words nobody has marked."""
LABEL_WEIGHT = 0.5
GROUP_THRESHOLD = 0.3
"""Below one half, since an attack can hit several groups and training posts name only one."""
NEAR_THE_PEAK = 0.6
"""A flagged post without a span shows the words that reach this share of its highest probability."""


class Explainer(ViHateOff):
    """A tagger with heads for the kind of abuse and the groups that it attacks.

    Evidence is ViHateOff's, followed by a probability for each kind and each group. In targets, NaN means unknown.
    """

    def __init__(self, recipe: Recipe, encoder: AnyEncoder) -> None:
        super().__init__(recipe, encoder)
        width = encoder.words.embedding_dim
        self.hit_embedding = nn.Embedding(len(HIT_IDS), width, padding_idx=0) if recipe.features.hits else None
        self.labels = Logits(encoder.width, LABELS)
        with torch.no_grad():  # Data without kinds and groups leaves the head saying: an insult, against no group.
            self.labels.weight.zero_()
            self.labels.bias.copy_(torch.tensor([float(kind == "insult") for kind in KINDS] + [-2.0] * len(GROUPS)))
            if self.hit_embedding:
                self.hit_embedding.weight.mul_(0.02)

    def targets(self, window: Window, gold: Annotation) -> Array:
        tokens = super().targets(window, gold)
        if gold.spans is None and gold.score:
            in_hit = np.zeros(len(window), bool) if window.hit_ids is None else window.hit_ids > 0
            tokens = np.where(in_hit, 1, UNMARKED_TOKEN) * window.visible * gold.score
            tokens[0] = gold.score
        kinds = [kind == gold.kind if gold.kind else np.nan for kind in KINDS]
        groups = [np.nan if gold.groups is None else group in gold.groups for group in GROUPS]
        return np.concatenate([tokens, kinds, groups]).astype(np.float32)

    def input_channels(self, batch: Batch, *own: Tensor) -> Tensor | None:
        hits = [self.hit_embedding(batch.packed("hit_ids"))] if self.hit_embedding else []
        return super().input_channels(batch, *own, *hits)

    def forward(self, batch: Batch) -> Tensor:
        """Logits, [B, L + LABELS]."""
        hidden = self.encode(batch)
        return torch.cat([self.tag(hidden, batch), self.labels(hidden[:, 0])], dim=1)

    def loss(self, outputs: Tensor, batch: Batch, targets: Sequence[Array]) -> Tensor:
        """The tagger's loss, in which the post counts as one token among many, plus the post's and the labels'."""
        tagging = super().loss(outputs[:, :-LABELS], batch, [target[:-LABELS] for target in targets])
        abusive = batch.floats([target[0] for target in targets])
        post = binary_cross_entropy_with_logits(outputs[:, 0], abusive)

        labels = batch.tensor(np.stack([target[-LABELS:] for target in targets]))
        counted = abusive[:, None] * ~labels.isnan()
        kinds, groups = slice(len(KINDS)), slice(len(KINDS), None)
        logits, labels = outputs[:, -LABELS:], labels.nan_to_num()
        of_kinds = cross_entropy(logits[:, kinds], labels[:, kinds] * counted[:, kinds], reduction="sum")
        of_groups = binary_cross_entropy_with_logits(
            logits[:, groups], labels[:, groups], counted[:, groups], reduction="sum"
        )
        return tagging + self.recipe.explainer.post_weight * (
            post + LABEL_WEIGHT * (of_kinds + of_groups) / len(targets)
        )

    def evidence(self, outputs: Tensor, batch: Batch) -> list[Array]:
        kinds, groups = outputs[:, -LABELS:].split([len(KINDS), len(GROUPS)], dim=1)
        labels = torch.cat([kinds.softmax(1), groups.sigmoid()], dim=1).cpu().numpy()
        return list(map(np.concatenate, zip(super().evidence(outputs, batch), labels, strict=True)))

    def explain(
        self, flagged: Annotation, text: str, windows: Sequence[Window], evidence: Sequence[Array]
    ) -> Annotation:
        """The flagged post with its words, its kind and its groups, the likeliest first, by its worst window."""
        worst = max(evidence, key=lambda probabilities: probabilities[0])
        kinds, groups = np.split(worst[-LABELS:], [len(KINDS)])
        kind = KINDS[kinds.argmax()]
        named = max(int((groups >= GROUP_THRESHOLD).sum()), 1 if kind == "group_attack" else 0)
        spans = flagged.spans
        if not spans and (units := self.units(windows, evidence)):
            peak = max(probability for _, _, probability in units)
            spans = self.decode(text, windows, evidence, NEAR_THE_PEAK * peak).spans
        return replace(flagged, spans=spans, kind=kind, groups=tuple(GROUPS[n] for n in np.argsort(-groups)[:named]))

    def item_margin(self, windows: Sequence[Window], evidence: Sequence[Array], threshold: float) -> float:
        """Where the spans only explain the flag, a doubtful one is no reason to ask the full model."""
        return super().item_margin(windows, evidence, threshold) if self.recipe.output == "spans" else np.inf
