"""The `score-posts` flow and its faults, against real Prefect, MLflow, Dask and Parquet. The tests share toy models."""

import errno
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from itertools import count
from multiprocessing import active_children
from types import SimpleNamespace
from unittest.mock import AsyncMock

import dask
import distributed
import polars as pl
import psutil
import pytest
import torch
from polars.testing import assert_frame_equal
from prefect import get_client
from prefect.settings import get_current_settings

from support.releases import unpack
from uncloak.features.pool import FeaturizerPool
from uncloak.flows import score
from uncloak.flows.score import score_posts
from uncloak.tasks import predictor
from uncloak.tasks.forget import forget
from uncloak.tasks.nightly import model_run, shards
from uncloak.tasks.nightly import score as scoring
from uncloak.tasks.predictor import Audit, Predictor
from uncloak.tasks.registry.versions import Registry
from uncloak.tasks.report.publish import publish_report
from uncloak.tasks.report.render import write_report
from uncloak.warehouse.current import current_verdicts
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.home import Home
from uncloak.warehouse.scores.backlog import Backlog
from uncloak.warehouse.scores.status import status
from uncloak.warehouse.storage import store
from uncloak.warehouse.storage.spec import TableSpec
from uncloak.warehouse.storage.store import Warehouse
from uncloak.warehouse.tables.crawl import POSTS
from uncloak.warehouse.tables.scores import NIGHTS, SCORES

CRAWL = (
    "id,text\n1,Đồ ngu quá đi\n2,Hôm nay trời đẹp\n3,Đồ ngu quá đi\n4,The library opens on Monday\n5,\n6,楼主是废物\n"
)
DATED = "id,text,created_at\n" + "".join(
    f"{lang}{day},{text} {day},2024-01-{day:02}\n"
    for day in (*range(1, 31, 2), *range(2, 31, 2))
    for lang, text in (("vi", "Đồ ngu quá đi"), ("zh", "楼主是废物"))
)


@pytest.fixture(scope="module")
def released(prefect, tmp_path_factory):
    """A home of an earlier release. Its toy champions, vi-spans/1 and zh-hate/2, spare these tests a training."""
    return Home(unpack("0.3.1", tmp_path_factory.mktemp("released")))


@pytest.fixture(scope="module")
def unbroken(released, tmp_path_factory):
    """An undisturbed run's scores of `DATED`."""
    home = Home(tmp_path_factory.mktemp("unbroken"))
    with pytest.MonkeyPatch.context() as patch:
        use_models(released, home, patch)
        (home.inbox / "dated.csv").write_text(DATED, "utf-8")
        score_posts()
    return scores(Warehouse(home))


def use_models(released, home, patch):
    """Give `home` a copy of the registry. Runs write no report, and wait for no reader."""
    shutil.copytree(released.mlflow, home.mlflow)
    home.inbox.mkdir()
    patch.setenv("UNCLOAK_HOME", str(home.root))
    patch.setenv("MLFLOW_TRACKING_URI", "")
    patch.setenv("UNCLOAK_MODELS", "vi-spans,zh-hate")
    patch.setenv("UNCLOAK_PRECISION", "fp32")
    patch.setattr(score, "publish_report", lambda *_: None)
    patch.setattr(store, "GRACE_SECONDS", 0)


@pytest.fixture(autouse=True)
def registry(released, settings, monkeypatch):
    use_models(released, settings.home, monkeypatch)
    return Registry(settings)


@pytest.fixture
def reporting(monkeypatch):
    monkeypatch.setattr(score, "publish_report", publish_report)


@pytest.fixture
def crawl(settings):
    (settings.inbox / "crawl.csv").write_text(CRAWL, "utf-8")
    return settings.inbox / "crawl.csv"


@pytest.fixture
def dated(settings, warehouse, unbroken, monkeypatch):
    """Puts `DATED` in the inbox, to be scored in several shards. Returns the check that it was, exactly once."""
    (settings.inbox / "dated.csv").write_text(DATED, "utf-8")
    monkeypatch.setattr(model_run, "SHARD_POSTS", 10)

    def finished(**among):
        found, expected = (
            rows.filter(True, **among).drop("run_id", "scored_at") for rows in (scores(warehouse), unbroken)
        )
        assert_frame_equal(found, expected, abs_tol=1e-3)
        assert warehouse.scan(POSTS).collect().height == 60

    return finished


