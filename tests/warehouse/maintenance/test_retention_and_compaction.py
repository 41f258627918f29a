from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

import duckdb
import polars as pl
import pyarrow.parquet as pq
import pytest

from support.kills import finishes_within
from support.stored import deliver, no_grace, score, stored  # noqa: F401
from uncloak.tasks.nightly.maintain import maintain
from uncloak.warehouse.crawl.ingest import Counts
from uncloak.warehouse.home import Home
from uncloak.warehouse.maintenance import compaction
from uncloak.warehouse.maintenance.retention import expire
from uncloak.warehouse.storage import store
from uncloak.warehouse.tables.crawl import REJECTS
from uncloak.warehouse.tables.review import REVIEWS
from uncloak.warehouse.tables.scores import SCORES


def add_files(warehouse, lines):
    row = {"file": "f", "reason": "r", "raw": "", "ingested_at": datetime.now(UTC), "run_id": "run"}
    with warehouse.lock():
        for line in lines:
            warehouse.append(REJECTS, REJECTS.from_rows([row | {"line": line}]))
    return warehouse.files(REJECTS)


def run_maintenance(warehouse, settings, **changes):
    with warehouse.lock():
        maintain.fn(replace(settings, **changes))


def test_small_files_are_merged_in_order_under_new_names(warehouse, settings, monkeypatch):
    few = add_files(warehouse, range(5))
    run_maintenance(warehouse, settings)
    assert warehouse.files(REJECTS) == few
    many = add_files(warehouse, range(5, 25))
    monkeypatch.setattr(compaction, "MERGED_BYTES", int(12.5 * many[0].stat().st_size))
    run_maintenance(warehouse, settings)
    first, _, last = warehouse.files(REJECTS)
    assert first not in many
    assert last == many[-1]
    assert pq.read_schema(first).equals(REJECTS.schema, check_metadata=True)
    assert pl.read_parquet(first.parent)["line"].to_list() == list(range(25))
    assert duckdb.execute("select sum(line) from read_parquet(?)", [f"{first.parent}/*"]).fetchone() == (300,)


def test_a_query_begun_before_a_rewrite_fails_rather_than_miss_rows(warehouse, settings):
    add_files(warehouse, range(20))
    listed = warehouse.scan(REJECTS)
    run_maintenance(warehouse, settings)
    with pytest.raises(FileNotFoundError):
        listed.collect()


@pytest.mark.parametrize("can_exchange", [True, False])
def test_a_kill_at_any_step_of_a_rewrite_loses_nothing(tmp_path, monkeypatch, can_exchange):
    if not can_exchange:
        monkeypatch.setattr(store, "exchange", lambda *_: False)
    monkeypatch.setattr(compaction, "SPARE_FILES", 1)

    for fatal in range(100):
        warehouse = store.Warehouse(Home(tmp_path / str(fatal)))
        add_files(warehouse, range(3))
        warehouse.scratch.mkdir()
        finished = finishes_within(fatal, partial(compaction.compact, warehouse))
        if not can_exchange:
            add_files(warehouse, ())
        assert pl.read_parquet(warehouse.root / "rejects")["line"].to_list() == [0, 1, 2]
        if finished:
            break
    assert fatal > 8
    assert len(warehouse.files(REJECTS)) == 1


def test_retention(warehouse, settings, tmp_path):
    deliver(warehouse, old := tmp_path / "old.csv", content := "id,text\n1,old\n2,edited\n3,reviewed\n4,a,b\n")
    score(warehouse, "a", 1, {key: {} for key in "123"})
    review = {"source": "default", "post_id": "3", "input_hash": "", "hateful": True, "words": [], "groups": []}
    with warehouse.lock():
        warehouse.append(REVIEWS, REVIEWS.from_rows([review | {"reviewed_at": (border := datetime.now(UTC))}]))
    deliver(warehouse, tmp_path / "new.csv", "id,text\n2,again\n5,new\n")
    run_maintenance(warehouse, settings)
    run_maintenance(warehouse, settings, retain_days=1)
    assert len(stored(warehouse, "text")) == 5
    with warehouse.lock():
        assert expire(warehouse, border) == {"posts": 1, "scores": 1, "rejects": 1}

    assert deliver(warehouse, old, content.replace("2,edited", "6,added")) == Counts(4, 1, 2, 1)
    assert [text for (text,) in stored(warehouse, "text")] == ["edited", "reviewed", "again", "new", "added"]
    assert pl.read_parquet(warehouse.root / "rejects").is_empty()
    run_maintenance(warehouse, settings, retain_days=0)
    assert stored(warehouse, "post_id") == stored(warehouse, "post_id", spec=SCORES) == [("3",)]


def test_files_that_unpack_to_much_are_not_merged(warehouse, settings, monkeypatch):
    files = add_files(warehouse, range(20))
    monkeypatch.setattr(compaction, "UNPACKED_BYTES", pq.read_metadata(files[0]).row_group(0).total_byte_size + 1)
    run_maintenance(warehouse, settings)
    assert warehouse.files(REJECTS) == files


def test_trials_expire_and_so_does_who_wrote_a_post_where(warehouse, tmp_path):
    context = ("author", "thread", "parent", "url")
    deliver(warehouse, tmp_path / "a.csv", f"id,text,{','.join(context)}\n1,a,lan,t,p,https://example.org/1\n")
    assert stored(warehouse, *context) == [("lan", "t", "p", "https://example.org/1")]
    score(warehouse, "a", 1, {"1": {"post_id": "old trial", "trial": True}})
    border = datetime.now(UTC)
    score(warehouse, "a", 1, {"1": {"post_id": "new trial", "trial": True}})
    with warehouse.lock():
        assert expire(warehouse, border) == {"posts": 1, "scores": 1}
    assert stored(warehouse, *context) == []
    assert stored(warehouse, "post_id", spec=SCORES) == [("new trial",)]
