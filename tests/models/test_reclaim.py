"""The dual encoder: what it learns, where it applies, and what it keeps private."""

import json
import logging
import stat
from dataclasses import replace
from itertools import product

import mlflow
import pandas as pd
import polars as pl
import pytest
from safetensors import safe_open

from support.jobs import QUICK, make_job, request
from support.llm_server import LlmServer
from uncloak.flows.commands.demo import SAMPLE
from uncloak.flows.crossvalidate import cross_validate
from uncloak.flows.score import score_posts
from uncloak.flows.train import export_features, train_model
from uncloak.models.hardware import Hardware
from uncloak.models.training.job_to_bundle import train
from uncloak.tasks.registry.versions import Registry
from uncloak.tasks.request import Request
from uncloak.tasks.versions.crossvalidation import corrected_t_test
from uncloak.warehouse.datasets.own_file import read_labelled
from uncloak.warehouse.datasets.splits import assign_splits
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.inputs.recipe_sections import SplitSettings

KEY = "sk-this-must-stay-secret"
BIOS = {1: ["proud and out", "out since school", "pride"], 0: ["Football", "Opinions are my own", "Football and bread"]}


@pytest.fixture
def by_biography(tmp_path):
    """MultiPRIDE's format. Each text occurs with both labels."""
    texts = [
        f"{who} {what} queer"
        for who, what in product(["that", "a", "my", "the", "what a"], ["old", "loud", "happy", "ugly"])
    ]
    rows = [
        {"id": f"{number}-{bio}", "text": text, "bio": bio, "label": label, "lang": "IT", "proxy": label}
        for (number, text), (label, bios) in product(enumerate(texts), BIOS.items())
        for bio in bios
    ]
    pl.DataFrame(rows).write_csv(tmp_path / "multipride.csv")
    return tmp_path / "multipride.csv"


@pytest.fixture
def without_proxies(tmp_path):
    pl.read_ndjson(SAMPLE / "reclaim.jsonl").drop("proxy").write_csv(tmp_path / "posts.csv")
    return str(tmp_path / "posts.csv")


def test_only_a_model_that_reads_biographies_learns_what_they_decide(by_biography, backbone, settings, tmp_path):
    def quality(bio):
        overrides = [*QUICK, "epochs=3", "stages.0.epochs=8", f"features.bio={bio}"]
        wanted = Request("reclaim-paper", data=str(by_biography), backbone=backbone["bert"], overrides=overrides)
        job = make_job(wanted, settings, tmp_path / f"job-{bio}")
        manifest = train(job, tmp_path / f"bundle-{bio}", Hardware.choose("cpu", "fp32")).manifest
        assert ({point["stage"] for point in manifest.curve}, manifest.lineage.languages) == ({1, 2, 3, 4}, ["it"])
        return manifest.metrics["test"]["post_accuracy"]

    assert (quality("true"), quality("false")) == (100, 50)


def test_without_a_proxy_source(without_proxies, backbone, settings, tmp_path, caplog):
    with caplog.at_level(logging.INFO):
        optional = request("reclaim-paper", backbone["bert"], "dual.needs_proxy=false")
        job = make_job(replace(optional, data=without_proxies), settings, tmp_path / "job")
    assert [stage.objective for stage in job.recipe.stages] == ["text"]
    assert "only the text encoder is trained" in caplog.text
    with pytest.raises(UncloakError, match=r"needs proxy labels.*proxy column.*UNCLOAK_LLM_URL"):
        make_job(
            replace(request("reclaim-paper", backbone["bert"]), data=without_proxies), settings, tmp_path / "other"
        )
    with pytest.raises(UncloakError, match="do not leave the private folder"):
        export_features.fn(request("reclaim-paper", backbone["bert"]), tmp_path / "other")


