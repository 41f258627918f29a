"""The task that gathers labelled posts and splits them."""

import logging
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path

import polars as pl
import pyarrow as pa

from uncloak.models.recipes.schema import Recipe
from uncloak.tasks.request import Plan, check_corpora
from uncloak.tasks.step import step
from uncloak.warehouse.datasets.corpora import load_corpus
from uncloak.warehouse.datasets.own_file import read_labelled
from uncloak.warehouse.datasets.splits import assign_splits
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.fingerprint import fingerprint
from uncloak.warehouse.inputs.examples import split_table, text_key
from uncloak.warehouse.records import Example
from uncloak.warehouse.review.reviews import reviewed_examples
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.storage.store import Ref, Warehouse
from uncloak.warehouse.tables.training import SPLITS

log = logging.getLogger(__name__)

# Raise one when its step would give another result for the same inputs.
SPLIT_VERSION = 1


def labelled_posts(corpus: str, data: str | None, recipe: Recipe, settings: Settings) -> list[Example]:
    if data:
        return read_labelled(Path(data), recipe.output, context=recipe.reclaims)
    check_corpora(corpus, recipe)
    examples = load_corpus(corpus, settings)
    if lacking := {example.corpus for example in examples if not example.gold.has(recipe.output)}:
        raise UncloakError(f"The corpus {min(lacking)} has no {recipe.output}, which this model needs.")
    return examples


@step
def split_posts(plan: Plan, settings: Settings) -> Ref:
    recipe, warehouse = plan.recipe, Warehouse(settings.home)
    examples = labelled_posts(recipe.corpus, plan.request.data, recipe, settings)
    reviewed = [] if recipe.reclaims else reviewed_examples(warehouse, recipe.lang, recipe.output)
    shares = {key: value for key, value in asdict(recipe.split).items() if recipe.split.folds or "fold" not in key}
    series = fingerprint(recipe.corpus, recipe.lang, recipe.output, shares)

    def build() -> pa.Table:
        earlier = warehouse.scan(SPLITS).filter(pl.col("series") == series).select("text_key", "split").collect()
        placed = assign_splits(examples, recipe.split, dict(earlier.iter_rows()))
        if len({example.gold.score for example in placed if example.split == "train"}) < 2:
            raise UncloakError("The training posts are all hateful or all harmless. A model needs some of each.")
        if len(placed) < len(examples):
            log.info("Left out %d posts whose text is also on a more held-out side", len(examples) - len(placed))
        return split_table(_corrected(placed, reviewed), series)

    return warehouse.materialize(SPLITS, (SPLIT_VERSION, series, examples, reviewed), build)


def _corrected(placed: list[Example], reviewed: list[Example]) -> list[Example]:
    """Reviews join the training side and overrule its labels. The held-out sides stay as they are."""
    held_out = {text_key(example.text) for example in placed if example.split != "train"} if reviewed else set()
    learnt = {key: replace(e, split="train") for e in reviewed if (key := text_key(e.text)) not in held_out}
    if learnt:
        log.info("Added %d reviewed posts to the training side", len(learnt))
    return [*(example for example in placed if not learnt or text_key(example.text) not in learnt), *learnt.values()]


def in_split(examples: Iterable[Example], split: str) -> list[Example]:
    return [example for example in examples if example.split == split]
