"""Tasks that split labelled posts and build their lexicon."""

import logging
from collections.abc import Iterable
from pathlib import Path

import polars as pl
import pyarrow as pa

from uncloak.lexicon_builder.gazetteer import gazetteer, listed_terms
from uncloak.lexicon_builder.hsd import hated_speech_dictionary
from uncloak.tasks.request import Plan
from uncloak.tasks.step import step
from uncloak.warehouse import tables
from uncloak.warehouse.corpora import load_corpus
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.examples import lexicon_table, read_examples, split_table
from uncloak.warehouse.fingerprint import fingerprint
from uncloak.warehouse.labelled import read_labelled
from uncloak.warehouse.records import Example, Kind
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.splits import assign_sides
from uncloak.warehouse.store import Ref, Warehouse

log = logging.getLogger(__name__)

# Raise one when its step would give another result for the same inputs.
SPLIT_VERSION = 1
LEXICON_VERSION = 1


def labelled_posts(corpus: str, data: str | None, kind: Kind, settings: Settings) -> list[Example]:
    examples = read_labelled(Path(data), kind) if data else load_corpus(corpus, settings)
    if lacking := {example.corpus for example in examples if not example.gold.has(kind)}:
        raise UncloakError(f"The corpus {min(lacking)} has no {kind}, which this model needs.")
    return examples


@step
def split_posts(plan: Plan, settings: Settings) -> Ref:
    recipe, warehouse = plan.recipe, Warehouse(settings.home)
    examples = labelled_posts(recipe.corpus, plan.request.data, recipe.kind, settings)
    series = fingerprint(recipe.corpus, recipe.lang, recipe.kind, recipe.split)

    def build() -> pa.Table:
        earlier = warehouse.scan(tables.SPLITS).filter(pl.col("series") == series).select("text_key", "split").collect()
        placed = assign_sides(examples, recipe.split, dict(earlier.iter_rows()))
        if len({example.gold.score for example in placed if example.split == "train"}) < 2:
            raise UncloakError("The training posts are all hateful or all harmless. A model needs some of each.")
        if len(placed) < len(examples):
            log.info("Left out %d posts whose text is also on a more held-out side", len(examples) - len(placed))
        return split_table(placed, series)

    return warehouse.materialize(tables.SPLITS, (SPLIT_VERSION, series, examples), build)


@step
def build_lexicon(plan: Plan, split: Ref, settings: Settings) -> Ref:
    recipe = plan.recipe
    listed = listed_terms(recipe.lexicon, recipe.lang, plan.licence, settings)

    def build() -> pa.Table:
        train = on_side(read_examples(split.path), "train")
        mined = hated_speech_dictionary(train, recipe.lang, recipe.corpus, plan.licence) if recipe.lexicon.hsd else []
        return lexicon_table([*mined, *gazetteer(listed, train)])

    inputs = (LEXICON_VERSION, split.fingerprint, recipe.lexicon.hsd, listed)
    return Warehouse(settings.home).materialize(tables.LEXICONS, inputs, build)


def on_side(examples: Iterable[Example], split: str) -> list[Example]:
    return [example for example in examples if example.split == split]
