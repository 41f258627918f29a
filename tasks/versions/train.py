"""Tasks that train a job, and measure its bundle on posts from elsewhere."""

import logging
from pathlib import Path

from uncloak.models.bundle import Bundle
from uncloak.models.hardware import Hardware
from uncloak.models.job import Job
from uncloak.models.training.job_to_bundle import train
from uncloak.tasks.predictor import Predictor
from uncloak.tasks.registry import tracking
from uncloak.tasks.step import step
from uncloak.tasks.versions.outside_suite import outside_suite, reported
from uncloak.warehouse.settings import Settings

log = logging.getLogger(__name__)


@step
def train_bundle(job: Job, settings: Settings) -> Path:
    """Train the job, unless a killed run has, and return its bundle's folder. Call it inside `tracked_run`."""
    out = job.folder / "bundle"
    if not out.exists():
        tracking.log_inputs(job.recipe, job.lineage)
        train(job, out, Hardware.choose(settings.device, settings.precision), tracking.log_curve)
    return out


@step
def measure_outside(bundle: Path, settings: Settings) -> None:
    """Run the outside suite, and log its figures. Call it inside `tracked_run`."""
    if Bundle(bundle).recipe.meets_outside_suite:
        hardware = Hardware.choose(settings.device, settings.precision)
        figures = outside_suite(Predictor(bundle, hardware, settings.fast_tier), settings)
        tracking.log_outside_suite(figures)
        for name, metrics in reported(figures).items():
            shown = [f"{key} {metrics[key]:.1f}" for key in ("auc", "recall", "false_flags") if key in metrics]
            log.info("Outside suite, %s: %s", name, ", ".join(shown))
