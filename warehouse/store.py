"""The Parquet store. Every commit is the rename of one finished file, so a reader sees all of it or none."""

import logging
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import polars as pl
import pyarrow as pa
from filelock import FileLock, Timeout

from uncloak.warehouse.atomic import atomic
from uncloak.warehouse.fingerprint import LENGTH, file_sha256, fingerprint
from uncloak.warehouse.spec import TableSpec

log = logging.getLogger(__name__)

PART_ROWS = 50_000


@dataclass(frozen=True)
class Ref:
    """What tasks pass in place of a table. `fingerprint` is that of the file's contents."""

    path: Path
    fingerprint: str
    reused: bool


class Warehouse:
    def __init__(self, home: Path) -> None:
        self.root = home / "warehouse"
        self._staging = home / "staging"
        self.scratch = self._staging / "locked"
        """A folder for whoever holds the lock."""

    def files(self, spec: TableSpec) -> list[Path]:
        return sorted((self.root / spec.name).glob("*.parquet"))

    def scan(self, spec: TableSpec) -> pl.LazyFrame:
        """The table as it is now."""
        files = self.files(spec)
        if not files:
            return pl.DataFrame(spec.schema.empty_table()).lazy()
        spec.check_version(files[-1])
        return pl.scan_parquet(files, glob=False)

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Be the only appender. The operating system releases the lock of a killed run."""
        with waiting_lock(self._staging / "warehouse.lock"):
            shutil.rmtree(self.scratch, ignore_errors=True)
            self.scratch.mkdir()
            try:
                yield
            finally:
                shutil.rmtree(self.scratch)

    def append(self, spec: TableSpec, rows: pa.Table) -> None:
        """Commit `rows` as a new file, under the lock. A file is never changed and its name is never used again."""
        if rows.num_rows or not self.files(spec):  # A table without rows still has one file, for its schema.
            name = f"{datetime.now(UTC):%Y%m%dT%H%M%S%f}-{uuid.uuid4().hex[:8]}.parquet"
            with atomic(self.root / spec.name / name, self.scratch) as draft:
                spec.write(rows, draft)

    def materialize(self, spec: TableSpec, inputs: object, build: Callable[[], pa.Table]) -> Ref:
        """Build one version of a table, unless the fingerprint of `inputs` is already there."""
        version = fingerprint(spec.name, spec.version, inputs)
        path = self.root / spec.name / f"{version}.parquet"
        reused = path.exists()
        if not reused:
            table = build()
            table = table.set_column(0, spec.key[0], pa.repeat(version, table.num_rows))
            with atomic(path, self._staging) as draft:
                spec.write(table, draft)
        log.info("%s %s %s", "Reused" if reused else "Built", spec.name, version)
        return Ref(path, file_sha256(path)[:LENGTH], reused)


@contextmanager
def waiting_lock(path: Path) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        log.info("Waiting for another run to finish (it holds %s)", path)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
