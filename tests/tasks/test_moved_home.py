"""A home works wherever it lies, and a copy never touches its original."""

import json
import os
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path

import mlflow
import pandas as pd
import pytest

from support.jobs import request
from support.releases import RELEASES, WRITTEN_AT, differences, plain, recorded, unpack
from uncloak.flows.score import score_posts
from uncloak.flows.train import train_model
from uncloak.tasks.registry.relocate import relocate_store
from uncloak.tasks.registry.shared_weights import share_weights, stored_bytes
from uncloak.tasks.registry.versions import Registry
from uncloak.warehouse.current import current_verdicts
from uncloak.warehouse.settings import Settings

UNCLOAK = Path(sys.executable).with_name("uncloak")


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def enter(home, monkeypatch):
    monkeypatch.setenv("UNCLOAK_HOME", str(home))
    return Settings.from_env()


@pytest.mark.parametrize("release", RELEASES)
def test_a_restored_version_scores_as_recorded_by_its_name(release, settings, monkeypatch):
    monkeypatch.setenv("UNCLOAK_DEVICE", "cpu")
    monkeypatch.setenv("UNCLOAK_PRECISION", "fp32")
    unpack(release, settings.home.root)
    relocate_store(settings.home)
    mlflow.set_tracking_uri(f"sqlite:///{settings.home.mlflow_database}")
    for model, expected in recorded(release)["models"].items():
        name = "zh-hate@champion" if model == "zh-hate/2" else model
        served = mlflow.pyfunc.load_model(f"models:/{name}").predict(pd.DataFrame(expected["probes"]))
        assert differences(plain(served.to_dict("records")), expected["output"]) == []
    assert not WRITTEN_AT.exists()


@pytest.mark.usefixtures("prefect")
def test_a_copy_scores_trains_and_forgets_and_leaves_the_original_alone(
    backbone, settings, environment, tmp_path, monkeypatch
):
    original, copy = unpack("0.3.1", settings.home.root), tmp_path / "home bản sao"
    asked = request("vi-spans", str(original / "bert"), "fast.epochs=0", f'lexicon.files=["{original}/terms.csv"]')
    asked = replace(asked, data=shutil.copy(asked.data, original))
    shutil.copytree(backbone["bert"], asked.backbone)
    (original / "terms.csv").write_text("term\nđồ ngu\n", "utf-8")
    registry = Registry(settings)
    registry.tag(registry.resolve("vi-spans"), {"request": json.dumps(asdict(asked))})
    before = contents(original)

    shutil.copytree(original, copy)
    monkeypatch.setenv("UNCLOAK_MODELS", "vi-spans")
    settings = enter(copy, monkeypatch)
    (copy / "inbox" / "new.csv").write_text("id,text\nnew,Đồ ngu quá đi\n", "utf-8")
    score_posts([str(copy / "inbox" / "new.csv")], lang="vi")
    assert current_verdicts().filter(post_id="new").collect()["status"].to_list() == ["ok"]

    (registered,) = train_model(overrides=["epochs=1"])
    registry = Registry(settings)
    retrained = registry.resolve(f"vi-spans/{registered.version}")
    assert registry.bundle_folder(retrained).is_relative_to(copy)
    expected = json.dumps(asdict(replace(asked, name="vi-spans"))).replace(str(original), str(copy))
    assert asdict(retrained.request) == json.loads(expected)  # The copy's own files, and not the one epoch.

    (report,) = (copy / path.relative_to(original) for path in original.glob("mlflow/artifacts/*/*/report/*"))
    assert ">f18<" in report.read_text("utf-8")
    subprocess.run([UNCLOAK, "forget", "f18"], env=environment | {"UNCLOAK_HOME": str(copy)}, check=True)
    assert not report.exists() and current_verdicts().filter(post_id="f18").collect().is_empty()
    assert contents(original) == before


def test_a_killed_relocation_changes_nothing_and_any_command_does_it(settings, environment):
    unpack("0.3.1", settings.home.root)

    def stored():
        query = "SELECT storage_location FROM model_versions UNION ALL SELECT artifact_uri FROM runs"
        with closing(sqlite3.connect(settings.home.mlflow_database)) as database:
            return [uri for (uri,) in database.execute(query)]

    program = (
        "import os; from uncloak.tasks.registry import relocate; from uncloak.warehouse.settings import Settings\n"
        "relocate._move_requests = lambda *_: os.kill(os.getpid(), 9)\n"
        "relocate.relocate_store(Settings.from_env().home)"
    )
    before = stored()
    assert subprocess.run([sys.executable, "-c", program], env=environment).returncode == -signal.SIGKILL
    assert stored() == before != []
    subprocess.run([UNCLOAK, "proxy", "purge"], env=environment, check=True)
    assert stored() == [uri.replace(WRITTEN_AT.as_uri(), settings.home.root.as_uri()) for uri in before]


@pytest.mark.skipif(not all(map(shutil.which, ["flock", "sqlite3"])), reason="The procedure needs flock and sqlite3.")
def test_the_manuals_backup_restores(settings, tmp_path, monkeypatch):
    unpack("0.3.1", settings.home.root)
    share_weights(settings.home)
    size = stored_bytes(settings.home)
    digests, verdicts = [version.digest for version in Registry(settings).champions()], current_verdicts().collect()
    procedure = re.search(r"```sh\n(.*?)```", (Path(__file__).parents[2] / "docs/backup.md").read_text(), re.DOTALL)
    subprocess.run(["sh", "-c", procedure[1]], env=os.environ | {"BACKUP": str(tmp_path / "a backup")}, check=True)
    shutil.rmtree(settings.home.root)

    restored = enter(tmp_path / "a backup", monkeypatch)
    assert [version.digest for version in Registry(restored).champions()] == digests != []
    assert current_verdicts().collect().sort("post_id").equals(verdicts.sort("post_id"))
    assert stored_bytes(restored.home) == size
    assert max(path.stat().st_nlink for path in restored.home.root.rglob("*.safetensors")) == 2
    assert not settings.home.root.exists() and not restored.home.private.exists()
