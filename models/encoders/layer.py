"""One transformer layer in floating point, over the modules of any supported backbone."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor, nn

from uncloak.models.encoders.attention import attend
from uncloak.models.encoders.batch import Batch

Map = Callable[[Tensor], Tensor]
PROJECTIONS = ("qkv", "out", "up", "down")


@dataclass(frozen=True)
class Stacked:
    """Linear modules on one input, run as one product."""

    modules: tuple[Any, ...]
    watcher: Callable[[Tensor], object] | None = None

    def weights(self) -> tuple[Tensor, Tensor]:
        """The joined weight and bias."""
        if len(self.modules) == 1:
            return self.modules[0].weight, self.modules[0].bias
        return torch.cat([m.weight for m in self.modules]), torch.cat([m.bias for m in self.modules])

    def __call__(self, input: Tensor) -> Tensor:
        if self.watcher:
            self.watcher(input)
        return nn.functional.linear(input, *self.weights())

    def in_bf16(self) -> Self:
        """A copy with its weights joined once, in bf16."""
        joined = nn.Module()
        joined.weight, joined.bias = (tensor.bfloat16() for tensor in self.weights())
        return type(self)((joined,))


@dataclass(frozen=True)
class Layer:
    """A transformer layer. The backbone owns the weights, under the names that it was published with."""

    qkv: Stacked
    out: Stacked
    up: Stacked
    down: Stacked
    attention_norm: Any
    output_norm: Any
    activation: Map
    head_width: int

    def __call__(self, hidden: Tensor, batch: Batch, drop: Map, attention_dropout: float, first_only: bool) -> Tensor:
        """[T, H] to the same, or with `first_only` to each window's first row of it."""
        context = attend(self.qkv(hidden).view(len(hidden), 3, -1, self.head_width), batch, attention_dropout)
        if first_only:
            hidden, context = hidden[batch.edges[:-1]], context[batch.edges[:-1]]
        hidden = self.attention_norm(hidden + drop(self.out(context)))
        return self.output_norm(hidden + drop(self.down(self.activation(self.up(hidden)))))

    def watched(self, watcher: Callable[[str, Tensor], object]) -> Self:
        """A copy that shows `watcher` each projection's name and input."""
        return self._with(lambda name, projection: replace(projection, watcher=partial(watcher, name)))

    def in_bf16(self) -> Self:
        """A copy in bf16. The layer norms are converted in place."""
        self.attention_norm.bfloat16()
        self.output_norm.bfloat16()
        return self._with(lambda _, projection: projection.in_bf16())

    def _with(self, change: Callable[[str, Stacked], Stacked]) -> Self:
        changed: dict[str, Any] = {name: change(name, getattr(self, name)) for name in PROJECTIONS}
        return replace(self, **changed)
