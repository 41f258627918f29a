"""The fit to a sample of the crawl, its three targets, and the comparison of two models on that sample."""

import json
from dataclasses import asdict
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score

from uncloak.models.metrics.delong import compare_auc
from uncloak.models.thresholds import Thresholds
from uncloak.models.training.calibration_curve import CalibrationCurve, Target
from uncloak.models.training.operating_point import FILE, OperatingPoint
from uncloak.warehouse.errors import UncloakError

BEFORE = Thresholds(slope=0.5, shift=1.0)


def crawl(posts, seed):
    """Logits of a model that is calibrated at 50% prevalence, on a crawl with 5%."""
    chance = np.random.default_rng(seed)
    hateful = chance.random(posts) < 0.05
    return chance.normal(np.where(hateful, 4.5, -4.5), 3), hateful


def curve_of(logits, hateful):
    """For a crawl of 10,000 posts a day."""
    scores, recent = (expit(0.5 * values + 1) for values in (logits, crawl(20_000, 2)[0]))
    return CalibrationCurve(scores, hateful, recent, 10_000, BEFORE)


@pytest.mark.parametrize(("goal", "value"), [("precision", 0.8), ("recall", 0.9), ("flags_per_day", 200)])
def test_a_target_holds_on_posts_that_the_fit_has_not_seen(goal, value):
    curve = curve_of(*crawl(4000, 0))
    after, threshold = curve.thresholds, curve.threshold_for(Target(goal, value))
    assert (after.slope, after.shift) == pytest.approx((1, logit(0.05)), abs=0.25)
    logits, hateful = crawl(200_000, 1)
    scores = expit(after.slope * logits + after.shift)
    assert ((scores >= after.post) == (0.5 * logits + 1 >= 0)).all()
    flagged = scores >= threshold
    found = {"precision": hateful[flagged].mean(), "recall": flagged[hateful].mean()}
    found["flags_per_day"] = 10_000 * flagged.mean()
    assert found[goal] == pytest.approx(value, rel=0.07)
    assert {name: getattr(curve.at(threshold), name) for name in found} == pytest.approx(found, rel=0.1)


def test_a_term_that_always_flags_counts_at_every_threshold_but_not_in_the_fit():
    logits, hateful = crawl(1000, 0)
    scores = np.append(expit(0.5 * logits + 1), np.ones(100))
    curve = CalibrationCurve(scores, np.append(hateful, [False] * 100), scores, 1100, BEFORE)
    assert curve.thresholds == curve_of(logits, hateful).thresholds
    assert curve.at(1.0)[1:] == (100, 0, 0, 0, 100)
    with pytest.raises(UncloakError, match="still gives 100 flags a day"):
        curve.threshold_for(Target("flags_per_day", 50))


def test_what_a_sample_cannot_support_is_refused():
    logits, hateful = crawl(1000, 0)
    refused = {
        "needs 20 of each": (logits[:100], hateful[:100], "precision", 0.8),
        "score no higher": (-logits, hateful, "precision", 0.8),
        "No threshold reaches a precision of 0.8.*best is 0.3": (np.sign(logits), hateful, "precision", 0.8),
        "No threshold reaches a recall of 0.999": (logits, hateful, "recall", 0.999),
        "would flag them all": (logits, hateful, "flags_per_day", 10_000),
        "--recall takes a share": (logits, hateful, "recall", 80),
        "is no budget": (logits, hateful, "flags_per_day", float("nan")),
    }
    for message, (values, labels, *target) in refused.items():
        with pytest.raises(UncloakError, match=message):
            curve_of(values, labels).threshold_for(Target(*target))


def test_a_budget_below_the_samples_highest_score_has_no_precision():
    point = OperatingPoint.on(curve_of(*crawl(1000, 0)), 1.0, Target("flags_per_day", 1), BEFORE)
    assert "precision is unknown" in point.tags()["calibration"]
    assert point.tags()["target_flags_per_day"] == "1"


def test_the_point_of_an_older_release_has_a_precision_as_its_target(tmp_path):
    stored = {"target": 0.7, "thresholds": asdict(BEFORE), "trained": asdict(Thresholds())}
    (tmp_path / FILE).write_text(json.dumps(stored | {"posts": 900, "hateful": 50, "flagged": 40, "right": 30}))
    bundle = SimpleNamespace(folder=tmp_path, manifest=SimpleNamespace(thresholds=BEFORE))
    assert OperatingPoint.of(bundle).asked == Target("precision", 0.7)


def test_delongs_bound_is_the_paired_bootstraps():
    chance = np.random.default_rng(0)
    hateful = chance.random(400) < 0.3
    old = (hateful + chance.normal(size=400)).round(1)
    new = (old + chance.normal(size=400)).round(1)
    found = compare_auc("AUC", hateful, old, new)
    assert (found.old, found.new) == pytest.approx([100 * roc_auc_score(hateful, each) for each in (old, new)])
    gains = []
    for rows in chance.integers(0, 400, (300, 400)):
        resampled = compare_auc("AUC", hateful[rows], old[rows], new[rows])
        gains.append(resampled.new - resampled.old)
    assert found.at_best == pytest.approx(np.quantile(gains, 0.95), abs=0.7)
    assert not compare_auc("AUC", hateful, old, 2 * old).lost
