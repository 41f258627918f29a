"""Gathers the texts beyond the labelled posts: disguised copies, test suites, and the fast tier's reading."""

import logging
from collections.abc import Sequence

import polars as pl
import pyarrow as pa

from uncloak.features.augment import extra_texts
from uncloak.models.recipes.schema import Recipe
from uncloak.tasks.prepare.lexicon import shapes_for
from uncloak.tasks.prepare.split import in_split
from uncloak.tasks.request import Plan
from uncloak.tasks.step import step
from uncloak.warehouse.datasets.suites import cloaked_forms, mandarin_hatecheck
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.inputs.examples import extra_text_table, read_examples, read_lexicon, text_key
from uncloak.warehouse.records import Example, ExtraText
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.storage.store import Ref, Warehouse
from uncloak.warehouse.tables.crawl import POSTS
from uncloak.warehouse.tables.training import VARIANTS

log = logging.getLogger(__name__)

LONGEST_TEXT = 1000


@step
def disguise_posts(plan: Plan, split: Ref, lexicon: Ref, settings: Settings) -> Ref:
    recipe = plan.recipe
    shapes, suite = shapes_for(recipe, settings), _hatecheck(recipe, settings)

    def build() -> pa.Table:
        examples = read_examples(split.path)
        ours = extra_texts.disguised_copies(examples, read_lexicon(lexicon.path), shapes, recipe.lang, recipe.disguise)
        return extra_text_table([*ours, *cloaked_forms(examples, settings), *suite], examples)

    wanted = (recipe.disguise.copies, recipe.disguise.sample, len(suite))
    inputs = (extra_texts.VERSION, split.fingerprint, lexicon.fingerprint, shapes, wanted)
    return Warehouse(settings.home).materialize(VARIANTS, inputs, build)


def _hatecheck(recipe: Recipe, settings: Settings) -> list[ExtraText]:
    try:
        return mandarin_hatecheck(settings) if recipe.lang == "zh" and recipe.disguise.hatecheck else []
    except UncloakError as error:  # It is only reported, so training need not wait for a network.
        log.warning("The robustness table will lack HateCheck: %s", error)
        return []


def unlabelled_texts(
    recipe: Recipe, examples: Sequence[Example], copies: Sequence[ExtraText], settings: Settings
) -> list[ExtraText]:
    """A sample of the crawl, and splices. They go into the job only, so no copy outlives the post that it is of."""
    if not recipe.wants_fast_tier(len(in_split(examples, "validation"))):
        return []
    posts = Warehouse(settings.home).scan(POSTS).filter(lang=recipe.lang).select("input_hash", "text")
    short = posts.filter(pl.col("text").str.strip_chars().str.len_chars().is_between(1, LONGEST_TEXT))
    sample = short.bottom_k(recipe.fast.crawl, by="input_hash").unique().sort("input_hash").collect()["text"]
    labelled = {
        text_key(post.text) for post in (*examples, *(copy.example for copy in copies if copy.example.split != "train"))
    }
    crawl = extra_texts.unlabelled([text for text in sample if text_key(text) not in labelled], "crawl")
    return [*crawl, *extra_texts.splices(examples, copies, recipe.fast.splices * len(in_split(examples, "train")))]
