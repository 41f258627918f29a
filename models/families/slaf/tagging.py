"""Two ways to score and train the grid of token pairs: the paper's volumetric tagging, and a pointer."""

import torch
from torch import Tensor, nn

from uncloak.models.families.base import Logits
from uncloak.models.families.slaf.grid import ARGUMENT, CHANNELS, FIRST_GROUP, HATEFUL, HEADS, TAILS, TARGET
from uncloak.models.recipes.schema import SLAFSettings
from uncloak.warehouse.records import GROUPS

DEPTH = 64  # Of one label's channel; the paper gives none.
bce = nn.functional.binary_cross_entropy_with_logits
cross_entropy = nn.functional.cross_entropy


class Channels(nn.Module):
    """A projection of each token for each label (equation 9), with rotary positions."""

    def __init__(self, hidden: int, channels: int) -> None:
        super().__init__()
        self.project = nn.Linear(hidden, channels * DEPTH)

    def forward(self, hidden: Tensor) -> Tensor:
        """The projections: [B, L, H] to [B, channels, L, DEPTH]."""
        x, y = self.project(hidden).float().unflatten(-1, (-1, DEPTH)).transpose(1, 2).chunk(2, dim=-1)
        speeds = 10_000 ** (-torch.arange(0, DEPTH, 2, device=hidden.device) / DEPTH)
        angles = torch.arange(hidden.size(1), device=hidden.device)[:, None] * speeds
        return torch.cat([x * angles.cos() - y * angles.sin(), x * angles.sin() + y * angles.cos()], dim=-1)


def _interactions(rows: Tensor, columns: Tensor, scaled: bool) -> Tensor:
    """Equation 10. Scaled as attention is, its scores start near zero."""
    with torch.autocast(rows.device.type, enabled=False):
        return (rows / DEPTH**0.5 if scaled else rows) @ columns.transpose(-1, -2)


class VolumetricTagging(nn.Module):
    """LDVT: three exclusive tasks of three labels each, then the groups and non-hate.

    As printed, equation 10 uses one projection for both tokens. Such scores never sum to less than zero, so equation
    12 could not learn that most cells are empty. Rows and columns therefore have a projection each.
    """

    def __init__(self, hidden: int, settings: SLAFSettings) -> None:
        super().__init__()
        self.multi_label, self.scaled = settings.multi_label, settings.scaled
        self.rows, self.columns = (Channels(hidden, 9 + len(GROUPS) + 1) for _ in range(2))

    def forward(self, hidden: Tensor) -> Tensor:
        """The logit of each label for each pair of tokens, [B, labels, L, L]."""
        return _interactions(self.rows(hidden), self.columns(hidden), self.scaled)

    def loss(self, scores: Tensor, gold: Tensor, mask: Tensor) -> Tensor:
        """The loss of equation 13, with every ξ at 1 and the α of table 5. Each window weighs the same."""
        cells = mask[:, :, None] & mask[:, None, :]
        r, y = (grid.permute(0, 2, 3, 1)[cells] for grid in (scores, gold))
        harmless = y[:, [HEADS]] - y[:, [HATEFUL]]
        categories = torch.cat([y[:, FIRST_GROUP:], harmless], dim=1)
        alpha = r.new_tensor([8.0 if group == "others" else 4.0 for group in GROUPS] + [1.0])
        if self.multi_label:
            of_categories = bce(r[:, 9:], categories, alpha, reduction="none").sum(1)  # (12), (15)
        else:
            single = torch.where(y[:, HEADS] > 0, categories.argmax(1), len(GROUPS))
            of_categories = cross_entropy(r[:, 9:], single, alpha, reduction="none")
        of_cells = (
            _exclusive(r[:, 0:3], y[:, [TARGET, ARGUMENT]], [3.0, 3.0, 1.0])
            + _exclusive(r[:, 3:6], y[:, [HEADS, TAILS]], [8.0, 5.0, 1.0])
            + _exclusive(r[:, 6:9], torch.cat([y[:, [HATEFUL]], harmless], dim=1), [3.0, 3.0, 1.0])
            + of_categories
        )
        n_squared = cells.sum((1, 2), keepdim=True).expand_as(cells)[cells]
        return (of_cells / n_squared).sum() / len(scores)

    def probabilities(self, scores: Tensor) -> Tensor:
        """The grids of probabilities, [B, CHANNELS, L, L]."""
        entities, relations = scores[:, 0:3].softmax(1)[:, :2], scores[:, 3:6].softmax(1)[:, :2]  # (11)
        groups = scores[:, 9:-1].sigmoid() if self.multi_label else scores[:, 9:-1].softmax(1)
        return torch.cat([entities, relations, scores[:, 6:8].softmax(1)[:, :1], groups], dim=1)


