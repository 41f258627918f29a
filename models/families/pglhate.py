"""PGLHate: a classifier that fuses the encoder with pinyin, glyphs and an English lexicon."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from uncloak.models.encoders.backbone import Dropout
from uncloak.models.encoders.batch import Batch
from uncloak.models.encoders.input_channels import GlyphEncoder
from uncloak.models.families.base import AnyEncoder, Family, Logits
from uncloak.models.recipes.schema import Recipe
from uncloak.warehouse.inputs.windows import ENGLISH_IDS, PINYIN_IDS, Window
from uncloak.warehouse.records import Annotation

MODULE_WIDTH = 128  # The paper gives no sizes for anything but the encoder.
KERNELS = (2, 3, 4)


class SemanticAugmentation(nn.Module):
    """Convolutions and an LSTM over the encoder's output: h_CNN and h_LSTM of equation 2."""

    width = (len(KERNELS) + 2) * MODULE_WIDTH

    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList(nn.Conv1d(hidden, MODULE_WIDTH, size, padding=size - 1) for size in KERNELS)
        self.lstm = nn.LSTM(hidden, MODULE_WIDTH, batch_first=True, bidirectional=True)

    def forward(self, hidden: Tensor, batch: Batch) -> Tensor:
        """A vector for each window: [B, L, H] to [B, width]."""
        columns, length = hidden.transpose(1, 2), hidden.size(1)
        grams = [(conv(columns)[..., :length].relu() * batch.mask[:, None]).amax(-1) for conv in self.convolutions]
        with torch.autocast(hidden.device.type, enabled=False):
            packed = nn.utils.rnn.pack_padded_sequence(
                hidden.float(), batch.lengths, batch_first=True, enforce_sorted=False
            )
            _, (last, _) = self.lstm(packed)
        return torch.cat([*grams, *last], dim=-1)


class PinyinEncoder(nn.Module):
    """Self-attention over the tokens' pinyin (equation 3).

    The paper does not define MCM; here it is a residual connection and a layer norm.
    """

    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(PINYIN_IDS, MODULE_WIDTH)
        self.attention = nn.MultiheadAttention(MODULE_WIDTH, 4, batch_first=True)
        self.norm = nn.LayerNorm(MODULE_WIDTH)
        self.project = nn.Linear(MODULE_WIDTH, hidden)

    def forward(self, batch: Batch) -> Tensor:
        """A vector for each token, [T, H]."""
        sounds = self.embedding(batch.pad(batch.packed("pinyin_ids")))
        context, _ = self.attention(sounds, sounds, sounds, key_padding_mask=~batch.mask, need_weights=False)
        return self.project(self.norm(sounds + context)).flatten(0, 1)[batch.places]


class Fusion(nn.Module):
    """The gate of equations 6 and 7, or with `gated` off the ablation's static concatenation."""

    def __init__(self, width: int, gated: bool) -> None:
        super().__init__()
        self.gated = gated
        self.mix = nn.Linear(2 * width, width)

    def forward(self, semantic: Tensor, auxiliary: Tensor) -> Tensor:
        """The mixture of the two inputs, in their shape."""
        mixed = self.mix(torch.cat([semantic, auxiliary], dim=-1))
        return mixed.sigmoid() * semantic + (1 - mixed.sigmoid()) * auxiliary if self.gated else mixed


class PGLHate(Family):
    """A classifier of whole posts.

    Evidence is the window's probability. With every module off, this is a plain fine-tune.
    """

    def __init__(self, recipe: Recipe, encoder: AnyEncoder) -> None:
        super().__init__(recipe, encoder)
        hidden, features, gated = encoder.width, recipe.features, recipe.pglhate.fusion == "gated"
        self.augmentation = SemanticAugmentation(hidden) if recipe.pglhate.semantic_augmentation else None
        width = hidden + (self.augmentation.width if self.augmentation else 0)
        self.modalities = nn.ModuleDict()
        if features.pinyin:
            self.modalities["pinyin"] = PinyinEncoder(hidden)
        if features.glyphs and not recipe.glyphs_at_input:
            self.modalities["glyph"] = GlyphEncoder(hidden)
        self.token_fusion = nn.ModuleDict({name: Fusion(hidden, gated) for name in self.modalities})
        self.to_sentence = nn.ModuleDict({name: nn.Linear(hidden, width) for name in self.modalities})
        if features.english:
            self.to_sentence["lexicon"] = nn.Linear(ENGLISH_IDS, width)
        self.sentence_fusion = nn.ModuleDict({name: Fusion(width, gated) for name in self.to_sentence})
        self.dropout = Dropout(recipe.train.dropout)
        self.output = Logits(width, 1)

    def targets(self, window: Window, gold: Annotation) -> float:
        return float(gold.score or 0)

    def forward(self, batch: Batch) -> Tensor:
        """Logits, [B]."""
        first_only = not (self.modalities or self.augmentation)
        hidden = self.encoder(batch, self.input_channels(batch), first_only=first_only)  # (1)
        real = batch.mask[..., None]
        sentence_level = {}
        for name, channel in self.modalities.items():
            auxiliary = batch.pad(channel(batch))  # (3), (4)
            # The paper does not say where equation 6 leads. Here it replaces H in equation 2.
            hidden = self.token_fusion[name](hidden, auxiliary) * real  # (6)
            sentence_level[name] = auxiliary.sum(1) / real.sum(1)
        if "lexicon" in self.to_sentence:
            sentence_level["lexicon"] = _english_terms(batch)
        fused = hidden[:, 0]
        if self.augmentation:
            fused = torch.cat([fused, self.augmentation(hidden, batch)], dim=-1)  # (2)
        for name, vector in sentence_level.items():
            fused = self.sentence_fusion[name](fused, self.to_sentence[name](vector))  # (5), (7)
        return self.output(self.dropout(fused)).squeeze(-1)  # (8)

    def loss(self, outputs: Tensor, batch: Batch, targets: Sequence[float]) -> Tensor:
        return nn.functional.binary_cross_entropy_with_logits(outputs, batch.floats(targets))  # (9)

    def evidence(self, outputs: Tensor, batch: Batch) -> list[float]:
        return outputs.sigmoid().tolist()

    def decode(self, text: str, windows: Sequence[Window], evidence: Sequence[float], threshold: float) -> Annotation:
        """The highest of the windows' probabilities."""
        return Annotation(max(evidence))


def _english_terms(batch: Batch) -> Tensor:
    present = np.zeros((len(batch.windows), ENGLISH_IDS), np.float32)
    for row, window in zip(present, batch.windows, strict=True):
        row[window.english_ids] = 1
    return batch.tensor(present)
