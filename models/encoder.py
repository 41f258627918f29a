"""A BERT-style backbone, run without padding.

A batch goes through the layers as one sequence of T tokens. Only attention needs to know where a window ends, so no
arithmetic is spent on padding and a window's result does not depend on its neighbours.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AutoConfig, AutoModel

from uncloak.models.batching import Batch
from uncloak.models.recipe import Recipe
from uncloak.warehouse.errors import UncloakError, backbone_errors

ARCHITECTURES = ("bert", "roberta", "xlm-roberta", "camembert", "distilbert")
ROUNDING = 32


def _packed_attention(
    module: nn.Module,
    query: Tensor,  # [1, heads, T, H / heads], as are key and value
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    runs: list[tuple[int, int]],
    dropout: float,
    scaling: float,
    **_: object,
) -> tuple[Tensor, None]:
    sizes = [count * length for count, length in runs]
    pieces = zip(runs, *(x.squeeze(0).transpose(0, 1).split(sizes) for x in (query, key, value)), strict=True)
    outputs = []
    for run, *parts in pieces:
        q, k, v = (part.unflatten(0, run).transpose(1, 2) for part in parts)
        if q.requires_grad and not q.is_cuda:  # The fused kernel's backward pass is several times slower on a CPU.
            with torch.autocast("cpu", enabled=False):
                weights = (q.float() @ k.float().transpose(-1, -2) * scaling).softmax(-1)
                output = (nn.functional.dropout(weights, dropout) @ v.float()).to(v.dtype)
        else:
            output = nn.functional.scaled_dot_product_attention(q, k, v, dropout_p=dropout, scale=scaling)
        outputs.append(output.transpose(1, 2).flatten(0, 1))
    return torch.cat(outputs).unsqueeze(0), None


AttentionInterface.register("uncloak_packed", _packed_attention)
_OPTIONS: dict[str, Any] = {"attn_implementation": "uncloak_packed", "dtype": torch.float32}


class Dropout(nn.Dropout):
    """PyTorch's CPU dropout spends a tenth of a training step on random numbers. This cuts each draw into four."""

    def forward(self, input: Tensor) -> Tensor:
        if not self.training or not self.p or input.is_cuda:
            return super().forward(input)
        draws = torch.empty(input.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None).view(torch.int16)
        keep = draws[: input.numel()].view(input.shape) >= round((self.p - 0.5) * 2**16)
        return input * (keep.to(input.dtype) / (1 - self.p))


def backbone_config(recipe: Recipe) -> Any:
    """The backbone's configuration, with the recipe's dropout."""
    with backbone_errors(recipe.backbone):
        config = AutoConfig.from_pretrained(recipe.backbone)
    if config.model_type not in ARCHITECTURES:
        raise UncloakError(f"{recipe.backbone} is a {config.model_type} model. Supported: {', '.join(ARCHITECTURES)}.")
    distilled = config.model_type == "distilbert"
    names = ("dropout", "attention_dropout") if distilled else ("hidden_dropout_prob", "attention_probs_dropout_prob")
    config.update(dict(zip(names, (recipe.train.dropout, recipe.train.attention_dropout), strict=True)))
    return config


def fit_to_backbone(recipe: Recipe) -> Recipe:
    """The recipe, with its windows no longer than the backbone can read."""
    config, features = backbone_config(recipe), recipe.features
    window = min(features.window, config.max_position_embeddings - _first_position(config))
    overlap = features.overlap * window // features.window
    return replace(recipe, features=replace(features, window=window, overlap=overlap))


def _first_position(config: Any) -> int:
    return 0 if config.model_type in ("bert", "distilbert") else config.pad_token_id + 1


class Encoder(nn.Module):
    def __init__(self, backbone: Any) -> None:
        super().__init__()
        self.backbone = backbone
        backbone.pooler = None
        self.width: int = backbone.config.hidden_size
        for module in list(backbone.modules()):
            if isinstance(getattr(module, "dropout", None), nn.Dropout):
                module.dropout = Dropout(module.dropout.p)

    @property
    def layers(self) -> nn.Module:
        return self.backbone.transformer if hasattr(self.backbone, "transformer") else self.backbone.encoder

    @classmethod
    def pretrained(cls, recipe: Recipe) -> Self:
        config = backbone_config(recipe)
        with backbone_errors(recipe.backbone):
            backbone, report = AutoModel.from_pretrained(
                recipe.backbone, config=config, output_loading_info=True, **_OPTIONS
            )
        if missing := sorted(key for key in report["missing_keys"] if not key.startswith("pooler.")):
            raise UncloakError(f"The backbone {recipe.backbone} lacks {len(missing)} weights, such as {missing[0]}.")
        return cls(backbone)

    @classmethod
    def without_weights(cls, folder: Path) -> Self:
        """The architecture whose configuration is in `folder`, for a bundle's weights to be assigned to."""
        with torch.device("meta"):
            backbone = AutoModel.from_config(AutoConfig.from_pretrained(folder), **_OPTIONS)
        # These buffers are not saved, and `forward` passes its own.
        backbone.embeddings.position_ids = backbone.embeddings.token_type_ids = None
        return cls(backbone)

    def forward(self, batch: Batch, addend: Tensor | None = None) -> Tensor:
        """[B, L, H]. `addend` [T, H] joins the word embeddings."""
        ids = batch.packed("input_ids")
        words = self.backbone.embeddings.word_embeddings(ids)
        for extra in (addend, batch.perturbation):
            words = words if extra is None else words + extra
        positions = np.concatenate([np.arange(length) for length in batch.lengths])
        typed = hasattr(self.backbone.embeddings, "token_type_embeddings")
        hidden = self.backbone.embeddings(
            input_ids=None,
            inputs_embeds=words[None],
            position_ids=batch.tensor(positions + _first_position(self.backbone.config))[None],
            **({"token_type_ids": torch.zeros_like(ids)[None]} if typed else {}),
        )
        hidden = hidden.to(next(self.layers.parameters()).dtype)
        # oneDNN compiles its kernels for each new T. A filler window rounds T up, so that they are used again.
        filler = -len(ids) % ROUNDING
        runs = [*batch.runs, (1, filler)] if filler else batch.runs
        hidden = self.layers(nn.functional.pad(hidden, (0, 0, 0, filler)), runs=runs).last_hidden_state
        return batch.pad(hidden[0, : len(ids)].float())
