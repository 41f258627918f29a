"""Derives a version whose scores and threshold fit the team's own crawl."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow
import numpy as np

from uncloak.models.bundle import Bundle
from uncloak.models.training.calibration_curve import CalibrationCurve, Figures, Target
from uncloak.models.training.operating_point import OperatingPoint, trained_thresholds
from uncloak.tasks.prepare.split import text_keys
from uncloak.tasks.registry import plots
from uncloak.tasks.registry.promotion import labels_of, predict, scores_of
from uncloak.tasks.registry.versions import Registry
from uncloak.tasks.step import step
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.records import Annotation, Example
from uncloak.warehouse.review.daily_posts import DailyPosts
from uncloak.warehouse.review.random_sample import random_sample
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.storage.atomic import atomic
from uncloak.warehouse.storage.store import Warehouse

log = logging.getLogger(__name__)

CRAWL_POSTS = 2_000, 100_000
"""The fewest and the most recent posts that are scored to count the flags a day."""
BUDGET_FLAGS = 400
"""A budget is set on enough posts to hold this many flags, which makes its standard error 5%."""


@step
def fit_curve(bundle: Bundle, target: Target, settings: Settings) -> CalibrationCurve:
    """The bundle's curve. The reviewed random sample and some recent posts are scored afresh for it."""
    if bundle.recipe.reclaims:
        raise UncloakError("This model scores reclaimed use, and review sheets only say what is hateful.")
    warehouse = Warehouse(settings.home)
    sample = random_sample(warehouse, bundle.languages, text_keys(bundle, "train"))
    daily = DailyPosts(warehouse, bundle.languages, settings.zone)
    wanted = BUDGET_FLAGS * daily.per_day / target.value if target.goal == "flags_per_day" else 0
    crawl = [Example(text, Annotation(), "crawl") for text in daily.texts(int(np.clip(wanted, *CRAWL_POSTS)))]
    log.info("Scoring %d reviewed random posts and %d recent ones", len(sample), len(crawl))
    of_sample, of_crawl = np.split(scores_of(predict(bundle, [*sample, *crawl], settings)), [len(sample)])
    return CalibrationCurve(of_sample, labels_of(sample), of_crawl, daily.per_day, bundle.manifest.thresholds)


def choose_point(bundle: Bundle, curve: CalibrationCurve, target: Target, plot: Path) -> OperatingPoint:
    """The operating point that meets the target. The curve is shown as a table and a plot even if none does."""
    marks = {"before": curve.thresholds.post}
    try:
        marks["target"] = curve.threshold_for(target)
    finally:
        with atomic(plot) as draft:
            plots.calibration(curve, marks).savefig(draft, format="png")
        log.info("%s\nAt %s posts a day. Plot: %s", _table(curve, marks), f"{curve.per_day:,.0f}", plot)
    point = OperatingPoint.on(curve, marks["target"], target, trained_thresholds(bundle))
    log.info("%s", point)
    return point


def champions_point(name: str, settings: Settings) -> OperatingPoint | None:
    """The operating point of the champion of `name`, if there is one and it is calibrated."""
    registry = Registry(settings)
    champion = registry.find(name)
    return OperatingPoint.of(Bundle(registry.bundle_folder(champion))) if champion else None


@contextmanager
def calibrated_copy(bundle: Bundle, point: OperatingPoint, plot: Path, settings: Settings) -> Iterator[Path]:
    """The folder of a temporary copy of the bundle at this operating point. Use it inside `tracking.tracked_run`."""
    mlflow.log_artifact(str(plot), "plots")
    settings.home.jobs.mkdir(exist_ok=True)
    with TemporaryDirectory(prefix="calibrating-", dir=settings.home.jobs) as scratch:
        with bundle.derive(out := Path(scratch) / "bundle") as copy:
            point.save(copy)
        yield out


@contextmanager
def calibrated_like_champion(folder: Path, name: str, settings: Settings) -> Iterator[Path]:
    """The folder of a new bundle, calibrated to the target of the champion of `name` if that has one and it can be."""
    bundle, plot, point = Bundle(folder), plot_path(name, settings), None
    try:
        if wanted := champions_point(name, settings):
            point = choose_point(bundle, fit_curve(bundle, wanted.asked, settings), wanted.asked, plot)
    except UncloakError as error:  # The training must not be lost. The promotion check holds the version back.
        log.warning("The new version could not be calibrated as the champion is. %s", error)
    if point:
        with calibrated_copy(bundle, point, plot, settings) as copy:
            yield copy
    else:
        yield folder


def plot_path(name: str, settings: Settings) -> Path:
    """Where the plot of a model's last calibration goes."""
    return settings.home.reports / f"calibration-{name}.png"


def _table(curve: CalibrationCurve, marks: dict[str, float]) -> str:
    rows = [(tenths / 10, "") for tenths in range(1, 10)] + [(threshold, name) for name, threshold in marks.items()]
    lines = (f"{_line(curve.at(threshold))}  {name}".rstrip() for threshold, name in sorted(rows))
    return "\n".join(["Threshold  Precision  Recall  Flags a day  Flags in the sample", *lines])


def _line(at: Figures) -> str:
    precision = "-" if math.isnan(at.precision) else f"{at.precision:.0%}"
    return f"{at.threshold:9.2f}  {precision:>9}  {at.recall:6.0%}  {at.flags_per_day:11,.0f}  {at.flagged:19,}"
