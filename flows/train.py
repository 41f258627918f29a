"""The `train-model` flow, and its two ends for training on another machine."""

import shutil
from pathlib import Path

from prefect import flow

from uncloak.flows.requests import requests_for
from uncloak.models.bundle import Bundle
from uncloak.models.recipes.load import check_name
from uncloak.tasks.prepare.job import prepare
from uncloak.tasks.prepare.proxy_labels import settle_proxy_source
from uncloak.tasks.registry import tracking
from uncloak.tasks.registry.register import Registered, register_bundle
from uncloak.tasks.registry.versions import Registry
from uncloak.tasks.request import Plan, Request
from uncloak.tasks.versions.train import train_bundle
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.storage.locks import waiting_lock


@flow(name="train-model", persist_result=False)
def train_model(
    recipe: str | None = None,
    corpus: str | None = None,
    data: str | None = None,
    backbone: str | None = None,
    name: str | None = None,
    overrides: list[str] | None = None,
) -> list[Registered]:
    """Split, build the lexicon and the features, train, evaluate and register.

    Without a recipe, retrain the model called `name`, or else each champion, the way it was last trained.
    """
    settings = Settings.from_env()
    plans = [request.plan() for request in requests_for(settings, recipe, corpus, data, backbone, name, overrides)]
    return [_train(plan, settings) for plan in plans]


def _train(plan: Plan, settings: Settings) -> Registered:
    preparation = prepare(plan, settings)
    job = preparation.job_folder(settings)
    with waiting_lock(job.with_suffix(".lock")):
        if not job.exists():
            preparation.write(job, settings)
        with tracking.tracked_run(Registry(settings), plan.name, memo=job / "mlflow-run"):
            registered = register_bundle(train_bundle(job, settings), plan.name, settings)
        shutil.rmtree(job)
    return registered


@flow(name="export-features", persist_result=False)
def export_features(request: Request, out: Path) -> None:
    """Write a job for `python -m uncloak.models train`."""
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise UncloakError(f"{out} is not an empty folder. Give --out a new one.")
    plan, settings = settle_proxy_source(request.plan()), Settings.from_env()
    if plan.recipe.learns_proxy:
        raise UncloakError("Proxy labels do not leave the private folder. Train this recipe with: uncloak train")
    prepare(plan, settings).write(out, settings)


@flow(name="register-model", persist_result=False)
def register_model(folder: Path, name: str | None = None) -> Registered:
    """Log and register a bundle that was trained elsewhere."""
    settings, bundle = Settings.from_env(), Bundle(folder)
    bundle.verify()
    name = check_name(name or bundle.manifest.lineage.name)
    with tracking.tracked_run(Registry(settings), name):
        tracking.log_inputs(bundle.recipe, bundle.manifest.lineage)
        return register_bundle(folder, name, settings)
