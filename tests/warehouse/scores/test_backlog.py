"""What is left to score, without models."""

from dataclasses import replace
from datetime import UTC, datetime

import polars as pl
import pytest

from support.stored import deliver, no_grace, stored  # noqa: F401
from uncloak.tasks.nightly.ingest import read_files
from uncloak.warehouse.crawl.parse import ReadOptions
from uncloak.warehouse.crawl.tombstones import add_tombstones, remove_rows
from uncloak.warehouse.current import record_champions
from uncloak.warehouse.scores import backlog as module
from uncloak.warehouse.scores.backlog import Backlog, Route, Scope, given_scores
from uncloak.warehouse.scores.run_folder import SCORED, forget_in_run, only_run
from uncloak.warehouse.scores.screen import Screen, recorded_screen
from uncloak.warehouse.tables.crawl import POSTS
from uncloak.warehouse.tables.scores import SCORES

HATE = Route("hate", 1, "first", ("vi",), ("vi",))
RECLAIM = Route("reclaim", 1, "reclaim", ("it", "es"), ("vi",), reads_bio=True)


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(module, "PART_ROWS", 2)


def stage(settings, path):
    staged, _ = read_files.fn([path], ReadOptions(), settings, path.parent)
    return [each.posts for each in staged]


def score_by_length(shard, threshold=99):
    posts = pl.read_parquet(shard)
    rows = posts.with_columns(status=pl.lit("ok"), score=pl.col("text").str.len_chars())
    rows = rows.with_columns(flagged=pl.col("score") >= threshold)
    rows.drop("text").write_parquet(shard.with_suffix(SCORED))
    return shard.with_suffix(SCORED)


def work(warehouse, route, meanwhile=lambda: None, threshold=99, **scope):
    """Score the backlog by text length. Returns the ids that reached the model, in order."""
    taken = []
    with only_run(warehouse):
        backlog = Backlog(warehouse, route, Scope(**scope), "run")
        while backlog.fresh:
            posts = pl.read_parquet(shard := backlog.take(1))
            assert ("bio" in posts.columns) == route.reads_bio
            taken.extend(posts["post_id"])
            scored = score_by_length(shard, threshold)
            meanwhile()
            backlog.commit(scored)
        backlog.commit_the_rest()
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


def test_a_new_version_goes_back_only_so_far(warehouse, settings, tmp_path):
    header, since = "id,text,lang,date\n", datetime(2024, 1, 1, tzinfo=UTC)
    old = "old,a,vi,2020-01-01\nasked,b,vi,2020-01-01\nnew,c,vi,2025-01-01\nitalian,d,it,2020-01-02\n"
    deliver(warehouse, tmp_path / "a.csv", header + old)
    work(warehouse, HATE)
    with warehouse.lock():
        record_champions(warehouse, [("hate", 1, "first")], "run")
    deliver(warehouse, tmp_path / "b.csv", header + "late,e,vi,2019-01-01\n")
    deliver(warehouse, tmp_path / "c.csv", header + "asked,b,vi,2020-01-01\n")
    wider = Route("hate", 2, "second", ("vi", "it"), ("vi", "it"))
    given = stage(settings, tmp_path / "c.csv")
    assert work(warehouse, wider, given=given, urgent=True, since=since) == ["asked", "new", "italian", "late"]
    assert work(warehouse, wider) == ["old"]


def test_a_model_that_reads_the_biography(warehouse, settings, tmp_path):
    rows = "id,text,lang,bio\n1,ciao,it,a\n2,ciao,it,b\n3,chào,vi,\n4,hello,en,\n1,ciao,it,new\n3,chào,vi,\n"
    deliver(warehouse, tmp_path / "a.csv", rows)
    assert (work(warehouse, HATE), sorted(work(warehouse, RECLAIM))) == (["3"], ["1", "1", "2"])
    out = pl.concat(given_scores(warehouse, stage(settings, tmp_path / "a.csv"), [RECLAIM, HATE]))
    assert out.select("post_id", "model", pl.col("status") == "ok").rows() == [
        *[("1", "hate", False), ("1", "reclaim", True), ("2", "hate", False), ("2", "reclaim", True)],
        *[("3", "hate", True), ("4", "hate", False), ("4", "reclaim", False), ("1", "reclaim", True)],
    ]
    assert set(out.filter(model="reclaim")["input_hash"]) < set(warehouse.scan(POSTS).collect()["content_hash"])


