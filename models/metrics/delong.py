"""DeLong's paired test of two models' areas under the ROC curve, which needs no threshold."""

import numpy as np
from scipy.stats import norm, rankdata

from uncloak.models.metrics.bootstrap import CONFIDENCE, Comparison
from uncloak.warehouse.records import Array


def compare_auc(what: str, hateful: Array, old: Array, new: Array) -> Comparison:
    """A comparison of two models' scores of the same posts, of which at least two are hateful and two are not."""
    before, after = _placements(hateful, old), _placements(hateful, new)
    gains = after - before
    variance = sum(gains[label].var(ddof=1) / label.sum() for label in (hateful, ~hateful))
    at_best = gains[hateful].mean() + norm.ppf(CONFIDENCE) * np.sqrt(variance)
    return Comparison(what, len(hateful), float(before[hateful].mean()), float(after[hateful].mean()), float(at_best))


def _placements(hateful: Array, scores: Array) -> Array:
    """For each post, the percentage of the other label's posts that it is rightly ranked against. A tie is half."""
    below = rankdata(scores)
    for label in (hateful, ~hateful):
        below[label] = (below[label] - rankdata(scores[label])) / (~label).sum()
    return 100 * np.where(hateful, below, 1 - below)
