"""What a stage learns from."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from uncloak.models.encoders.batch import training_batches
from uncloak.models.families.base import Family
from uncloak.models.job import Dataset
from uncloak.warehouse.inputs.windows import Window
from uncloak.warehouse.records import Array

Sample = tuple[Window, Any]
"""A window and its targets."""


@dataclass(frozen=True)
class Samples:
    posts: Sequence[Sequence[Sequence[Sample]]]
    """For each post, its lessons as it was written, then those of each disguised copy."""
    glyphs: Mapping[int, Array]
    disguised_share: float = 0.0

    @classmethod
    def from_gold(cls, model: Family, train: Dataset, copies: Dataset) -> Self:
        both = train + copies
        forms: dict[int | None, list[list[Sample]]] = {}
        for origin, example, windows in zip(both.origins, both.examples, both.features.posts, strict=True):
            forms.setdefault(origin, []).append([(window, model.targets(window, example.gold)) for window in windows])
        return cls(list(forms.values()), both.features.glyphs, model.recipe.disguise.share)

    def batches(self, epoch: int, size: int, seed: str) -> list[list[Sample]]:
        """Each post once, as written or as its next copy, so that disguises add nothing to an epoch's cost."""
        chance, samples = random.Random(f"{seed}:copies"), list[Sample]()
        for written, *copies in self.posts:
            samples += copies[epoch % len(copies)] if copies and chance.random() < self.disguised_share else written
        batches = training_batches([len(window) for window, _ in samples], size, seed)
        return [[samples[index] for index in batch] for batch in batches]
