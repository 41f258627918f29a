"""Measures a registered model on labelled posts, from raw text as the nightly would see it."""

from typing import Any

import pyarrow.parquet as pq

from uncloak.models.hardware import Hardware
from uncloak.models.metrics import measure
from uncloak.tasks.datasets import labelled_posts, on_side
from uncloak.tasks.predictor import Predictor
from uncloak.tasks.registry import Registry
from uncloak.warehouse import tables
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.examples import read_examples, text_key
from uncloak.warehouse.labelled import OWN_CORPUS
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.store import Warehouse


def evaluate(model: str, corpus: str | None, data: str | None, settings: Settings) -> dict[str, Any]:
    """On the test side if there is one, else on all posts; in both cases without those that the model trained on."""
    if corpus and data:
        raise UncloakError("Give either --corpus or --data, not both.")
    registry = Registry(settings)
    version = registry.resolve(model)
    predictor = Predictor(registry.bundle_folder(version), Hardware.choose(settings.device, settings.precision))
    recipe, lineage = predictor.bundle.recipe, predictor.bundle.manifest.lineage
    if corpus or data or recipe.corpus != OWN_CORPUS:
        examples = labelled_posts(corpus or recipe.corpus, data, recipe.kind, settings)
    elif (split := Warehouse(settings.home).root / tables.SPLITS.name / lineage.files["split"]).exists():
        examples = read_examples(split)
    else:
        raise UncloakError(f"The labelled posts of {version} are not in this warehouse. Give --data or --corpus.")
    examples = on_side(examples, "test") or examples
    trained = set(pq.read_table(predictor.bundle.sides, filters=[("split", "=", "train")])["text_key"].to_pylist())
    unseen = [example for example in examples if text_key(example.text) not in trained]
    if not unseen:
        raise UncloakError(f"{version} was trained on all of these posts, so they cannot measure it.")
    results = predictor.annotate([example.text for example in unseen])
    metrics = measure(recipe.kind, unseen, [results[example.text][0] for example in unseen], predictor.thresholds.post)
    return {
        "model": str(version),
        "posts": len(unseen),
        "left_out_as_trained_on": len(examples) - len(unseen),
        **metrics,
    }
