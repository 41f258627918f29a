"""The `train-model` flow, and its two ends for training on another machine."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from prefect import flow

from uncloak.flows.requests import plans_for
from uncloak.models.bundle import Bundle
from uncloak.models.job import Job
from uncloak.models.recipes.load import check_name
from uncloak.tasks.prepare.continuation import continued_featurizer, plan_continuation
from uncloak.tasks.prepare.extra_texts import disguise_posts
from uncloak.tasks.prepare.features import learn_featurizer, materialize_features, open_backbone
from uncloak.tasks.prepare.job import job_folder, write_job
from uncloak.tasks.prepare.lexicon import build_lexicon
from uncloak.tasks.prepare.proxy_labels import find_proxy_labels, settle_proxy_source
from uncloak.tasks.prepare.split import split_posts
from uncloak.tasks.registry import tracking
from uncloak.tasks.registry.register import Registered, register_bundle
from uncloak.tasks.registry.versions import Registry
from uncloak.tasks.request import Plan, Request, Retrain
from uncloak.tasks.versions.calibrate import calibrated_like_champion
from uncloak.tasks.versions.train import measure_outside, train_bundle
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.storage.locks import waiting_lock

log = logging.getLogger(__name__)


@flow(name="train-model", persist_result=False)
def train_model(
    recipe: str | None = None,
    corpus: str | None = None,
    data: str | None = None,
    backbone: str | None = None,
    name: str | None = None,
    overrides: list[str] | None = None,
    retrain: Retrain = "continue",
) -> list[Registered]:
    """Split, build the lexicon and the features, train, evaluate and register.

    Without a recipe, retrain the model called `name`, or else each champion.

    Args:
        recipe: A built-in recipe, such as vi-spans, or the absolute path of a TOML file.
        corpus: A public corpus, or several joined by +.
        data: The absolute path of your own labelled file.
        backbone: A Hugging Face model id, or the absolute path of a local folder.
        name: With a recipe, the name to register under. Without one, the model to retrain.
        overrides: Changes to the recipe, each as KEY=VALUE.
        retrain: Without a recipe: continue from the model's weights, on new reviews and a replay, if nothing else has
            changed; distil only its student again, from the crawl; or train it from the backbone.
    """
    settings = Settings.from_env()
    plans = plans_for(settings, recipe, corpus, data, backbone, name, overrides, retrain)
    Registry(settings).check_artifact_store()
    return [_train(plan, settings) for plan in plans]


def _train(plan: Plan, settings: Settings) -> Registered:
    with (
        prepared_job(plan, settings) as job,
        tracking.tracked_run(Registry(settings), plan.name, memo=job.folder / "mlflow-run"),
    ):
        bundle = train_bundle(job, settings)
        if not job.lineage.parents:  # It would take as long as a continued training.
            measure_outside(bundle, settings)
        with calibrated_like_champion(bundle, plan.name, settings) as calibrated:
            return register_bundle(calibrated, plan.name, settings, plan.request)


@contextmanager
def prepared_job(plan: Plan, settings: Settings, out: Path | None = None) -> Iterator[Job]:
    """Run the steps from a plan to a job.

    Unless it goes to `out`, the job lies in the home. It is locked during the block, and removed if that succeeds.
    """
    if continuation := plan_continuation(plan, settings):
        plan, split = continuation.plan, continuation.sample
        featurizer, lexicon = continued_featurizer(continuation, settings)
    else:
        plan, tokenizer = open_backbone(settle_proxy_source(plan))
        split = split_posts(plan, settings)
        lexicon = build_lexicon(plan, split, settings)
        featurizer = learn_featurizer(plan, tokenizer, split, lexicon, settings)
    extra_texts = disguise_posts(plan, split, lexicon, settings)
    inputs = materialize_features(featurizer, split, lexicon, extra_texts, settings)
    proxy = find_proxy_labels(plan, split, settings) if plan.recipe.learns_proxy else None
    if out:
        yield write_job(plan, featurizer, inputs, proxy, continuation, out, settings)
        return
    folder = job_folder(plan, inputs, proxy, settings)
    with waiting_lock(folder.with_suffix(".lock")):
        yield write_job(plan, featurizer, inputs, proxy, continuation, folder, settings)
        shutil.rmtree(folder)


@flow(name="export-features", persist_result=False)
def export_features(request: Request, out: Path) -> None:
    """Write a job for `python -m uncloak.models train`."""
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise UncloakError(f"{out} is not an empty folder. Give --out a new one.")
    plan, settings = settle_proxy_source(request.plan()), Settings.from_env()
    if plan.recipe.learns_proxy:
        raise UncloakError("Proxy labels do not leave the private folder. Train this recipe with: uncloak train")
    with prepared_job(plan, settings, out) as job:
        log.info("Wrote the job to %s", job.folder)


@flow(name="register-model", persist_result=False)
def register_model(folder: Path, name: str | None = None) -> Registered:
    """Log and register a bundle that was trained elsewhere."""
    settings, bundle = Settings.from_env(), Bundle(folder)
    bundle.verify()
    name = check_name(name or bundle.manifest.lineage.name)
    with tracking.tracked_run(Registry(settings), name):
        tracking.log_inputs(bundle.recipe, bundle.manifest.lineage)
        with calibrated_like_champion(folder, name, settings) as calibrated:
            return register_bundle(calibrated, name, settings)
