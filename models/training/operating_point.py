"""The threshold that a team chose for its own crawl, as a bundle stores it."""

import json
from dataclasses import asdict, dataclass, replace
from typing import Self

from scipy.special import expit, logit
from scipy.stats import binomtest

from uncloak.models.bundle import Bundle
from uncloak.models.thresholds import Thresholds
from uncloak.models.training.calibration_curve import CalibrationCurve, Goal, Target

FILE = "operating_point.json"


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
    goal: Goal = "precision"
    """What `target` is."""
    flags_per_day: float = 0

    @classmethod
    def on(cls, curve: CalibrationCurve, threshold: float, target: Target, trained: Thresholds) -> Self:
        """The operating point at one threshold of a curve."""
        at, thresholds = curve.at(threshold), replace(curve.thresholds, post=threshold)
        counts = len(curve.hateful), int(curve.hateful.sum()), at.flagged, at.right
        return cls(target.value, thresholds, trained, *counts, target.goal, at.flags_per_day)

    @classmethod
    def of(cls, bundle: Bundle) -> Self | None:
        """The bundle's operating point. None if it has none that still holds."""
        if not (bundle.folder / FILE).exists():
            return None
        found = json.loads((bundle.folder / FILE).read_bytes())
        found["thresholds"], found["trained"] = Thresholds(**found["thresholds"]), Thresholds(**found["trained"])
        point = cls(**found)
        return point if point.thresholds == bundle.manifest.thresholds else None  # Else they were chosen again since.

    @property
    def asked(self) -> Target:
        """The target that it meets."""
        return Target(self.goal, self.target)

    def save(self, bundle: Bundle) -> None:
        """Write it into a bundle that is being derived. Its other figures remain those at training's threshold."""
        (bundle.folder / FILE).write_text(json.dumps(asdict(self), indent=2))
        sample = {"post_recall": 100 * self.right / self.hateful}
        if self.flagged:
            sample["post_precision"] = 100 * self.right / self.flagged
        metrics = bundle.manifest.metrics | {"sample": sample}
        bundle.manifest = replace(bundle.manifest, thresholds=self.thresholds, metrics=metrics, reliability={})

    def tags(self) -> dict[str, str]:
        """The tags of a version that has it: what was asked for, and what the sample showed."""
        return {f"target_{self.goal}": f"{self.target:g}", "calibration": str(self)}

    def __str__(self) -> str:
        found = "none of them is flagged, so precision is unknown"
        if self.flagged:
            found = f"precision is {_share(self.right, self.flagged)} and recall {_share(self.right, self.hateful)}"
        daily = f" That is about {self.flags_per_day:,.0f} flags a day." if self.flags_per_day else ""
        return (
            f"Of {self.posts:,} random posts, {self.hateful:,} are hateful. "
            f"At the threshold {self.thresholds.post:.2f}, {found}.{daily}"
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


def _share(part: int, whole: int) -> str:
    low, high = binomtest(part, whole).proportion_ci(method="wilson")
    return f"{part / whole:.0%} (95% interval {low:.0%} to {high:.0%})"
