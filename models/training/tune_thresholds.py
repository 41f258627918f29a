"""Measures a model on validation posts, and chooses its thresholds and its calibration there."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from uncloak.models.metrics.measures import Metrics, headline, macro_f1, measure
from uncloak.models.scoring.scorer import Scorer
from uncloak.models.thresholds import Thresholds, logit
from uncloak.warehouse.inputs.recipe_sections import MixSettings
from uncloak.warehouse.inputs.windows import Features
from uncloak.warehouse.records import Annotation, Array, Example

_GRID = [step / 20 for step in range(2, 19)]
_FINE_GRID = [step / 100 for step in range(5, 91)]
"""On a crawl, one step of the coarse grid can move a tenth of the flags."""
BINS = 10


def validate(scorer: Scorer, examples: Sequence[Example], features: Features) -> tuple[Thresholds, Metrics]:
    """The thresholds that suit these posts, and the metrics with them."""
    recipe, texts = scorer.model.recipe, [example.text for example in examples]
    evidence, chosen = scorer.evidence(features), Thresholds()
    gold = np.array([bool(example.gold.score) for example in examples])

    def predict(thresholds: Thresholds) -> list[Annotation]:
        return scorer.decode(texts, features, evidence, thresholds)

    def quality(thresholds: Thresholds) -> float:
        metrics = measure(recipe.output, examples, predict(thresholds), thresholds.post, soft=False)
        return headline(recipe.output, metrics)

    if recipe.train.tune_thresholds:
        probabilities = np.array([prediction.score or 0 for prediction in predict(chosen)])
        chosen = post_thresholds(probabilities, gold, recipe.mix)
        if recipe.output != "labels":
            chosen = replace(chosen, item=best_threshold(lambda item: quality(replace(chosen, item=item))))
    return chosen, measure(recipe.output, examples, predict(chosen), chosen.post)


def post_thresholds(probabilities: Array, gold: Array, mix: MixSettings) -> Thresholds:
    """The calibration and threshold for posts like these or, if the mix has a prevalence, for such a crawl."""
    slope, shift = platt(np.array(list(map(logit, probabilities))), gold)
    if slope <= 1e-3:  # A ranking is never turned upside down.
        slope, shift = 1.0, 0.0
    prevalence, recall_weight = mix.prevalence, mix.beta**2
    for_a_crawl = prevalence and 0 < gold.mean() < 1
    if for_a_crawl:
        shift += logit(prevalence) - logit(gold.mean())
    calibration = Thresholds(slope=slope, shift=shift)
    scores = np.array(list(map(calibration.calibrated, probabilities)))

    def quality(threshold: float) -> float:
        flagged = scores >= threshold
        if not for_a_crawl:
            return macro_f1(gold, flagged)
        right, wrong = prevalence * flagged[gold].mean(), (1 - prevalence) * flagged[~gold].mean()
        return (1 + recall_weight) * right / (recall_weight * prevalence + right + wrong)  # F-beta on that crawl.

    return replace(calibration, post=best_threshold(quality, _FINE_GRID if for_a_crawl else _GRID))


def best_threshold(quality: Callable[[float], float], grid: Sequence[float] = _GRID) -> float:
    """The threshold of the highest quality. A tie goes to the one nearest 0.5."""
    return max(sorted(grid, key=lambda threshold: abs(threshold - 0.5)), key=quality)


def platt(logits: Array, gold: Array) -> tuple[float, float]:
    """Slope and shift by Newton's method, on Platt's softened labels, which keep them finite."""
    positives = int(gold.sum())
    wanted = np.where(gold, (positives + 1) / (positives + 2), 1 / (len(gold) - positives + 2))
    inputs, fitted = np.stack([logits, np.ones_like(logits)], axis=1), np.zeros(2)
    for _ in range(50):
        said = (1 + np.tanh(inputs @ fitted / 2)) / 2
        curvature = inputs.T * (said * (1 - said)) @ inputs + 1e-6 * np.eye(2)
        fitted -= np.linalg.solve(curvature, inputs.T @ (said - wanted))
    return float(fitted[0]), float(fitted[1])


def reliability(examples: Sequence[Example], predictions: Sequence[Annotation]) -> list[Metrics]:
    """For each tenth of the scale that has posts: their number, their mean score, and the share that is positive."""
    scores, gold = np.array([(p.score or 0, e.gold.score or 0) for e, p in zip(examples, predictions, strict=True)]).T
    bins = np.minimum(scores * BINS, BINS - 1).astype(int)
    return [
        {"posts": int(inside.sum()), "score": float(scores[inside].mean()), "positive": float(gold[inside].mean())}
        for inside in (bins == number for number in np.unique(bins))
    ]
