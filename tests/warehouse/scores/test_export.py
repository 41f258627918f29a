"""`uncloak export`, and writing out the current verdicts."""

from datetime import UTC, datetime, timedelta
from importlib import metadata

import polars as pl
import pytest

from support.stored import deliver, score
from uncloak.warehouse.current import current_verdicts, record_champions
from uncloak.warehouse.files.read import read_rows
from uncloak.warehouse.files.write_sheet import unguarded
from uncloak.warehouse.review.import_sheet import review_post
from uncloak.warehouse.scores.export import write_verdicts

LONG_ID, URL = "1790000000000000001", "https://example.org/p?a=1#b"
YESTERDAY = (datetime.now(UTC) - timedelta(days=1)).isoformat()


@pytest.fixture
def scored(warehouse, tmp_path):
    crawl = f"""id,text,author,thread,url,created_at
{LONG_ID},=đồ ngu,@lan,007,{URL},2020-03-01T00:00:00Z
threat,tao giết mày,,,,{YESTERDAY}
missed,🐶 trẻ trâu,,,,
cleared,ngu quá,,,,
calm,trời đẹp,,,,
"""
    deliver(warehouse, tmp_path / "crawl.csv", crawl, lang="vi")
    flag, calm = {"score": 0.9, "flagged": True}, {"score": 0.1, "flagged": False}
    insult = flag | {"kind": "insult", "groups": ["others"], "spans": [{"start": 4, "end": 7, "text": "ngu"}]}
    threat = flag | {"score": 0.6, "kind": "threat", "lexicon_hits": [{"start": 4, "end": 8, "text": "giết"}]}
    score(warehouse, "a", 1, {LONG_ID: insult, "threat": threat, "missed": calm, "cleared": insult, "calm": calm})
    with warehouse.lock():
        record_champions(warehouse, [("a", 1)], "run")
    review_post(warehouse, "missed", None, {"verdict": "hateful", "words": "trẻ trâu"})
    review_post(warehouse, "cleared", None, {"verdict": "harmless"})


def read(path, *names):
    return [tuple(unguarded(row.values[name] or "") for name in names) for row in read_rows(path, ["post_id"])]


@pytest.mark.parametrize("name", ["flags.xlsx", "flags.csv"])
def test_the_flagged_posts_come_gravest_first_and_intact(scored, uncloak, tmp_path, monkeypatch, name):
    monkeypatch.setenv("UNCLOAK_TZ", "Asia/Ho_Chi_Minh")
    file = tmp_path / name
    assert "Wrote 3 flagged posts" in uncloak("export", file)
    assert read(file, "post_id", "words", "kind", "review") == [
        ("threat", "giết", "threat", ""),
        (LONG_ID, "ngu", "insult", ""),
        ("missed", "trẻ trâu", "", "hateful"),
    ]
    details = read(file, "text", "groups", "author", "thread", "created_at", "url")[1]
    assert details == ("=đồ ngu", "others", "@lan", "007", "2020-03-01 07:00:00+07:00", URL)


def test_since_and_all(scored, uncloak, tmp_path):
    def ids(*options):
        uncloak("export", tmp_path / "a.parquet", *options)
        return pl.read_parquet(tmp_path / "a.parquet")["post_id"].to_list()

    assert ids("--all") == ["threat", LONG_ID, "missed", "cleared", "calm"]
    assert ids("--since", "7d") == ids("--since", "2020-03-02") == ["threat", "missed"]
    assert ids("--since", "12h", "--all") == ["missed", "cleared", "calm"]
    assert pl.read_parquet(tmp_path / "a.parquet")["words"].to_list() == [["trẻ trâu"], None, None]
    assert "--since takes" in uncloak("export", tmp_path / "a.csv", "--since", "7", fails=True)
    assert "Name an .xlsx" in uncloak("export", tmp_path / "a.xls", fails=True)


@pytest.mark.parametrize("name", ["a.xlsx", "a.csv"])
def test_any_selection_of_the_verdicts_can_be_written(scored, warehouse, tmp_path, name):
    verdicts = current_verdicts(warehouse).filter("flagged").sort("post_id")
    file = tmp_path / name
    assert write_verdicts(verdicts, file) == 3
    assert read(file, "spans", "review_words") == [("ngu", ""), ("", "trẻ trâu"), ("", "")]
    write_verdicts(verdicts.select("post_id", "lexicon_hits").collect(), str(file))
    assert read(file, "lexicon_hits")[2] == ("giết",)


def test_an_empty_home_and_the_version(settings, uncloak, tmp_path):
    assert "Wrote 0 flagged posts" in uncloak("export", tmp_path / "a.xlsx")
    assert uncloak("--version") == f"uncloak {metadata.version('uncloak')}\n"