@pytest.fixture
def seen(monkeypatch):
    """The texts that reach a model."""
    texts, verdicts = [], Predictor.verdicts
    monkeypatch.setattr(Predictor, "verdicts", lambda self, given: texts.extend(given) or verdicts(self, given))
    return texts


def scores(warehouse):
    table = pl.read_parquet(warehouse.root / "scores").sort("model", "model_version", "post_id", "scored_at")
    assert not table.select(SCORES.key).is_duplicated().any()
    return table


def last_night(warehouse):
    return warehouse.scan(NIGHTS).sort("started_at").collect().row(-1, named=True)


def alarms(settings):
    return " ".join(status(settings, datetime.now(UTC), timedelta(days=1)).alarms)


def copy_champion(registry, name, new_name):
    source = registry.client.get_model_version_by_alias(name, "champion")
    if new_name != name:
        registry.client.create_registered_model(new_name)
    version = registry.client.create_model_version(new_name, source.source, tags=source.tags)
    registry.client.set_registered_model_alias(new_name, "champion", version.version)


def test_scoring_is_incremental(crawl, warehouse, registry, seen, monkeypatch):
    monkeypatch.setenv("UNCLOAK_MODELS", "vi-spans")
    score_posts()
    first = scores(warehouse)
    assert first["status"].to_list() == ["ok", "ok", "ok", "unsupported_language", "empty", "unsupported_language"]
    assert first["score"].null_count() == first["scored_by"].null_count() == 3
    assert first["score"][0] == first["score"][2]
    assert sorted(seen) == ["Hôm nay trời đẹp", "Đồ ngu quá đi"]
    assert {"inbox": True, "rows": 6, "scored": 3, "backlog": 0}.items() <= last_night(warehouse).items()

    assert not score_posts().scored["vi-spans/1"]
    assert scores(warehouse).equals(first)
    assert {"inbox": True, "rows": 0, "scored": 0, "problems": []}.items() <= last_night(warehouse).items()

    crawl.write_text(CRAWL.replace("đẹp", "mưa") + "7,Đồ ngu quá đi\n", "utf-8")
    assert score_posts().scored["vi-spans/1"]["ok"] == 2
    assert seen[2:] == ["Hôm nay trời mưa"]

    old = scores(warehouse)
    copy_champion(registry, "vi-spans", "vi-spans")
    score_posts()
    assert scores(warehouse).filter(model_version=1).equals(old)
    assert len(scores(warehouse).filter(model_version=2)) == len(old) == 8
    assert len(seen) == 3  # It has the same content, so its rows are copies.

    registry.client.set_registered_model_alias("vi-spans", "champion", "1")
    assert score_posts().scored == {"vi-spans/1": {}}


def test_posts_go_to_the_champions_of_their_language(crawl, warehouse, tmp_path, monkeypatch):
    monkeypatch.setenv("UNCLOAK_MODELS", "vi-spans,zh-quads")
    score_posts([str(crawl)], out=str(out := tmp_path / "out.parquet"))
    routed = pl.read_parquet(out).filter(status="ok").select("post_id", "model").rows()
    assert routed == [("1", "vi-spans"), ("2", "vi-spans"), ("3", "vi-spans"), ("6", "zh-quads")]
    assert not last_night(warehouse)["inbox"]


