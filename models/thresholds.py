"""How a network's probabilities become scores and decisions."""

import math
from dataclasses import dataclass

from uncloak.warehouse.records import Annotation

_EDGE = 1e-12


def logit(probability: float) -> float:
    """The log odds of a probability, finite even for 0 and 1."""
    return math.log(max(probability, _EDGE) / max(1 - probability, _EDGE))


@dataclass(frozen=True)
class Thresholds:
    """A model's thresholds, and the calibration of its scores."""

    post: float = 0.5
    item: float = 0.5
    """The threshold for a span's units, or a quadruple."""
    slope: float = 1.0
    shift: float = 0.0
    """A post's score is sigmoid(slope * logit + shift) of what the network says. `post` applies to that score."""

    def calibrated(self, probability: float) -> float:
        """The score of a post to which the network gives this probability."""
        return (1 + math.tanh((self.slope * logit(probability) + self.shift) / 2)) / 2

    def flags(self, annotation: Annotation) -> bool:
        """Whether the annotation's score reaches the threshold for posts."""
        return (annotation.score or 0) >= self.post
