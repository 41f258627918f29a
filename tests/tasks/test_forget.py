import json
import shutil
from datetime import UTC, datetime
from types import SimpleNamespace

import polars as pl
import pytest
from typer.testing import CliRunner

from support.stored import deliver, no_grace, score, stored  # noqa: F401
from uncloak.flows.commands import warehouse as upkeep
from uncloak.lexicon_builder.llm.private_store import open_answers
from uncloak.tasks import forget as forgetting
from uncloak.tasks.report import publish as reporting
from uncloak.warehouse.crawl.ingest import Counts
from uncloak.warehouse.current import record_champions
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.files.write_sheet import write_sheet
from uncloak.warehouse.inputs.examples import read_examples, split_table, text_key
from uncloak.warehouse.maintenance.forget import read_ids
from uncloak.warehouse.records import Annotation, Example
from uncloak.warehouse.tables.crawl import REJECTS
from uncloak.warehouse.tables.review import PROPOSALS, REVIEWS
from uncloak.warehouse.tables.scores import SCORES
from uncloak.warehouse.tables.training import FEATURES, SPLITS

ID, FIRST, EDITED, OTHER = "1790000000000000001", "紫色的长颈鹿 <b> 真讨厌", "紫色的长颈鹿真讨厌", "今天天气很好"
CRAWL = "\n".join(
    [json.dumps({"id": key, "text": text}) for key, text in ((ID, FIRST), ("2", OTHER), (ID, EDITED))]
    + [json.dumps({"id": "1.79E+18", "text": FIRST}), json.dumps({"text": EDITED})[:-1], "not JSON"]
)
TRACES = (ID, "长颈鹿", json.dumps("长颈鹿")[1:-1])


def files_with(home, *needles):
    def content(file):
        return str(pl.read_parquet(file).rows()).encode() if file.suffix == ".parquet" else file.read_bytes()

    found = (file for file in home.rglob("*") if file.is_file() and any(n.encode() in content(file) for n in needles))
    return {file.relative_to(home).parts[file.is_relative_to(home / "warehouse")] for file in found}


@pytest.fixture
def run(monkeypatch, settings):
    monkeypatch.setattr(upkeep, "start", lambda: settings)
    return lambda *arguments: CliRunner().invoke(upkeep.app, ["forget", *arguments], catch_exceptions=False).output


def test_no_trace_is_left_and_the_post_stays_out(warehouse, settings, tmp_path, monkeypatch, run):
    deliver(warehouse, tmp_path / "a.jsonl", CRAWL, lang="zh")
    span = {"start": 3, "end": 6, "text": "长颈鹿", "score": 0.9}
    verdict = {"score": 0.9, "flagged": True}
    score(warehouse, "zh-hate", 1, {ID: verdict | {"spans": [span]}, "2": verdict})
    post, now = {"source": "default", "post_id": ID}, datetime.now(UTC)
    review = {"input_hash": "", "hateful": True, "words": [], "groups": [], "reviewed_at": now}
    proposal = dict.fromkeys(("rank", "score", "posts", "flagged_posts", "recent_posts"), 1)
    proposal |= {"mined_at": now, "lang": "zh", "term": "讨厌", "categories": []}
    monkeypatch.setattr(reporting, "create_link_artifact", lambda *_, **__: None)
    monkeypatch.setattr(reporting, "flow_run", SimpleNamespace(id="run"))
    with warehouse.lock():
        warehouse.append(REVIEWS, REVIEWS.from_rows([post | review]))
        warehouse.append(PROPOSALS, PROPOSALS.from_rows([proposal | {"examples": [post, post | {"post_id": "2"}]}]))
        record_champions(warehouse, [("zh-hate", 1)], "run")
        reporting.publish_report.fn(settings)
    examples = [Example(text, Annotation(1.0), "own", "train") for text in (f" {EDITED} ", OTHER)]
    split = warehouse.materialize(SPLITS, "", lambda: split_table(examples, "series")).path
    features = warehouse.materialize(FEATURES, "", FEATURES.schema.empty_table).path
    for copy in ("jobs/a/split.parquet", "private/jobs/b/unlabelled.parquet", "warehouse/variants/c.parquet"):
        (settings.home.root / copy).parent.mkdir(parents=True)
        shutil.copy(split, settings.home.root / copy)
    with open_answers(settings) as answers:
        answers.put("question", text_key(FIRST), "model", "长颈鹿")
    assert files_with(settings.home.root, *TRACES) == {
        *("posts", "scores", "rejects", "reviews", "proposals", "splits", "variants"),
        *("reports", "mlflow", "jobs", "private"),
    }

    assert "Forgot 1 posts" in run(ID)
    assert deliver(warehouse, tmp_path / "again.jsonl", CRAWL, lang="zh") == Counts(6, 0, 3, 3)
    assert not files_with(settings.home.root, *TRACES)
    assert not features.exists()
    assert read_examples(split) == examples[1:]
    assert stored(warehouse, "post_id") == stored(warehouse, "post_id", spec=SCORES) == [("2",)]
    assert stored(warehouse, "examples", spec=PROPOSALS) == [([post | {"post_id": "2"}],)]
    assert set(stored(warehouse, "raw", spec=REJECTS)) == {("not JSON",)}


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
        patch.setattr(forgetting, "_delete_logged_reports", lambda *_: 1 / 0)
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
