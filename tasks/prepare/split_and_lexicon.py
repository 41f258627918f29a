"""Tasks that split labelled posts and build their lexicon."""

import logging
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path

import polars as pl
import pyarrow as pa

from uncloak.features.lang.zh.shapes import NO_SHAPES, Shapes, build_shapes
from uncloak.lexicon_builder.build.everyday import everyday_words
from uncloak.lexicon_builder.build.gazetteer import gazetteer, listed_terms
from uncloak.lexicon_builder.build.hsd import hated_speech_dictionary
from uncloak.lexicon_builder.build.reclaimable import reclaimable_terms
from uncloak.lexicon_builder.build.word_lists import PARTS, character_parts
from uncloak.models.recipes.schema import Recipe
from uncloak.tasks.request import Plan, check_corpora
from uncloak.tasks.step import step
from uncloak.warehouse.datasets.corpora import load_corpus
from uncloak.warehouse.datasets.own_file import read_labelled
from uncloak.warehouse.datasets.splits import assign_sides
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.fingerprint import fingerprint
from uncloak.warehouse.inputs.examples import lexicon_table, read_examples, split_table, text_key
from uncloak.warehouse.records import Example
from uncloak.warehouse.review.reviews import reviewed_examples
from uncloak.warehouse.review.term_proposals import accepted_terms
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.storage.migrations import migrate
from uncloak.warehouse.storage.store import Ref, Warehouse
from uncloak.warehouse.tables import specs as tables

log = logging.getLogger(__name__)

# Raise one when its step would give another result for the same inputs.
SPLIT_VERSION = 1
LEXICON_VERSION = 2


def labelled_posts(corpus: str, data: str | None, recipe: Recipe, settings: Settings) -> list[Example]:
    if data:
        return read_labelled(Path(data), recipe.kind, context=recipe.reclaims)
    check_corpora(corpus, recipe)
    examples = load_corpus(corpus, settings)
    if lacking := {example.corpus for example in examples if not example.gold.has(recipe.kind)}:
        raise UncloakError(f"The corpus {min(lacking)} has no {recipe.kind}, which this model needs.")
    return examples


@step
def split_posts(plan: Plan, settings: Settings) -> Ref:
    recipe, warehouse = plan.recipe, Warehouse(settings.home)
    examples = labelled_posts(recipe.corpus, plan.request.data, recipe, settings)
    reviewed = [] if recipe.reclaims else reviewed_examples(warehouse, recipe.lang, recipe.kind)
    shares = {key: value for key, value in asdict(recipe.split).items() if recipe.split.folds or "fold" not in key}
    series = fingerprint(recipe.corpus, recipe.lang, recipe.kind, shares)
    migrate(warehouse)

    def build() -> pa.Table:
        earlier = warehouse.scan(tables.SPLITS).filter(pl.col("series") == series).select("text_key", "split").collect()
        placed = assign_sides(examples, recipe.split, dict(earlier.iter_rows()))
        if len({example.gold.score for example in placed if example.split == "train"}) < 2:
            raise UncloakError("The training posts are all hateful or all harmless. A model needs some of each.")
        if len(placed) < len(examples):
            log.info("Left out %d posts whose text is also on a more held-out side", len(examples) - len(placed))
        return split_table(_corrected(placed, reviewed), series)

    return warehouse.materialize(tables.SPLITS, (SPLIT_VERSION, series, examples, reviewed), build)


def _corrected(placed: list[Example], reviewed: list[Example]) -> list[Example]:
    """Reviews join the training side and overrule its labels. The held-out sides stay as they are."""
    held_out = {text_key(example.text) for example in placed if example.split != "train"} if reviewed else set()
    learnt = {key: replace(e, split="train") for e in reviewed if (key := text_key(e.text)) not in held_out}
    if learnt:
        log.info("Added %d reviewed posts to the training side", len(learnt))
    return [*(example for example in placed if not learnt or text_key(example.text) not in learnt), *learnt.values()]


@step
def build_lexicon(plan: Plan, split: Ref, settings: Settings) -> Ref:
    recipe, warehouse = plan.recipe, Warehouse(settings.home)
    listed = listed_terms(recipe.lexicon, recipe.lang, plan.licence, settings)
    listed += [] if recipe.reclaims else accepted_terms(warehouse, recipe.lang)
    shapes, origin = shapes_for(recipe, settings), (recipe.lang, recipe.corpus, plan.licence)

    def build() -> pa.Table:
        examples = read_examples(split.path)
        train = on_side(examples, "train")
        slurs = reclaimable_terms(examples, *origin, has_list=bool(recipe.lexicon.files)) if recipe.reclaims else []
        mined = hated_speech_dictionary(train, *origin) if recipe.lexicon.hsd else []
        terms = [*mined, *gazetteer([*listed, *slurs], train)]
        guarded = recipe.features.disguises and not recipe.reclaims
        return lexicon_table([*terms, *(everyday_words(terms, shapes, train, *origin) if guarded else ())])

    switches = (recipe.lexicon.hsd, recipe.features.disguises, recipe.reclaims)
    return warehouse.materialize(tables.LEXICONS, (LEXICON_VERSION, split.fingerprint, switches, listed, shapes), build)


def shapes_for(recipe: Recipe, settings: Settings) -> Shapes:
    if recipe.lang != "zh":
        return NO_SHAPES
    return build_shapes(character_parts(settings) if PARTS in recipe.lexicon.lists else {})


def on_side(examples: Iterable[Example], split: str) -> list[Example]:
    return [example for example in examples if example.split == split]