def test_a_version_is_known_by_its_content(warehouse, tmp_path):
    deliver(warehouse, tmp_path / "a.csv", "id,text\na,x\n", lang="vi")
    assert work(warehouse, HATE) == work(warehouse, replace(HATE, digest="other weights")) == ["a"]
    assert work(warehouse, replace(HATE, version=2)) == []
    assert stored(warehouse, "model_version", "score", spec=SCORES) == [(1, 1), (1, 1), (2, 1)]


def test_a_quadruple_model_follows_the_flags_of_each_champion(warehouse, tmp_path):
    rows = "".join(f"{size},{'x' * size},vi,2020-01-01\n" for size in range(1, 13))
    deliver(warehouse, tmp_path / "a.csv", f"id,text,lang,date\n{rows}copy,{'x' * 12},vi,2019-01-01\nit,x,it,\n")

    def promote(version, threshold, **scope):
        route = Route("hate", version, str(threshold), ("vi",), ("vi", "it"))
        with warehouse.lock():
            record_champions(warehouse, [("hate", version, route.digest)], "run")
        work(warehouse, route, threshold=threshold, **scope)
        return Screen("hate", route.digest, ("vi",), threshold)

    def read(version, *screens):
        return set(work(warehouse, Route("quads", version, str(version), ("vi", "it"), ("vi", "it"), screens=screens)))

    first = promote(1, 10)
    assert read(1, first) == {"8", "9", "10", "11", "12", "it"}
    assert ("copy",) in warehouse.scan(SCORES).filter(model="quads").select("post_id").collect().rows()
    assert read(1, promote(2, 7)) == {"6", "7"}
    assert read(1, promote(1, 10)) == set()  # A rollback.
    strict = promote(3, 15)
    assert read(2, strict) == {"12", "it"}
    lazy = promote(4, 16, since=datetime(2024, 1, 1, tzinfo=UTC))
    assert read(3, lazy) == {"it"}  # The posts keep the verdicts of version 3, which flags none.
    assert read(4, promote(2, 7)) == read(5, recorded_screen(warehouse, "hate")) | {"6"}
    lazy = promote(5, 17, since=datetime(2024, 1, 1, tzinfo=UTC))
    assert read(6, lazy) == {"7", "8", "9", "10", "11", "12", "it"}  # Those that version 2 flags.
    assert read(1) == {"1", "2", "3", "4", "5"}


def test_posts_that_are_forgotten_meanwhile_stay_out(warehouse, tmp_path):
    """`h` is in a shard, `g` in the fetched chunk, `e` and `a` are not fetched yet, and the other rows move."""
    deliver(warehouse, tmp_path / "a.csv", "id,text,lang\na,hi,en\n" + "".join(f"{c},{c},vi\n" for c in "bcdefgh"))
    posts = pl.DataFrame({"source": "default", "post_id": list("hgea")})

    def forget():
        with warehouse.lock():
            add_tombstones(warehouse, posts, posts.columns)
            remove_rows(warehouse, posts)

    assert work(warehouse, HATE, forget) == list("hfdcb")
    assert sorted(stored(warehouse, "post_id", spec=SCORES)) == [(c,) for c in "bcdf"]


def test_forgetting_reaches_the_shards(warehouse, tmp_path):
    deliver(warehouse, tmp_path / "a.csv", "id,text\na,x\nb,y\n", lang="vi")
    post, folder = pl.DataFrame({"source": "default", "post_id": ["a"]}), warehouse.home.run_scratch
    with only_run(warehouse):
        score_by_length(Backlog(warehouse, HATE, Scope(), "run").take(2))
        forget_in_run(warehouse, post)
        assert [pl.read_parquet(file)["post_id"].to_list() for file in folder.iterdir()] == [["b"], ["b"]]
    folder.mkdir()  # As a killed run leaves it.
    forget_in_run(warehouse, post)
    assert not folder.exists()
