"""Measures a model, and the linear baseline beside it, on the outside suite."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from uncloak.features.lang.languages import language
from uncloak.models.metrics.linear_baseline import LinearBaseline
from uncloak.models.metrics.measures import Metrics
from uncloak.models.metrics.outside import outside_metrics
from uncloak.models.training.tune_thresholds import post_thresholds
from uncloak.tasks.predictor import Predictor
from uncloak.tasks.prepare.split import in_split, stored_split, text_keys
from uncloak.warehouse.datasets.outside import HALVES, SETS, TOXIC_SPANS, halved, sample_of
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.inputs.examples import text_key
from uncloak.warehouse.inputs.recipe_sections import MixSettings
from uncloak.warehouse.records import Annotation, Example
from uncloak.warehouse.settings import Settings

log = logging.getLogger(__name__)

Measure = Callable[[Sequence[Example]], Metrics]


def outside_suite(predictor: Predictor, settings: Settings) -> dict[str, Metrics]:
    """The figures by half and set, such as `report/sccd`; the baseline's are under `linear/`."""
    bundle = predictor.bundle
    if not bundle.recipe.meets_outside_suite:
        return {}
    trained = text_keys(bundle, "train")
    measures: dict[str, Measure] = {
        "": lambda posts: outside_metrics(posts, predictor.predict(posts), predictor.thresholds.post)
    }
    if examples := stored_split(bundle, settings):
        measures["linear/"] = _linear_baseline(examples, bundle.recipe.mix)
    figures: dict[str, Metrics] = {}
    for name, posts in outside_sets(bundle.recipe.lang, settings):
        for half in HALVES:
            unseen = [post for post in sample_of(half, posts) if text_key(post.text) not in trained]
            usable = [""] if name == TOXIC_SPANS else measures  # The baseline marks no words.
            figures |= {f"{prefix}{half}/{name}": measures[prefix](unseen) for prefix in usable}
    return figures


def reported(figures: Mapping[str, Metrics]) -> dict[str, Metrics]:
    """The rows of the half that nothing was chosen on, by set."""
    return {row.replace("report/", ""): metrics for row, metrics in figures.items() if "report/" in row}


def outside_sets(lang: str, settings: Settings) -> Iterator[tuple[str, list[Example]]]:
    """The language's public sets that can be had, and its model-written counter-speech and negations."""
    for name, load in SETS.get(lang, {}).items():
        try:
            yield name, list(load(settings))
        except UncloakError as error:  # The figures are only reported, so a training need not wait for a network.
            log.warning("The outside suite lacks %s: %s", name, error)
    if (held_out := language(lang).folder / "held_out.txt").exists():
        texts = held_out.read_text("utf-8").splitlines()
        yield "counter_speech", [halved("counter_speech", text, Annotation(0.0), text) for text in texts]


def _linear_baseline(examples: Sequence[Example], mix: MixSettings) -> Measure:
    """It learns from the model's training posts, and gets its threshold as the model did."""
    baseline, validation = LinearBaseline(in_split(examples, "train")), in_split(examples, "validation")
    gold = np.array([bool(example.gold.score) for example in validation])
    thresholds = post_thresholds(baseline.probabilities(validation), gold, mix)

    def measure(posts: Sequence[Example]) -> Metrics:
        predictions = [Annotation(thresholds.calibrated(each)) for each in baseline.probabilities(posts)]
        return outside_metrics(posts, predictions, thresholds.post)

    return measure
