"""Groups windows into batches.

Shapes are documented with these names: B windows in a batch, L tokens in its longest window, T tokens in all,
H the encoder's width, G groups.
"""

import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

import numpy as np
import torch
from torch import Tensor

from uncloak.warehouse.inputs.windows import Window
from uncloak.warehouse.records import Array

POOL = 16
ROUNDING = 32


@dataclass
class Batch:
    """Windows that go through the network together, and the indexes that pack and pad their tokens."""

    windows: Sequence[Window]
    glyphs: Mapping[int, Array]
    device: torch.device
    perturbation: Tensor | None = None
    """[T, H], added to the word embeddings in adversarial training."""

    @cached_property
    def lengths(self) -> list[int]:
        """The number of tokens in each window."""
        return [len(window) for window in self.windows]

    @cached_property
    def filler(self) -> int:
        """The length of an extra window that rounds T up, because oneDNN compiles its kernels for each new T."""
        return -sum(self.lengths) % ROUNDING if self.device.type == "cpu" else 0

    @cached_property
    def runs(self) -> list[tuple[int, int]]:
        """How many consecutive windows have which length, the filler included."""
        return [(len(list(run)), length) for length, run in groupby([*self.lengths, self.filler]) if length]

    @cached_property
    def edges(self) -> Tensor:
        """[B + 1]: where each window starts, and the last one ends."""
        return self.tensor(np.cumsum([0, *self.lengths])).int()

    @cached_property
    def places(self) -> Tensor:
        """[T]: each token's place among the B * L of the padded batch."""
        return self.tensor(np.flatnonzero(np.arange(max(self.lengths)) < np.array(self.lengths)[:, None]))

    @cached_property
    def positions(self) -> Tensor:
        """[T]: each token's place in its window."""
        return self.places % max(self.lengths)

    @cached_property
    def mask(self) -> Tensor:
        """[B, L], true for real tokens."""
        return self.pad(torch.ones_like(self.places, dtype=torch.bool))

    @cached_property
    def visible(self) -> Tensor:
        """[B, L], true for tokens that stand for characters of the post."""
        return self.pad(self.packed("visible"))

    def tensor(self, values: Array) -> Tensor:
        """`values` on the batch's device."""
        tensor = torch.from_numpy(values.astype(np.int64) if values.dtype == np.int32 else values)
        return tensor.to(self.device, non_blocking=True)  # A blocking copy would wait for the GPU to run dry.

    def floats(self, values: Sequence[float]) -> Tensor:
        """`values` as float32 on the batch's device."""
        return self.tensor(np.array(values, np.float32))

    def joined(self, channel: str) -> Array:
        """[T]: a field of `Window`, end to end."""
        return np.concatenate([getattr(window, channel) for window in self.windows])

    def packed(self, channel: str) -> Tensor:
        """`joined`, as a tensor on the batch's device."""
        return self.tensor(self.joined(channel))

    def pad(self, packed: Tensor) -> Tensor:
        """[T, ...] to [B, L, ...], filled with zeros."""
        shape = len(self.lengths), max(self.lengths)
        return (
            packed.new_zeros(shape[0] * shape[1], *packed.shape[1:])
            .index_copy_(0, self.places, packed)
            .unflatten(0, shape)
        )

    def halves(self) -> Iterator["Batch"]:
        """The batch cut in two."""
        middle = len(self.windows) // 2
        return (replace(self, windows=half) for half in (self.windows[:middle], self.windows[middle:]))


def training_batches(lengths: Sequence[int], size: int, seed: str) -> list[list[int]]:
    """Shuffled batches of similar lengths. Sorting only within pools keeps the batches different in each epoch."""
    chance = random.Random(seed)
    order = chance.sample(range(len(lengths)), len(lengths))
    batches = []
    for start in range(0, len(order), size * POOL):
        pool = sorted(order[start : start + size * POOL], key=lengths.__getitem__)
        batches += [pool[first : first + size] for first in range(0, len(pool), size)]
    chance.shuffle(batches)
    return batches


def scoring_batches(lengths: Sequence[int], budget: int) -> Iterator[list[int]]:
    """Batches in order of length, each within `budget` tokens even when padded."""
    batch: list[int] = []
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        if batch and (len(batch) + 1) * lengths[index] > budget:
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch
