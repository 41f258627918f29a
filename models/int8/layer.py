"""A transformer layer with its weights in int8.

Each token is scaled on its own, so no calibration data is needed and its result does not depend on its batch.
"""

import torch
from torch import Tensor, nn

from uncloak.models.batching import Batch
from uncloak.models.int8 import kernels
from uncloak.models.int8.attention import attend
from uncloak.models.int8.lanes import LANES
from uncloak.models.layers import Layer, Map
from uncloak.warehouse.windows import Array


class Product:
    """oneDNN's matrix product, for inputs in which the level `zero` stands for zero."""

    def __init__(self, weight: Tensor, bias: Tensor, zero: int) -> None:
        scales = weight.abs().amax(1).clamp(min=1e-12) / 127
        levels = (weight / scales[:, None]).round()
        self._weight = torch.ops.onednn.qlinear_prepack(levels.to(torch.int8), None), scales, scales.long() * 0
        self._zero, self._bias = zero, bias.numpy()

    def __call__(self, input: kernels.Quantized) -> kernels.Raw:
        sums = torch.ops.onednn.qlinear_pointwise(
            torch.from_numpy(input.levels), 1.0, self._zero, *self._weight, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return kernels.Raw(sums.numpy(), input.steps, self._bias)


class Smoothed:
    """A few channels of an encoder's activations are always far off the rest, and would leave the others few levels.

    `sample` shows which: their mean goes into the bias, and the root of their spread into the weights.
    """

    def __init__(self, weight: Tensor, bias: Tensor, sample: Tensor) -> None:
        mean, spread = sample.mean(0), sample.std(0)
        spread = spread.clamp(min=max(float(spread.median()), 1e-6))
        shrink = (weight.square().mean(0).sqrt().clamp(min=1e-6) / spread).sqrt()
        shrink /= shrink.median()
        self._smoothing = shrink.numpy(), (-mean * shrink).numpy()
        self._product = Product(weight / shrink, bias + weight @ mean, kernels.SIGNED_ZERO)

    def __call__(self, input: Array) -> kernels.Raw:
        return self._product(kernels.quantize(input, *self._smoothing))


class Int8Layer:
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
        self._attention_norm, self._output_norm = (
            (norm.weight.numpy(), norm.bias.numpy(), norm.eps) for norm in (layer.attention_norm, layer.output_norm)
        )

    def __call__(self, hidden: Tensor, batch: Batch, drop: Map, attention_dropout: float, first_only: bool) -> Tensor:
        """As `Layer`, without dropout."""
        state, edges = hidden.numpy(), batch.edges.numpy()
        context = attend(self._qkv(state), edges, self._head_width, first_only)
        if first_only:
            state, context = state[edges[:-1]], context[edges[:-1]]
        state = kernels.add_and_norm(self._out(context), state, *self._attention_norm)
        inner = kernels.quantize_gelu(self._up(state))
        return torch.from_numpy(kernels.add_and_norm(self._down(inner), state, *self._output_norm))
