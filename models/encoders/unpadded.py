"""Runs a BERT-style backbone without padding.

A batch goes through the layers as one sequence of T tokens. Only attention needs to know where a window ends, so no
arithmetic is spent on padding and a window's result does not depend on its neighbours.
"""

from contextlib import nullcontext
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from uncloak.models.encoders.batch import Batch
from uncloak.models.encoders.int8.check import check_close, kernel_errors, sample_batch
from uncloak.models.encoders.layer import Layer, Stacked


class Architecture(NamedTuple):
    """What a backbone calls its layers, three keys of its configuration, and the modules of a layer."""

    stack: str
    dropout: str
    attention_dropout: str
    activation: str
    qkv: tuple[str, str, str]
    out: str
    up: str
    down: str
    attention_norm: str
    output_norm: str

    def layer(self, module: nn.Module, config: Any) -> Layer:
        """Our layer over the weights of the backbone's `module`."""
        from transformers.activations import get_activation  # Slow to import, and a student has no such layer.

        def linear(*paths: str) -> Stacked:
            return Stacked(tuple(map(module.get_submodule, paths)))

        return Layer(
            qkv=linear(*self.qkv),
            out=linear(self.out),
            up=linear(self.up),
            down=linear(self.down),
            attention_norm=module.get_submodule(self.attention_norm),
            output_norm=module.get_submodule(self.output_norm),
            activation=get_activation(getattr(config, self.activation)),
            head_width=config.hidden_size // config.num_attention_heads,
        )


_BERT = Architecture(
    stack="encoder",
    dropout="hidden_dropout_prob",
    attention_dropout="attention_probs_dropout_prob",
    activation="hidden_act",
    qkv=("attention.self.query", "attention.self.key", "attention.self.value"),
    out="attention.output.dense",
    up="intermediate.dense",
    down="output.dense",
    attention_norm="attention.output.LayerNorm",
    output_norm="output.LayerNorm",
)
_DISTILBERT = Architecture(
    stack="transformer",
    dropout="dropout",
    attention_dropout="attention_dropout",
    activation="activation",
    qkv=("attention.q_lin", "attention.k_lin", "attention.v_lin"),
    out="attention.out_lin",
    up="ffn.lin1",
    down="ffn.lin2",
    attention_norm="sa_layer_norm",
    output_norm="output_layer_norm",
)
ARCHITECTURES = {"bert": _BERT, "roberta": _BERT, "xlm-roberta": _BERT, "camembert": _BERT, "distilbert": _DISTILBERT}
GELUS = ("gelu", "gelu_new", "gelu_fast", "gelu_python", "gelu_pytorch_tanh")


def first_position(config: Any) -> int:
    """The position id of a window's first token. RoBERTa and its kin count from after the padding id."""
    return 0 if config.model_type in ("bert", "distilbert") else config.pad_token_id + 1


class UnpaddedLayers:
    """The forward pass of a backbone in `ARCHITECTURES`. The backbone owns the weights."""

    def __init__(self, backbone: Any, dropout: type[nn.Dropout]) -> None:
        config = backbone.config
        self._backbone, self._names = backbone, ARCHITECTURES[config.model_type]
        backbone.pooler = None
        self._dropout = backbone.embeddings.dropout = dropout(getattr(config, self._names.dropout))
        self._attention_dropout = getattr(config, self._names.attention_dropout)
        self._dtype = torch.float32
        modules = getattr(backbone, self._names.stack).layer
        self._layers: list[Any] = [self._names.layer(module, config) for module in modules]

    def __call__(self, words: Tensor, batch: Batch, first_only: bool) -> Tensor:
        """Word embeddings [T, H] to [B, L, H], or to [B, 1, H] with `first_only`."""
        hidden = self._embed(words, batch).to(self._dtype)
        hidden = nn.functional.pad(hidden, (0, 0, 0, batch.filler))
        attention_dropout = self._attention_dropout if self._dropout.training else 0.0
        # Autocast would take a bf16 model's layer norms back to float32.
        with nullcontext() if self._dtype == torch.float32 else torch.autocast(batch.device.type, enabled=False):
            for layer in self._layers:
                is_last = layer is self._layers[-1]
                hidden = layer(hidden, batch, self._dropout, attention_dropout, first_only and is_last)
        return hidden[:, None].float() if first_only else batch.pad(hidden[: len(words)].float())

    def quantize(self, precision: str) -> None:
        """Convert the layers to bf16 or int8. The int8 kernels know no activation but GELU."""
        if precision == "bf16":
            self._layers, self._dtype = [layer.in_bf16() for layer in self._layers], torch.bfloat16
        elif precision == "int8" and getattr(self._backbone.config, self._names.activation) in GELUS:
            self._layers = self._in_int8()
        else:
            return
        setattr(self._backbone, self._names.stack, None)  # Frees the float32 weights.

    def _in_int8(self) -> list[Any]:
        table = self._backbone.get_input_embeddings()
        sample, layers, inputs = sample_batch(table.num_embeddings), list[Any](), dict[str, Tensor]()
        hidden = self._embed(table(sample.packed("input_ids")), sample)
        with kernel_errors():
            from uncloak.models.encoders.int8.layer import Int8Layer  # Numba takes half a second to import.

            for layer in self._layers:
                output = layer.watched(inputs.__setitem__)(hidden, sample, nn.Identity(), 0.0, False)
                layers.append(Int8Layer(layer, inputs))
                if len(layers) == 1:  # All layers run the same kernels.
                    check_close(layers[0](hidden.clone(), sample, nn.Identity(), 0.0, False), output)
                hidden = output
        return layers

    def _embed(self, words: Tensor, batch: Batch) -> Tensor:
        embeddings, positions = self._backbone.embeddings, batch.positions[None]
        inputs = {"inputs_embeds": words[None], "position_ids": positions + first_position(self._backbone.config)}
        if hasattr(embeddings, "token_type_embeddings"):
            inputs["token_type_ids"] = torch.zeros_like(positions)
        return embeddings(input_ids=None, **inputs)[0]
