"""A Hugging Face encoder as the backbone of a model. Code that a model's repository brings is never run.

`transformers` is imported where it is used: that takes seconds, and the built-in models do without it.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn

from uncloak.models.encoders.batch import Batch
from uncloak.models.encoders.stock import run_stock, try_stock
from uncloak.models.encoders.unpadded import ARCHITECTURES, UnpaddedLayers, first_position
from uncloak.models.recipes.schema import Recipe
from uncloak.warehouse.errors import UncloakError, backbone_errors

_DROPOUT_KEYS = ("hidden_dropout_prob", "dropout", "embedding_dropout", "mlp_dropout")
_ATTENTION_DROPOUT_KEYS = ("attention_probs_dropout_prob", "attention_dropout")
_RESERVED_POSITIONS = 2
"""Kept free in an architecture that we do not know, in case it counts positions as RoBERTa does."""


class Dropout(nn.Dropout):
    """Dropout that cuts each random draw into four. PyTorch's spends a tenth of a CPU training step on drawing."""

    def forward(self, input: Tensor) -> Tensor:
        """`input` with a share of its values set to zero, while training."""
        if not self.training or not self.p or input.is_cuda:
            return super().forward(input)
        draws = torch.empty(input.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None).view(torch.int16)
        keep = draws[: input.numel()].view(input.shape) >= round((self.p - 0.5) * 2**16)
        return input * (keep.to(input.dtype) / (1 - self.p))


def backbone_config(recipe: Recipe) -> Any:
    """The backbone's configuration, with the recipe's dropout."""
    config = _read_config(recipe.backbone)
    if kind := _other_than_encoder(config):
        raise _unusable(recipe.backbone, f"it is {kind} ({config.model_type})")
    config.update({key: recipe.train.dropout for key in _DROPOUT_KEYS if hasattr(config, key)})
    config.update({key: recipe.train.attention_dropout for key in _ATTENTION_DROPOUT_KEYS if hasattr(config, key)})
    return config


def _read_config(backbone: str | Path) -> Any:
    from transformers import AutoConfig

    with backbone_errors(backbone):
        try:
            # A configuration's own choice of attention may name a kernel to download.
            return AutoConfig.from_pretrained(backbone, trust_remote_code=False, attn_implementation=None)
        except ValueError as error:
            if "trust_remote_code" in str(error):
                raise _unusable(backbone, "it needs code from its own repository, which uncloak never runs") from error
            raise


def _other_than_encoder(config: Any) -> str | None:
    """What the model is, if it is not a text encoder."""
    from transformers import MODEL_FOR_CAUSAL_LM_MAPPING, MODEL_FOR_MASKED_LM_MAPPING

    if config.is_encoder_decoder:
        return "an encoder-decoder model"
    generates = type(config) in MODEL_FOR_CAUSAL_LM_MAPPING and type(config) not in MODEL_FOR_MASKED_LM_MAPPING
    if generates or getattr(config, "is_decoder", False):
        return "a decoder-only model"
    if not hasattr(config, "vocab_size") or not hasattr(config, "hidden_size"):
        return "not a model of text alone"
    return None


def _unusable(backbone: object, reason: str) -> UncloakError:
    return UncloakError(
        f"{backbone} cannot be a backbone: {reason}. Choose a text encoder, such as BERT, XLM-R, ModernBERT or DeBERTa."
    )


def fit_to_backbone(recipe: Recipe) -> Recipe:
    """The recipe, with its windows no longer than the backbone can read."""
    config, features = backbone_config(recipe), recipe.features
    if not hasattr(config, "max_position_embeddings"):
        return recipe
    reserved = first_position(config) if config.model_type in ARCHITECTURES else _RESERVED_POSITIONS
    window = min(features.window, config.max_position_embeddings - reserved)
    overlap = features.overlap * window // features.window
    return replace(recipe, features=replace(features, window=window, overlap=overlap))


class Encoder(nn.Module):
    """A backbone. It runs without padding if its architecture is known, and through stock transformers if not."""

    def __init__(self, backbone: Any) -> None:
        super().__init__()
        self.backbone = backbone
        self.width: int = backbone.config.hidden_size
        self._unpadded = UnpaddedLayers(backbone, Dropout) if backbone.config.model_type in ARCHITECTURES else None

    @property
    def words(self) -> nn.Embedding:
        """The table of word embeddings."""
        return self.backbone.get_input_embeddings()

    @classmethod
    def pretrained(cls, recipe: Recipe) -> Self:
        """The recipe's backbone with its published weights."""
        from transformers import AutoModel

        config = backbone_config(recipe)
        with backbone_errors(recipe.backbone):
            backbone, report = AutoModel.from_pretrained(
                recipe.backbone, config=config, output_loading_info=True, dtype=torch.float32, trust_remote_code=False
            )
        if missing := sorted(key for key in report["missing_keys"] if not key.startswith("pooler.")):
            raise UncloakError(f"The backbone {recipe.backbone} lacks {len(missing)} weights, such as {missing[0]}.")
        if config.model_type not in ARCHITECTURES and (fault := try_stock(backbone)):
            raise _unusable(recipe.backbone, fault)
        return cls(backbone)

    @classmethod
    def without_weights(cls, folder: Path) -> Self:
        """The architecture whose configuration is in `folder`, for a bundle's weights to be assigned to."""
        from transformers import AutoModel
        from transformers.initialization import no_init_weights

        # Not on the meta device: buffers that are not saved, such as rotary frequencies, must get their values.
        with no_init_weights():
            return cls(AutoModel.from_config(_read_config(folder), dtype=torch.float32, trust_remote_code=False))

    def quantize(self, precision: str) -> None:
        """Convert to `precision`, for scoring only. A stock backbone is left to autocast. May raise `Int8Error`."""
        if self._unpadded:
            self._unpadded.quantize(precision)

    def forward(self, batch: Batch, channels: Tensor | None = None, first_only: bool = False) -> Tensor:
        """Each token's vector, [B, L, H], or with `first_only` that of each window's first token, [B, 1, H].

        `channels` has a row for each of the T tokens, which is added to its word embedding.
        """
        words = self.words(batch.packed("input_ids"))
        if channels is not None:
            words = words + channels
        if self._unpadded:
            return self._unpadded(words, batch, first_only)
        hidden = run_stock(self.backbone, words, batch)
        return hidden[:, :1] if first_only else hidden
