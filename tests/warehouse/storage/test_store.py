import os
import threading
from datetime import UTC, datetime

import duckdb
import polars as pl
import pyarrow.parquet as pq
import pytest

from uncloak.warehouse.errors import UncloakError, printable_path
from uncloak.warehouse.inputs.examples import lexicon_table
from uncloak.warehouse.records import Entry
from uncloak.warehouse.storage.table_files import all_strays, new_file_name
from uncloak.warehouse.tables.crawl import REJECTS
from uncloak.warehouse.tables.training import LEXICONS

SPEC = REJECTS


def rows(*lines, **changes):
    row = {"file": "f", "reason": "r", "raw": "", "ingested_at": datetime.now(UTC), "run_id": "run"}
    return SPEC.from_rows(row | {"line": line} | changes for line in lines)


def test_every_reader_opens_the_folder(warehouse):
    with warehouse.lock():
        warehouse.append(SPEC, rows())
        assert pl.read_parquet(warehouse.root / SPEC.name).is_empty()
        for line in range(10):
            warehouse.append(SPEC, rows(line))
    folder = warehouse.root / SPEC.name
    assert pl.read_parquet(folder)["line"].to_list() == pq.read_table(folder)["line"].to_pylist() == list(range(10))
    assert duckdb.execute("select sum(line) from read_parquet(?)", [f"{folder}/*.parquet"]).fetchone() == (45,)


def test_a_reader_never_misses_a_committed_row(warehouse):
    committed = []

    def write():
        with warehouse.lock():
            for line in range(60):
                warehouse.append(SPEC, rows(line))
                committed.append(line)

    writer = threading.Thread(target=write)
    writer.start()
    reads = 0
    while writer.is_alive():
        if at_least := len(committed):
            seen = pl.read_parquet(warehouse.root / SPEC.name)["line"].to_list()
            assert seen == list(range(max(len(seen), at_least)))
            reads += 1
    assert reads > 1
    assert len(committed) == 60


@pytest.mark.parametrize(
    ("bad", "message"),
    [(rows(2, 2), "repeat the key"), (rows(2, reason=None), "must not be null"), (rows(2).drop_columns("raw"), "raw")],
)
def test_a_write_that_breaks_the_spec_changes_nothing(warehouse, bad, message):
    with warehouse.lock():
        warehouse.append(SPEC, rows(1))
        with pytest.raises(ValueError, match=message):
            warehouse.append(SPEC, bad)
    assert warehouse.scan(SPEC).collect()["line"].to_list() == [1]


def test_a_failure_in_mid_write_changes_nothing(warehouse, monkeypatch):
    with warehouse.lock():
        warehouse.append(SPEC, rows(1))
        monkeypatch.setattr(pq.ParquetWriter, "write_table", lambda *_, **__: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            warehouse.append(SPEC, rows(2))
    assert pl.read_parquet(warehouse.root / SPEC.name)["line"].to_list() == [1]


def test_a_table_of_a_later_release_is_refused(warehouse):
    (warehouse.root / SPEC.name).mkdir(parents=True)
    later = rows(1).replace_schema_metadata({"uncloak.format_version": str(SPEC.version + 1)})
    pq.write_table(later, warehouse.root / SPEC.name / new_file_name())
    with pytest.raises(UncloakError, match="Upgrade uncloak"):
        warehouse.scan(SPEC)


def test_a_version_is_built_once_per_fingerprint(warehouse):
    builds = []

    def build():
        builds.append(1)
        return lexicon_table([Entry("x", "word", "vi", "own", "MIT")])

    first, again, other = (warehouse.materialize(LEXICONS, inputs, build) for inputs in ("a", "a", "b"))
    assert (len(builds), again.path) == (2, first.path)
    assert first.fingerprint == again.fingerprint != other.fingerprint
    assert set(pl.read_parquet(first.path.parent)["lexicon_id"]) == {first.path.stem, other.path.stem}


@pytest.mark.parametrize(
    ("name", "size", "is_kept"),
    [
        ("{} copy.parquet", None, True),
        ("._{}.parquet", 4096, False),
        ("empty.parquet", 0, True),
        (new_file_name(), 0, True),
        (new_file_name(), 100, True),
        (os.fsdecode(b"\xb8\xb1\x1b[2J.parquet"), None, True),
    ],
    ids=["copy", "AppleDouble", "empty", "emptied", "cut off", "GBK"],
)
def test_a_stray_is_named_never_read_and_set_aside_by_the_next_writer(warehouse, settings, name, size, is_kept):
    with warehouse.lock():
        warehouse.append(SPEC, rows(1))
    [own] = warehouse.files(SPEC)
    stray = own.with_name(name.format(own.stem))
    stray.write_bytes(content := own.read_bytes()[:size])
    (users := warehouse.root / "exports" / "mine.parquet").parent.mkdir()
    users.touch()
    assert warehouse.scan(SPEC).collect()["line"].to_list() == [1]
    assert all_strays(settings.home) == [stray] * is_kept
    with warehouse.lock():
        warehouse.append(SPEC, rows(2))
    assert pl.read_parquet(own.parent)["line"].to_list() == [1, 2]
    assert [file.read_bytes() for file in all_strays(settings.home)] == [content] * is_kept
    assert users.exists()


def test_a_damaged_version_is_built_again(warehouse):
    table = lexicon_table([Entry("x", "word", "vi", "own", "MIT")])
    first = warehouse.materialize(LEXICONS, "a", lambda: table)
    first.path.write_bytes(b"")
    with pytest.raises(UncloakError, match=f"{first.path.name} is damaged"):
        LEXICONS.read(first.path)
    assert warehouse.materialize(LEXICONS, "a", lambda: table) == first


def test_a_path_is_made_printable():
    assert printable_path(os.fsdecode(b"\xb8\xb1\x1b[2J\n") + "微博\u202e.csv") == r"\xb8\xb1\x1b[2J\n微博\u202e.csv"
