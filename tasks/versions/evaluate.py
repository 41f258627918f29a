"""Measures a registered model on labelled posts, from raw text as the nightly would see it."""

from typing import Any

from uncloak.models.bundle import Bundle
from uncloak.models.hardware import Hardware, keep_freed_memory
from uncloak.models.metrics.measures import measure
from uncloak.tasks.predictor import Predictor
from uncloak.tasks.prepare.split import in_split, labelled_posts, stored_split, text_keys
from uncloak.tasks.registry import tracking
from uncloak.tasks.registry.built_in import register_built_ins
from uncloak.tasks.registry.versions import Registry
from uncloak.tasks.versions.outside_suite import outside_suite
from uncloak.warehouse.datasets.own_file import OWN_CORPUS
from uncloak.warehouse.datasets.toxicloak import toxicloak_copies
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.inputs.examples import text_key
from uncloak.warehouse.records import Example
from uncloak.warehouse.settings import Settings


def evaluate(model: str, corpus: str | None, data: str | None, settings: Settings) -> dict[str, Any]:
    """The figures on the test split if there is one, else on all posts, without those that the model trained on.

    Unless other posts are named, those of the outside suite are added under `outside`, and logged to the model's run.
    """
    if corpus and data:
        raise UncloakError("Give either --corpus or --data, not both.")
    register_built_ins(model, settings)
    registry = Registry(settings)
    version = registry.resolve(model)
    keep_freed_memory()
    hardware = Hardware.choose(settings.device, settings.precision)
    predictor = Predictor(registry.bundle_folder(version), hardware, settings.fast_tier)

    examples = _labelled_posts(predictor.bundle, corpus, data, settings)
    if not examples:
        raise UncloakError(f"The labelled posts of {version} are not in this warehouse. Give --data or --corpus.")
    examples, trained = in_split(examples, "test") or examples, text_keys(predictor.bundle, "train")
    unseen = [example for example in examples if text_key(example.text) not in trained]
    if not unseen:
        raise UncloakError(f"{version} was trained on all of these posts, so they cannot measure it.")
    by_prefix = {"": unseen}
    for example, disguise, _ in toxicloak_copies(unseen, settings):
        by_prefix.setdefault(f"{disguise}_", []).append(example)

    figures = {"model": str(version), "posts": len(unseen), "left_out_as_trained_on": len(examples) - len(unseen)}
    for prefix, posts in by_prefix.items():
        metrics = measure(predictor.bundle.recipe.output, posts, predictor.predict(posts), predictor.thresholds.post)
        figures |= {prefix + name: value for name, value in metrics.items()}
    if not (corpus or data) and (outside := outside_suite(predictor, settings)):
        with registry.reopen(version):
            tracking.log_outside_suite(outside)
        figures["outside"] = outside
    return figures


def _labelled_posts(bundle: Bundle, corpus: str | None, data: str | None, settings: Settings) -> list[Example]:
    """The named posts, else those of the model's public corpus, else those that it was made from."""
    recipe = bundle.recipe
    if corpus or data or not (recipe.corpus == OWN_CORPUS or recipe.reclaims):
        return labelled_posts(corpus or recipe.corpus, data, recipe, settings)
    return stored_split(bundle, settings)
