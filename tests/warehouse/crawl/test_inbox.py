"""Which files a run reads, and that one which fails costs only itself."""

import os

import pytest

from support.stored import deliver, stored, write
from uncloak.tasks.nightly.ingest import read_files, store_posts, unread_files
from uncloak.warehouse.crawl import staging
from uncloak.warehouse.crawl.inbox import input_files
from uncloak.warehouse.crawl.ingest import Counts
from uncloak.warehouse.crawl.parse import ReadOptions
from uncloak.warehouse.crawl.traces import Traces
from uncloak.warehouse.tables.crawl import REJECTS

POST = "text,lang\n{},en\n"


@pytest.fixture
def night(settings, warehouse):
    def run():
        files = unread_files(input_files([settings.inbox]), ReadOptions(), settings)
        staged, problems = read_files.fn(files, ReadOptions(), settings, settings.home.run_scratch)
        with warehouse.lock():
            return store_posts.fn(staged, "run", settings), problems

    return run


def test_linked_folders_are_read_once_and_by_products_not_at_all(settings, warehouse, tmp_path, night):
    write(tmp_path / "share" / "a.csv", POST.format("linked"))
    write(settings.inbox / "Thumbs.db", b"\xd0\xcf")
    write(settings.home.root / "stray.csv", POST.format("outside"))
    links = {"crawl": tmp_path / "share", "twice": tmp_path / "share", "crawl/loop": settings.inbox, "up": ".."}
    for name, target in links.items():
        (settings.inbox / name).symlink_to(target)
    assert night() == (Counts(1, 1, 0, 0), [])
    assert stored(warehouse, "file", "text") == [("inbox/crawl/a.csv", "linked")]
    assert night() == (Counts(), [])
    (tmp_path / "share").rename(tmp_path / "unmounted")
    assert night()[1] == [f"No such file: {settings.inbox / name}" for name in ("crawl", "twice")]


def test_a_file_that_fails_in_any_way_is_named_and_stores_nothing(settings, warehouse, monkeypatch, night):
    def failing(path, *arguments):
        yield from parse(path, *arguments)
        if "late" in path.name:
            raise OverflowError("a post's secret words")

    parse = staging.parse_posts
    monkeypatch.setattr(staging, "parse_posts", failing)
    monkeypatch.setattr(staging, "CHUNK_BYTES", 3000)
    gbk = os.fsdecode("评论".encode("gbk"))
    write(settings.inbox / f"{gbk}.csv", POST.format("kept"))
    write(settings.inbox / "late.csv", POST.format("lost") + "more,en\n" * 9)
    write(settings.inbox / f"{gbk}\x1b[2J.parquet", "junk")
    write(settings.inbox / "z.csv", POST.format("last"))
    counts, (late, junk) = night()
    assert counts == Counts(2, 2, 0, 0)
    assert stored(warehouse, "file", "text") == [(r"inbox/\xc6\xc0\xc2\xdb.csv", "kept"), ("inbox/z.csv", "last")]
    assert "late.csv: OverflowError" in late
    assert "secret" not in late
    assert r"\xc6\xc0\xc2\xdb\x1b[2J.parquet" in junk
    assert junk.isprintable()


def test_the_warning_about_times_quotes_nothing(warehouse, tmp_path, caplog):
    deliver(warehouse, tmp_path / "a.csv", "text,date\na,secret words\n")
    assert "a.csv: 1 times are unreadable" in caplog.text
    assert "secret" not in caplog.text


def test_a_forgotten_post_in_a_malformed_row_is_not_stored(warehouse, tmp_path):
    with warehouse.lock():
        Traces.of(["7"], ["the forgotten words"]).store(warehouse)
    counts = deliver(warehouse, tmp_path / "a.csv", "id,text\n7,the forgotten words,stray\n8,other words,stray\n")
    assert counts == Counts(2, 0, 0, 2)
    assert stored(warehouse, "line", spec=REJECTS) == [(3,)]
