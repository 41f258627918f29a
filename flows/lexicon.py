"""The `build-lexicon` flow."""

from pathlib import Path

import pyarrow.parquet as pq
from prefect import flow

from uncloak.flows.retraining import requests_for
from uncloak.tasks import tracking
from uncloak.tasks.datasets import build_lexicon, split_posts
from uncloak.tasks.registry import Registry
from uncloak.warehouse.settings import Settings


@flow(name="build-lexicon", persist_result=False)
def refresh_lexicon(
    recipe: str | None = None,
    corpus: str | None = None,
    data: str | None = None,
    name: str | None = None,
    overrides: list[str] | None = None,
) -> list[Path]:
    """Build a recipe's lexicon from its training posts and word lists, and log it to MLflow.

    Without a recipe, do so for the model called `name`, or else for each champion. No model changes.
    """
    settings, built = Settings.from_env(), []
    for request in requests_for(settings, recipe, corpus, data, None, name, overrides):
        plan = request.plan()
        lexicon = build_lexicon(plan, split_posts(plan, settings), settings)
        with tracking.tracked_run(Registry(settings), f"{plan.name} lexicon"):
            tracking.log_lexicon(lexicon.path, lexicon.fingerprint, pq.read_metadata(lexicon.path).num_rows)
        built.append(lexicon.path)
    return built
