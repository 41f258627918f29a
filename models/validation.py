"""Measures a model on validation posts, and chooses its thresholds there."""

from collections.abc import Callable, Sequence

from uncloak.models.metrics import Metrics, headline, label_metrics, measure
from uncloak.models.scorer import Scorer, Thresholds
from uncloak.warehouse.records import Example
from uncloak.warehouse.windows import Features

_GRID = sorted((step / 20 for step in range(2, 19)), key=lambda threshold: abs(threshold - 0.5))


def validate(scorer: Scorer, examples: Sequence[Example], features: Features) -> tuple[Thresholds, Metrics]:
    recipe, texts = scorer.model.recipe, [example.text for example in examples]
    evidence = scorer.evidence(features)

    def best(quality: Callable[[float], float]) -> float:
        return max(_GRID, key=quality) if recipe.train.tune_thresholds else 0.5  # A tie goes to the one nearest 0.5.

    def at_item_threshold(threshold: float) -> float:
        predictions = scorer.decode(texts, features, evidence, threshold)
        return headline(recipe.kind, measure(recipe.kind, examples, predictions, 0.5))

    item = best(at_item_threshold)
    predictions = scorer.decode(texts, features, evidence, item)
    post = best(lambda threshold: label_metrics(examples, predictions, threshold)["post_macro_f1"])
    return Thresholds(post, item), measure(recipe.kind, examples, predictions, post)
