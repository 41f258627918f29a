"""The `cross-validate` flow: a recipe's quality with its spread, for data too small for one test set."""

import shutil
from dataclasses import replace
from itertools import product

from prefect import flow

from uncloak.flows.train import prepared_job
from uncloak.models.bundle import Manifest
from uncloak.models.hardware import Hardware
from uncloak.models.metrics.measures import Metrics
from uncloak.models.training.job_to_bundle import train
from uncloak.tasks.registry import tracking
from uncloak.tasks.registry.versions import Registry
from uncloak.tasks.request import Request
from uncloak.tasks.versions.crossvalidation import summarise
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.settings import Settings


@flow(name="cross-validate", persist_result=False)
def cross_validate(request: Request, folds: int = 5, seeds: int = 1) -> dict[str, Metrics]:
    """Train once for each fold and seed, and log the summary. With no folds, the recipe's split is kept."""
    settings, plan = Settings.from_env(), request.plan()
    if max(folds, 1) * seeds < 2:
        raise UncloakError("A spread needs at least two runs. Raise --folds or --seeds.")
    runs = [_run(each, settings) for each in repeats(request, folds, seeds)]
    summary = summarise(plan.recipe.output, runs)
    with tracking.tracked_run(Registry(settings), f"{plan.name} cross-validation"):
        tracking.log_cross_validation(plan.recipe, runs, summary)
    return summary


def repeats(request: Request, folds: int, seeds: int) -> list[Request]:
    """A request for each fold and seed."""
    first = request.plan().recipe.train.seed
    return [
        replace(
            request, overrides=[*request.overrides, f"split.folds={folds}", f"split.fold={fold}", f"train.seed={seed}"]
        )
        for seed, fold in product(range(first, first + seeds), range(max(folds, 1)))
    ]


def _run(request: Request, settings: Settings) -> Manifest:
    with prepared_job(request.plan(), settings) as job:
        bundle = job.folder / "bundle"
        shutil.rmtree(bundle, ignore_errors=True)
        manifest = train(job, bundle, Hardware.choose(settings.device, settings.precision)).manifest
    if "test" not in manifest.metrics:
        raise UncloakError("The split has no test posts. Give --folds, or raise split.test.")
    return manifest
