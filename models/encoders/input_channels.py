"""Sound and shape at the encoder's input. Fused after the encoder, as in PGLHate, they do not see through disguises."""

import numpy as np
import torch
from torch import Tensor, nn

from uncloak.models.encoders.batch import Batch
from uncloak.warehouse.inputs.windows import PINYIN_IDS


class SoundChannel(nn.Module):
    """A token's own sound, and a step from the token that was written towards the one that it sounds like."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.sounds = nn.Parameter(torch.zeros(PINYIN_IDS, width))
        self.step = nn.Parameter(torch.full((width,), 0.5))
        self.misheard = nn.Parameter(torch.zeros(width))

    def forward(self, batch: Batch, words: nn.Embedding) -> Tensor:
        """What to add to each token's word embedding: [T, H]."""
        places = batch.tensor(np.flatnonzero(batch.joined("input_ids") != batch.joined("heard_ids")))
        written, alike = (words(batch.packed(channel)[places]) for channel in ("input_ids", "heard_ids"))
        towards = torch.addcmul(self.misheard, self.step, alike - written)
        return nn.functional.embedding(batch.packed("sound_ids"), self.sounds).index_add_(0, places, towards)


class GlyphEncoder(nn.Module):
    """PGLHate's equation 4, computed once for each distinct character of the batch: [T, H]."""

    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.cnn = nn.Sequential(
            nn.Conv2d(1, 16, 3, stride=2, padding=1),
            nn.ReLU(),
            nn.Conv2d(16, 32, 3, padding=1),
            nn.ReLU(),
            nn.AdaptiveMaxPool2d(3),
            nn.Flatten(),
        )
        self.project = nn.Linear(32 * 3 * 3, hidden)

    def forward(self, batch: Batch) -> Tensor:
        """The vector of each token's glyph: [T, H]."""
        codes, places = batch.packed("glyph_ids").unique(return_inverse=True)
        images = batch.tensor(np.stack([batch.glyphs[code] for code in codes.tolist()]))[:, None] / 255
        return nn.functional.embedding(places, self.project(self.cnn(images)))


class ShapeChannel(GlyphEncoder):
    """A token's glyph as a channel. It starts at zero, so that the pretrained backbone is undisturbed."""

    def __init__(self, width: int) -> None:
        super().__init__(width)
        nn.init.zeros_(self.project.weight)
        nn.init.zeros_(self.project.bias)
