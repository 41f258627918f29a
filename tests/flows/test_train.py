"""The training flows, against real Prefect, MLflow and Parquet."""

import re
import subprocess
import sys
from pathlib import Path

import mlflow
import pandas as pd
import polars as pl
import pytest

from support.jobs import request
from uncloak.flows.lexicon import refresh_lexicon
from uncloak.flows.score import score_posts
from uncloak.flows.train import export_features, register_model, train_model
from uncloak.models.training.optimizer import Optimizer
from uncloak.tasks.registry.versions import Registry
from uncloak.tasks.versions.evaluate import evaluate
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.tables.training import LEXICONS

pytestmark = pytest.mark.usefixtures("prefect")


def snapshot(warehouse):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in warehouse.root.rglob("*.*")}


@pytest.fixture
def train(backbone, settings):
    def train(recipe="vi-spans", *overrides):
        (registered,) = train_model(**vars(request(recipe, backbone["bert"], *overrides)))
        return registered

    return train


def test_one_run_holds_everything_and_the_model_scores_raw_text(train, settings, tmp_path):
    registered = train("vi-spans", "epochs=15")
    client = Registry(settings).client
    version = client.get_model_version_by_alias("vi-spans", "champion")
    run = client.get_run(version.run_id)
    assert (run.info.status, version.tags["licence"], run.data.params["stages.0.epochs"]) == (
        "FINISHED",
        "own data",
        "15",
    )
    flow_run = run.data.tags["prefect.flow_run_id"]
    assert re.fullmatch(f"http://.+/runs/flow-run/{flow_run}", run.data.tags["prefect.flow_run_url"])
    assert {given.dataset.name for given in run.inputs.dataset_inputs} == {"own-train", "own-validation", "own-test"}
    assert len(client.get_metric_history(version.run_id, "epoch/train_loss")) == 15
    assert run.data.metrics["test_syllable_macro_f1"] == registered.metrics["test"]["syllable_macro_f1"]
    artifacts = {path.name for path in Path(mlflow.artifacts.download_artifacts(run_id=version.run_id)).rglob("*")}
    assert {"recipe.json", "lexicon.parquet", "sides.parquet", "curves.png", "split_balance.png"} <= artifacts
    assert not list(settings.home.root.rglob("*.pkl"))
    assert registered.metrics["test"].items() <= evaluate("vi-spans", None, None, settings).items()

    model = mlflow.pyfunc.load_model("models:/vi-spans@champion")
    result = model.predict(pd.DataFrame({"text": ["Đồ ngu quá đi", ""]}))
    assert list(result.columns) == model.metadata.signature.outputs.input_names()
    assert list(result["status"]) == ["ok", "empty"]
    (tmp_path / "crawl.csv").write_text("text\nĐồ ngu quá đi\n", "utf-8")
    score_posts([str(tmp_path / "crawl.csv")], out=str(tmp_path / "out.parquet"))
    nightly = pl.read_parquet(tmp_path / "out.parquet").row(0, named=True)
    assert result["score"][0] == pytest.approx(nightly["score"], abs=1e-3)
    assert [span["text"] for span in result["spans"][0]] == [span["text"] for span in nightly["spans"]] != []


def test_retraining_reuses_its_steps_and_a_mistake_stores_nothing(train, warehouse, settings, uncloak):
    train()
    before = snapshot(warehouse)
    assert [registered.version for registered in train_model(retrain="backbone")] == [2]
    assert refresh_lexicon() == warehouse.files(LEXICONS)
    with pytest.raises(UncloakError, match="Unknown recipe key"):
        train("vi-spans", "train.sed=1")
    with pytest.raises(UncloakError, match="Cannot load the backbone nobody/none"):
        train_model(**vars(request("zh-hate", "nobody/none")))
    assert snapshot(warehouse) == before

    assert "Continuing from vi-spans/2" in uncloak("train", "--retrain", "continue")
    assert "has no fast tier" in uncloak("train", "vi-spans", "--retrain", "student", fails=True)
    assert "give only the model's name" in uncloak("train", "--retrain", "student", "--set", "epochs=1", fails=True)
    registry = Registry(settings)
    first, second, third = (registry.resolve(f"vi-spans/{number}") for number in (1, 2, 3))
    assert (registry.tags(third)["continues"], third.request) == ("vi-spans/2", first.request)
    assert [(registry.bundle_folder(v) / "model.safetensors").stat().st_nlink for v in (second, third)] == [2, 1]


def test_interrupted_training_continues_its_run(train, settings, monkeypatch):
    steps, step = [], Optimizer.step
    monkeypatch.setattr(Optimizer, "step", lambda *a: steps.append(a[1]) or (1 / 0 if len(steps) == 6 else step(*a)))
    with pytest.raises(ZeroDivisionError):
        train()
    train()
    assert steps == [0, 1, 2, 3, 4, 5, 4, 5, 6, 7]
    registry = Registry(settings)
    (run,) = registry.client.search_runs([registry.experiment_id()])
    assert [point.step for point in registry.client.get_metric_history(run.info.run_id, "epoch/train_loss")] == [1, 2]


def test_training_on_a_bare_machine(backbone, settings, environment, tmp_path):
    export_features(request("zh-hate-paper", backbone["bert"]), tmp_path / "job")
    absent = (
        "import sys, runpy; sys.modules.update(dict.fromkeys(['polars', 'prefect', 'mlflow', 'pypinyin', 'jieba']))"
    )
    bare = [sys.executable, "-c", f"{absent}; runpy.run_module('uncloak.models', run_name='__main__')"]
    for arguments in (
        ["train", "job", "--out", "bundle"],
        ["score", "job", "--bundle", "bundle", "--out", "p.parquet"],
    ):
        subprocess.run([*bare, *arguments], cwd=tmp_path, env=environment, check=True)
    registered = register_model(tmp_path / "bundle")
    assert (registered.name, registered.version) == ("zh-hate-paper", 1)
    predictions = pl.read_parquet(tmp_path / "p.parquet")
    served = mlflow.pyfunc.load_model("models:/zh-hate-paper/1").predict(predictions.select("text").to_pandas())
    assert list(served["score"]) == pytest.approx(predictions["score"].to_list(), abs=1e-3)
