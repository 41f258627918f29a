"""Which files a run reads, and that one which fails costs only itself."""

import os

import polars as pl
import pytest

from support.stored import deliver, no_grace, stored, write  # noqa: F401
from uncloak.tasks.nightly.ingest import read_files, store_posts, unread_files
from uncloak.warehouse.crawl import staging
from uncloak.warehouse.crawl.inbox import input_files
from uncloak.warehouse.crawl.ingest import Counts
from uncloak.warehouse.crawl.parse import ReadOptions
from uncloak.warehouse.crawl.tombstones import add_tombstones, remove_rows
from uncloak.warehouse.crawl.traces import Traces
from uncloak.warehouse.tables.crawl import ALIASES, REJECTS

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


def test_a_tag_that_no_model_reads_yields_to_lang_where_nothing_is_detected(settings, warehouse):
    rows = "id,text,lang\n1,555 !!,yue\n2,555 !!,en\n3,今日はとてもいい天気ですね,ja\n"
    files = [write(settings.inbox / "a.csv", rows)]
    staged, _ = read_files.fn(files, ReadOptions("vi"), settings, settings.home.run_scratch)
    assert staged[0].scan().select("lang", "lang_detected").collect().rows() == [
        ("vi", False),
        ("en", False),
        ("ja", False),
    ]


def test_half_a_surrogate_pair_costs_only_its_row(settings, warehouse, night):
    texts = ["好\\ud800", "hello @you \\ud800 http://a.example", "xin chào"]
    write(settings.inbox / "a.jsonl", "".join(f'{{"text": "{text}"}}\n' for text in texts))
    assert night() == (Counts(3, 1, 0, 2), [])
    assert stored(warehouse, "reason", spec=REJECTS) == [("broken Unicode",)] * 2


FORUM = "id,floor,text,time\n1,a,今天天气很好,2026-03-01\n2,b,好,2026-03-02\n3,c,好,2026-03-03\n4,d,请删除这条评论,\n"


def describe_forum(settings, keys):
    settings.home.export_profiles.write_text(f'[forum]\ncolumns = ["floor"]\n{keys}\n')


@pytest.mark.parametrize("keys", ['source = "forum"', 'id = "floor"', 'source = "forum"\nid = "floor"\ntime = []'])
def test_a_row_stays_its_post_when_a_profile_renames_it(settings, warehouse, night, keys):
    forum = FORUM.replace("3,c,好", "3,c,坏") if "time" in keys else FORUM
    write(settings.inbox / "a.csv", forum)
    night()
    with warehouse.lock():
        gone = pl.DataFrame({"source": ["default"], "post_id": ["4"]})
        add_tombstones(warehouse, gone, gone.columns)
        Traces.of(["4"], ["请删除这条评论"]).store(warehouse)
        remove_rows(warehouse, gone)
    describe_forum(settings, keys)
    write(settings.inbox / "a.csv", forum + "5,e,今天天气很好,2026-03-05\n")
    assert night() == (Counts(5, 1, 4, 0), [])

    write(settings.inbox / "b.csv", "id,floor,text\n2,b,改了\n4,d,请删除这条评论\n")
    assert night() == (Counts(2, 1, 1, 0), [])
    assert stored(warehouse, "source", "post_id", "revision", "text")[-1] == ("default", "2", 2, "改了")


def test_a_profile_can_be_changed_twice_and_back(settings, warehouse, night):
    write(settings.inbox / "a.csv", FORUM)
    night()
    for keys in ('source = "forum"', 'source = "board"', 'source = "forum"\nurl = []', ""):
        describe_forum(settings, keys)
        assert night() == (Counts(4, 0, 4, 0), [])
    ALIASES.conform(warehouse.scan(ALIASES).collect().to_arrow())  # As compaction would write them.


def test_rows_that_were_taken_for_edits_part_when_they_get_their_own_id(settings, warehouse, night):
    write(settings.inbox / "a.csv", "id,floor,text\n1,a,第一条\n1,b,第二条\n")
    night()
    describe_forum(settings, 'id = "floor"')
    night()
    assert stored(warehouse, "post_id", "revision", "text") == [
        ("1", 1, "第一条"),
        ("1", 2, "第二条"),
        ("a", 1, "第一条"),
    ]
