"""Tasks that decide whether a retraining can continue from a model version, and choose the posts that it needs."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl
import pyarrow as pa

from uncloak.features.featurizer import Featurizer
from uncloak.models.bundle import Bundle
from uncloak.models.encoders.backbone import fit_to_backbone
from uncloak.models.job import Job, Lineage
from uncloak.models.recipes.schema import Recipe
from uncloak.tasks.prepare.lexicon import build_lexicon
from uncloak.tasks.prepare.split import in_split, split_file, split_posts, stored_split, text_keys
from uncloak.tasks.request import Parent, Plan
from uncloak.tasks.step import step
from uncloak.warehouse.datasets.own_file import OWN_CORPUS
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.fingerprint import fingerprint
from uncloak.warehouse.inputs.examples import lexicon_table, read_examples, read_lexicon, split_table, text_key
from uncloak.warehouse.inputs.featurizer_files import FeaturizerFiles
from uncloak.warehouse.licences import strictest
from uncloak.warehouse.records import Example
from uncloak.warehouse.review import reviews
from uncloak.warehouse.review.random_sample import held_out_keys
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.storage.store import Ref, Warehouse
from uncloak.warehouse.tables.training import LEXICONS, SPLITS

log = logging.getLogger(__name__)

OWN_SOURCES = (reviews.CORPUS, OWN_CORPUS)
NEW_POST_REPEATS = 2
REPLAYED_PER_NEW_POST = 2
FEWEST_REPLAYED = 500
FEWEST_REPLAYED_TO_A_STUDENT = 3000
MEASURED_POSTS = {"validation": 1500, "test": 1000}
DISGUISED_TEST_POSTS = 60
CRAWL_POSTS = 4000
"""The student reads so many stored posts when the large network goes on learning too."""
RATE_SHARE = 0.5
"""A continued network learns at this share of its recipe's rates."""
STUDENT_EPOCHS, STUDENT_EPOCHS_ALONE = 2, 5
"""When the large network goes on learning too, and when it does not."""


@dataclass(frozen=True)
class Continuation:
    """A retraining that starts from the weights of an earlier version."""

    parent: Parent
    plan: Plan
    """The plan with the recipe of the short training. The new bundle keeps its parent's recipe."""
    split: Ref
    """All the model's labelled posts."""
    sample: Ref
    """Those that this training reads."""

    def lineage(self, of_sample: Lineage) -> Lineage:
        """The lineage of a model that has learnt from all that its parent did."""
        parents = Bundle(self.parent.folder).manifest.lineage
        link = {"version": self.parent.version, "digest": self.parent.digest, "retrain": self.parent.retrain}
        return replace(
            of_sample,
            dataset="+".join(dict.fromkeys(f"{parents.dataset}+{of_sample.dataset}".split("+"))),
            licence=strictest([parents.licence, of_sample.licence]),
            languages=sorted({*parents.languages, *of_sample.languages}),
            fingerprints=of_sample.fingerprints | {"split": self.split.fingerprint, "sample": self.sample.fingerprint},
            files=of_sample.files | {"split": self.split.path.name, "sample": self.sample.path.name},
            parents=[*parents.parents, link],
        )

    def add_to(self, job: Job) -> None:
        """Give a job the parent's bundle, and the split of each text. What an ancestor trained on stays so."""
        parent = Bundle(self.parent.folder).copy(job.parent)
        keys = pl.read_parquet(parent.splits, glob=False)
        if not self.parent.only_student:
            learnt = keys.filter(split="train")
            present = pl.read_parquet(self.split.path, columns=keys.columns, glob=False)
            keys = pl.concat([learnt, present.join(learnt, on="text_key", how="anti", maintain_order="left")])
        keys.write_parquet(job.text_keys)


