"""What a stage learns from."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from uncloak.models.encoders.batch import training_batches
from uncloak.models.families.base import Family
from uncloak.models.job import Dataset
from uncloak.models.training.swap_terms import TermSwapper
from uncloak.warehouse.inputs.windows import Window
from uncloak.warehouse.records import Array

Sample = tuple[Window, Any]
"""A window and its targets."""


@dataclass(frozen=True)
class Samples:
    """The windows of the training posts with their targets, to be drawn an epoch at a time."""

    posts: Sequence[Sequence[Sequence[Sample]]]
    """For each post, its samples as it was written, then those of each disguised copy."""
    glyphs: Mapping[int, Array]
    disguised_share: float = 0.0
    swapper: TermSwapper | None = None

    @classmethod
    def from_gold(cls, model: Family, train: Dataset, copies: Dataset) -> Self:
        """The samples of labelled posts. A post of a source whose weight is above 1 is repeated."""
        recipe, both = model.recipe, train + copies
        originals = dict(zip(train.origins, train.examples, strict=True))
        by_origin: dict[int | None, list[list[Sample]]] = {}
        for origin, example, windows in zip(both.origins, both.examples, both.features.posts, strict=True):
            gold = replace(example.gold, kind=originals[origin].gold.kind, groups=originals[origin].gold.groups)
            by_origin.setdefault(origin, []).append([(window, model.targets(window, gold)) for window in windows])
        posts = []
        for origin, samples in by_origin.items():
            posts += [samples] * max(1, round(recipe.mix.weights.get(originals[origin].corpus, 1)))
        return cls(posts, both.features.glyphs, recipe.disguise.share, TermSwapper.of(recipe, train))

    def batches(self, epoch: int, size: int, seed: str) -> list[list[Sample]]:
        """The batches of one epoch.

        Each post once, as written or as its next copy, so that disguises add nothing to an epoch's cost.
        """
        chance = random.Random(f"{seed}:copies")
        samples: list[Sample] = []
        for written, *copies in self.posts:
            if copies and chance.random() < self.disguised_share:
                samples += copies[epoch % len(copies)]
            else:
                samples += written
        if self.swapper:
            samples = [(self.swapper(window, chance), targets) for window, targets in samples]
        batches = training_batches([len(window) for window, _ in samples], size, seed)
        return [[samples[index] for index in batch] for batch in batches]
