"""What makes a new revision, in this release's homes and in those of earlier ones."""

import gzip
import json
import shutil
from contextlib import suppress

import polars as pl
import pytest

from support.stored import deliver, ingest, no_grace, stage, stored, write  # noqa: F401
from uncloak.warehouse.crawl import ingest as committing
from uncloak.warehouse.crawl import staging
from uncloak.warehouse.crawl.ingest import Counts
from uncloak.warehouse.home import Home
from uncloak.warehouse.storage.store import Warehouse
from uncloak.warehouse.tables.crawl import INGESTS, REJECTS


def lines(*posts):
    return "".join(json.dumps({"id": post[0], "text": post[1:].strip()}) + "\n" for post in posts)


MONDAY = lines("1 harmless", "2 other") + "not JSON\n"
EDITED = [("harmless",), ("abuse",)]


def history(warehouse):
    return [(text,) for post_id, _, text in sorted(stored(warehouse, "post_id", "revision", "text")) if post_id == "1"]


@pytest.fixture
def monday(warehouse):
    """A file with a post that Tuesday's has edited."""
    deliver(warehouse, file := warehouse.home.inbox / "mon.jsonl", MONDAY)
    deliver(warehouse, file.with_name("tue.jsonl"), lines("1 abuse"))
    return file


def moved(file, name, content=None):
    target = file.rename(file.with_name(name))
    return write(target, content) if content else target


def rotated(file):
    return [moved(file, "mon.1.jsonl", MONDAY + lines("3 late")), write(file, lines("4 new"))][::-1]


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda file: [write(file, MONDAY)], id="touched"),
        pytest.param(lambda file: [file], id="read again"),
        pytest.param(lambda file: [write(file, MONDAY + lines("3 late"))], id="appended to"),
        pytest.param(lambda file: [write(file, lines("3 late") + MONDAY)], id="rewritten"),
        pytest.param(lambda file: [moved(file, "old.jsonl")], id="renamed"),
        pytest.param(lambda file: [moved(file, "old.jsonl", MONDAY + lines("3 late"))], id="grown and renamed"),
        pytest.param(lambda file: [moved(file, "mon.jsonl.gz", gzip.compress(MONDAY.encode()))], id="compressed"),
        pytest.param(lambda file: [shutil.copy2(file, file.with_name("copy.jsonl"))], id="copied"),
        pytest.param(rotated, id="rotated"),
    ],
)
def test_a_row_that_its_file_has_delivered_is_no_revision(warehouse, monday, change):
    ingest(warehouse, *(files := change(monday)))
    assert history(warehouse) == EDITED
    ingest(warehouse, *(write(file, file.read_bytes()) for file in files))
    assert history(warehouse) == EDITED


def test_a_file_that_only_repeated_a_row_has_delivered_it(warehouse, tmp_path):
    for name, text in (("a", "harmless"), ("b", "harmless"), ("c", "abuse"), ("b", "harmless")):
        deliver(warehouse, tmp_path / f"{name}.jsonl", lines(f"1 {text}"))
    assert history(warehouse) == EDITED


@pytest.mark.parametrize(
    ("name", "content"), [("mon", MONDAY + lines("1 harmless")), ("wed", MONDAY), ("tue", lines("1 harmless"))]
)
def test_an_edit_back_is_a_revision(warehouse, monday, name, content):
    assert deliver(warehouse, monday.with_stem(name), content).posts == 1
    assert history(warehouse) == [*EDITED, ("harmless",)]


def test_a_copy_of_the_home_is_not_tied_to_the_original(warehouse, monday, tmp_path):
    for copy, rows in ((shutil.copy2, 0), (shutil.copy, 4)):
        home = Home(shutil.copytree(warehouse.home.root, tmp_path / copy.__name__, copy_function=copy))
        ingest(other := Warehouse(home), home.inbox / "tue.jsonl", home.inbox / "mon.jsonl")
        assert history(other) == EDITED
        assert sum(count for (count,) in stored(other, "rows", spec=INGESTS)) == 4 + rows
        assert stored(other, "file", "line", spec=REJECTS) == [("inbox/mon.jsonl", 3)]


def test_another_way_of_reading_undoes_no_edit(warehouse, monday):
    assert deliver(warehouse, monday, MONDAY, route=lambda *_: "vi").posts == 0
    assert deliver(warehouse, monday, lang="zh").posts == 1
    assert stored(warehouse, "text", "lang")[2:] == [("abuse", "xx"), ("other", "zh")]