def test_quadruples_are_found_only_near_the_flags(dated, warehouse, registry, monkeypatch):
    def by_day(self, texts, bios, working=Predictor.rows):
        """zh-hate flags the posts from day 26 on, nearly flags those from day 21, and fails on the first."""
        rows = working(self, texts)
        if self.bundle.recipe.output != "quads" and texts != ["hello"]:
            for row, day in zip(rows, (int(text.split()[-1]) for text in texts), strict=True):
                assert day != 1
                row.update(score=day / 25.5 * self.thresholds.post, flagged=day > 25)
        return rows

    def days_read():
        return {int(post[2:]) for post in scores(warehouse).filter(model="zh-quads", status="ok")["post_id"]}

    def night():
        return [(model["scored"], model["backlog"]) for model in last_night(warehouse)["models"]]

    monkeypatch.setattr(Predictor, "rows", by_day)
    monkeypatch.setattr(model_run, "SMALLEST_SHARD", 4)
    monkeypatch.setenv("UNCLOAK_MODELS", "zh-quads,zh-hate")
    score_posts(budget_minutes=0)
    assert (days_read(), night()) == ({27, 28, 29, 30}, [(4, 0), (4, 26)])
    with pytest.raises(UncloakError, match="zh-hate/2 failed on 1 posts"):
        score_posts()
    assert (days_read(), night()) == ({1, *range(21, 31)}, [(7, 0), (25, 0)])
    decided = current_verdicts().filter(lang="zh").collect()
    assert decided.filter(model="zh-quads")["post_id"].to_list() == ["zh1"]
    assert last_night(warehouse)["flagged"] == decided["flagged"].sum() - 4  # The first run flagged four.

    registry.client.delete_model_version_tag("zh-hate", "2", "request")
    with pytest.raises(UncloakError, match="zh-hate could not be read from the registry"):
        score_posts()
    assert night() == [(0, 0)]
    score_posts(model="zh-quads")
    assert days_read() == set(range(1, 31))


def test_featurizing_in_processes_gives_the_same_rows(dated, monkeypatch):
    forks, fork = [], FeaturizerPool._fork
    monkeypatch.setattr(FeaturizerPool, "_fork", lambda *given: forks.append(1) or fork(*given))
    monkeypatch.setattr(shards, "featurizers", lambda cores: 2)
    monkeypatch.setattr(predictor, "CHUNK_CHARACTERS", 20)
    score_posts()
    assert len(forks) == 2
    assert not [child for child in active_children() if child.name.startswith("ForkProcess")]
    dated()


def test_a_trial_changes_no_post_and_no_verdict(crawl, warehouse, tmp_path):
    score_posts()
    before = current_verdicts().sort("post_id").collect()
    (tried := tmp_path / "tried.csv").write_text("id,text\n2,Đồ chó\n9,Trời mưa to quá\n", "utf-8")
    score_posts([str(tried)], model="vi-spans", out=str(out := tmp_path / "out.parquet"))
    assert pl.read_parquet(out).select("post_id", "status").rows() == [("2", "ok"), ("9", "ok")]
    assert current_verdicts().sort("post_id").collect().equals(before)
    assert scores(warehouse).filter("trial")["post_id"].to_list() == ["2", "9"]

    run = score_posts([str(tried)])  # The same posts, for real.
    assert (run.ingested.posts, run.scored["vi-spans/1"]["ok"]) == (2, 2)
    assert not scores(warehouse)["trial"].any()


@pytest.mark.parametrize("lost", ["before the upgrade", "after it"])
def test_other_weights_under_an_old_number_inherit_no_scores(released, warehouse, registry, seen, lost):
    shutil.copytree(released.warehouse, warehouse.root)
    old = pl.read_parquet(warehouse.root / "scores").filter(model="zh-hate")
    if lost == "after it":
        score_posts()
        assert not seen
        kept = scores(warehouse).filter(model="zh-hate").select(old.columns)
        assert_frame_equal(kept.sort(SCORES.key[:5]), old.sort(SCORES.key[:5]))
        assert set(current_verdicts().filter(lang="zh").collect()["model_version"]) == {2}
    weights = registry.client.get_model_version("zh-quads", "1")
    registry.client.delete_registered_model("zh-hate")
    registry.client.create_registered_model("zh-hate")
    registry.client.create_model_version("zh-hate", weights.source, tags=weights.tags)
    registry.client.set_registered_model_alias("zh-hate", "champion", "1")
    score_posts()
    verdicts = current_verdicts().filter(lang="zh", status="ok").collect()
    assert len(verdicts)
    assert verdicts["quads"].null_count() == 0
    assert set(verdicts["text"]) <= set(seen)