@step
def plan_continuation(plan: Plan, settings: Settings) -> Continuation | None:
    """The short training that continues from the plan's parent. None, with the reason logged, if there can be none."""
    if not (parent := plan.parent):
        return None
    bundle = Bundle(parent.folder)
    if parent.only_student:
        return _of_student(plan, parent, settings)
    if reason := _unfit(bundle, plan.recipe):
        return _from_backbone(parent, reason)
    split = split_posts.fn(plan, settings)
    train = in_split(read_examples(split.path), "train")
    if gone := _withdrawn(bundle, train, settings):
        return _from_backbone(
            parent, f"it has learnt from {gone:,} of your posts that are not in the training data now"
        )
    new, known = _new_and_known(bundle, train, settings)
    if len(new) > len(known):
        return _from_backbone(parent, "most of the training posts are new to it")
    fewest = FEWEST_REPLAYED_TO_A_STUDENT if bundle.is_student_alone else FEWEST_REPLAYED
    replayed = _replay(known, max(fewest, REPLAYED_PER_NEW_POST * len(new)), parent.digest)
    log.info("Continuing from %s, on %d new posts and a replay of %d", parent.version, len(new), len(replayed))
    # A built-in model has a recipe of its own. Another's equals the plan's, whose word lists may have moved.
    recipe = bundle.recipe if bundle.is_student_alone else replace(bundle.recipe, lexicon=plan.recipe.lexicon)
    student_epochs = STUDENT_EPOCHS if bundle.has_student else 0
    short = replace(plan, recipe=_shortened(recipe, min(recipe.fast.crawl, CRAWL_POSTS), student_epochs))
    return Continuation(parent, short, split, _sample(parent, split, new * NEW_POST_REPEATS + replayed, settings))


@step
def continued_featurizer(continuation: Continuation, settings: Settings) -> tuple[Featurizer, Ref]:
    """The parent's featurizer and its lexicon, which is built again unless the large network is to stay as it is."""
    plan, folder = continuation.plan, Bundle(continuation.parent.folder).featurizer
    if continuation.parent.only_student:
        entries = read_lexicon(FeaturizerFiles(folder).lexicon)
        lexicon = Warehouse(settings.home).materialize(LEXICONS, entries, lambda: lexicon_table(entries))
    else:
        lexicon = build_lexicon.fn(plan, continuation.split, settings)
    parents = Featurizer.load(plan.recipe.features, folder)
    return Featurizer(parents.settings, parents.tokenizer, read_lexicon(lexicon.path), parents.tables), lexicon


def _of_student(plan: Plan, parent: Parent, settings: Settings) -> Continuation:
    """The training of the parent's student alone, on the crawl and on posts that the parent has trained on."""
    bundle = Bundle(parent.folder)
    if not bundle.has_student:
        raise UncloakError(f"{parent.version} has no fast tier, so there is no student to distil again.")
    if (stored := split_file(bundle, settings)).exists():
        split = Ref(stored, bundle.manifest.lineage.fingerprints["split"])
    else:
        split = split_posts.fn(plan, settings)
    learnt = text_keys(bundle, "train")
    known = [post for post in in_split(read_examples(split.path), "train") if text_key(post.text) in learnt]
    if not known:
        raise UncloakError(f"This home has none of the posts that {parent.version} was trained on.")
    replayed = _replay(known, FEWEST_REPLAYED_TO_A_STUDENT, parent.digest)
    log.info("Distilling the student of %s again", parent.version)
    short = replace(plan, recipe=_shortened(bundle.recipe, plan.recipe.fast.crawl, STUDENT_EPOCHS_ALONE))
    return Continuation(parent, short, split, _sample(parent, split, replayed, settings))


def _from_backbone(parent: Parent, reason: str) -> Continuation | None:
    log.info("Training from the backbone and not from %s: %s.", parent.version, reason)
    return None


def _unfit(bundle: Bundle, recipe: Recipe) -> str | None:
    """Why a training by `recipe` cannot go on from the bundle's weights, if it cannot."""
    try:
        bundle.verify()
    except UncloakError:
        return "its files are damaged"
    if recipe.reclaims:
        return "a model of reclaimed use learns nothing from reviews"
    if recipe.features.english:
        return "features.english numbers the terms by their counts, which new posts change"
    if bundle.is_student_alone:
        return None
    fitted = fit_to_backbone(replace(recipe, backbone=str(bundle.folder))).features  # The bundle has its configuration.
    if _without_paths(replace(recipe, features=fitted)) != _without_paths(bundle.recipe):
        return "its recipe was another"
    return None


