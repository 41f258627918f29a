"""Fits probability and threshold to a uniform sample of the team's own crawl."""

import json
from dataclasses import asdict, dataclass, replace
from typing import Self

import numpy as np
from scipy.special import expit, logit
from scipy.stats import binomtest

from uncloak.models.bundle import Bundle
from uncloak.models.thresholds import Thresholds
from uncloak.models.training.tune_thresholds import platt
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.records import Array

FILE = "operating_point.json"
MIN_EACH = 20
"""The fewest hateful posts, harmless posts and flags. Below it, a precision of 0.8 cannot be told from one of 0.55."""


@dataclass(frozen=True)
class OperatingPoint:
    """What `uncloak calibrate` found. It travels in the bundle, so versions derived from that one keep it."""

    target: float
    thresholds: Thresholds
    trained: Thresholds
    """The thresholds that training chose."""
    posts: int
    hateful: int
    flagged: int
    right: int

    @classmethod
    def of(cls, bundle: Bundle) -> Self | None:
        """The bundle's operating point. None if it has none that still holds."""
        if not (bundle.folder / FILE).exists():
            return None
        found = json.loads((bundle.folder / FILE).read_bytes())
        found["thresholds"], found["trained"] = Thresholds(**found["thresholds"]), Thresholds(**found["trained"])
        point = cls(**found)
        return point if point.thresholds == bundle.manifest.thresholds else None  # Else they were chosen again since.

    def save(self, bundle: Bundle) -> None:
        """Write it into a bundle that is being derived, whose figures for scores and flags then no longer hold."""
        (bundle.folder / FILE).write_text(json.dumps(asdict(self), indent=2))
        metrics = {
            split: {name: value for name, value in figures.items() if not name.startswith("post_")}
            for split, figures in bundle.manifest.metrics.items()
        }
        metrics["sample"] = {
            "post_precision": 100 * self.right / self.flagged,
            "post_recall": 100 * self.right / self.hateful,
        }
        bundle.manifest = replace(
            bundle.manifest, thresholds=self.thresholds, metrics=metrics, reliability={}, robustness={}
        )

    def __str__(self) -> str:
        low, high = binomtest(self.right, self.flagged).proportion_ci(method="wilson")
        return (
            f"Of {self.posts:,} random posts, {self.hateful:,} are hateful. At the threshold "
            f"{self.thresholds.post:.2f}, precision is {self.right / self.flagged:.0%} "
            f"(95% interval {low:.0%} to {high:.0%}) and recall {self.right / self.hateful:.0%}."
        )


def trained_thresholds(bundle: Bundle) -> Thresholds:
    """The thresholds that training chose, before any calibration."""
    point = OperatingPoint.of(bundle)
    return point.trained if point else bundle.manifest.thresholds


def trained_post(bundle: Bundle) -> float:
    """The threshold that training chose, on the bundle's present scale. Versions are compared there."""
    trained, present = trained_thresholds(bundle), bundle.manifest.thresholds
    if trained == present:
        return present.post
    return float(expit(present.slope * (logit(trained.post) - trained.shift) / trained.slope + present.shift))


def fit(scores: Array, hateful: Array, target: float, thresholds: Thresholds, trained: Thresholds) -> OperatingPoint:
    """The operating point that flags most posts at a precision of `target`.

    `scores` are on the scale of `thresholds`.
    """
    posts, positives = len(hateful), int(hateful.sum())
    if min(positives, posts - positives) < MIN_EACH:
        raise UncloakError(
            f"The random sample has {positives:,} hateful and {posts - positives:,} harmless posts, and calibration "
            f"needs {MIN_EACH} of each. Review another sheet: uncloak review export SHEET --random 500"
        )
    order = np.argsort(-scores)
    logits, hateful = logit(np.clip(scores[order], 1e-12, 1 - 1e-12)), hateful[order]
    slope, shift = platt(logits, hateful)
    if slope <= 0:
        raise UncloakError("In the random sample, hateful posts score no higher than harmless ones. Retrain the model.")
    flagged = _most_flags(logits, hateful, target)
    cut = logits[flagged - 1 : flagged + 1].mean()
    composed = replace(
        thresholds,
        post=float(expit(slope * cut + shift)),
        slope=slope * thresholds.slope,
        shift=slope * thresholds.shift + shift,
    )
    return OperatingPoint(target, composed, trained, posts, positives, flagged, int(hateful[:flagged].sum()))


def _most_flags(logits: Array, hateful: Array, target: float) -> int:
    """How many of the best-scored posts to flag. Taking the most favours a lucky run, so one false flag is added."""
    flags = np.arange(1, len(logits) + 1)
    precision = hateful.cumsum() / (flags + 1)
    precision[(flags < MIN_EACH) | (np.diff(logits, append=-np.inf) == 0)] = 0  # No threshold parts equal scores.
    if precision.max() < target:
        raise UncloakError(
            f"No threshold reaches a precision of {target:g} with {MIN_EACH} or more flags in the random sample; the "
            f"best is {np.floor(100 * precision.max()) / 100:.2f}. Ask for less, review more random posts, or retrain."
        )
    return int(flags[precision >= target][-1])