def test_mistakes_store_nothing(crawl, warehouse, tmp_path, monkeypatch):
    (tmp_path / "bad.csv").write_text("id,likes\n9,1\n")
    mistakes = {
        "No such file": {"paths": [str(crawl), "absent.csv"]},
        "no text column": {"paths": [str(crawl), str(tmp_path / "bad.csv")]},
        "No model 'vi-spans/9'": {"model": "vi-spans/9"},
        "lies in the inbox": {"out": str(crawl.with_suffix(".parquet"))},
        "number of minutes": {"budget_minutes": -1},
    }
    for message, parameters in mistakes.items():
        with pytest.raises(UncloakError, match=message):
            score_posts(**parameters)
    assert [folder.name for folder in warehouse.root.iterdir()] == ["nights"]


def test_a_budget_is_shared_and_goes_to_the_newest_posts(dated, warehouse, seen, monkeypatch):
    start = time.time()
    for module in (model_run, scoring):  # A post takes an hour.
        monkeypatch.setattr(module, "time", SimpleNamespace(time=lambda: start + 30 + 3600 * len(seen)))
    monkeypatch.setattr(model_run, "SMALLEST_SHARD", 1)
    score_posts(budget_minutes=12 * 60)
    assert set(scores(warehouse)["post_id"]) == {f"{lang}{day}" for lang in ("vi", "zh") for day in range(25, 31)}
    assert [model["backlog"] for model in last_night(warehouse)["models"]] == [24, 24]

    monkeypatch.setenv("UNCLOAK_BUDGET_MINUTES", "0")
    assert [counts["ok"] for counts in score_posts().scored.values()] == [1, 1]  # No model is starved.
    score_posts(out=str(out := warehouse.root.parent / "out.parquet"))
    assert len(pl.read_parquet(out)) == len(seen) == 60
    dated()


def test_a_failed_audit_turns_the_fast_tier_off(crawl, warehouse, monkeypatch):
    loads, load = [], Predictor.__init__
    monkeypatch.setattr(Predictor, "__init__", lambda self, *given: loads.append(given[2]) or load(self, *given))
    monkeypatch.setattr(Predictor, "audit", lambda _, texts: Audit(len(texts), 1, passed="楼主是废物" not in texts))
    score_posts()
    assert loads == [True, False, True]  # The smaller backlog, zh-hate's, goes first.
    assert [tuple(model["audit"].values()) for model in last_night(warehouse)["models"]] == [
        (2, 1, True),
        (1, 1, False),
    ]


def test_dask_gives_the_same_rows_although_a_worker_is_killed(dated, monkeypatch):
    monkeypatch.setenv("UNCLOAK_DASK", "2")
    monkeypatch.setenv("UNCLOAK_MODELS", "zh-hate")
    monkeypatch.setattr(model_run, "SHARD_POSTS", 3)
    hosts, commit = set(), Backlog.commit

    def kill_a_worker_then_commit(self, rows):
        if not hosts:
            workers = [psutil.Process(nanny.pid) for nanny in distributed.Nanny._instances]
            assert len(workers) == 2
            sockets = (each for process in (psutil.Process(), *workers) for each in process.net_connections())
            hosts.update(each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN)
            monkeypatch.setattr(distributed.Nanny, "instantiate", AsyncMock())  # No replacement: one worker is left.
            workers[0].kill()
        return commit(self, rows)

    monkeypatch.setattr(Backlog, "commit", kill_a_worker_then_commit)
    monkeypatch.delattr(Predictor, "verdicts")  # This process must not score.
    score_posts()
    assert hosts == {"127.0.0.1"}
    dated(lang="zh")


def test_a_scheduler_that_does_not_answer(crawl, monkeypatch):
    with socket.socket() as deaf, dask.config.set({"distributed.comm.timeouts.connect": "0.1s"}):
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("UNCLOAK_DASK", f"tcp://127.0.0.1:{deaf.getsockname()[1]}")
        with pytest.raises(UncloakError, match="a scheduler that answers"):
            score_posts()