@pytest.mark.usefixtures("prefect")
def test_a_run_scores_slurs_only_and_leaks_no_label_and_no_key(
    without_proxies, backbone, settings, warehouse, tmp_path, monkeypatch, caplog
):
    with LlmServer() as server, caplog.at_level(logging.DEBUG):
        monkeypatch.setenv("UNCLOAK_LLM_URL", server.url)
        monkeypatch.setenv("UNCLOAK_LLM_KEY", KEY)
        wanted = request("reclaim-paper", backbone["bert"], "features.disguises=true")
        (registered,) = train_model(**vars(replace(wanted, data=without_proxies, name="reclaim")))
    assert "baseline_test" in registered.metrics
    sides = pl.read_parquet(warehouse.root / "splits")
    assert {data["post"] for data in server.asked} == set(sides.filter(pl.col("split") != "test")["text"])

    (tmp_path / "crawl.csv").write_text(
        "id,text,bio,lang\n1,Proud qu33rs here,out,en\n2,Proud qu33rs here,,en\n3,Nice weather,,en\n4,Ciao queer,,it\n"
    )
    score_posts([str(tmp_path / "crawl.csv")], out=str(tmp_path / "out.parquet"))
    scores = pl.read_parquet(tmp_path / "out.parquet")
    assert scores["status"].to_list() == ["ok", "ok", "no_term", "unsupported_language"]
    assert (scores["flagged"].null_count(), scores["reclaimed"].null_count(), scores["input_hash"].n_unique()) == (
        4,
        2,
        4,
    )
    assert scores["harmless_slurs"].null_count() == 4  # Without `dual.lift`, as in every model of an earlier release.
    served = mlflow.pyfunc.load_model("models:/reclaim/1").predict(
        pd.DataFrame({"text": "Proud qu33rs here", "bio": ["out", ""]})
    )
    assert list(served["score"]) == pytest.approx(scores["score"][:2].to_list(), abs=1e-5)
    assert scores["score"][0] != scores["score"][1]

    private = settings.home.root / "private"
    assert stat.S_IMODE(private.stat().st_mode) == 0o700
    assert any(b"in_group" in path.read_bytes() for path in private.rglob("*.*"))
    assert KEY not in caplog.text
    assert not any(word in caplog.text.lower() for word in ('"in_group": true', '"in_group": false', "in_group=true"))
    for path in (path for path in settings.home.root.rglob("*") if path.is_file()):
        contents = pl.read_parquet(path).write_json().encode() if path.suffix == ".parquet" else path.read_bytes()
        assert KEY.encode() not in contents, path
        if not path.is_relative_to(private):
            assert b"in_group" not in contents and b'"proxy":' not in contents and path.name != "proxy.json", path
    registry = Registry(settings)
    with safe_open(registry.bundle_folder(registry.resolve("reclaim")) / "model.safetensors", "pt") as weights:
        assert {name.partition(".")[0] for name in weights.keys()} == {"encoder", "user_encoder", "gate", "output"}  # noqa: SIM118
    run = registry.client.get_run(registry.client.get_model_version("reclaim", "1").run_id)
    assert run.data.metrics["proxy_posts"] == len(server.asked)


@pytest.mark.usefixtures("prefect")
def test_cross_validation_sets_the_model_beside_its_baselines(backbone, settings):
    summary = cross_validate(request("reclaim-paper", backbone["bert"], "epochs=1"), folds=2)
    assert summary["majority"]["mean_f1"] == pytest.approx(100 / 3, abs=2)
    assert summary["baseline"]["runs"] == 2
    assert 0 <= summary["model"]["p_against_baseline"] <= 1
    assert not list(settings.home.root.rglob("proxy.json"))


def test_the_corrected_test_is_the_usual_one_without_overlap():
    from scipy.stats import ttest_1samp

    differences = [1.0, 2.5, 0.5, 1.5, -0.5]
    assert corrected_t_test(differences, 0) == pytest.approx(ttest_1samp(differences, 0).pvalue)
    assert corrected_t_test(differences, 0.25) > corrected_t_test(differences, 0)


def test_folds_keep_groups_whole_and_test_each_post_once(tmp_path):
    rows = [{"text": f"post {n}", "label": int(n // 3 % 4 == 0), "group": n // 3, "bio": None} for n in range(120)]
    (tmp_path / "posts.jsonl").write_text("\n".join(map(json.dumps, rows)))
    examples, tested = read_labelled(tmp_path / "posts.jsonl", "labels", context=True), []
    for fold in range(5):
        placed = assign_splits(examples, SplitSettings(0.15, folds=5, fold=fold), {})
        assert len({(example.group, example.split) for example in placed}) == 40
        assert sum(example.gold.score for example in placed if example.split == "test") == 6
        tested += [example.text for example in placed if example.split == "test"]
    assert sorted(tested) == sorted(example.text for example in examples)
