"""The full model of a default recipe: the large network and its student, heard together."""

from dataclasses import dataclass

import numpy as np

from uncloak.models.scoring.scorer import Evidence, Scorer
from uncloak.warehouse.inputs.windows import Features
from uncloak.warehouse.records import Array

_EDGE = 1e-6


@dataclass(frozen=True)
class Blend(Scorer):
    """A scorer whose logits are a weighted mean of its model's and the student's.

    The two make different mistakes, so the mean ranks real posts about as well as the large network. It also lies
    nearer to the student, which can therefore decide more posts alone.
    """

    student: Scorer

    def evidence(self, features: Features) -> Evidence:
        """The blended probabilities of each post's windows."""
        posts = zip(super().evidence(features), self.student.evidence(features), strict=True)
        return [list(map(self._mean, large, small)) for large, small in posts]

    def _mean(self, large: Array, small: Array) -> Array:
        share = self.model.recipe.fast.blend
        probabilities = np.clip([large, small], _EDGE, 1 - _EDGE)
        odds = probabilities / (1 - probabilities)
        blended = odds[0] ** (1 - share) * odds[1] ** share
        return blended / (1 + blended)


def full_model(large: Scorer, student: Scorer) -> Scorer:
    """What decides the posts that the student passes on: the blend if the recipe has one, else the large network."""
    return Blend(large.model, large.hardware, student) if large.model.recipe.fast.blend else large
