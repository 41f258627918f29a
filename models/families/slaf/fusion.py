"""SLAF's structural-semantic lexicon fusion (SSLF, section 3.3)."""

import torch
from torch import Tensor, nn

from uncloak.models.encoders.batch import Batch
from uncloak.warehouse.records import GROUPS

WIDTH = 64  # Of the boundary and category embeddings; the paper gives none.
EPSILON = 1e-6


def adaptive_scale(source: Tensor, target: Tensor, base: float, amplitude: float) -> Tensor:
    """The scale Λ of equation 3, with θ_b as `base` and θ_a as `amplitude`."""
    ratio = source.norm(dim=-1, keepdim=True) / (target.norm(dim=-1, keepdim=True) + EPSILON)
    return base + amplitude * ratio.tanh()


def _per_group(batch: Batch, channel: str) -> Tensor:
    return batch.pad(batch.packed(channel).view(-1, len(GROUPS)))


class StructuralPriorInjection(nn.Module):
    """Tells each token where it stands in a lexicon phrase, and that phrase's groups (equations 2 to 4)."""

    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.boundary = nn.Embedding(5, WIDTH, padding_idx=0)
        self.category = nn.Linear(len(GROUPS), WIDTH, bias=False)
        self.project = nn.Linear(2 * WIDTH, hidden, bias=False)

    def forward(self, hidden: Tensor, batch: Batch) -> Tensor:
        """What equation 4 adds to H."""
        lexical = [self.boundary(batch.pad(batch.packed("boundaries"))), self.category(_per_group(batch, "categories"))]
        g = nn.functional.gelu(self.project(torch.cat(lexical, dim=-1)))  # (2)
        return adaptive_scale(g, hidden, base=0.5, amplitude=4.5) * g


class SemanticCategoryAggregation(nn.Module):
    """Attention from each token to the groups of the phrases that hold it (equations 5 to 8)."""

    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.categories = nn.Parameter(torch.randn(len(GROUPS), WIDTH))
        self.query = nn.Linear(hidden, WIDTH, bias=False)
        self.key = nn.Linear(WIDTH, WIDTH, bias=False)
        self.value = nn.Linear(WIDTH, WIDTH, bias=False)
        self.mlp = nn.Sequential(
            nn.Linear(WIDTH, 2 * WIDTH, bias=False), nn.GELU(), nn.Linear(2 * WIDTH, hidden, bias=False)
        )

    def forward(self, hidden: Tensor, batch: Batch) -> Tensor:
        """What is added to H: Λ^sem ⊙ U.

        For a token outside every phrase, equation 7 is 0/0; here it is 0, and so is the result.
        """
        raw = self.query(hidden) @ self.key(self.categories).T / WIDTH**0.5  # (6)
        gated = raw.float().softmax(-1) * _per_group(batch, "prior")  # The prior is Π of equation 5.
        attention = gated / gated.sum(-1, keepdim=True).clamp(min=EPSILON)  # (7)
        u = self.mlp(attention @ self.value(self.categories))  # (8)
        return adaptive_scale(u, hidden, base=2.0, amplitude=1.0) * u
