"""A student's encoder: a few convolutions over the full model's word embeddings or, in a built-in model, its own."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from uncloak.models.encoders.batch import Batch
from uncloak.models.encoders.int8.check import check_close, kernel_errors, sample_batch

WIDTH = 192
DILATIONS = (1, 2, 1, 4)


class Block(nn.Module):
    """A convolution of width three, to which a summary of the whole window is added."""

    def __init__(self, dilation: int) -> None:
        super().__init__()
        self.dilation = dilation
        self.norm = nn.LayerNorm(WIDTH)
        self.local = nn.Linear(3 * WIDTH, WIDTH)
        self.whole = nn.Linear(WIDTH, WIDTH, bias=False)

    def forward(self, hidden: Tensor, real: Tensor) -> Tensor:
        """[B, L, W] to the same. `real` [B, L, 1] is false for padding."""
        normed = self.norm(hidden) * real
        wide = nn.functional.pad(normed, (0, 0, self.dilation, self.dilation))
        neighbours = torch.cat([wide[:, : normed.size(1)], normed, wide[:, 2 * self.dilation :]], dim=-1)
        return hidden + nn.functional.gelu(self.local(neighbours) + self.whole(_strongest(normed)))


def _strongest(hidden: Tensor) -> Tensor:
    """[B, L, W] to [B, 1, W]. Padding is zero, so it never wins."""
    return hidden.amax(1, keepdim=True).relu()


class StudentEncoder(nn.Module):
    """A stand-in for `Encoder` under any family's head, at a hundredth of its arithmetic."""

    width = WIDTH

    def __init__(self, words: nn.Embedding, owns_words: bool = False) -> None:
        super().__init__()
        self._words = [words]  # In a list, so that the full model's table is neither trained nor saved again.
        self.word_embeddings = words if owns_words else None
        self.project = nn.Sequential(nn.LayerNorm(words.embedding_dim), nn.Linear(words.embedding_dim, WIDTH))
        self.blocks = nn.ModuleList(map(Block, DILATIONS))
        self.norm = nn.LayerNorm(WIDTH)
        self.summary = nn.Sequential(nn.Linear(2 * WIDTH, WIDTH), nn.GELU())
        self._int8: Callable[[Tensor, Batch], tuple[Tensor, Tensor]] | None = None

    @property
    def words(self) -> nn.Embedding:
        """The table of word embeddings."""
        return self._words[0]

    def quantize(self, precision: str) -> None:
        """Convert to int8 if asked, for scoring only. Autocast sees to bf16. May raise `Int8Error`."""
        if precision != "int8":
            return
        sample = sample_batch(self.words.num_embeddings)
        words = self.words(sample.packed("input_ids"))
        with kernel_errors():
            from uncloak.models.encoders.int8.student import Int8Convolutions  # Numba takes half a second to import.

            convolutions = Int8Convolutions(self)
            check_close(convolutions(words, sample)[0], self.convolve(words, sample)[0])
        self._int8 = convolutions

    def forward(self, batch: Batch, channels: Tensor | None = None, first_only: bool = False) -> Tensor:
        """As `Encoder.forward`. The first token's place holds a summary of the window."""
        words = self.words(batch.packed("input_ids"))
        hidden, pooled = (self._int8 or self.convolve)(words if channels is None else words.add_(channels), batch)
        summary = self.summary(pooled).float()[:, None]
        return summary if first_only else torch.cat([summary, batch.pad(hidden.float())[:, 1:]], dim=1)

    def convolve(self, words: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        """The vectors of the tokens, [T, W], and each window's strongest and mean values, [B, 2W]."""
        hidden, real = batch.pad(self.project(words)), batch.mask[..., None]
        for block in self.blocks:
            hidden = block(hidden, real)
        hidden = self.norm(hidden) * real
        pooled = torch.cat([_strongest(hidden)[:, 0], hidden.sum(1) / real.sum(1)], dim=-1)
        return hidden.flatten(0, 1)[batch.places], pooled
