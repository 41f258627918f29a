from dataclasses import replace
from functools import partial

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support.kills import finishes_within
from support.releases import RELEASES, recorded, summary, unpack
from uncloak.warehouse.maintenance import compaction
from uncloak.warehouse.storage import store
from uncloak.warehouse.storage.spec import Column, TableSpec, format_version, stored_schema
from uncloak.warehouse.tables.catalog import TABLES
from uncloak.warehouse.tables.migrations import migrate

KEY = (Column("id", pa.string(), ""), Column("n", pa.int32(), ""))
START, QUOTED = ("start", pa.int32()), ("quoted", pa.bool_())
OLD = TableSpec("things", 1, "", ("id", "n"), (*KEY, Column("hits", pa.list_(pa.struct([START])), "")))
AUTHOR = Column("author", pa.string(), "", nullable=True)
NEW = replace(
    OLD, version=2, columns=(KEY[0], AUTHOR, KEY[1], Column("hits", pa.list_(pa.struct([START, QUOTED])), ""))
)


@pytest.fixture(autouse=True)
def no_grace(monkeypatch):
    monkeypatch.setattr(store, "GRACE_SECONDS", 0)


def row(n, author=None):
    return {"id": "x", "author": author, "n": n, "hits": [{"start": n, "quoted": True if author else None}]}


def stored(warehouse, mixed):
    with warehouse.lock():
        for n in range(3):
            warehouse.append(OLD, OLD.from_rows([row(n)]))
    if mixed:
        NEW.write(NEW.from_rows([row(1, "b")]), warehouse.files(OLD)[1])
    return [row(0), row(1, "b" if mixed else None), row(2)]


def outside(warehouse):
    """The rows as polars reads the folder, after checking that every file has the same schema."""
    folder = warehouse.root / NEW.name
    assert all(pq.read_schema(file).equals(NEW.schema) for file in folder.iterdir())
    duckdb.execute("select author from read_parquet(?)", [f"{folder}/*.parquet"]).fetchall()
    return pl.read_parquet(folder).to_dicts()


@pytest.mark.parametrize("mixed", [False, True])
def test_older_files_are_read_without_writing_and_migrated_before_an_append(warehouse, mixed):
    rows = stored(warehouse, mixed)
    before = {file: file.read_bytes() for file in warehouse.files(NEW)}
    query = warehouse.scan(NEW)
    assert query.collect().to_dicts() == rows
    assert len(query.filter(pl.col("author").is_null()).collect()) == 3 - mixed
    assert len(query.filter(author="b").collect()) == mixed
    assert {file: file.read_bytes() for file in warehouse.files(NEW)} == before
    with warehouse.lock():
        warehouse.append(NEW, NEW.from_rows([row(3, "a")]))
    assert outside(warehouse) == [*rows, row(3, "a")]
    assert query.collect().to_dicts() == rows


def test_deleting_from_mixed_files_leaves_one_format(warehouse):
    rows = stored(warehouse, mixed=True)
    with warehouse.lock():
        assert warehouse.delete(NEW.name, lambda found: found.filter(author="b")) == 1
    assert outside(warehouse) == [rows[0], rows[2]]


def test_compacting_mixed_files_leaves_one_format(warehouse, monkeypatch):
    rows = stored(warehouse, mixed=True)
    monkeypatch.setattr(compaction, "SPARE_FILES", 2)
    with warehouse.lock():
        assert compaction.compact(warehouse) == {NEW.name: 2}
    assert outside(warehouse) == rows


def test_versions_keep_their_names(warehouse):
    old = warehouse.materialize(OLD, "a", lambda: OLD.from_rows([row(0)]))
    new = warehouse.materialize(NEW, "b", lambda: NEW.from_rows([row(1, "a")]))
    assert sorted(outside(warehouse), key=lambda found: found["n"]) == [
        row(0) | {"id": old.path.stem},
        row(1, "a") | {"id": new.path.stem},
    ]
    assert set(warehouse.files(NEW)) == {old.path, new.path}


@pytest.mark.parametrize(("release", "can_exchange"), [(it, it != "0.2.0") for it in RELEASES])
def test_the_home_of_a_release_is_migrated_whole_however_often_that_is_killed(
    settings, warehouse, monkeypatch, release, can_exchange
):
    unpack(release, settings.home.root)
    if not can_exchange:
        monkeypatch.setattr(store, "exchange", lambda *_: False)
    names = sorted(warehouse.root.glob("*/*"))
    for steps in range(1, 1000, 3):
        with warehouse.lock():
            assert sorted(warehouse.root.glob("*/*")) == names
            assert all(len({format_version(stored_schema(f)) for f in warehouse.files(spec)}) <= 1 for spec in TABLES)
            if finishes_within(steps, partial(migrate, warehouse)):
                break
    assert steps > 20 or release == RELEASES[-1]  # The latest may have little to migrate.
    for spec in TABLES:
        assert all(pq.read_schema(file).equals(spec.schema) for file in warehouse.files(spec))
    for table, before in recorded(release)["tables"].items():
        after = summary(warehouse.root / table)
        assert after["rows"] == before["rows"]
        assert before["columns"].items() <= after["columns"].items()
