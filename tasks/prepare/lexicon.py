"""The task that builds a recipe's lexicon."""

import pyarrow as pa

from uncloak.features.lang.languages import language
from uncloak.features.lang.zh.shapes import Shapes
from uncloak.lexicon_builder.build.everyday import everyday_words
from uncloak.lexicon_builder.build.hsd import hated_speech_dictionary
from uncloak.lexicon_builder.build.merge_lists import listed_terms, merged_and_counted
from uncloak.lexicon_builder.build.reclaimable import reclaimable_terms
from uncloak.lexicon_builder.build.word_lists import PARTS, character_parts
from uncloak.models.recipes.schema import Recipe
from uncloak.tasks.prepare.split import in_split
from uncloak.tasks.request import Plan
from uncloak.tasks.step import step
from uncloak.warehouse.inputs.examples import lexicon_table, read_examples
from uncloak.warehouse.review.term_proposals import accepted_terms, decisions
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.storage.store import Ref, Warehouse
from uncloak.warehouse.tables.training import LEXICONS

LEXICON_VERSION = 3
"""Raise it when the step would give another result for the same inputs."""


def rejected_terms(warehouse: Warehouse, lang: str) -> set[str]:
    """The terms that reviewers do not want, whichever list has them."""
    return set(decisions(warehouse).filter(lang=lang, accepted=False)["term"])


@step
def build_lexicon(plan: Plan, split: Ref, settings: Settings) -> Ref:
    """Store the lexicon: the word lists, reviewers' decisions on terms, and what the training posts say of them."""
    recipe, warehouse = plan.recipe, Warehouse(settings.home)
    listed = listed_terms(recipe.lexicon, recipe.lang, plan.licence, settings)
    if not recipe.reclaims:
        rejected = rejected_terms(warehouse, recipe.lang)
        listed = [entry for entry in listed if entry.form != "phrase" or entry.term not in rejected]
        listed += accepted_terms(warehouse, recipe.lang)
    shapes, origin = shapes_for(recipe, settings), (recipe.lang, recipe.corpus, plan.licence)

    def build() -> pa.Table:
        examples = read_examples(split.path)
        train = in_split(examples, "train")
        slurs = reclaimable_terms(examples, *origin, has_list=bool(recipe.lexicon.files)) if recipe.reclaims else []
        mined = hated_speech_dictionary(train, *origin) if recipe.lexicon.hsd else []
        terms = [*mined, *merged_and_counted([*listed, *slurs], train)]
        if recipe.features.disguises and not recipe.reclaims:
            terms += everyday_words(terms, shapes, train, *origin)
        return lexicon_table(terms)

    switches = (recipe.lexicon.hsd, recipe.features.disguises, recipe.reclaims)
    return warehouse.materialize(LEXICONS, (LEXICON_VERSION, split.fingerprint, switches, listed, shapes), build)


def shapes_for(recipe: Recipe, settings: Settings) -> Shapes:
    """The look-alike and split characters of the recipe's language."""
    return language(recipe.lang).shapes(character_parts(settings) if PARTS in recipe.lexicon.lists else {})
