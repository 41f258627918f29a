"""Linear layers in 8-bit integers, which CPUs with VNNI multiply twice as fast as bf16.

Inputs and outputs are [T, width] in bf16. Each token is scaled on its own, so its result does not depend on its batch.
"""

import torch
from torch import Tensor


class Product:
    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        self._scales, self._bias = weight.abs().amax(1).clamp(min=1e-12) / 127, bias.bfloat16()
        self._zeros = torch.zeros(len(weight), dtype=torch.long)
        self._packed = torch.ops.onednn.qlinear_prepack((weight / self._scales[:, None]).round().to(torch.int8), None)

    def __call__(self, levels: Tensor, zero: int, step: Tensor) -> Tensor:
        """The layer's output for the input (`levels` - `zero`) * `step`."""
        product = torch.ops.onednn.qlinear_pointwise(
            levels, 1.0, zero, self._packed, self._scales, self._zeros, None, 1.0, 0, torch.bfloat16, "none", [], ""
        )
        return torch.addcmul(self._bias, product, step, out=product)


class Int8Linear:
    """A few channels of an encoder's activations are always far off the rest, and would leave the others few levels.

    `sample` shows which: their mean goes into the bias, and the root of their spread into the weights.
    """

    def __init__(self, weight: Tensor, bias: Tensor, sample: Tensor) -> None:
        spread = sample.std(0)
        spread = spread.clamp(min=max(float(spread.median()), 1e-6))
        shrink = (weight.square().mean(0).sqrt().clamp(min=1e-6) / spread).sqrt()
        self._shrink = (shrink / shrink.median()).bfloat16()
        self._centre = (-sample.mean(0) * self._shrink).bfloat16()
        weight = weight / self._shrink
        self._product = Product(weight, bias - weight @ self._centre.float())

    def __call__(self, input: Tensor) -> Tensor:
        centred = torch.addcmul(self._centre, input, self._shrink)
        step = _largest(centred.view(torch.int16) & 0x7FFF).clamp_(min=1e-6) / 126
        return self._product(centred.div_(step).round_().to(torch.int8).view(torch.uint8).bitwise_xor_(128), 128, step)


class Int8AfterActivation:
    """For the widest input, which GELU keeps above -0.17. It is quantized in one pass, and overwritten."""

    ZERO, LOWEST = 16, -0.171

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        self._product = Product(weight, bias)
        self._offset = torch.full((weight.size(1),), 128 + self.ZERO, dtype=torch.bfloat16)

    def __call__(self, input: Tensor) -> Tensor:
        step = (_largest(input.view(torch.int16)) / (126 - self.ZERO)).clamp_(min=-self.LOWEST / (self.ZERO - 1))
        # From 128 to 255, bf16 holds only whole numbers, and its low byte is the amount above 128.
        shifted = torch.addcdiv(self._offset, input, step, out=input)
        return self._product(shifted.view(torch.int16).to(torch.uint8), self.ZERO, step)


def _largest(bits: Tensor) -> Tensor:
    """Of each row. Positive floats sort as their bits do, and integers are compared several times faster."""
    return bits.amax(1, keepdim=True).view(torch.bfloat16)
