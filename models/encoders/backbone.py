"""A BERT-style backbone, run without padding.

A batch goes through the layers as one sequence of T tokens. Only attention needs to know where a window ends, so no
arithmetic is spent on padding and a window's result does not depend on its neighbours.
"""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AutoConfig, AutoModel
from transformers.activations import get_activation

from uncloak.models.encoders.batch import Batch
from uncloak.models.encoders.layer import Layer, Stacked
from uncloak.models.recipes.schema import Recipe
from uncloak.warehouse.errors import UncloakError, backbone_errors, unknown
from uncloak.warehouse.inputs.windows import Window


class Architecture(NamedTuple):
    """What a backbone calls its parts."""

    stack: str
    dropouts: tuple[str, str]
    activation: str
    qkv: str
    out: str
    up: str
    down: str
    attention_norm: str
    output_norm: str

    def layer(self, module: nn.Module, config: Any) -> Layer:
        def linear(paths: str) -> Stacked:
            return Stacked(tuple(map(module.get_submodule, paths.split())))

        return Layer(
            qkv=linear(self.qkv),
            out=linear(self.out),
            up=linear(self.up),
            down=linear(self.down),
            attention_norm=module.get_submodule(self.attention_norm),
            output_norm=module.get_submodule(self.output_norm),
            activation=get_activation(getattr(config, self.activation)),
            head_width=config.hidden_size // config.num_attention_heads,
        )


_BERT = Architecture(
    *("encoder", ("hidden_dropout_prob", "attention_probs_dropout_prob"), "hidden_act"),
    *("attention.self.query attention.self.key attention.self.value", "attention.output.dense"),
    *("intermediate.dense", "output.dense", "attention.output.LayerNorm", "output.LayerNorm"),
)
_DISTILBERT = Architecture(
    *("transformer", ("dropout", "attention_dropout"), "activation"),
    *("attention.q_lin attention.k_lin attention.v_lin", "attention.out_lin"),
    *("ffn.lin1", "ffn.lin2", "sa_layer_norm", "output_layer_norm"),
)
ARCHITECTURES = dict.fromkeys(("bert", "roberta", "xlm-roberta", "camembert"), _BERT) | {"distilbert": _DISTILBERT}
GELUS = ("gelu", "gelu_new", "gelu_fast", "gelu_python", "gelu_pytorch_tanh")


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
        raise unknown(f"architecture of {recipe.backbone}:", config.model_type, ARCHITECTURES)
    rates = recipe.train.dropout, recipe.train.attention_dropout
    config.update(dict(zip(ARCHITECTURES[config.model_type].dropouts, rates, strict=True)))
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
        self.backbone, config = backbone, backbone.config
        backbone.pooler = None
        self.width: int = config.hidden_size
        self._names = names = ARCHITECTURES[config.model_type]
        dropout, self._attention_dropout = (getattr(config, name) for name in names.dropouts)
        self.dropout = backbone.embeddings.dropout = Dropout(dropout)
        self._dtype = torch.float32
        self._layers = [names.layer(module, config) for module in getattr(backbone, names.stack).layer]

    @property
    def words(self) -> nn.Embedding:
        return self.backbone.embeddings.word_embeddings

    @classmethod
    def pretrained(cls, recipe: Recipe) -> Self:
        config = backbone_config(recipe)
        with backbone_errors(recipe.backbone):
            backbone, report = AutoModel.from_pretrained(
                recipe.backbone, config=config, output_loading_info=True, dtype=torch.float32
            )
        if missing := sorted(key for key in report["missing_keys"] if not key.startswith("pooler.")):
            raise UncloakError(f"The backbone {recipe.backbone} lacks {len(missing)} weights, such as {missing[0]}.")
        return cls(backbone)

    @classmethod
    def without_weights(cls, folder: Path) -> Self:
        """The architecture whose configuration is in `folder`, for a bundle's weights to be assigned to."""
        with torch.device("meta"):
            backbone = AutoModel.from_config(AutoConfig.from_pretrained(folder), dtype=torch.float32)
        # These buffers are not saved, and `forward` passes its own.
        backbone.embeddings.position_ids = backbone.embeddings.token_type_ids = None
        return cls(backbone)

    def quantize(self, precision: str) -> None:
        """Convert the layers to bf16 or int8, for scoring only. The int8 kernels know no activation but GELU."""
        if precision == "bf16":
            self._layers, self._dtype = [layer.in_bf16() for layer in self._layers], torch.bfloat16
        elif getattr(self.backbone.config, self._names.activation) in GELUS:
            self._layers = list(self._in_int8())
        setattr(self.backbone, self._names.stack, None)

    def _in_int8(self) -> Iterator[Any]:
        from uncloak.models.encoders.int8.layer import Int8Layer  # Numba takes half a second to import.

        ids = np.random.default_rng(0).integers(min(self.words.num_embeddings, 8000), size=(6, 32), dtype=np.int32)
        sample = Batch([Window(row, row, row) for row in ids], {}, torch.device("cpu"))
        hidden, inputs = self._embed(sample, None), dict[str, Tensor]()
        for layer in self._layers:
            hidden = layer.watched(inputs.__setitem__)(hidden, sample, nn.Identity(), 0.0, False)
            yield Int8Layer(layer, inputs)

    def forward(self, batch: Batch, channels: Tensor | None = None, first_only: bool = False) -> Tensor:
        """[B, L, H], or [B, 1, H] with `first_only`, which spares most of the last layer.

        `channels` [T, H] joins the word embeddings.
        """
        hidden = self._embed(batch, channels).to(self._dtype)
        tokens, attention_dropout = len(hidden), self._attention_dropout * self.training
        hidden = nn.functional.pad(hidden, (0, 0, 0, batch.filler))
        # Autocast would widen a narrowed model's layer norms again.
        with nullcontext() if self._dtype == torch.float32 else torch.autocast(batch.device.type, enabled=False):
            for layer in self._layers:
                hidden = layer(hidden, batch, self.dropout, attention_dropout, first_only and layer is self._layers[-1])
        return hidden[:, None].float() if first_only else batch.pad(hidden[:tokens].float())

    def _embed(self, batch: Batch, channels: Tensor | None) -> Tensor:
        ids = batch.packed("input_ids")
        typed = hasattr(self.backbone.embeddings, "token_type_embeddings")
        return self.backbone.embeddings(
            input_ids=None,
            inputs_embeds=(self.words(ids) if channels is None else self.words(ids) + channels)[None],
            position_ids=batch.positions[None] + _first_position(self.backbone.config),
            **({"token_type_ids": torch.zeros_like(ids)[None]} if typed else {}),
        )[0]
