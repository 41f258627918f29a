"""Swaps known terms for strings that the model has never seen as terms, so that it learns what a hit means."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import Self

import numpy as np

from uncloak.models.job import Dataset
from uncloak.models.recipes.schema import Recipe
from uncloak.warehouse.inputs.windows import CLEAR_HIT, Window

SPELLING_CHANNELS = ("input_ids", "sound_ids", "heard_ids", "lexicon_mask", "glyph_ids")
"""The fields of `Window` that tell which token stands in a place."""


@dataclass(frozen=True)
class TermSwapper:
    """Gives a share of the windows other tokens in their clear hits. The hits and the targets stay."""

    share: float
    donors: Sequence[Window]

    @classmethod
    def of(cls, recipe: Recipe, train: Dataset) -> Self | None:
        """The recipe's swapper, which takes its tokens from the harmless training posts. None if it has none."""
        harmless = train.where(lambda post: not post.example.gold.score).features.posts
        donors = [window for post in harmless for window in post if len(window) > 2]
        return cls(recipe.train.swap_terms, donors) if recipe.train.swap_terms and donors else None

    def __call__(self, window: Window, chance: Random) -> Window:
        if window.hit_ids is None or CLEAR_HIT not in window.hit_ids or chance.random() >= self.share:
            return window
        channels = {name: values.copy() for name in SPELLING_CHANNELS if (values := getattr(window, name)) is not None}
        for place in np.flatnonzero(window.hit_ids == CLEAR_HIT):
            donor = chance.choice(self.donors)
            token = chance.randrange(1, len(donor) - 1)
            for name, values in channels.items():
                values[place] = getattr(donor, name)[token]
        return replace(window, **channels)
