"""A linear layer in 8-bit integers, which CPUs with VNNI multiply twice as fast as bf16."""

import torch
from torch import Tensor


class Int8Linear:
    """Each token is scaled on its own, so its result does not depend on its batch.

    A few channels of an encoder's activations are always far off the rest, and would leave the others few of the 255
    levels. `sample` shows which: their mean goes into the bias, and the root of their spread into the weights.
    """

    def __init__(self, weight: Tensor, bias: Tensor, sample: Tensor) -> None:
        mean = sample.mean(0)
        spread = (sample - mean).square().mean(0).sqrt()
        shrink = (
            weight.square().mean(0).sqrt().clamp(min=1e-6) / spread.clamp(min=max(float(spread.median()), 1e-6))
        ).sqrt()
        self._shrink = (shrink / shrink.median()).to(torch.bfloat16)
        self._centre = (-mean * self._shrink).to(torch.bfloat16)
        weight = weight / self._shrink
        self._bias = (bias - weight @ self._centre.float()).to(torch.bfloat16)
        self._scales = weight.abs().amax(1).clamp(min=1e-12) / 127
        self._zeros = torch.zeros(len(weight), dtype=torch.long)
        self._packed = torch.ops.onednn.qlinear_prepack((weight / self._scales[:, None]).round().to(torch.int8), None)

    def __call__(self, input: Tensor) -> Tensor:
        """[T, in] to [T, out], both in bf16."""
        centred = torch.addcmul(self._centre, input, self._shrink)
        # Without its sign bit a float sorts as an integer does, which is several times faster.
        largest = (centred.view(torch.int16) & 0x7FFF).amax(1, keepdim=True).view(torch.bfloat16)
        step = largest.clamp_(min=1e-6) / 126
        levels = centred.div_(step).round_().to(torch.int8).view(torch.uint8).bitwise_xor_(128)
        product = torch.ops.onednn.qlinear_pointwise(
            levels, 1.0, 128, self._packed, self._scales, self._zeros, None, 1.0, 0, torch.bfloat16, "none", [], ""
        )
        return torch.addcmul(self._bias, product, step, out=product)
