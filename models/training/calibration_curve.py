"""Fits probabilities to a uniform sample of the team's crawl, and finds the threshold that meets a target."""

import math
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import expit, logit

from uncloak.models.thresholds import Thresholds
from uncloak.models.training.tune_thresholds import platt
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.records import Array

MIN_EACH = 20
"""The fewest hateful posts, harmless posts and flags. Below it, a precision of 0.8 cannot be told from one of 0.55."""

Goal = Literal["precision", "recall", "flags_per_day"]


@dataclass(frozen=True)
class Target:
    """What a team asks of a threshold: a precision, a recall, or at most so many flags a day."""

    goal: Goal
    value: float

    def __post_init__(self) -> None:
        if self.goal == "flags_per_day":
            if not 1 <= self.value < math.inf:
                raise UncloakError(f"{self} is no budget. Give a number of flags, such as 300.")
        elif not 0 < self.value < 1:
            raise UncloakError(f"--{self.goal} takes a share between 0 and 1, such as 0.8, not {self.value:g}.")

    def __str__(self) -> str:
        return f"--{self.goal.replace('_', '-')} {self.value:g}"


class Figures(NamedTuple):
    """What one threshold gives. `flagged` and `right` count the sample's posts."""

    threshold: float
    flagged: int
    right: int
    precision: float
    """NaN if nothing in the sample is flagged."""
    recall: float
    flags_per_day: float


class CalibrationCurve:
    """Precision, recall and flags a day at every threshold, on the scale of fitted probabilities."""

    def __init__(self, scores: Array, hateful: Array, crawl: Array, per_day: float, thresholds: Thresholds) -> None:
        """Fit the sample's `scores`. `crawl` has those of recent posts, of which `per_day` come each day.

        Both are on the scale of `thresholds`. A score of 1 comes from a term that always flags, and stays 1.
        """
        positives = int(hateful.sum())
        if not has_enough(hateful):
            raise UncloakError(
                f"The random sample has {positives:,} hateful and {len(hateful) - positives:,} harmless posts, and "
                f"calibration needs {MIN_EACH} of each. Review another sheet: uncloak review export SHEET --random 500"
            )
        slope, shift = platt(_logits(scores[scores < 1]), hateful[scores < 1])
        if not slope > 0:
            raise UncloakError("In the random sample, hateful posts score no higher than harmless ones. Retrain.")

        def fitted(values: Array) -> Array:
            return np.where(values < 1, expit(slope * _logits(values) + shift), 1)

        order = np.argsort(-scores)
        self.scores, self.hateful, self.per_day = fitted(scores[order]), hateful[order], per_day
        self._crawl = fitted(-np.sort(-crawl))
        self.thresholds = replace(
            thresholds,
            post=float(fitted(np.array(thresholds.post))),
            slope=slope * thresholds.slope,
            shift=slope * thresholds.shift + shift,
        )
        """Those that give the fitted probabilities, and flag the same posts as before."""

    def at(self, threshold: float) -> Figures:
        """The figures of one threshold."""
        flagged = self.hateful[self.scores >= threshold]
        precision = float(flagged.mean()) if len(flagged) else math.nan
        per_day = self.per_day * float(np.mean(self._crawl >= threshold)) if len(self._crawl) else 0
        right = int(flagged.sum())
        return Figures(threshold, len(flagged), right, precision, right / int(self.hateful.sum()), per_day)

    def threshold_for(self, target: Target) -> float:
        """The threshold that meets the target with the most flags, or for a recall with the fewest.

        Stopping just where a sample meets its target favours a lucky run, so one false flag, or one miss, is added.
        """
        if target.goal == "flags_per_day":
            return self._within_budget(target.value)
        flags, thresholds = _cuts(self.scores)
        right = self.hateful.cumsum()[flags - 1]
        if target.goal == "precision":
            reached = np.where(flags >= MIN_EACH, right / (flags + 1), 0)
        else:
            reached = right / (self.hateful.sum() + 1)
        if not len(meeting := thresholds[reached >= target.value]):
            enough = f" with {MIN_EACH} or more flags" if target.goal == "precision" else ""
            raise UncloakError(
                f"No threshold reaches a {target.goal} of {target.value:g}{enough} in the random sample; the best is "
                f"{np.floor(100 * reached.max()) / 100:.2f}. Ask for less, review more random posts, or retrain."
            )
        return float(meeting[-1 if target.goal == "precision" else 0])

    def _within_budget(self, budget: float) -> float:
        if budget >= self.per_day:
            raise UncloakError(f"The crawl has {self.per_day:,.0f} posts a day, so that budget would flag them all.")
        flags, thresholds = _cuts(self._crawl)
        per_day = self.per_day * flags / len(self._crawl)
        if per_day[0] > budget:
            raise UncloakError(f"The highest threshold still gives {math.ceil(per_day[0]):,} flags a day. Allow more.")
        return float(thresholds[per_day <= budget][-1])


def has_enough(hateful: Array) -> bool:
    """Whether a sample with these labels can measure a model."""
    return bool(min(hateful.sum(), len(hateful) - hateful.sum()) >= MIN_EACH)


def _logits(scores: Array) -> Array:
    return np.asarray(logit(np.clip(scores, 1e-12, 1 - 1e-12)))


def _cuts(falling: Array) -> tuple[Array, Array]:
    """Each number of flags that a threshold can give, and that threshold. None parts equal scores."""
    below = np.append(falling[1:], 0)
    last = np.flatnonzero(falling > below)
    return last + 1, (falling[last] + below[last]) / 2
