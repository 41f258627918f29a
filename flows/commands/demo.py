"""`uncloak demo`: the real flows on the bundled sample."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path

from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.storage.locks import waiting_lock
from uncloak.warehouse.storage.store import Warehouse

SAMPLE = Path(str(files("uncloak.warehouse"))) / "sample"
SMALL_MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

_FEW_POSTS = ["train.batch_size=8", "train.tune_thresholds=false", "train.adversarial=0", "split.test=0", "patience=99"]
_FEW_POSTS += ["epochs=6", "rate=1e-4", "head_rate=1e-3", "disguise.copies=0", "evaluate.outside=false"]
MODELS = {
    "vi-spans": ("vi.jsonl", SMALL_MULTILINGUAL, []),
    "zh-quads": ("zh.jsonl", None, ["lexicon.lists=[]", f"lexicon.files={json.dumps([str(SAMPLE / 'terms.csv')])}"]),
}
_POINTING_OUTSIDE = (
    "PREFECT_API_",
    "PREFECT_SERVER_DATABASE_",
    "MLFLOW_TRACKING_",
    "MLFLOW_REGISTRY_",
    "UNCLOAK_INBOX",
)


@contextmanager
def enter_demo_home(settings: Settings) -> Iterator[None]:
    """Switch to a fresh home inside the user's, cut off from their inbox, servers and models."""
    settings.home.make_private()
    home = settings.home.demo
    marker = home / "DEMO"
    with waiting_lock(home.with_suffix(".lock")):
        if home.exists():
            if not marker.exists():
                raise UncloakError(f"{home} was not made by the demo, which would replace it. Move it away.")
            shutil.rmtree(home)
        home.mkdir()
        marker.write_text("`uncloak demo` replaces this folder each time it runs.\n")
        for variable in [variable for variable in os.environ if variable.startswith(_POINTING_OUTSIDE)]:
            del os.environ[variable]
        os.environ.update(UNCLOAK_HOME=str(home), UNCLOAK_MODELS=",".join(MODELS), PREFECT_PROFILES_PATH=os.devnull)
        yield


def run_demo(settings: Settings) -> None:
    """Train two small models on the sample, score a sample crawl and show the scores."""
    from uncloak.flows.commands.display import console, show_scored
    from uncloak.flows.score import score_posts
    from uncloak.flows.train import train_model
    from uncloak.warehouse.tables.crawl import POSTS
    from uncloak.warehouse.tables.scores import SCORES

    for recipe, (file, backbone, overrides) in MODELS.items():
        console.rule(f"Training {recipe} on the sample")
        train_model(recipe, data=str(SAMPLE / file), backbone=backbone, overrides=[*_FEW_POSTS, *overrides])
    console.rule("Scoring a sample crawl, as the nightly job does")
    settings.inbox.mkdir()
    shutil.copyfile(SAMPLE / "crawl.csv", settings.inbox / "crawl.csv")
    score_posts()

    warehouse = Warehouse(settings.home)
    scored = warehouse.scan(SCORES).join(warehouse.scan(POSTS), on=["source", "post_id", "input_hash"])
    console.rule("Scored posts")
    show_scored(scored.unique("post_id").sort("post_id").collect())
    console.print(
        "\nThese models are only a demonstration. They saw a few dozen model-written posts. Do not rely on them.\n\n"
        f"Tables              {warehouse.root}\n"
        f"Report              {settings.home.reports / 'latest.html'}\n"
        f"Browse the runs     UNCLOAK_HOME={settings.home.root} uncloak up\n"
        "Train a real model  uncloak train vi-spans"
    )
