import html
import json
import re
import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import mlflow
import polars as pl
import pytest
from typer.testing import CliRunner

from support.releases import WRITTEN_AT, unpack
from support.stored import deliver, no_grace, score, stored  # noqa: F401
from uncloak.flows.commands import warehouse as commands
from uncloak.lexicon_builder.llm.private_store import open_answers
from uncloak.tasks import forget as forgetting
from uncloak.tasks.report import publish
from uncloak.warehouse.crawl.ingest import Counts
from uncloak.warehouse.current import record_champions
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.files.write_sheet import write_sheet
from uncloak.warehouse.home import Home
from uncloak.warehouse.inputs.examples import read_examples, split_table, text_key
from uncloak.warehouse.maintenance.selection import read_ids
from uncloak.warehouse.records import Annotation, Example
from uncloak.warehouse.tables.catalog import APPENDED, TABLES
from uncloak.warehouse.tables.crawl import ALIASES, REJECTS
from uncloak.warehouse.tables.review import PROPOSALS, REVIEWS
from uncloak.warehouse.tables.scores import NIGHTS, SCORES
from uncloak.warehouse.tables.training import FEATURES, SPLITS

ID, FIRST, EDITED, OTHER = "1790000000000000001", "紫色的长颈鹿 <b> 真讨厌", "紫色的长颈鹿真讨厌", "今天天气很好"
CRAWL = "\n".join(
    [json.dumps({"id": key, "text": text}) for key, text in ((ID, FIRST), ("2", OTHER), (ID, EDITED))]
    + [json.dumps({"id": "1.79E+18", "text": FIRST}), json.dumps({"text": EDITED})[:-1], "not JSON"]
)
TRACES = (ID, "长颈鹿", json.dumps("长颈鹿")[1:-1])


def files_with(home, *needles):
    def content(file):
        raw = file.read_bytes()
        return str(pl.read_parquet(raw).rows()).encode() if raw.startswith(b"PAR1") else raw

    found = (file for file in home.rglob("*") if file.is_file() and any(n.encode() in content(file) for n in needles))
    return {file.relative_to(home).parts[file.is_relative_to(home / "warehouse")] for file in found}


@pytest.fixture
def run(monkeypatch, settings):
    monkeypatch.setattr(commands, "start", lambda: settings)
    return lambda *arguments: CliRunner().invoke(commands.app, ["forget", *arguments], catch_exceptions=False).output


def test_no_trace_is_left_and_the_post_stays_out(warehouse, settings, tmp_path, monkeypatch, run):
    deliver(warehouse, tmp_path / "a.jsonl", CRAWL, lang="zh")
    span = {"start": 3, "end": 6, "text": "长颈鹿", "score": 0.9}
    verdict = {"score": 0.9, "flagged": True}
    score(warehouse, "zh-hate", 1, {ID: verdict | {"spans": [span]}, "2": verdict})
    post, now = {"source": "default", "post_id": ID}, datetime.now(UTC)
    review = {"input_hash": "", "hateful": True, "words": [], "groups": [], "reviewed_at": now}
    proposal = dict.fromkeys(("rank", "score", "posts", "flagged_posts", "recent_posts"), 1)
    proposal |= {"mined_at": now, "lang": "zh", "term": "讨厌", "categories": []}
    monkeypatch.setattr(publish, "create_link_artifact", lambda *_, **__: None)
    monkeypatch.setattr(publish, "flow_run", SimpleNamespace(id="run"))
    with warehouse.lock():
        warehouse.append(REVIEWS, REVIEWS.from_rows([post | review]))
        warehouse.append(PROPOSALS, PROPOSALS.from_rows([proposal | {"examples": [post, post | {"post_id": "2"}]}]))
        record_champions(warehouse, [("zh-hate", 1)], "run")
        publish.publish_report.fn(settings)
    examples = [Example(text, Annotation(1.0), "own", "train") for text in (f" {EDITED} ", OTHER)]
    split = warehouse.materialize(SPLITS, "", lambda: split_table(examples, "series")).path
    features = warehouse.materialize(FEATURES, "", FEATURES.schema.empty_table).path
    for copy in (
        "jobs/a/split.parquet",
        "private/jobs/b/unlabelled.parquet",
        f"warehouse/variants/{split.name}",
        "warehouse/splits/a copy.parquet",
        "staging/.a.draft",
        "staging/run/a.shard",
    ):
        (settings.home.root / copy).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(split, settings.home.root / copy)
    for table in ("posts", "scores", "rejects", "proposals"):
        file = min((warehouse.root / table).iterdir())
        shutil.copy(file, file.with_stem(f"{file.stem} copy"))
    features.with_stem("0" * 32).touch()
    (settings.home.private_jobs / "killed").mkdir()
    (settings.home.private_jobs / "killed" / "split.parquet").touch()
    with open_answers(settings) as answers:
        answers.put("question", text_key(FIRST), "model", "长颈鹿")
    assert files_with(settings.home.root, *TRACES) == {
        *("posts", "scores", "rejects", "reviews", "proposals", "splits", "variants"),
        *("reports", "mlflow", "jobs", "private", "staging"),
    }

    assert "Forgot 1 posts" in run(ID)
    again = f'{CRAWL}\n{{"id": {ID}, "text": "cut\n{{"body": {json.dumps(FIRST)},,}}'
    assert deliver(warehouse, tmp_path / "again.jsonl", again, lang="zh") == Counts(8, 0, 3, 5)
    assert not files_with(settings.home.root, *TRACES)
    assert not features.exists()
    assert pl.read_parquet(settings.home.set_aside / "posts")["post_id"].to_list() == ["2"]
    assert read_examples(split) == examples[1:]
    assert stored(warehouse, "post_id") == stored(warehouse, "post_id", spec=SCORES) == [("2",)]
    assert stored(warehouse, "examples", spec=PROPOSALS) == [([post | {"post_id": "2"}],)]
    assert {raw.strip() for (raw,) in stored(warehouse, "raw", spec=REJECTS)} == {"not JSON"}