KILLED_WHILE_WRITING = """
import os, signal
from uncloak.flows.score import score_posts
from uncloak.tasks.nightly import model_run
from uncloak.warehouse.storage.spec import TableSpec

model_run.SHARD_POSTS, write, written = 10, TableSpec.write, []

def write_half_and_die(spec, table, path):
    write(spec, table, path)
    written.append(spec.name)
    if written.count("scores") == 3:
        os.truncate(path, 100)
        os.kill(os.getpid(), signal.SIGKILL)

TableSpec.write = write_half_and_die
score_posts()
"""


def test_a_kill_inside_a_file(dated, warehouse, settings, seen):
    server = {"PREFECT_API_URL": str(get_current_settings().api.url)}
    killed = subprocess.run([sys.executable, "-c", KILLED_WHILE_WRITING], env=os.environ | server, timeout=240)
    assert killed.returncode == -signal.SIGKILL
    assert len(scores(warehouse)) == 20
    assert "The last night failed: It was killed" in alarms(settings)
    assert "It was killed" in write_report(settings).read_text("utf-8")
    score_posts()
    assert (len(seen), alarms(settings)) == (40, "")
    dated()


def test_a_disk_that_fills_at_every_step(dated, warehouse, monkeypatch):
    write, room = TableSpec.write, 0

    def write_until_full(spec, table, path):
        nonlocal room
        write(spec, table, path)
        if (room := room - 1) < 0:
            os.truncate(path, 100)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(TableSpec, "write", write_until_full)
    monkeypatch.setattr(model_run, "SHARD_POSTS", 20)
    for runs in count():
        room = 1 + runs
        try:
            score_posts()
            break
        except UncloakError as error:
            assert "The disk is full" in str(error)
        assert all(len(pl.read_parquet(file).columns) for file in warehouse.root.rglob("*.*"))
    assert runs > 3
    dated()


def test_two_runs_at_once(dated, seen):
    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(lambda _: score_posts(), range(2)))
    assert sorted(run.ingested.posts for run in runs) == [0, 60]
    assert len(seen) == 60
    dated()


def test_a_half_written_file_and_an_unreadable_one(dated, settings, warehouse):
    (settings.inbox / "dated.csv").write_text(DATED[: DATED.index("vi2,")], "utf-8")
    (settings.inbox / "bad.csv").write_text("id,likes\n9,1\n")
    with pytest.raises(UncloakError, match=r"bad\.csv has no text column.*All else was done"):
        score_posts()
    assert (last_night(warehouse)["scored"], len(last_night(warehouse)["problems"])) == (30, 1)
    (settings.inbox / "bad.csv").unlink()
    (settings.inbox / "dated.csv").write_text(DATED, "utf-8")
    assert score_posts().ingested.posts == 30
    dated()


