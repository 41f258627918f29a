"""Trains the fast tier's student on what the full model says, and finds how far it can be trusted."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from random import Random

import numpy as np
import torch

from uncloak.models.families.base import Family
from uncloak.models.families.registry import student_of
from uncloak.models.job import Dataset, Job
from uncloak.models.metrics.measures import Metrics, headline, measure
from uncloak.models.scoring.cascade import FastTier
from uncloak.models.scoring.scorer import Margins, Scorer
from uncloak.models.thresholds import Thresholds
from uncloak.models.training.loop import Trainer
from uncloak.models.training.samples import Sample, Samples
from uncloak.models.training.swap_terms import TermSwapper
from uncloak.warehouse.records import GENERATED, Annotation, Array, Example, ExtraText, Output

log = logging.getLogger(__name__)

MOST_F1_LOST = 0.3
MOST_POST_F1_LOST = {"clean": 0.2, "disguised": MOST_F1_LOST}
FEWEST_FLAGS_KEPT = 98.5
"""The promise is 0.3 points and 97%. Margins that only just keep it on validation posts would break it on others."""
FEWEST_LABELLED_FLAGS_KEPT = 97.0
"""Where the team's crawl sets the margins, labelled posts are held to the promise alone: they are far harder."""
MOST_DISAGREEMENT = 0.02
"""On a small validation set, many errors can cancel out in F1 by luck."""
FEWEST_DECIDED = 0.1
"""Below this share the student costs about what it saves."""
HELD_OUT_TEXTS = 2000
"""The most crawled posts and clauses that are kept from the student, to find its limits on text like a crawl's."""

Check = Callable[[str, Metrics, bool], bool]


def unlabelled_splits(job: Job) -> tuple[Dataset, Dataset]:
    """The unlabelled texts that the student learns from, and those that it is tried on."""
    texts = job.copies(None)
    crawl_like = [post for post in texts.posts if post.kind != "splice"][::5]
    held_out = {post.example.text for post in crawl_like[:HELD_OUT_TEXTS]}
    return texts.where(lambda p: p.example.text not in held_out), texts.where(lambda p: p.example.text in held_out)


def distil(
    job: Job, teacher: Scorer, thresholds: Thresholds, start: Mapping[str, torch.Tensor] | None = None
) -> Family:
    """Train a student on the teacher's outputs for the training posts, their copies and the unlabelled texts.

    Generated posts keep their labels, which are exact and cost nothing: the teacher's pass is the slow part.
    """
    torch.manual_seed(job.recipe.train.seed)
    student = student_of(teacher.model).to(teacher.hardware.device)
    if start:
        student.load_state_dict(start)
    swapper, chance = TermSwapper.of(job.recipe, job.dataset("train")), Random(job.recipe.train.seed)
    train, copies, unlabelled = (
        _swapped(texts, swapper, chance)
        for texts in (job.dataset("train"), job.copies("train"), unlabelled_splits(job)[0])
    )
    generated = Samples.from_gold(student, train.where(_is_generated), copies.where(_is_generated))
    real = (train + copies + unlabelled).where(lambda post: not _is_generated(post))
    log.info("Distilling the fast tier from %d texts and %d generated posts", len(real.posts), len(generated.posts))
    samples = replace(generated, posts=[*generated.posts, *_taught(real, teacher, thresholds)], swapper=None)
    trainer = Trainer(student, teacher.hardware, job.checkpoints)
    # The last epoch is the nearest to the teacher. Validation F1 would favour one that has learnt less of the crawl.
    trainer.fit("fast", student.recipe.stages[0], samples, validation=None)
    return student


def _is_generated(post: ExtraText) -> bool:
    return post.example.corpus == GENERATED


def _swapped(texts: Dataset, swapper: TermSwapper | None, chance: Random) -> Dataset:
    """Terms are swapped once and not in each epoch, since the teacher must judge what the student is shown."""
    if not swapper:
        return texts
    swapped = [[swapper(window, chance) for window in post] for post in texts.features.posts]
    return Dataset(texts.posts, replace(texts.features, posts=swapped))


def _taught(texts: Dataset, teacher: Scorer, thresholds: Thresholds) -> Iterator[list[list[Sample]]]:
    """Each text as a post of `Samples`, with the teacher's outputs as its targets."""
    for text, windows, evidence in zip(
        texts.texts, texts.features.posts, teacher.evidence(texts.features), strict=True
    ):
        said = zip(windows, evidence, strict=True)
        yield [[(window, teacher.model.imitation(text, window, found, thresholds.item)) for window, found in said]]