def test_sources(warehouse, tmp_path, run):
    deliver(warehouse, tmp_path / "a.csv", "source,id,text\nx,1,a\ny,1,a\nx,2,b\n")
    with pytest.raises(UncloakError, match="stored under x and y"):
        run("1", "2")
    assert len(stored(warehouse, "text")) == 3
    output = run("1", "3", "--source", "x")
    assert "1 other posts have the same text" in output
    assert "1 were not stored, such as x 3" in output
    with pytest.raises(UncloakError, match="1 ids are not stored, such as 4"):
        run("2", "4")
    assert deliver(warehouse, tmp_path / "a.csv", "source,id,text\nx,1,edited\nx,3,c\nx,4,d\n") == Counts(3, 1, 2, 0)
    assert stored(warehouse, "source", "post_id") == [("y", "1"), ("x", "4")]


def test_a_failed_call_can_be_repeated(warehouse, settings, tmp_path, monkeypatch):
    deliver(warehouse, tmp_path / "a.jsonl", CRAWL)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(forgetting, "delete_reports", lambda *_: 1 / 0)
        forgetting.forget([(None, ID)], settings)
    assert forgetting.forget([(None, ID)], settings).rows == {"posts": 2, "rejects": 2}


def test_files_of_ids(tmp_path):
    (tmp_path / "a.txt").write_text(f"{ID}\r\n\r\n-7 \r\n", "utf-16")
    assert list(read_ids(tmp_path / "a.txt", "x")) == [("x", ID), ("x", "-7")]
    for name in ("a.csv", "a.xlsx"):
        write_sheet(pl.DataFrame({"source": ["y", None], "post_id": [ID, "-7"]}), tmp_path / name)
        assert list(read_ids(tmp_path / name, "x")) == [("y", ID), ("x", "-7")]
    (tmp_path / "a.csv").write_text("id\n1.79E+18\n")
    with pytest.raises(UncloakError, match=r"line 2: .* rounded"):
        list(read_ids(tmp_path / "a.csv", None))


def page(*posts):
    """A report as releases up to 0.3 wrote it."""
    article = '<p class="text">{2}</p><small><bdi lang="">{0}</bdi> · <bdi lang="">{1}</bdi> · zh-hate/1</small>'
    return "<h1>A report.</h1>" + "".join(article.format(*map(html.escape, post)) for post in posts)


