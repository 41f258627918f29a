"""The Parquet store. A commit is the rename of one finished file, or the swap of a table's whole folder."""

import logging
import re
import shutil
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock, Timeout

from uncloak.warehouse.fingerprint import LENGTH, file_sha256, fingerprint
from uncloak.warehouse.home import Home
from uncloak.warehouse.storage.atomic import atomic, exchange
from uncloak.warehouse.storage.locks import waiting_lock
from uncloak.warehouse.storage.spec import TableSpec

log = logging.getLogger(__name__)

PART_ROWS = 50_000
SHARE_ROWS, MOST_SHARES = 125_000, 16
GRACE_SECONDS = 1.0
"""How long a replaced folder stays, at least. Emptying it under a reader who is listing it would hide files."""

_APPENDED = re.compile(r"\d{8}T\d{12}-[0-9a-f]{8}\.parquet")


@dataclass(frozen=True)
class Ref:
    """What tasks pass in place of a table. `fingerprint` is that of the file's contents."""

    path: Path
    fingerprint: str


class Warehouse:
    def __init__(self, home: Home) -> None:
        self.home = home
        self.root = home.warehouse
        self._staging = home.staging
        self.scratch = self._staging / "locked"
        """A folder for whoever holds the lock."""
        self._replaced = self.scratch / "replaced"
        self._incoming = self._staging / "incoming"
        self._lock_file = self._staging / "warehouse.lock"

    def files(self, spec: TableSpec) -> list[Path]:
        return sorted((self.root / spec.name).glob("*.parquet"))

    def appended(self) -> dict[str, list[Path]]:
        """By name, the files of each table that grows by a file per commit, oldest first."""
        found: dict[str, list[Path]] = {}
        for file in sorted(self.root.glob("*/*.parquet")):
            if _APPENDED.fullmatch(file.name):
                found.setdefault(file.parent.name, []).append(file)
        return found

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
        with waiting_lock(self._lock_file):
            for folder in list(self._incoming.glob("*")):  # Left by a kill between the two renames of `_install`.
                if not (self.root / folder.name).exists():
                    folder.rename(self.root / folder.name)
            shutil.rmtree(self._incoming, ignore_errors=True)
            shutil.rmtree(self.scratch, ignore_errors=True)
            self.scratch.mkdir()
            try:
                yield
            finally:
                if self._replaced.exists():
                    time.sleep(min(max(self._replaced.stat().st_mtime + GRACE_SECONDS - time.time(), 0), GRACE_SECONDS))
                shutil.rmtree(self.scratch)

    def is_locked(self) -> bool:
        if not self._lock_file.exists():
            return False
        try:
            with FileLock(self._lock_file).acquire(blocking=False):
                return False
        except Timeout:
            return True

    def append(self, spec: TableSpec, rows: pa.Table) -> None:
        """Commit `rows` as a new file, under the lock. A file is never changed and its name is never used again."""
        if rows.num_rows or not self.files(spec):  # A table without rows still has one file, for its schema.
            name = _file_name(f"{datetime.now(UTC):%Y%m%dT%H%M%S%f}")
            with atomic(self.root / spec.name / name, self.scratch) as draft:
                spec.write(rows, draft)

    def rewrite(self, table: str, changes: Iterable[tuple[Sequence[Path], pa.Table]]) -> None:
        """Replace each group of files by a file of the given rows, all in one commit, under the lock."""
        folder, built = self.root / table, self.scratch / uuid.uuid4().hex
        with atomic(built) as draft:
            draft.mkdir()
            kept, schema = set(folder.iterdir()), None
            for files, rows in changes:
                kept.difference_update(files)
                name, schema = _file_name(files[0].name.partition("-")[0]), rows.schema  # Keeps its place in time.
                if rows.num_rows:
                    pq.write_table(rows, draft / name, compression="zstd", row_group_size=PART_ROWS)
            for file in kept:
                (draft / file.name).hardlink_to(file)
            if schema and not any(draft.iterdir()):
                pq.write_table(schema.empty_table(), draft / name)
        self._install(built, folder)

    def _install(self, built: Path, folder: Path) -> None:
        self._replaced.mkdir(exist_ok=True)
        if exchange(built, folder):
            built.rename(self._replaced / built.name)
        else:
            self._incoming.mkdir(exist_ok=True)
            incoming = built.rename(self._incoming / folder.name)
            folder.rename(self._replaced / built.name)
            incoming.rename(folder)

    def delete(self, table: str, doomed: Callable[[pl.LazyFrame], pl.LazyFrame]) -> int:
        """Remove the rows that `doomed` keeps of the table, by rewriting the files that have any. Returns how many."""
        files = {str(file): file for file in self.appended().get(table, ())}
        if not files:
            return 0
        rows = pl.concat(
            pl.scan_parquet(name, glob=False, row_index_name="_row").with_columns(_file=pl.lit(name)) for name in files
        )
        places = doomed(rows).group_by("_file").agg(pl.col("_row").unique()).collect()
        if len(places):
            self.rewrite(table, (([files[name]], _without(files[name], gone)) for name, gone in places.iter_rows()))
        return int(places["_row"].list.len().sum())

    def materialize(self, spec: TableSpec, inputs: object, build: Callable[[], pa.Table]) -> Ref:
        """Build one version of a table, unless the fingerprint of `inputs` is already there."""
        version = fingerprint(spec.name, spec.version, inputs)
        path = self.root / spec.name / f"{version}.parquet"
        reused = path.exists()
        if not reused:
            table = build()
            with atomic(path, self._staging) as draft:
                spec.write_version(table, draft, version)
        log.info("%s %s %s", "Reused" if reused else "Built", spec.name, version)
        return Ref(path, file_sha256(path)[:LENGTH])


def shares(column: str, rows: int) -> list[pl.Expr]:
    """Filters that part so many rows by `column`. Joining a share at a time bounds the memory."""
    count = min(rows // SHARE_ROWS + 1, MOST_SHARES)
    return [pl.col(column).hash() % count == share for share in range(count)]


def _file_name(moment: str) -> str:
    return f"{moment}-{uuid.uuid4().hex[:8]}.parquet"


def _without(file: Path, places: list[int]) -> pa.Table:
    rows = pq.ParquetFile(file).read()
    return rows.filter(pl.repeat(True, rows.num_rows, eager=True).scatter(places, False).to_arrow())
