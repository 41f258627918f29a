"""What is left to score, without models."""

from datetime import UTC, datetime

import polars as pl
import pytest

from support.stored import deliver
from uncloak.warehouse.crawl import ingest
from uncloak.warehouse.crawl.parse import ReadOptions
from uncloak.warehouse.scores import backlog as module
from uncloak.warehouse.scores.backlog import Backlog, Route, Scope, given_scores
from uncloak.warehouse.tables.crawl import POSTS
from uncloak.warehouse.tables.scores import SCORES

HATE = Route("hate", 1, ("vi",), ("vi",))
RECLAIM = Route("reclaim", 1, ("it", "es"), ("vi",), reads_bio=True)


@pytest.fixture(autouse=True)
def small_waves(monkeypatch):
    monkeypatch.setattr(module, "PART_ROWS", 2)


def stage(warehouse, path):
    return [ingest.stage(warehouse, path, ReadOptions(), UTC, lambda _: "xx")]


def work(warehouse, route, urgent=None, since=None):
    """Score the backlog by text length. Returns the ids that reached the model, in order."""
    taken = []
    with warehouse.lock():
        backlog = Backlog(warehouse, route, Scope(stage(warehouse, urgent) if urgent else (), since=since), "run")
        while backlog.fresh:
            posts = backlog.take(3)
            assert ("bio" in posts.columns) == route.reads_bio
            taken.extend(posts["post_id"])
            backlog.commit(posts.with_columns(status=pl.lit("ok"), score=pl.col("text").str.len_chars()))
        for rows in (*backlog.repeats(), *backlog.unsupported()):
            backlog.commit(rows)
    assert not len(backlog)
    assert not warehouse.scan(SCORES).select(SCORES.key).collect().is_duplicated().any()
    return taken


def test_the_newest_posts_come_first_and_each_text_once(warehouse, tmp_path):
    deliver(
        warehouse, tmp_path / "a.csv", "id,text,date\na,x,2024-01-03\nb,yy,2024-01-09\nc,zzz,2024-01-01\n", lang="vi"
    )
    deliver(warehouse, tmp_path / "b.csv", "id,text,date\nd,x,2024-01-05\ne,undated,\nf,yy,2024-01-02\n", lang="vi")
    assert work(warehouse, HATE) == ["e", "b", "d", "c"]
    assert warehouse.scan(SCORES).sort("post_id").collect()["score"].to_list() == [1, 2, 3, 1, 7, 2]
    assert work(warehouse, HATE) == []


def test_a_new_version_goes_back_only_so_far(warehouse, tmp_path):
    header, since = "id,text,lang,date\n", datetime(2024, 1, 1, tzinfo=UTC)
    old = "old,a,vi,2020-01-01\nasked,b,vi,2020-01-01\nnew,c,vi,2025-01-01\nitalian,d,it,2020-01-02\n"
    deliver(warehouse, tmp_path / "a.csv", header + old)
    work(warehouse, HATE)
    deliver(warehouse, tmp_path / "b.csv", header + "late,e,vi,2019-01-01\n")
    deliver(warehouse, tmp_path / "c.csv", header + "asked,b,vi,2020-01-01\n")
    wider = Route("hate", 2, ("vi", "it"), ("vi", "it"))
    assert work(warehouse, wider, tmp_path / "c.csv", since) == ["asked", "new", "italian", "late"]
    assert work(warehouse, wider) == ["old"]


def test_a_model_that_reads_the_biography(warehouse, tmp_path):
    rows = "id,text,lang,bio\n1,ciao,it,a\n2,ciao,it,b\n3,chào,vi,\n4,hello,en,\n1,ciao,it,new\n3,chào,vi,\n"
    deliver(warehouse, tmp_path / "a.csv", rows)
    assert (work(warehouse, HATE), sorted(work(warehouse, RECLAIM))) == (["3"], ["1", "1", "2"])
    with warehouse.lock():
        out = pl.concat(given_scores(warehouse, stage(warehouse, tmp_path / "a.csv"), [RECLAIM, HATE]))
    assert out.select("post_id", "model", pl.col("status") == "ok").rows() == [
        *[("1", "hate", False), ("1", "reclaim", True), ("2", "hate", False), ("2", "reclaim", True)],
        *[("3", "hate", True), ("4", "hate", False), ("4", "reclaim", False), ("1", "reclaim", True)],
    ]
    assert set(out.filter(model="reclaim")["input_hash"]) < set(warehouse.scan(POSTS).collect()["content_hash"])
