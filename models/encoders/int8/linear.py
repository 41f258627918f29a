"""Linear maps with their weights in int8.

Each token is scaled on its own, so no calibration posts are needed and its result does not depend on its batch.
"""

from typing import Any

import torch
from torch import Tensor

from uncloak.models.encoders.int8 import kernels
from uncloak.models.hardware import has_vnni
from uncloak.warehouse.records import Array


class Product:
    """oneDNN's matrix product, for inputs in which the level `zero` stands for zero."""

    def __init__(self, weight: Tensor, bias: Tensor, zero: int) -> None:
        largest, self._sums = weight.abs().amax(1), torch.bfloat16
        if not has_vnni():
            # Such a CPU adds two neighbouring products in 16 bits, which hold 255 * 128, and is slow to write bf16.
            largest, self._sums = largest.maximum((weight[:, 1:] + weight[:, :-1]).abs().amax(1)), torch.float32
        scales = largest.clamp(min=1e-12) / 127
        levels = (weight / scales[:, None]).round()
        packed = torch.ops.onednn.qlinear_prepack(levels.to(torch.int8), None)
        # As a bias, the zero level costs nothing. oneDNN would work out its effect anew for each batch.
        self._weight = packed, scales, torch.zeros(len(scales), dtype=torch.long), -zero * levels.sum(1) * scales
        self._bias = bias.numpy()

    def __call__(self, input: kernels.Quantized) -> kernels.Raw:
        sums = torch.ops.onednn.qlinear_pointwise(
            torch.from_numpy(input.levels), 1.0, 0, *self._weight, 1.0, 0, self._sums, "none", [], ""
        )
        bits = sums.view(torch.uint16) if sums.dtype == torch.bfloat16 else sums
        return kernels.Raw(bits.numpy(), input.steps, self._bias)


class Smoothed(Product):
    """A product for inputs in which a few columns are always far off the rest, and would leave the others few levels.

    `sample` shows which: their mean goes into the bias, and the root of their spread into the weights.
    """

    def __init__(self, weight: Tensor, bias: Tensor, sample: Tensor) -> None:
        mean, spread = sample.mean(0), sample.std(0)
        spread = spread.clamp(min=max(float(spread.median()), 1e-6))
        shrink = (weight.square().mean(0).sqrt().clamp(min=1e-6) / spread).sqrt()
        shrink /= shrink.median()
        self.smoothing = kernels.Smoothing(shrink.numpy(), (-mean * shrink).numpy())
        super().__init__(weight / shrink, bias + weight @ mean, kernels.SIGNED_ZERO)


def norm_weights(norm: Any) -> tuple[Array, Array, float]:
    """A layer norm, as the kernels take it."""
    return norm.weight.numpy(), norm.bias.numpy(), norm.eps
