"""Gathers the texts beyond the labelled posts: disguised copies, and unlabelled texts for the fast tier."""

from collections.abc import Sequence

import polars as pl
import pyarrow as pa

from uncloak.features.augment import extra_texts
from uncloak.features.augment.generated import clauses
from uncloak.models.recipes.schema import Recipe
from uncloak.tasks.prepare.lexicon import shapes_for
from uncloak.tasks.prepare.split import in_split
from uncloak.tasks.request import Plan
from uncloak.tasks.step import step
from uncloak.warehouse.datasets.corpora import CORPORA, load_corpus
from uncloak.warehouse.datasets.toxicloak import toxicloak_copies
from uncloak.warehouse.inputs.examples import extra_text_table, read_examples, read_lexicon, text_key
from uncloak.warehouse.records import GENERATED, Example, ExtraText
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.storage.store import Ref, Warehouse
from uncloak.warehouse.tables.crawl import POSTS
from uncloak.warehouse.tables.training import VARIANTS

LONGEST_TEXT = 1000


@step
def disguise_posts(plan: Plan, split: Ref, lexicon: Ref, settings: Settings) -> Ref:
    """Store disguised copies of the labelled posts."""
    recipe = plan.recipe
    shapes = shapes_for(recipe, settings)

    def build() -> pa.Table:
        examples = read_examples(split.path)
        ours = extra_texts.disguised_copies(examples, read_lexicon(lexicon.path), shapes, recipe.lang, recipe.disguise)
        return extra_text_table([*ours, *toxicloak_copies(examples, settings)], examples)

    wanted = (recipe.disguise.copies, recipe.disguise.sample)
    inputs = (extra_texts.VERSION, split.fingerprint, lexicon.fingerprint, shapes, wanted)
    return Warehouse(settings.home).materialize(VARIANTS, inputs, build)


def unlabelled_texts(
    recipe: Recipe, examples: Sequence[Example], copies: Sequence[ExtraText], settings: Settings
) -> list[ExtraText]:
    """Texts for the student: a sample of the crawl, splices, and clauses, which are as short as real comments.

    They go into the job only, so no copy outlives the post that it is of.
    """
    if not recipe.wants_fast_tier(len(in_split(examples, "validation"))):
        return []
    posts = Warehouse(settings.home).scan(POSTS).filter(lang=recipe.lang).select("input_hash", "text")
    short = posts.filter(pl.col("text").str.strip_chars().str.len_chars().is_between(1, LONGEST_TEXT))
    sample = short.bottom_k(recipe.fast.crawl, by="input_hash").unique().sort("input_hash").collect()["text"]
    held_out_copies = [copy.example for copy in copies if copy.example.split != "train"]
    labelled = {text_key(post.text) for post in (*examples, *held_out_copies)}
    size = len(in_split(examples, "train"))
    return [
        *extra_texts.unlabelled([text for text in sample if text_key(text) not in labelled], "crawl"),
        *real_clauses(examples, recipe.fast.clauses * size, settings),
        *extra_texts.splices(examples, copies, recipe.fast.splices * size),
    ]


def real_clauses(examples: Sequence[Example], count: int, settings: Settings) -> list[ExtraText]:
    """Up to `count` clauses of real training posts, also of the corpora's posts that the mix left out."""
    posts = [example for example in in_split(examples, "train") if example.corpus != GENERATED]
    for corpus in sorted({post.corpus for post in posts} & CORPORA.keys()) if count else ():
        posts += [post for post in load_corpus(corpus, settings) if post.split in (None, "train")]
    held_out = {text_key(example.text) for example in examples if example.split != "train"}
    found = {clause for post in posts if text_key(post.text) not in held_out for clause in clauses(post.text)}
    keyed = sorted((text_key(clause), clause) for clause in found)  # Keys are hashes: a fixed, random order.
    return list(extra_texts.unlabelled([clause for key, clause in keyed if key not in held_out][:count], "clause"))
