"""The `calibrate-model` flow."""

from pathlib import Path
from tempfile import TemporaryDirectory

from prefect import flow

from uncloak.tasks.registry import tracking
from uncloak.tasks.registry.register import Registered, register_bundle
from uncloak.tasks.registry.versions import Registry
from uncloak.tasks.versions.calibrate import calibrate_bundle
from uncloak.warehouse.settings import Settings


@flow(name="calibrate-model", persist_result=False)
def calibrate_model(model: str, precision: float) -> Registered:
    """Fit probability and threshold to the reviewed random sample, and register the result as a new version."""
    settings = Settings.from_env()
    registry = Registry(settings)
    version = registry.resolve(model)
    settings.home.jobs.mkdir(exist_ok=True)
    with TemporaryDirectory(prefix="calibrating-", dir=settings.home.jobs) as folder:
        bundle = calibrate_bundle(version, precision, Path(folder) / "bundle", settings)
        with tracking.tracked_run(registry, f"{version} calibrated"):
            tracking.log_inputs(bundle.recipe, bundle.manifest.lineage)
            return register_bundle(bundle.folder, version.name, settings, version.request)