def _exclusive(scores: Tensor, marks: Tensor, alpha: list[float]) -> Tensor:
    """Equation 14, for each cell. The third label is "others"; two labels that meet in one cell share it."""
    labels = torch.cat([marks, 1 - marks.amax(1, keepdim=True)], dim=1)
    return cross_entropy(scores, labels / labels.sum(1, keepdim=True), scores.new_tensor(alpha), reduction="none")


class PointerTagging(nn.Module):
    """A tagger whose losses do not drown a few marked cells among L² empty ones.

    Spans and links are ranked against all other cells of their window. Hatefulness and groups are learnt on gold
    pairs only, and see the whole post through its first token.
    """

    def __init__(self, hidden: int, settings: SLAFSettings) -> None:
        super().__init__()
        self.multi_label, self.scaled = settings.multi_label, settings.scaled
        self.rows, self.columns = Channels(hidden, CHANNELS), Channels(hidden, CHANNELS)
        self.unary = Logits(hidden, 3 * CHANNELS)

    def forward(self, hidden: Tensor) -> Tensor:
        """The logits of the grids, [B, CHANNELS, L, L]."""
        row, column, post = self.unary(hidden).transpose(1, 2).chunk(3, dim=1)
        pairs = _interactions(self.rows(hidden), self.columns(hidden), self.scaled)
        return pairs.add_((row + post[..., :1])[..., :, None]).add_(column[..., None, :])

    def loss(self, scores: Tensor, gold: Tensor, mask: Tensor) -> Tensor:
        """The ranking loss of spans and links plus the cross-entropy of the gold pairs' labels, for each window."""
        cells = mask[:, :, None] & mask[:, None, :]
        allowed = torch.stack([cells.triu(), cells.triu(), cells, cells], dim=1)
        located, marked = scores[:, :HATEFUL], gold[:, :HATEFUL] > 0
        loss = (_softplus_of_all(located, allowed & ~marked) + _softplus_of_all(-located, marked)).sum()
        loss = loss + bce(scores[:, HATEFUL], gold[:, HATEFUL], gold[:, HEADS], reduction="sum")
        r, y, hateful = scores[:, FIRST_GROUP:], gold[:, FIRST_GROUP:], gold[:, HATEFUL]
        if self.multi_label:
            return (loss + bce(r, y, hateful[:, None], reduction="sum")) / len(scores)
        return (loss + (cross_entropy(r, y.argmax(1), reduction="none") * hateful).sum()) / len(scores)

    def probabilities(self, scores: Tensor) -> Tensor:
        """The grids of probabilities, [B, CHANNELS, L, L]."""
        groups = scores[:, FIRST_GROUP:].sigmoid() if self.multi_label else scores[:, FIRST_GROUP:].softmax(1)
        return torch.cat([scores[:, :FIRST_GROUP].sigmoid(), groups], dim=1)


def _softplus_of_all(scores: Tensor, counted: Tensor) -> Tensor:
    """log(1 + Σ exp(score)) over the counted cells of each grid."""
    return nn.functional.softplus(scores.masked_fill(~counted, -1e4).flatten(2).logsumexp(-1))
