"""`uncloak demo`: the real flows on the bundled sample."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path

from uncloak.tasks.built_in import built_in_folders
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.storage.locks import waiting_lock

SAMPLE = Path(str(files("uncloak.warehouse"))) / "sample"
SMALL_MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

FEW_POSTS = ["train.batch_size=8", "train.tune_thresholds=false", "split.test=0", "patience=99", "epochs=6"]
FEW_POSTS += ["rate=1e-4", "head_rate=1e-3", "disguise.copies=0", "evaluate.outside=false"]
_POINTING_OUTSIDE = (
    "PREFECT_API_",
    "PREFECT_SERVER_DATABASE_",
    "MLFLOW_TRACKING_",
    "MLFLOW_REGISTRY_",
    "UNCLOAK_ALERT",
    "UNCLOAK_INBOX",
    "UNCLOAK_MODELS",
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
        point_at_home(home)
        yield


def point_at_home(folder: Path) -> None:
    """Have this process and its children use the home in `folder`, and none of the user's inbox, servers or models."""
    for variable in [variable for variable in os.environ if variable.startswith(_POINTING_OUTSIDE)]:
        del os.environ[variable]
    os.environ.update(UNCLOAK_HOME=str(folder), PREFECT_PROFILES_PATH=os.devnull)


def run_demo(settings: Settings) -> None:
    """Score a sample crawl with the built-in models, and train a small model to challenge one of them."""
    from uncloak.flows.commands.display import console

    # Without built-in models, there is nothing to score with until one is trained.
    for part in (_score, _train) if built_in_folders() else (_train, _score):
        part(settings)
    console.print(
        f"\nTables              {settings.home.warehouse}\n"
        f"Report              {settings.home.reports / 'latest.html'}\n"
        f"Browse the runs     UNCLOAK_HOME={settings.home.root} uncloak up\n"
        'Try your own text   uncloak check "楼上真是个沸物"\n'
        "Score your crawl    uncloak score FILE"
    )


def _score(settings: Settings) -> None:
    from uncloak.flows.commands.display import console, show_scored
    from uncloak.flows.score import score_posts
    from uncloak.warehouse.current import current_verdicts

    console.rule("Scoring a sample crawl, as the nightly job does")
    settings.inbox.mkdir()
    shutil.copyfile(SAMPLE / "crawl.csv", settings.inbox / "crawl.csv")
    score_posts()
    console.rule("Scored posts")
    show_scored(current_verdicts().sort("post_id").collect().to_dicts())


def _train(settings: Settings) -> None:
    from uncloak.flows.commands.display import console, show_registered
    from uncloak.flows.train import train_model

    console.rule("Training vi-spans on a sample that is far too small for real use")
    data = str(SAMPLE / "vi.jsonl")
    show_registered(*train_model("vi-spans", data=data, backbone=SMALL_MULTILINGUAL, overrides=FEW_POSTS))