def test_a_corrupt_model_does_not_hold_up_the_others(dated, warehouse, registry):
    file = registry.bundle_folder(registry.resolve("vi-spans")) / "model.safetensors"
    whole = file.read_bytes()
    file.write_bytes(whole[: len(whole) // 2])
    with pytest.raises(UncloakError, match=r"vi-spans/1 could not score.*damaged: model\.safetensors"):
        score_posts()
    file.write_bytes(whole)
    assert [(model["scored"], model["backlog"]) for model in last_night(warehouse)["models"]] == [(0, 30), (30, 0)]
    score_posts()
    dated()


def test_running_out_of_gpu_memory(dated, warehouse, seen, monkeypatch):
    def exhausted(self, texts, working=Predictor.verdicts):
        if len(seen) >= 20:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
        return working(self, texts)

    with monkeypatch.context() as patch:
        patch.setattr(Predictor, "verdicts", exhausted)
        with pytest.raises(UncloakError, match=r"vi-spans/1 could not score\. The GPU ran out of memory"):
            score_posts()
    assert len(scores(warehouse)) == 20
    score_posts()
    assert len(seen) == 60
    dated()


def test_a_failed_report_loses_no_scores_and_raises_an_alarm(dated, settings, monkeypatch):
    monkeypatch.setattr(score, "publish_report", lambda *_: 1 / 0)
    with pytest.raises(UncloakError, match=r"The report failed\. ZeroDivisionError"):
        score_posts()
    assert "The last night failed: The report failed." in alarms(settings)
    dated()


def test_a_post_that_makes_a_model_raise(dated, warehouse, settings, reporting, monkeypatch):
    def choking(self, texts, working=Predictor.verdicts):
        if (text := "楼主是废物 30") in texts:
            raise ValueError(f"cannot read {text}")
        return working(self, texts)

    with monkeypatch.context() as patch:
        patch.setattr(Predictor, "verdicts", choking)
        with pytest.raises(UncloakError, match="zh-hate/2 failed on 1 posts, such as default zh30: ValueError in chok"):
            score_posts()
        assert "zh30" in alarms(settings)
        assert "cannot read" not in alarms(settings) + (settings.home.reports / "latest.html").read_text("utf-8")
        score_posts()  # It has been reported.
    assert scores(warehouse).filter(pl.col("status") != "ok").select("post_id", "status", "score").rows() == [
        ("zh30", "failed", None)
    ]
    score_posts()
    dated()


def test_a_librarys_message_is_not_stored(crawl, warehouse, monkeypatch, caplog):
    def leaking(_, texts):
        raise ValueError(f"cannot read {texts}")

    monkeypatch.setattr(Predictor, "verdicts", leaking)
    monkeypatch.setattr(Backlog, "commit_the_rest", lambda self: leaking(self, CRAWL), raising=False)
    state = score_posts(return_state=True)
    with get_client(sync_client=True) as client:
        stored = client.read_flow_run(state.state_details.flow_run_id).state.message
    assert "ValueError in leaking" in stored
    assert "楼主" not in stored + caplog.text + str(last_night(warehouse))


@pytest.mark.parametrize(
    ("variable", "value", "message"), [("INBOX", "/absent", "inbox could not be read"), ("MODELS", "x", "No champion")]
)
def test_an_early_failure_shows(settings, reporting, monkeypatch, variable, value, message):
    monkeypatch.setenv(f"UNCLOAK_{variable}", value)
    with pytest.raises(UncloakError, match=message):
        score_posts()
    assert message in alarms(settings)
    assert message in (settings.home.reports / "latest.html").read_text("utf-8")


def test_an_unresolved_model_and_a_name_in_gbk(crawl, warehouse, settings, registry, reporting):
    score_posts()
    registry.client.delete_model_version_tag("zh-hate", "2", "request")
    crawl.write_text(CRAWL + "7,Trời mưa to quá\n8,今天天气很好\n", "utf-8")
    (settings.inbox / os.fsdecode("评论.csv".encode("gbk"))).write_text("id,likes\n9,1\n")
    with pytest.raises(UncloakError, match="zh-hate could not be read from the registry"):
        score_posts()
    statuses = dict(current_verdicts().select("post_id", "status").collect().rows())
    assert [statuses[post] for post in "678"] == ["ok", "ok", "pending"]
    assert len(problems := last_night(warehouse)["problems"]) == 2
    assert "no text column" in problems[1]
    assert (settings.home.reports / "latest.html").read_text("utf-8").count("The last run failed") == 2


def test_a_post_is_forgotten_while_it_is_scored(dated, warehouse, settings, reporting, monkeypatch):
    def forgetting(self, texts, working=Predictor.verdicts):
        if "楼主是废物 30" in texts:
            pool.submit(forget, [(None, "zh30"), (None, "zh3"), (None, "vi1")], settings).result(timeout=30)
            assert not [file for file in settings.home.staging.rglob("*.shard") if b"zh30" in file.read_bytes()]
        return working(self, texts)

    monkeypatch.setattr(Predictor, "verdicts", forgetting)
    with ThreadPoolExecutor(1) as pool:
        score_posts()
    left = set(warehouse.scan(POSTS).collect()["post_id"])
    assert set(scores(warehouse)["post_id"]) == left
    assert (len(left), last_night(warehouse)["backlog"]) == (57, 0)
    assert "zh30" not in (settings.home.reports / "latest.html").read_text("utf-8")
