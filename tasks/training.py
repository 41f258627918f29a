"""Tasks that train a job and register the bundle."""

import logging
from dataclasses import dataclass
from pathlib import Path

from uncloak.models.bundle import Bundle
from uncloak.models.hardware import Hardware
from uncloak.models.job import Job
from uncloak.models.metrics import Metrics
from uncloak.models.training import train
from uncloak.tasks import tracking
from uncloak.tasks.registry import CHAMPION, Registry
from uncloak.tasks.step import step
from uncloak.warehouse.settings import Settings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Registered:
    name: str
    version: int
    licence: str
    metrics: dict[str, Metrics]


@step
def train_bundle(folder: Path, settings: Settings) -> Path:
    job, out = Job(folder), folder / "bundle"
    if not out.exists():
        tracking.log_inputs(job.recipe, job.lineage)
        train(job, out, Hardware.choose(settings.device, settings.precision), tracking.log_curve)
    return out


@step
def register_bundle(folder: Path, name: str, settings: Settings) -> Registered:
    """The one way into the registry. Call it inside `tracking.tracked_run`."""
    registry, bundle = Registry(settings), Bundle(folder)
    version = tracking.register(registry, bundle, name)
    registry.client.set_registered_model_alias(name, CHAMPION, str(version.number))
    log.info("Registered %s as champion", version)
    return Registered(name, version.number, bundle.manifest.lineage.licence, bundle.manifest.metrics)
