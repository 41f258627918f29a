"""The task that trains a job."""

from pathlib import Path

from uncloak.models.hardware import Hardware
from uncloak.models.job import Job
from uncloak.models.training.job_to_bundle import train
from uncloak.tasks.registry import tracking
from uncloak.tasks.step import step
from uncloak.warehouse.settings import Settings


@step
def train_bundle(job: Job, settings: Settings) -> Path:
    """Train the job, unless a killed run has, and return its bundle's folder. Call it inside `tracked_run`."""
    out = job.folder / "bundle"
    if not out.exists():
        tracking.log_inputs(job.recipe, job.lineage)
        train(job, out, Hardware.choose(settings.device, settings.precision), tracking.log_curve)
    return out
