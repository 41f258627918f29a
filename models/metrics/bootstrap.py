"""The paired bootstrap: whether one model is worse than another on the same posts, or only unlucky."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from uncloak.models.metrics.measures import HEADLINE, METRICS
from uncloak.warehouse.records import Annotation, Array, Example, Output

RESAMPLES = 2000
CONFIDENCE = 0.95
TOLERATED_DROP = 1.0


@dataclass(frozen=True)
class Comparison:
    """One figure of an old and a new model, on the same posts."""

    what: str
    posts: int
    old: float
    new: float
    at_best: float
    """The upper confidence bound of `new - old`."""

    @property
    def lost(self) -> bool:
        """Whether the new model is surely worse, or worse by more than is tolerated."""
        return self.at_best < 0 or self.new < self.old - TOLERATED_DROP

    def __str__(self) -> str:
        sure = ", a loss beyond chance" if self.at_best < 0 else ""
        return f"{self.what} {self.old:.1f} → {self.new:.1f} on {self.posts:,} posts{sure}"


@dataclass(frozen=True)
class Outcome:
    """A model's predictions, and the threshold that turns their scores into flags."""

    predictions: Sequence[Annotation]
    threshold: float


def compare_headline(output: Output, examples: Sequence[Example], old: Outcome, new: Outcome) -> Comparison:
    """A comparison of the headline figure of `output`."""
    return compare(" and ".join(HEADLINE[output]), HEADLINE[output], examples, old, new)


def compare(what: str, metrics: Sequence[str], examples: Sequence[Example], old: Outcome, new: Outcome) -> Comparison:
    """A paired bootstrap of the mean of `metrics`: both models meet the same resamples."""
    size = len(examples)
    resamples = np.random.default_rng(0).multinomial(size, np.full(size, 1 / size), RESAMPLES)
    weights = np.vstack([np.ones(size), resamples])  # Row 0 is the posts as they are.

    def values(outcome: Outcome) -> Array:
        each = []
        for name in metrics:
            counts = METRICS[name].counts(examples, outcome.predictions, outcome.threshold)
            each.append(METRICS[name].value(weights @ counts))
        return np.mean(each, axis=0)

    before, after = values(old), values(new)
    at_best = np.quantile((after - before)[1:], CONFIDENCE)
    return Comparison(what, size, float(before[0]), float(after[0]), float(at_best))
