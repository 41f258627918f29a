"""The flows, against real Prefect, MLflow and Parquet."""

import re
import subprocess
import sys
from pathlib import Path

import mlflow
import pandas as pd
import polars as pl
import pytest
from jobs import request

from uncloak.flows.lexicon import refresh_lexicon
from uncloak.flows.score import score_posts
from uncloak.flows.train import export_features, register_model, train_model
from uncloak.models.optimization import Optimization
from uncloak.tasks import scoring
from uncloak.tasks.evaluation import evaluate
from uncloak.tasks.predictor import Predictor
from uncloak.tasks.registry import Registry
from uncloak.warehouse import tables
from uncloak.warehouse.errors import UncloakError

pytestmark = pytest.mark.usefixtures("prefect")

CRAWL = (
    "id,text\n1,Đồ ngu quá đi\n2,Hôm nay trời đẹp\n3,Đồ ngu quá đi\n4,The library opens on Monday\n5,\n6,楼主是废物\n"
)


@pytest.fixture
def train(backbone, settings):
    def train(recipe="vi-spans", *overrides):
        (registered,) = train_model(**vars(request(recipe, backbone["bert"], *overrides)))
        return registered

    return train


@pytest.fixture
def crawl(settings):
    settings.inbox.mkdir(parents=True)
    (settings.inbox / "crawl.csv").write_text(CRAWL, "utf-8")
    return settings.inbox / "crawl.csv"


def watch_model(monkeypatch):
    """The texts that reach a model from now on."""
    texts, verdicts = [], Predictor.verdicts
    monkeypatch.setattr(Predictor, "verdicts", lambda self, given: texts.extend(given) or verdicts(self, given))
    return texts


def scores(warehouse):
    table = pl.read_parquet(warehouse.root / "scores").sort("model", "model_version", "post_id", "scored_at")
    assert not table.select(tables.SCORES.key).is_duplicated().any()
    return table


def snapshot(warehouse):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in warehouse.root.rglob("*.*")}


def test_one_run_holds_everything_and_the_model_scores_raw_text(train, crawl, settings):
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
    assert not list(settings.home.rglob("*.pkl"))
    assert registered.metrics["test"].items() <= evaluate("vi-spans", None, None, settings).items()

    model = mlflow.pyfunc.load_model("models:/vi-spans@champion")
    result = model.predict(pd.DataFrame({"text": ["Đồ ngu quá đi", ""]}))
    assert list(result.columns) == model.metadata.signature.outputs.input_names()
    assert list(result["status"]) == ["ok", "empty"]
    score_posts([str(crawl)], out=str(crawl.parents[1] / "out.parquet"))
    nightly = pl.read_parquet(crawl.parents[1] / "out.parquet").row(0, named=True)
    assert result["score"][0] == pytest.approx(nightly["score"], abs=1e-3)
    assert [span["text"] for span in result["spans"][0]] == [span["text"] for span in nightly["spans"]] != []


def test_scoring_is_incremental(train, crawl, warehouse, settings, monkeypatch):
    train()
    seen = watch_model(monkeypatch)
    score_posts()
    first = scores(warehouse)
    assert first["status"].to_list() == ["ok", "ok", "ok", "unsupported_language", "empty", "unsupported_language"]
    assert first["score"].null_count() == 3
    assert first["score"][0] == first["score"][2]
    assert sorted(seen) == ["Hôm nay trời đẹp", "Đồ ngu quá đi"]

    before = snapshot(warehouse)
    assert not score_posts().scored["vi-spans/1"]
    assert snapshot(warehouse) == before

    crawl.write_text(CRAWL.replace("đẹp", "mưa") + "7,Đồ ngu quá đi\n", "utf-8")
    assert score_posts().scored["vi-spans/1"]["ok"] == 2
    assert seen[2:] == ["Hôm nay trời mưa"]

    before, old = snapshot(warehouse), scores(warehouse)
    assert [registered.version for registered in train_model()] == [2]
    assert refresh_lexicon() == warehouse.files(tables.LEXICONS)
    assert snapshot(warehouse) == before  # Split, lexicon and features were reused.
    score_posts()
    assert scores(warehouse).filter(model_version=1).equals(old)
    assert len(scores(warehouse).filter(model_version=2)) == len(old) == 8

    Registry(settings).client.set_registered_model_alias("vi-spans", "champion", "1")
    assert score_posts().scored == {"vi-spans/1": {}}