def _without_paths(recipe: Recipe) -> Recipe:
    """The recipe as it is in any home. The lexicon is built again anyway."""
    return replace(recipe, backbone=Path(recipe.backbone).name, lexicon=replace(recipe.lexicon, files=()))


def _withdrawn(bundle: Bundle, train: Sequence[Example], settings: Settings) -> int:
    """How many of the team's posts the bundle has learnt from that were since forgotten, or taken out of their file.

    Weights cannot unlearn a post. A text that is now held out for calibration is still stored, and does not count.
    """
    keys = pl.read_parquet(bundle.splits, glob=False).filter(pl.col("corpus").is_in(OWN_SOURCES), split="train")
    present = {text_key(post.text) for post in train} | held_out_keys(Warehouse(settings.home), bundle.recipe.lang)
    return len(set(keys["text_key"]) - present)


def _new_and_known(bundle: Bundle, train: Sequence[Example], settings: Settings) -> tuple[list[Example], list[Example]]:
    """The team's posts that the bundle has not learnt with their present labels, and all other training posts."""
    learnt = text_keys(bundle, "train")
    earlier = {(post.text, post.gold) for post in stored_split(bundle, settings)}
    new, known = list[Example](), list[Example]()
    for post in train:
        # Of a bundle from another home only the texts are known, and a review may have overruled a label.
        has_learnt = (post.text, post.gold) in earlier if earlier else post.corpus != reviews.CORPUS
        is_new = post.corpus in OWN_SOURCES and not (has_learnt and text_key(post.text) in learnt)
        (new if is_new else known).append(post)
    return new, known


def _replay(known: Sequence[Example], count: int, seed: str) -> list[Example]:
    """A random `count` of the posts. Up to half are chosen among the team's own, which are the nearest to its crawl."""
    shuffled = sorted(known, key=lambda post: fingerprint(seed, post.text))
    own = [post for post in shuffled if post.corpus in OWN_SOURCES]
    others = [post for post in shuffled if post.corpus not in OWN_SOURCES]
    return [*own[: count // 2], *others, *own[count // 2 :]][:count]


def _sample(parent: Parent, split: Ref, train: list[Example], settings: Settings) -> Ref:
    """Store the training posts beside some of the held-out ones: the same for all versions, if unseen."""

    def build() -> pa.Table:
        learnt, posts = text_keys(Bundle(parent.folder), "train"), list(train)
        by_key = {text_key(post.text): post for post in read_examples(split.path) if post.split != "train"}
        unseen = [by_key[key] for key in sorted(by_key.keys() - learnt)]  # Keys are hashes: a fixed, random order.
        for name, count in MEASURED_POSTS.items():
            posts += in_split(unseen, name)[:count]
        return split_table(posts, series=parent.digest)

    # The features' fingerprint takes the parent, whose featurizer makes them, from this table's contents.
    return Warehouse(settings.home).materialize(
        SPLITS, (parent.digest, split.fingerprint, train, MEASURED_POSTS), build
    )


def _shortened(recipe: Recipe, crawl: int, student_epochs: int) -> Recipe:
    """The recipe for one gentle epoch of its last stage, and for going on with its student."""
    stage, fast = recipe.stages[-1], recipe.fast
    stage = replace(stage, epochs=1, rate=stage.rate * RATE_SHARE, head_rate=stage.head_rate * RATE_SHARE)
    return replace(
        recipe,
        stages=(stage,),
        fast=replace(fast, epochs=student_epochs, rate=fast.rate * RATE_SHARE, crawl=crawl, fewest_validation_posts=0),
        disguise=replace(recipe.disguise, sample=min(recipe.disguise.sample, DISGUISED_TEST_POSTS)),
    )
