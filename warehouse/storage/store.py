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
from uncloak.warehouse.storage.spec import TableSpec, format_version, newest_schema, stored_schema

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
        self._versions_scratch = self._staging / "versions"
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
        """The table as it is now, in today's format. Columns that are newer than a file are null in its rows."""
        files = self.files(spec)
        for file in files:
            spec.check_version(file)
        return scan_files(files, spec.schema)

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Be the only appender. The operating system releases the lock of a killed run."""
        with self._writing(self._lock_file, self.scratch):
            yield

    @contextmanager
    def versions_lock(self) -> Iterator[None]:
        """Be the only writer of the tables with a file per version. A training holds it for moments only."""
        with self._writing(self._staging / "versions.lock", self._versions_scratch):
            yield

    @contextmanager
    def _writing(self, lock_file: Path, scratch: Path) -> Iterator[None]:
        """Hold a lock and its scratch folder, after finishing or dropping what a killed holder left there."""
        with waiting_lock(lock_file):
            self._finish_swaps(scratch / "incoming")
            if scratch == self.scratch:
                self._finish_swaps(self._staging / "incoming")  # Where releases up to 0.3 left them.
            shutil.rmtree(scratch, ignore_errors=True)
            scratch.mkdir()
            try:
                yield
            finally:
                self._finish_swaps(scratch / "incoming")
                if (replaced := scratch / "replaced").exists():
                    time.sleep(min(max(replaced.stat().st_mtime + GRACE_SECONDS - time.time(), 0), GRACE_SECONDS))
                shutil.rmtree(scratch)

    def _finish_swaps(self, incoming: Path) -> None:
        """Put a table in place that was stopped between the two renames of `_swap`."""
        for folder in list(incoming.glob("*")):
            if not (self.root / folder.name).exists():
                folder.rename(self.root / folder.name)
        shutil.rmtree(incoming, ignore_errors=True)

    def is_locked(self) -> bool:
        if not self._lock_file.exists():
            return False
        try:
            with FileLock(self._lock_file).acquire(blocking=False):
                return False
        except Timeout:
            return True

    def append(self, spec: TableSpec, rows: pa.Table) -> None:
        """Commit `rows` as a new file, under the lock. Older files are migrated first."""
        self.migrate(spec)
        if rows.num_rows or not self.files(spec):  # A table without rows still has one file, for its schema.
            name = _file_name(f"{datetime.now(UTC):%Y%m%dT%H%M%S%f}")
            with atomic(self.root / spec.name / name, self.scratch) as draft:
                spec.write(rows, draft)

    def is_outdated(self, spec: TableSpec) -> bool:
        """Whether the table has files of an older format."""
        return min(map(spec.check_version, self.files(spec)), default=spec.version) < spec.version

    def migrate(self, spec: TableSpec) -> None:
        """Bring all files of a table to today's format in one commit, under the lock. Names and rows stay."""
        if self.is_outdated(spec):
            self._commit(spec.name, (), spec.schema, self.scratch)

    def migrate_versions(self, spec: TableSpec) -> None:
        """The same for a table with a file per version, under `versions_lock`."""
        if self.is_outdated(spec):
            self._commit(spec.name, (), spec.schema, self._versions_scratch)

    def rewrite(self, table: str, changes: Iterable[tuple[Sequence[Path], pa.Table]]) -> None:
        """Replace each group of files by a file of the given rows, all in one commit, under the lock."""
        self._commit(table, changes, newest_schema(self.appended()[table]), self.scratch)

    def _commit(
        self, table: str, changes: Iterable[tuple[Sequence[Path], pa.Table]], schema: pa.Schema, scratch: Path
    ) -> None:
        """Swap in a new folder whose files all have one format: that of `schema`, or of the rows if it is newer."""
        folder, built = self.root / table, scratch / uuid.uuid4().hex
        with atomic(built) as draft:
            draft.mkdir()
            kept, name = set(folder.iterdir()), None
            for files, rows in changes:
                kept.difference_update(files)
                name = _file_name(files[0].name.partition("-")[0])  # Keeps its place in time.
                schema = max(schema, rows.schema, key=format_version)
                if rows.num_rows:
                    pq.write_table(rows, draft / name, compression="zstd", row_group_size=PART_ROWS)
            for file in kept:
                (draft / file.name).hardlink_to(file)
            for file in list(draft.glob("*.parquet")):
                if format_version(stored_schema(file)) < format_version(schema):
                    rows = pq.read_table(file, schema=schema)
                    file.unlink()  # It is a link to the file that readers still use.
                    pq.write_table(rows, file, compression="zstd", row_group_size=PART_ROWS)
            if name and not any(draft.glob("*.parquet")):
                pq.write_table(schema.empty_table(), draft / name)
        _swap(built, folder, scratch)

    def delete(self, table: str, unwanted: Callable[[pl.LazyFrame], pl.LazyFrame]) -> int:
        """Delete the rows that `unwanted` selects, by rewriting the files that have any. Returns how many."""
        files = {str(file): file for file in self.appended().get(table, ())}
        if not files:
            return 0
        schema = newest_schema(files.values())
        rows = pl.concat(
            scan_files([file], schema).with_row_index("_row").with_columns(_file=pl.lit(name))
            for name, file in files.items()
        )
        places = unwanted(rows).group_by("_file").agg(pl.col("_row").unique()).collect()
        if len(places):
            self.rewrite(table, (([files[name]], _without(files[name], gone)) for name, gone in places.iter_rows()))
        return int(places["_row"].list.len().sum())

    def materialize(self, spec: TableSpec, inputs: object, build: Callable[[], pa.Table]) -> Ref:
        """Build one version of a table, unless the fingerprint of `inputs` is already there."""
        version = fingerprint(spec.name, spec.version, inputs)
        path = self.root / spec.name / f"{version}.parquet"
        reused = path.exists()
        if not reused:
            with self.versions_lock():  # Before the build, which may read the table.
                self.migrate_versions(spec)
            table = build()
            with self.versions_lock(), atomic(path, self._versions_scratch) as draft:
                spec.write_version(table, draft, version)
        log.info("%s %s %s", "Reused" if reused else "Built", spec.name, version)
        return Ref(path, file_sha256(path)[:LENGTH])


