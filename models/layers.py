"""One transformer layer, written once over the modules of any supported backbone."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor, nn

from uncloak.models.attention import attend
from uncloak.models.batching import Batch
from uncloak.models.int8 import Int8AfterActivation, Int8Linear

Map = Callable[[Tensor], Tensor]
PROJECTIONS = ("qkv", "out", "up", "down")


@dataclass(frozen=True)
class Stacked:
    """Linear modules on one input, run as one product."""

    modules: tuple[Any, ...]

    def weights(self) -> tuple[Tensor, Tensor]:
        if len(self.modules) == 1:
            return self.modules[0].weight, self.modules[0].bias
        return torch.cat([m.weight for m in self.modules]), torch.cat([m.bias for m in self.modules])

    def __call__(self, input: Tensor) -> Tensor:
        return nn.functional.linear(input, *self.weights())


@dataclass(frozen=True)
class Layer:
    """The backbone owns the weights, under the names that it was published with."""

    qkv: Map
    out: Map
    up: Map
    down: Map
    attention_norm: nn.Module
    output_norm: nn.Module
    activation: Map
    heads: int

    def __call__(
        self, hidden: Tensor, batch: Batch, drop: Map, attention_dropout: float, rows: Tensor | None
    ) -> Tensor:
        """[T, H] to the same, or to the given `rows` of it."""
        context = attend(self.qkv(hidden).view(len(hidden), 3, self.heads, -1), batch, attention_dropout)
        if rows is not None:
            hidden, context = hidden[rows], context[rows]
        hidden = self.attention_norm(hidden + drop(self.out(context)))
        return self.output_norm(hidden + drop(self.down(self.activation(self.up(hidden)))))

    def in_bf16(self) -> Self:
        return self._converted(lambda _, w, b: partial(nn.functional.linear, weight=w.bfloat16(), bias=b.bfloat16()))

    def in_int8(self, hidden: Tensor, batch: Batch) -> tuple[Self, Tensor]:
        """Also returns this layer's output for `hidden`, the sample from which the inputs' ranges are taken."""
        samples: dict[str, Tensor] = {}

        def watched(name: str, input: Tensor) -> Tensor:
            return getattr(self, name)(samples.setdefault(name, input))

        watching: dict[str, Any] = {name: partial(watched, name) for name in PROJECTIONS}
        output = replace(self, **watching)(hidden, batch, nn.Identity(), 0.0, None)

        def quantized(name: str, weight: Tensor, bias: Tensor) -> Map:
            bounded = name == "down" and self.activation(torch.linspace(-8, 0, 200)).min() > Int8AfterActivation.LOWEST
            return Int8AfterActivation(weight, bias) if bounded else Int8Linear(weight, bias, samples[name].float())

        return self._converted(quantized), output

    def _converted(self, convert: Callable[[str, Tensor, Tensor], Map]) -> Self:
        self.attention_norm.bfloat16()
        self.output_norm.bfloat16()
        converted: dict[str, Any] = {name: convert(name, *getattr(self, name).weights()) for name in PROJECTIONS}
        return replace(self, **converted)
