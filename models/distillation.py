"""Trains the fast tier's student on what the full model says, and finds how far it can be trusted."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from uncloak.models.cascade import FastTier
from uncloak.models.families import student_of
from uncloak.models.job import Job, Side
from uncloak.models.lessons import Lessons
from uncloak.models.metrics import Metrics, headline, measure
from uncloak.models.scorer import Scorer
from uncloak.models.thresholds import Thresholds
from uncloak.models.trainer import Trainer
from uncloak.warehouse.records import Annotation, Example, Kind

log = logging.getLogger(__name__)

# The promise is 0.3 points and 98%. Margins that only just keep it on validation posts would break it on others.
MOST_F1_LOST = 0.2
FEWEST_FLAGS_KEPT = 98.5
MOST_DISAGREEMENT = 0.02
"""On a small validation set, many errors can cancel out in F1 by luck."""
FEWEST_DECIDED = 0.1
"""Below this share the student costs about what it saves."""


def distil(job: Job, teacher: Scorer, thresholds: Thresholds) -> Scorer:
    texts = job.side("train") + job.copies("train") + job.copies(None)
    log.info("Distilling the fast tier from %d texts", len(texts.examples))
    said = zip(texts.examples, texts.features.posts, teacher.evidence(texts.features), strict=True)
    posts = [
        [
            [
                (w, teacher.model.imitation(example.text, w, e, thresholds.item))
                for w, e in zip(windows, evidence, strict=True)
            ]
        ]
        for example, windows, evidence in said
    ]
    torch.manual_seed(job.recipe.train.seed)
    student = student_of(teacher.model).to(teacher.hardware.device)
    trainer = Trainer(student, teacher.hardware, job.checkpoints)
    trainer.fit("fast", student.recipe.stages[0], Lessons(posts, texts.features.glyphs), job.side("validation"))
    return Scorer(student, teacher.hardware)


class Trial(NamedTuple):
    """Both tiers' opinions of one set of validation posts."""

    kind: Kind
    thresholds: Thresholds
    examples: Sequence[Example]
    full: Sequence[Annotation]
    fast: Sequence[Annotation]
    margins: Sequence[float]

    def outcome(self, tier: FastTier) -> Metrics:
        flags = self.thresholds.flags
        easy = np.array(
            [tier.trusts(flags(guess), margin) for guess, margin in zip(self.fast, self.margins, strict=True)]
        )
        mixed = [fast if decided else full for fast, full, decided in zip(self.fast, self.full, easy, strict=True)]
        before, after = (np.array(list(map(flags, each))) for each in (self.full, mixed))
        full, both = (
            measure(self.kind, self.examples, each, self.thresholds.post, soft=False) for each in (self.full, mixed)
        )
        return {
            "decided": 100 * float(easy.mean()),
            "f1_lost": max(
                headline(self.kind, full) - headline(self.kind, both), full["post_macro_f1"] - both["post_macro_f1"]
            ),
            "flags_kept": 100 - 100 * float((before & ~after).sum() / max(before.sum(), 1)),
            "disagreement": float((before != after).sum() / max(easy.sum(), 1)),
        }


def choose_margins(
    teacher: Scorer, student: Scorer, thresholds: Thresholds, sides: dict[str, Side]
) -> tuple[FastTier | None, Metrics]:
    """The narrowest margins that keep the promise on all `sides`, with their figures. None if it does not pay."""
    trials = {
        name: Trial(
            *(teacher.model.recipe.kind, thresholds, side.examples, teacher(side.texts, side.features, thresholds)),
            *student.with_margins(side.texts, side.features, thresholds),
        )
        for name, side in sides.items()
        if side.examples
    }
    margins = np.concatenate([trial.margins for trial in trials.values()])
    steps = [float(margins.max()) + 1, *np.quantile(margins, np.linspace(0.98, 0, 50)).tolist()]

    def safe(tier: FastTier) -> bool:
        return all(
            figures["f1_lost"] <= MOST_F1_LOST
            and figures["flags_kept"] >= FEWEST_FLAGS_KEPT
            and figures["disagreement"] <= MOST_DISAGREEMENT
            for figures in (trial.outcome(tier) for trial in trials.values())
        )

    def narrowest(start: FastTier, narrow: Callable[[FastTier, float], FastTier]) -> FastTier:
        """Stops at the first step that is unsafe, since a later one could be safe only by luck."""
        for step in steps:
            if not safe(narrower := narrow(start, step)):
                break
            start = narrower
        return start

    tier = narrowest(FastTier(steps[0], steps[0], 0), lambda _, step: FastTier(step, step, 0))
    tier = narrowest(tier, lambda wider, step: replace(wider, flagged_margin=min(step, wider.flagged_margin)))
    tier = narrowest(tier, lambda wider, step: replace(wider, clear_margin=min(step, wider.clear_margin)))
    figures = {f"{name}_{key}": value for name, trial in trials.items() for key, value in trial.outcome(tier).items()}
    tier = replace(tier, disagreement=max(figures[f"{name}_disagreement"] for name in trials))
    return tier if figures["clean_decided"] >= 100 * FEWEST_DECIDED else None, figures
