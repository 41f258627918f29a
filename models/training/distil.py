"""Trains the fast tier's student on what the full model says, and finds how far it can be trusted."""

import logging
from collections.abc import Callable, Sequence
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
from uncloak.models.training.samples import Samples
from uncloak.models.training.swap_terms import TermSwapper
from uncloak.warehouse.records import Annotation, Array, Example, Output

log = logging.getLogger(__name__)

MOST_F1_LOST = 0.3
MOST_POST_F1_LOST = {"clean": 0.2, "disguised": MOST_F1_LOST}
FEWEST_FLAGS_KEPT = 98.5
"""The promise is 0.3 points and 97%. Margins that only just keep it on validation posts would break it on others."""
MOST_DISAGREEMENT = 0.02
"""On a small validation set, many errors can cancel out in F1 by luck."""
FEWEST_DECIDED = 0.1
"""Below this share the student costs about what it saves."""
HELD_OUT_TEXTS = 2000
"""The most crawled posts and clauses that are kept from the student, to find its limits on text like a crawl's."""


def unlabelled_splits(job: Job) -> tuple[Dataset, Dataset]:
    """The unlabelled texts that the student learns from, and those that it is tried on."""
    texts = job.copies(None)
    crawl_like = [post for post in texts.posts if post.kind != "splice"][::5]
    held_out = {post.example.text for post in crawl_like[:HELD_OUT_TEXTS]}
    return texts.where(lambda p: p.example.text not in held_out), texts.where(lambda p: p.example.text in held_out)


def distil(job: Job, teacher: Scorer, thresholds: Thresholds) -> Family:
    """Train a student on the teacher's outputs for the training posts, their copies and the unlabelled texts."""
    texts = job.dataset("train") + job.copies("train") + unlabelled_splits(job)[0]
    log.info("Distilling the fast tier from %d texts", len(texts.examples))
    features = texts.features
    if swapper := TermSwapper.of(job.recipe, job.dataset("train")):
        chance = Random(job.recipe.train.seed)
        features = replace(features, posts=[[swapper(window, chance) for window in post] for post in features.posts])
    posts = []
    for text, windows, evidence in zip(texts.texts, features.posts, teacher.evidence(features), strict=True):
        said = zip(windows, evidence, strict=True)
        posts.append([[(window, teacher.model.imitation(text, window, e, thresholds.item)) for window, e in said]])
    torch.manual_seed(job.recipe.train.seed)
    student = student_of(teacher.model).to(teacher.hardware.device)
    trainer = Trainer(student, teacher.hardware, job.checkpoints)
    trainer.fit("fast", student.recipe.stages[0], Samples(posts, features.glyphs), job.dataset("validation"))
    return student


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


def _flags_are_safe(name: str, figures: Metrics) -> bool:
    return (
        figures.get("post_f1_lost", 0) <= MOST_POST_F1_LOST.get(name, 0)
        and figures["flags_kept"] >= FEWEST_FLAGS_KEPT
        and figures["disagreement"] <= MOST_DISAGREEMENT
    )


def _all_is_safe(name: str, figures: Metrics) -> bool:
    return _flags_are_safe(name, figures) and figures.get("f1_lost", 0) <= MOST_F1_LOST


def choose_margins(
    teacher: Scorer, student: Scorer, thresholds: Thresholds, datasets: dict[str, Dataset]
) -> tuple[FastTier | None, Metrics]:
    """The narrowest margins that keep the promise on all `datasets`, with their figures. None if it does not pay."""
    trials = {}
    for name, posts in datasets.items():
        if posts.examples:
            full = teacher(posts.texts, posts.features, thresholds)
            fast, margins_of_fast = student.with_margins(posts.texts, posts.features, thresholds)
            trials[name] = Trial(teacher.model.recipe.output, thresholds, posts.examples, full, fast, margins_of_fast)
    margins = np.concatenate([trial.margins for trial in trials.values()])

    def narrowest(tier: FastTier, names: Sequence[str], found: Array, safe: Callable[[str, Metrics], bool]) -> FastTier:
        """Stops at the first step that is unsafe, since a later one could be safe only by luck."""
        for step in np.quantile(found, np.linspace(0.99, 0, 100)).tolist():
            narrower = replace(tier, **{name: min(step, getattr(tier, name)) for name in names})
            if not all(safe(name, trial.outcome(narrower)) for name, trial in trials.items()):
                break
            tier = narrower
        return tier

    # The flags must be safe whatever the spans or quadruples let through, so their margins come first.
    posts, items = margins.T
    tier = FastTier(posts.max().item() + 1, posts.max().item() + 1, disagreement=0)
    for names in (["flagged_margin", "clear_margin"], ["flagged_margin"], ["clear_margin"]):
        tier = narrowest(tier, names, posts, _flags_are_safe)
    if len(items := items[np.isfinite(items)]):
        widest = items.max().item() + 1
        tier = replace(tier, item_margin=widest, clear_item_margin=widest)
        tier = narrowest(tier, ["item_margin", "clear_item_margin"], items, _all_is_safe)
    figures = {f"{name}_{key}": value for name, trial in trials.items() for key, value in trial.outcome(tier).items()}
    tier = replace(tier, disagreement=max(figures[f"{name}_disagreement"] for name in trials))
    return tier if figures["clean_decided"] >= 100 * FEWEST_DECIDED else None, figures
