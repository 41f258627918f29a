"""The task that gathers labelled posts and splits them."""

import logging
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from uncloak.models.bundle import Bundle
from uncloak.models.recipes.schema import Recipe
from uncloak.tasks.prepare import mix, slur_uses
from uncloak.tasks.request import Plan, check_corpora
from uncloak.tasks.step import step
from uncloak.warehouse.datasets.corpora import load_corpus
from uncloak.warehouse.datasets.own_file import read_labelled
from uncloak.warehouse.datasets.splits import assign_splits
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.fingerprint import fingerprint
from uncloak.warehouse.inputs.examples import read_examples, split_table, text_key
from uncloak.warehouse.records import Example
from uncloak.warehouse.review import reviews
from uncloak.warehouse.review.random_sample import held_out_keys
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.storage.store import Ref, Warehouse
from uncloak.warehouse.tables.training import SPLITS

log = logging.getLogger(__name__)

SPLIT_VERSION = 3
"""Raise it when the step would give another result for the same inputs."""


@step
def split_posts(plan: Plan, settings: Settings) -> Ref:
    """Store the posts of all the recipe's sources, each in its split."""
    recipe, warehouse = plan.recipe, Warehouse(settings.home)
    examples = labelled_posts(recipe.corpus, plan.request.data, recipe, settings)
    for name in plan.mixed_in:
        examples += labelled_posts(name, None, recipe, settings)
    reviewed = _reviewed(recipe, warehouse)
    takes_reviews = recipe.mix.weights.get(reviews.CORPUS) and not recipe.reclaims
    for_calibration = held_out_keys(warehouse, recipe.lang) if takes_reviews else set()
    shares = {key: value for key, value in asdict(recipe.split).items() if recipe.split.folds or "fold" not in key}
    series = fingerprint(recipe.corpus, recipe.lang, recipe.output, shares)

    def build() -> pa.Table:
        earlier = warehouse.scan(SPLITS).filter(pl.col("series") == series).select("text_key", "split").collect()
        placed = assign_splits(examples, recipe.split, dict(earlier.iter_rows()), plan.mixed_in)
        if len({example.gold.score for example in in_split(placed, "train")}) < 2:
            raise UncloakError("The training posts are all hateful or all harmless. A model needs some of each.")
        if len(placed) < len(examples):
            log.info("Left out %d posts whose text is also in a more held-out split", len(examples) - len(placed))
        mixed = (slur_uses.mixed if recipe.reclaims else mix.mixed)(placed, recipe)
        mixed = [post for post in mixed if post.split != "train" or text_key(post.text) not in for_calibration]
        return split_table(mix.with_term_labels(_corrected(mixed, reviewed), recipe), series)

    made_from = (SPLIT_VERSION, series, examples, reviewed, sorted(for_calibration), mix.fingerprint_of(recipe))
    return warehouse.materialize(SPLITS, made_from, build)


def labelled_posts(corpus: str, data: str | None, recipe: Recipe, settings: Settings) -> list[Example]:
    """The posts of the team's own file if there is one, else of the public corpus."""
    if data:
        return read_labelled(Path(data), recipe.output, context=recipe.reclaims)
    check_corpora(corpus, recipe)
    examples = load_corpus(corpus, settings)
    if lacking := {example.corpus for example in examples if not example.gold.has(recipe.output)}:
        raise UncloakError(f"The corpus {min(lacking)} has no {recipe.output}, which this model needs.")
    return slur_uses.slur_uses(examples, recipe.lang) if recipe.reclaims else examples


def stored_split(bundle: Bundle, settings: Settings) -> list[Example]:
    """The labelled posts that a model was made from. Empty if it was trained in another home."""
    path = split_file(bundle, settings)
    return read_examples(path) if path.exists() else []


def split_file(bundle: Bundle, settings: Settings) -> Path:
    """The place of a model's labelled posts in this warehouse."""
    return settings.home.warehouse / SPLITS.name / bundle.manifest.lineage.files["split"]


def text_keys(bundle: Bundle, split: str) -> set[str]:
    """The keys of the texts that a model had in one split."""
    return set(pq.read_table(bundle.splits, filters=[("split", "=", split)])["text_key"].to_pylist())


def in_split(examples: Iterable[Example], split: str) -> list[Example]:
    """The posts of one split."""
    return [example for example in examples if example.split == split]


def _reviewed(recipe: Recipe, warehouse: Warehouse) -> list[Example]:
    reviewed = [] if recipe.reclaims else reviews.reviewed_examples(warehouse, recipe.lang, recipe.output)
    if reviewed and not recipe.mix.weights.get(reviews.CORPUS):
        log.info("Left out %d reviewed posts; --set mix.weights.reviews=1 adds them", len(reviewed))
        return []
    return reviewed


def _corrected(placed: list[Example], reviewed: list[Example]) -> list[Example]:
    """Reviews join the training split and overrule its labels. The held-out splits stay as they are."""
    if not reviewed:
        return placed
    held_out = {text_key(example.text) for example in placed if example.split != "train"}
    learnt = {key: replace(e, split="train") for e in reviewed if (key := text_key(e.text)) not in held_out}
    log.info("Added %d reviewed posts to the training split", len(learnt))
    return [*(example for example in placed if text_key(example.text) not in learnt), *learnt.values()]