def test_a_post_that_reads_a_full_stop_takes_nothing_else_along(warehouse, settings, tmp_path, run):
    long_id = "https://example.org/?a&" + "7" * 90
    deliver(warehouse, tmp_path / "a.csv", f"source,id,text\nx,1,.\ny,1,b.\nx,11,c.\nx,{long_id},d\nx,9,too,many.\n")
    split = warehouse.materialize(SPLITS, "", lambda: split_table([Example(".", Annotation(0.0), "cold", "test")], ""))
    pages = {"shown": ("x", "1", "."), "other source": ("y", "1", "b."), "other id": ("x", "11", "c.")}
    pages["shortened"] = ("x", long_id[:79] + "…", "d")
    settings.home.reports.mkdir()
    for name, post in pages.items():
        (settings.home.reports / f"{name}.html").write_text(page(post), "utf-8")
    run("1", long_id, "--source", "x")
    assert {file.stem for file in settings.home.reports.iterdir()} == {"other source", "other id"}
    assert stored(warehouse, "line", spec=REJECTS) == [(6,)]
    assert len(read_examples(split.path)) == 1


def test_an_id_that_is_stored_under_another_source_is_an_error(warehouse, tmp_path, run):
    deliver(warehouse, tmp_path / "a.csv", "id,text\n1,a\n")
    with pytest.raises(UncloakError, match="twitter 1 is not stored, but that id is, under default"):
        run("1", "--source", "twitter")
    assert stored(warehouse, "post_id") == [("1",)]


def test_an_author(warehouse, settings, tmp_path, run):
    rows = "x,1,a,lan\nx,2,a,lan\ny,3,a,lan\nx,4,a,lanh\nx,5,a,\nx,6,a,lan,b\nx,7,a,lanh,b\n"
    deliver(warehouse, tmp_path / "a.csv", f"source,id,text,author\n{rows}")
    settings.home.reports.mkdir()
    for source in "xy":  # Of posts that have expired since.
        shown = f'<article data-source="{source}" data-post-id="8" data-author="lan">'
        (settings.home.reports / f"{source}.html").write_text(shown)
    with pytest.raises(UncloakError, match="author lan is stored under x and y"):
        run("--author", "lan")
    assert "Forgot 2 posts" in run("--author", "lan", "--source", "x")
    assert [file.stem for file in settings.home.reports.iterdir()] == ["y"]
    assert stored(warehouse, "line", spec=REJECTS) == [(8,)]
    deliver(warehouse, tmp_path / "b.csv", "source,id,text,author\nx,1,a,lan\nx,9,later,lan\n")
    assert [post_id for (post_id,) in stored(warehouse, "post_id")] == ["3", "4", "5", "9"]
    with pytest.raises(UncloakError, match="No stored post has the author nobody"):
        run("--author", "nobody")


@pytest.mark.parametrize(
    "arguments",
    [("7", "--source", "twitter"), ("7",), ("old",), ("--author", "lan", "--source", "twitter"), ("--author", "lan")],
)
def test_a_post_is_found_under_its_alias_and_a_trial_of_it_goes_too(warehouse, tmp_path, run, arguments):
    deliver(warehouse, tmp_path / "a.csv", "source,id,text,author\nx,old,a,lan\n")
    alias = {"source": "x", "post_id": "old", "alias_source": "twitter", "alias_id": "7"}
    with warehouse.lock():
        warehouse.append(ALIASES, ALIASES.from_rows([alias]))
    score(warehouse, "a", 1, {"old": {"source": "twitter", "post_id": "7", "trial": True}})
    assert "Forgot 1 posts" in run(*arguments)
    assert stored(warehouse, "post_id") == stored(warehouse, "post_id", spec=SCORES) == []


