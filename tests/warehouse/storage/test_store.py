import threading
from datetime import UTC, datetime

import duckdb
import polars as pl
import pyarrow.parquet as pq
import pytest

from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.inputs.examples import lexicon_table
from uncloak.warehouse.records import Entry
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
    later = rows(1).replace_schema_metadata({"uncloak.format_version": "2"})
    pq.write_table(later, warehouse.root / SPEC.name / "part-00000001.parquet")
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
