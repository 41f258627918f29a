"""Tasks that learn a featurizer and materialize features."""

from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from uncloak.features.featurizer import Featurizer
from uncloak.features.lang.pinned import VERSION
from uncloak.features.lang.zh.glyphs import extend_atlas
from uncloak.features.tokens.tokenizer import Tokenizer
from uncloak.models.encoders.backbone import fit_to_backbone
from uncloak.tasks.prepare.lexicon import shapes_for
from uncloak.tasks.prepare.split import in_split
from uncloak.tasks.request import Plan
from uncloak.tasks.step import step
from uncloak.warehouse.inputs.examples import read_examples, read_extra_texts, read_lexicon
from uncloak.warehouse.inputs.windows import Features, Window, glyph_table
from uncloak.warehouse.records import Array, Example
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.storage.store import Ref, Warehouse
from uncloak.warehouse.tables.training import FEATURES, GLYPHS

CHUNK_POSTS = 5000

Inputs = dict[str, Ref]
"""The tables that a job is made of, by the names under which its lineage records them."""


@step
def open_backbone(plan: Plan) -> tuple[Plan, Tokenizer]:
    """Prove that the backbone is there before anything is stored, and fit the plan's windows to it."""
    recipe = fit_to_backbone(plan.recipe)
    return replace(plan, recipe=recipe), Tokenizer(recipe.backbone, recipe.features)


@step
def learn_featurizer(plan: Plan, tokenizer: Tokenizer, split: Ref, lexicon: Ref, settings: Settings) -> Featurizer:
    """Build the featurizer, whose tables are counted from the training posts alone."""
    train = [example.text for example in in_split(read_examples(split.path), "train")]
    shapes = shapes_for(plan.recipe, settings)
    return Featurizer.learn(plan.recipe.features, tokenizer, read_lexicon(lexicon.path), shapes, train)


@step
def materialize_features(
    featurizer: Featurizer, split: Ref, lexicon: Ref, extra_texts: Ref, settings: Settings
) -> Inputs:
    """Store the features of the labelled posts and of the extra texts, unless they are stored already."""
    warehouse = Warehouse(settings.home)
    made_from = (
        VERSION,
        split.fingerprint,
        lexicon.fingerprint,
        featurizer.tokenizer.fingerprint(),
        featurizer.settings,
    )
    of_posts = warehouse.materialize(FEATURES, made_from, lambda: feature_table(featurizer, read_examples(split.path)))
    of_extra = warehouse.materialize(
        FEATURES,
        (made_from, extra_texts.fingerprint),
        lambda: feature_table(featurizer, [text.example for text in read_extra_texts(extra_texts.path)]),
    )
    inputs = {"split": split, "lexicon": lexicon, "variants": extra_texts}
    inputs |= {"features": of_posts, "variant_features": of_extra}
    if featurizer.settings.glyphs:
        inputs["glyphs"] = warehouse.materialize(
            GLYPHS, (of_posts.fingerprint, of_extra.fingerprint), lambda: _drawn_glyphs([of_posts, of_extra])
        )
    return inputs


def feature_table(featurizer: Featurizer, examples: Sequence[Example]) -> pa.Table:
    """The rows of the `features` table for these posts."""
    posts: list[Sequence[Window]] = []
    for first in range(0, len(examples), CHUNK_POSTS):
        chunk = examples[first : first + CHUNK_POSTS]
        own_spans = [example.gold.spans if example.split == "train" else None for example in chunk]
        features, _ = featurizer([example.text for example in chunk], [example.bio for example in chunk], own_spans)
        posts += features.posts
    return Features(posts).to_table()


def _drawn_glyphs(features: Sequence[Ref]) -> pa.Table:
    atlas: dict[int, Array] = {}
    for ref in features:
        extend_atlas(atlas, FEATURES.read(ref.path)["glyph_ids"].combine_chunks().flatten().unique().to_pylist())
    return glyph_table(atlas)
