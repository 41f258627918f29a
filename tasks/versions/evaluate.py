"""Measures a registered model on labelled posts, from raw text as the nightly would see it."""

from typing import Any

import pyarrow.parquet as pq

from uncloak.models.hardware import Hardware
from uncloak.models.metrics.measures import measure
from uncloak.tasks.predictor import Predictor
from uncloak.tasks.prepare.split import in_split, labelled_posts
from uncloak.tasks.registry.versions import Registry
from uncloak.warehouse.datasets.own_file import OWN_CORPUS
from uncloak.warehouse.datasets.suites import cloaked_forms
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.inputs.examples import read_examples, text_key
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.storage.store import Warehouse
from uncloak.warehouse.tables.training import SPLITS


def evaluate(model: str, corpus: str | None, data: str | None, settings: Settings) -> dict[str, Any]:
    """On the test side if there is one, else on all posts; in both cases without those that the model trained on."""
    if corpus and data:
        raise UncloakError("Give either --corpus or --data, not both.")
    registry = Registry(settings)
    version = registry.resolve(model)
    hardware = Hardware.choose(settings.device, settings.precision)
    predictor = Predictor(registry.bundle_folder(version), hardware, settings.fast_tier)
    recipe, lineage = predictor.bundle.recipe, predictor.bundle.manifest.lineage
    if corpus or data or not (recipe.corpus == OWN_CORPUS or recipe.reclaims):
        examples = labelled_posts(corpus or recipe.corpus, data, recipe, settings)
    elif (split := Warehouse(settings.home).root / SPLITS.name / lineage.files["split"]).exists():
        examples = read_examples(split)
    else:
        raise UncloakError(f"The labelled posts of {version} are not in this warehouse. Give --data or --corpus.")
    examples = in_split(examples, "test") or examples
    trained = set(pq.read_table(predictor.bundle.splits, filters=[("split", "=", "train")])["text_key"].to_pylist())
    unseen = {place: example for place, example in enumerate(examples) if text_key(example.text) not in trained}
    if not unseen:
        raise UncloakError(f"{version} was trained on all of these posts, so they cannot measure it.")
    forms = {"": list(unseen.values())}
    for example, form, origin in cloaked_forms(examples, settings):
        if origin in unseen:
            forms.setdefault(f"{form}_", []).append(example)
    figures = {"model": str(version), "posts": len(unseen), "left_out_as_trained_on": len(examples) - len(unseen)}
    for prefix, posts in forms.items():
        metrics = measure(recipe.output, posts, predictor.predict(posts), predictor.thresholds.post)
        figures |= {prefix + name: value for name, value in metrics.items()}
    return figures