def test_a_post_detected_in_another_language_is_the_stored_one(warehouse, monday):
    (batch,) = stage(warehouse, write(monday.with_stem("wed"), lines("2 other")), route=lambda *_: "vi")
    with warehouse.lock():
        assert committing.commit(warehouse, batch, "run") == [Counts(1, 0, 1, 0)]
    assert pl.read_parquet(batch.posts)["input_hash"].item() == stored(warehouse, "input_hash")[1][0]


def test_a_stored_post_gains_its_author(warehouse, tmp_path):
    for content in ("id,text\n1,a\n", "id,text,author\n1,a,la", "id,text,author\n1,a,lan\n", "id,text,author\n1,a,x\n"):
        deliver(warehouse, tmp_path / "a.csv", content)
    assert stored(warehouse, "revision", "author") == [(1, "lan")]


def test_a_kill_at_any_commit_is_safe(warehouse, monday, tmp_path, monkeypatch):
    class Killed(BaseException):
        pass

    def mortal(call):
        def step(*arguments):
            steps.append(call)
            if len(steps) > fatal:
                raise Killed
            return call(*arguments)

        return step

    def night(warehouse):
        with suppress(Killed):
            ingest(warehouse, *(warehouse.home.inbox / name for name in ("tue.jsonl", "wed.csv", "thu.jsonl")))

    deliver(warehouse, monday.with_name("wed.csv"), "id,text\n5,cut of")
    write(monday.with_name("tue.jsonl"), lines("2 other", "1 worse") + "[\n")
    write(monday.with_name("wed.csv"), "id,text\n5,cut off\n2,edited\n")
    write(monday.with_name("thu.jsonl"), lines("1 harmless"))
    for fatal in range(20):
        copy, steps = Warehouse(Home(shutil.copytree(warehouse.home.root, tmp_path / str(fatal)))), []
        with monkeypatch.context() as patch:
            for name in ("append", "rewrite"):
                patch.setattr(Warehouse, name, mortal(getattr(Warehouse, name)))
            night(copy)
        night(copy)
        texts = [text for *_, text in sorted(stored(copy, "post_id", "revision", "text"))]
        assert texts == ["harmless", "abuse", "worse", "harmless", "other", "edited", "cut off"]
        assert len(stored(copy, "line", spec=REJECTS)) == 2
        assert len(stored(copy, "file", spec=INGESTS)) == 6
        if len(steps) <= fatal:
            break
    assert fatal > 6


def test_many_files_share_a_commit_and_keep_their_counts(warehouse):
    rows = (f"id,text,date\n{number // 2},a,01/03/2026\n" + "x,y,z,z\n" * (number % 3) for number in range(60))
    files = [write(warehouse.home.inbox / f"{number:02}.csv", content) for number, content in enumerate(rows)]
    write(files[0], "id,text,date\n0,a,01/03/2026\nlast,b,25/03/2026\n")
    assert ingest(warehouse, *files) == Counts(121, 31, 30, 60)
    counts = stored(warehouse, "file", "posts", "duplicates", "rejects", spec=INGESTS)
    assert counts[1:] == [(f"inbox/{n:02}.csv", 1 - n % 2, n % 2, n % 3) for n in range(1, 60)]
    assert [time and time.month for (time,) in stored(warehouse, "created_at")] == [3, 3] + [None] * 29
    assert {len(list(table.iterdir())) for table in warehouse.root.iterdir()} == {1}


def test_chunks_are_bounded_by_size_and_keep_the_order(warehouse, tmp_path, monkeypatch):
    monkeypatch.setattr(staging, "CHUNK_BYTES", 200_000)
    long = [f"{number} {'x' * 20_000}" for number in range(2, 9)]
    contents = (lines("1 harmless"), lines(*long, "1 abuse"), lines("1 harmless"))
    files = [write(tmp_path / f"{name}.jsonl", content) for name, content in zip("abc", contents, strict=True)]
    assert [len(chunk) for batch in stage(warehouse, *files) for chunk in batch.chunks()] == [1, 2, 2, 2, 2, 1]
    assert ingest(warehouse, *files) == Counts(10, 10, 0, 0)
    assert history(warehouse) == [*EDITED, ("harmless",)]