def test_what_older_releases_quoted_in_messages(warehouse, settings, tmp_path, run):
    deliver(warehouse, tmp_path / "a.csv", f"id,text\n5,{FIRST}\n")
    message = "/in/a.csv has no text column. Found: {}. Expected: text, content."
    quoting, other = message.format("5, 紫色的长颈鹿_<b>_真讨厌"), message.format("id, body")
    night = {column.name: 0 for column in NIGHTS.columns if column.type == "int64"} | {"inbox": True, "models": []}
    night |= {"run_id": "run", "started_at": datetime.now(UTC), "finished_at": datetime.now(UTC)}
    with warehouse.lock():
        warehouse.append(NIGHTS, NIGHTS.from_rows([night | {"problems": [quoting, other]}]))
    home = settings.home
    for file in (home.logs / "prefect.log", home.reports / "a.html"):
        file.parent.mkdir(exist_ok=True)
        file.write_text(f"{other}\n{html.escape(quoting) if file.suffix == '.html' else quoting}\n", "utf-8")
    home.prefect.mkdir(exist_ok=True)
    server = sqlite3.connect(home.prefect / "prefect.db")
    server.executescript("PRAGMA journal_mode = WAL; CREATE TABLE log (level INTEGER, message TEXT, payload JSON)")
    with server:
        server.executemany("INSERT INTO log VALUES (40, ?, ?)", [(it, json.dumps([it])) for it in (quoting, other)])
    assert files_with(home.root, *TRACES) == {"posts", "nights", "logs", "reports", "prefect"}
    run("5")
    assert not files_with(home.root, *TRACES)
    cleaned = [message.format("(forgotten)"), other]
    assert stored(warehouse, "problems", spec=NIGHTS) == [(cleaned,)]
    assert server.execute("SELECT message, payload FROM log").fetchall() == [(it, json.dumps([it])) for it in cleaned]
    assert (home.logs / "prefect.log").read_text().startswith(other)
    server.close()


def test_a_copy_of_a_home_forgets_in_itself_only(settings, tmp_path, run):
    original = Home(unpack("0.3.1", tmp_path / "original"))
    with closing(sqlite3.connect(original.mlflow_database)) as store, store:
        store.execute(
            "UPDATE runs SET artifact_uri = replace(artifact_uri, ?, ?)", (str(WRITTEN_AT), str(original.root))
        )
    before = {file: file.read_bytes() for file in original.root.rglob("*") if file.is_file()}
    shutil.copytree(original.root, settings.home.root)
    report = (settings.home.reports / "latest.html").read_text("utf-8")
    source, post_id = re.search('<bdi lang="">([^<]*)</bdi> · <bdi lang="">([^<]*)', report).groups()
    assert "reports 2, reports in MLflow 1" in run(post_id, "--source", source)
    assert not list(settings.home.root.rglob("*.html"))
    assert {file: file.read_bytes() for file in original.root.rglob("*") if file.is_file()} == before


def test_reports_in_any_experiment_of_a_teams_own_store(settings, tmp_path, monkeypatch, run):
    team = Home(unpack("0.1.0", tmp_path / "team"))  # Quicker than making a store.
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri := f"sqlite:///{team.mlflow_database}")
    client = mlflow.MlflowClient(uri)
    experiment = client.create_experiment("renamed", (tmp_path / "artifacts").as_uri())
    for post_id in "12":
        (tmp_path / f"{post_id}.html").write_text(page(("x", post_id, "a")), "utf-8")
        made = client.create_run(experiment, run_name="report today")
        client.log_artifact(made.info.run_id, str(tmp_path / f"{post_id}.html"), "report")
    client.delete_experiment(experiment)
    run("1", "--source", "x")
    assert [file.name for file in (tmp_path / "artifacts").rglob("*.html")] == ["2.html"]


def test_a_damaged_file_that_may_hold_the_post_is_named(warehouse, tmp_path, run):
    deliver(warehouse, tmp_path / "a.csv", "id,text\n1,a\n")
    [file] = (warehouse.root / "posts").iterdir()
    file.with_stem("half").write_bytes(file.read_bytes()[:-20])
    with pytest.raises(UncloakError, match=r"set-aside/posts/half\.parquet"):
        run("1")
    assert not stored(warehouse, "post_id")


def test_every_place_and_table_is_accounted_for():
    """Before you add a name here and to docs/warehouse.md, make `forget` reach it, unless it holds no post."""
    searched = {"warehouse", "staging", "run_scratch", "set_aside", "reports", "jobs", "private", "private_jobs"}
    searched |= {"mlflow", "mlflow_artifacts", "prefect", "logs"}
    without_posts = {"datasets", "model_cache", "mlflow_database", "server_record", "export_profiles"}
    not_ours_to_change = {"inbox", "demo"}
    assert set(Home(Path()).places()) == searched | without_posts | not_ours_to_change

    by_id = {spec.name for spec in APPENDED if {"source", "post_id"} <= set(spec.schema.names)}
    searched = {"rejects", "nights", "proposals", "splits", "variants", "features", "glyphs"}
    without_posts = {"ingests", "snapshots", "file_rows", "tombstones", "champions", "term_decisions", "lexicons"}
    assert {spec.name for spec in TABLES} - by_id - searched - without_posts == set()
