"""Whether one model is worse than another on the same posts, or only unlucky."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from uncloak.models.metrics.measures import HEADLINE, LEVELS, span_metrics
from uncloak.warehouse.records import Annotation, Array, Example, Output

RESAMPLES = 2000
CONFIDENCE = 0.95
TOLERATED_DROP = 1.0

Tally = Callable[[Example, Annotation, float], Sequence[float]]
"""One post's part in a metric, as counts that add: a resample is then a weighted sum."""
Value = Callable[[Array], Array]
"""The metric in percent, for each row of summed counts."""


@dataclass(frozen=True)
class Comparison:
    what: str
    posts: int
    old: float
    new: float
    at_best: float
    """The upper confidence bound of `new - old`."""

    @property
    def lost(self) -> bool:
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
    return compare(" and ".join(HEADLINE[output]), HEADLINE[output], examples, old, new)


def compare(what: str, metrics: Sequence[str], examples: Sequence[Example], old: Outcome, new: Outcome) -> Comparison:
    """A paired bootstrap of the mean of `metrics`: both models meet the same resamples."""
    size = len(examples)
    resamples = np.random.default_rng(0).multinomial(size, np.full(size, 1 / size), RESAMPLES)
    weights = np.vstack([np.ones(size), resamples])  # Row 0 is the posts as they are.

    def values(outcome: Outcome) -> Array:
        posts = list(zip(examples, outcome.predictions, strict=True))
        parts = (_METRICS[name] for name in metrics)
        return np.mean([value(weights @ [tally(*p, outcome.threshold) for p in posts]) for tally, value in parts], 0)

    before, after = values(old), values(new)
    at_best = np.quantile((after - before)[1:], CONFIDENCE)
    return Comparison(what, size, float(before[0]), float(after[0]), float(at_best))


def _confusion(pairs: Sequence[tuple[bool, bool]]) -> Sequence[float]:
    hits, passes = pairs.count((True, True)), pairs.count((False, False))
    return hits, passes, len(pairs) - hits - passes


def _flag(example: Example, prediction: Annotation, threshold: float) -> Sequence[float]:
    return _confusion([(bool(example.gold.score), (prediction.score or 0) >= threshold)])


def _characters(example: Example, prediction: Annotation, threshold: float) -> Sequence[float]:
    return span_metrics([example], [prediction])["character_macro_f1"] / 100, 1


def _syllables(example: Example, prediction: Annotation, threshold: float) -> Sequence[float]:
    def marked(annotation: Annotation, syllable: re.Match[str]) -> bool:
        return any(max(s.start, syllable.start()) < min(s.end, syllable.end()) for s in annotation.spans or ())

    return _confusion([(marked(example.gold, s), marked(prediction, s)) for s in re.finditer(r"\S+", example.text)])


def _quadruples(example: Example, prediction: Annotation, threshold: float) -> Sequence[float]:
    gold, predicted = (Counter(map(LEVELS["quadruple"], each.quads or ())) for each in (example.gold, prediction))
    return 2 * (gold & predicted).total(), gold.total() + predicted.total()


def _share(counts: Array) -> Array:
    return 100 * counts[:, 0] / np.maximum(counts[:, 1], 1)


def _accuracy(counts: Array) -> Array:
    return 100 * counts[:, :2].sum(1) / counts.sum(1)


def _macro_f1(counts: Array) -> Array:
    right, whole = 2 * counts[:, :2], 2 * counts[:, :2] + counts[:, 2:]
    return 100 * (right / np.maximum(whole, 1)).sum(1) / np.maximum((whole > 0).sum(1), 1)


_METRICS: dict[str, tuple[Tally, Value]] = {
    "post_macro_f1": (_flag, _macro_f1),
    "post_accuracy": (_flag, _accuracy),
    "character_macro_f1": (_characters, _share),
    "syllable_macro_f1": (_syllables, _macro_f1),
    "quadruple_hard_f1": (_quadruples, _share),
}