def test_posts_go_to_the_champions_of_their_language(train, crawl, warehouse, tmp_path):
    for recipe in ("vi-spans", "zh-hate", "zh-quads", "zh-hate-paper"):
        train(recipe)
    score_posts([str(crawl)], out=str(out := tmp_path / "out.parquet"))
    routed = pl.read_parquet(out).filter(status="ok").select("post_id", "model").rows()
    assert routed == [("1", "vi-spans"), ("2", "vi-spans"), ("3", "vi-spans"), ("6", "zh-hate"), ("6", "zh-quads")]

    (tmp_path / "one.csv").write_text("id,text\n4,The library opens on Monday\n")
    score_posts([str(tmp_path / "one.csv")], model="zh-hate-paper/1", lang="zh", out=str(out))
    assert pl.read_parquet(out).select("post_id", "status").rows() == [("4", "ok")]
    assert len(scores(warehouse).filter(model="zh-hate-paper")) == 1


def test_a_broken_night_is_finished_by_the_next(train, crawl, warehouse, monkeypatch):
    train()
    seen = watch_model(monkeypatch)
    monkeypatch.setattr(scoring, "COMMIT_POSTS", 1)
    with monkeypatch.context() as patch:
        working = Predictor.verdicts
        patch.setattr(Predictor, "verdicts", lambda self, texts: 1 / 0 if seen else working(self, texts))
        with pytest.raises(ZeroDivisionError):
            score_posts()
    assert len(scores(warehouse)) == 1
    (crawl.parent / "bad.csv").write_text("id,body\n9,x\n")
    with pytest.raises(UncloakError, match=r"bad\.csv has no text column.*all other files were scored"):
        score_posts()
    assert (len(scores(warehouse)), len(seen)) == (6, 2)


def test_interrupted_training_continues_its_run(train, settings, monkeypatch):
    steps, step = [], Optimization.step
    monkeypatch.setattr(Optimization, "step", lambda *a: steps.append(a[1]) or (1 / 0 if len(steps) == 6 else step(*a)))
    with pytest.raises(ZeroDivisionError):
        train()
    train()
    assert steps == [0, 1, 2, 3, 4, 5, 4, 5, 6, 7]
    registry = Registry(settings)
    (run,) = registry.client.search_runs([registry.experiment_id()])
    assert [point.step for point in registry.client.get_metric_history(run.info.run_id, "epoch/train_loss")] == [1, 2]


def test_mistakes_leave_stored_data_as_it_was(train, crawl, warehouse, backbone, tmp_path):
    with pytest.raises(UncloakError, match="No champion yet"):
        score_posts()
    assert not warehouse.root.exists()
    train()
    before = snapshot(warehouse)
    (tmp_path / "bad.csv").write_text("id,body\n9,x\n")
    mistakes = {
        "No such file": lambda: score_posts([str(crawl), "absent.csv"]),
        "no text column": lambda: score_posts([str(crawl), str(tmp_path / "bad.csv")]),
        "No model 'vi-spans/9'": lambda: score_posts(model="vi-spans/9"),
        "lies in the inbox": lambda: score_posts(out=str(crawl.with_suffix(".parquet"))),
        "Unknown recipe key": lambda: train("vi-spans", "train.sed=1"),
        "Cannot load the backbone nobody/none": lambda: train_model(**vars(request("zh-hate", "nobody/none"))),
    }
    for message, mistake in mistakes.items():
        with pytest.raises(UncloakError, match=message):
            mistake()
    assert snapshot(warehouse) == before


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