def scan_files(files: list[Path], schema: pa.Schema) -> pl.LazyFrame:
    """The rows of these files in `schema`. A column or a nested field that a file lacks is null."""
    empty = pl.DataFrame(schema.empty_table())
    if not files:
        return empty.lazy()
    nested = pl.ScanCastOptions(missing_struct_fields="insert")
    return pl.scan_parquet(files, glob=False, schema=empty.schema, missing_columns="insert", cast_options=nested)


def _swap(built: Path, folder: Path, scratch: Path) -> None:
    """Put `built` in the place of `folder`: in one step if the system can, or else in two that a kill cannot undo."""
    replaced, incoming = scratch / "replaced" / built.name, scratch / "incoming" / folder.name
    replaced.parent.mkdir(exist_ok=True)
    if exchange(built, folder):
        built.rename(replaced)
    else:
        incoming.parent.mkdir(exist_ok=True)
        built.rename(incoming)
        folder.rename(replaced)
        incoming.rename(folder)


def shares(column: str, rows: int) -> list[pl.Expr]:
    """Filters that part so many rows by `column`. Joining a share at a time bounds the memory."""
    count = min(rows // SHARE_ROWS + 1, MOST_SHARES)
    return [pl.col(column).hash() % count == share for share in range(count)]


def _file_name(moment: str) -> str:
    return f"{moment}-{uuid.uuid4().hex[:8]}.parquet"


def _without(file: Path, places: list[int]) -> pa.Table:
    rows = pq.ParquetFile(file).read()
    return rows.filter(pl.repeat(True, rows.num_rows, eager=True).scatter(places, False).to_arrow())
