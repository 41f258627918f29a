"""A transformer layer in int8."""

import torch
from torch import Tensor, nn

from uncloak.models.encoders.batch import Batch
from uncloak.models.encoders.int8 import kernels
from uncloak.models.encoders.int8.attention import attend
from uncloak.models.encoders.int8.linear import Product, Smoothed, norm_weights
from uncloak.models.encoders.int8.simd import LANES
from uncloak.models.encoders.layer import Layer, Map


class Int8Layer:
    """A `Layer` with its weights in int8."""

    def __init__(self, layer: Layer, inputs: dict[str, Tensor]) -> None:
        """`inputs` has a sample of what each of the layer's projections reads."""
        size = layer.head_width
        self._head_width = size + -size % LANES

        def widened(by_head: Tensor) -> Tensor:
            return nn.functional.pad(by_head.unflatten(-1, (-1, size)), (0, -size % LANES)).flatten(-2)

        (qkv, qkv_bias), (out, out_bias) = layer.qkv.weights(), layer.out.weights()
        scale = torch.tensor([size**-0.5, 1, 1]).repeat_interleave(len(qkv) // 3)
        self._qkv = Smoothed(widened(qkv.T * scale).T.contiguous(), widened(qkv_bias * scale), inputs["qkv"])
        self._out = Smoothed(widened(out), out_bias, widened(inputs["out"]))
        self._up = Smoothed(*layer.up.weights(), inputs["up"])
        self._down = Product(*layer.down.weights(), kernels.GELU_ZERO)
        self._attention_norm, self._output_norm = map(norm_weights, (layer.attention_norm, layer.output_norm))

    def __call__(self, hidden: Tensor, batch: Batch, drop: Map, attention_dropout: float, first_only: bool) -> Tensor:
        """As `Layer`, without dropout. It overwrites `hidden`."""
        state, edges = hidden.numpy(), batch.edges.numpy()
        qkv = self._qkv(kernels.quantize(state, self._qkv.smoothing))
        context = attend(qkv, edges, self._head_width, first_only, self._out.smoothing)
        if first_only:
            state, context = state[edges[:-1]], kernels.Quantized(*(part[edges[:-1]] for part in context))
        kernels.add_and_norm(self._out(context), state, *self._attention_norm)
        inner = kernels.quantize_gelu(self._up(kernels.quantize(state, self._up.smoothing)))
        kernels.add_and_norm(self._down(inner), state, *self._output_norm)
        return torch.from_numpy(state)