@dataclass(frozen=True)
class Trial:
    """Both tiers' opinions of one set of validation posts."""

    output: Output
    thresholds: Thresholds
    examples: Sequence[Example]
    full: Sequence[Annotation]
    fast: Sequence[Annotation]
    margins: Sequence[Margins]

    def outcome(self, tier: FastTier) -> Metrics:
        """What the two tiers together, within these limits, gain and lose against the full model."""
        flags = self.thresholds.flags
        easy = np.array(
            [tier.trusts(flags(guess), margin) for guess, margin in zip(self.fast, self.margins, strict=True)]
        )
        mixed = [fast if decided else full for fast, full, decided in zip(self.fast, self.full, easy, strict=True)]
        before, after = (np.array(list(map(flags, each))) for each in (self.full, mixed))
        figures = {
            "decided": 100 * float(easy.mean()),
            "flags_kept": 100 - 100 * float((before & ~after).sum() / max(before.sum(), 1)),
            "disagreement": float((before != after).sum() / max(easy.sum(), 1)),
        }
        if self.examples[0].gold.score is not None:
            full, both = self._of_full, self._measured(mixed)
            figures["f1_lost"] = headline(self.output, full) - headline(self.output, both)
            figures["post_f1_lost"] = full["post_macro_f1"] - both["post_macro_f1"]
        return figures

    @cached_property
    def _of_full(self) -> Metrics:
        return self._measured(self.full)

    def _measured(self, annotations: Sequence[Annotation]) -> Metrics:
        return measure(self.output, self.examples, annotations, self.thresholds.post, soft=False)


def _flags_are_safe(name: str, figures: Metrics, by_crawl: bool) -> bool:
    if figures["disagreement"] > MOST_DISAGREEMENT:
        return False
    if by_crawl and name != "unlabelled":
        return figures["flags_kept"] >= FEWEST_LABELLED_FLAGS_KEPT
    return (
        figures.get("post_f1_lost", 0) <= MOST_POST_F1_LOST.get(name, 0) and figures["flags_kept"] >= FEWEST_FLAGS_KEPT
    )


def _all_is_safe(name: str, figures: Metrics, by_crawl: bool) -> bool:
    return _flags_are_safe(name, figures, by_crawl) and figures.get("f1_lost", 0) <= MOST_F1_LOST


def choose_margins(
    full_model: Scorer, student: Scorer, thresholds: Thresholds, datasets: dict[str, Dataset]
) -> tuple[FastTier | None, Metrics]:
    """The narrowest margins that keep the promise on all `datasets`, with their figures. None if it does not pay."""
    trials = {}
    for name, posts in datasets.items():
        if posts.examples:
            full = full_model(posts.texts, posts.features, thresholds)
            fast, margins_of_fast = student.with_margins(posts.texts, posts.features, thresholds)
            trials[name] = Trial(student.model.recipe.output, thresholds, posts.examples, full, fast, margins_of_fast)
    margins = np.concatenate([trial.margins for trial in trials.values()])
    by_crawl = bool(student.model.recipe.fast.fewest_crawl_posts)

    def narrowest(tier: FastTier, names: Sequence[str], found: Array, safe: Check) -> FastTier:
        """Stops at the first step that is unsafe, since a later one could be safe only by luck."""
        for step in np.quantile(found, np.linspace(0.99, 0, 100)).tolist():
            narrower = replace(tier, **{name: min(step, getattr(tier, name)) for name in names})
            if not all(safe(name, trial.outcome(narrower), by_crawl) for name, trial in trials.items()):
                break
            tier = narrower
        return tier

    # The flags must be safe whatever the spans or quadruples let through, so their margins come first.
    # Most of a crawl is clear, so that margin gets what room is left before the other does.
    posts, items = margins.T
    tier = FastTier(posts.max().item() + 1, posts.max().item() + 1, disagreement=0)
    for names in (["flagged_margin", "clear_margin"], ["clear_margin"], ["flagged_margin"]):
        tier = narrowest(tier, names, posts, _flags_are_safe)
    if len(items := items[np.isfinite(items)]):
        widest = items.max().item() + 1
        tier = replace(tier, item_margin=widest, clear_item_margin=widest)
        tier = narrowest(tier, ["item_margin", "clear_item_margin"], items, _all_is_safe)
    figures = {f"{name}_{key}": value for name, trial in trials.items() for key, value in trial.outcome(tier).items()}
    tier = replace(tier, disagreement=max(figures[f"{name}_disagreement"] for name in trials))
    return tier if figures["clean_decided"] >= 100 * FEWEST_DECIDED else None, figures
