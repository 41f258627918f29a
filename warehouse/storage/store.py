"""The Parquet store. A commit is the rename of one finished file, or the swap of a table's whole folder."""

import logging
import os
import shutil
import stat
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from uncloak.warehouse.fingerprint import LENGTH, file_sha256, fingerprint
from uncloak.warehouse.home import Home
from uncloak.warehouse.storage.atomic import atomic, exchange
from uncloak.warehouse.storage.locks import waiting_lock
from uncloak.warehouse.storage.spec import TableSpec, format_version, newest_schema, stored_schema
from uncloak.warehouse.storage.table_files import (
    APPENDED_NAME,
    new_file_name,
    own_files,
    set_aside_strays,
    table_folders,
)

log = logging.getLogger(__name__)

PART_ROWS = 50_000
SHARE_ROWS, MOST_SHARES = 125_000, 16
GRACE_SECONDS = 1.0
"""How long a replaced folder stays, at least. Emptying it under a reader who is listing it would hide files."""


@dataclass(frozen=True)
class Ref:
    """What tasks pass in place of a table. `fingerprint` is that of the file's contents."""

    path: Path
    fingerprint: str


class Warehouse:
    """The tables of one home. Most grow by a file per commit; those of training have a file per version."""

    def __init__(self, home: Home) -> None:
        self.home = home
        self.root = home.warehouse
        self._staging = home.staging
        self.scratch = self._staging / "locked"
        """A folder for whoever holds the lock."""
        self._versions_scratch = self._staging / "versions"
        self._lock_file = self._staging / "warehouse.lock"

    def files(self, spec: TableSpec) -> list[Path]:
        """The table's files, oldest first, without any strays."""
        return own_files(self.root / spec.name)

    def appended(self) -> dict[str, list[Path]]:
        """By name, the files of each table that grows by a file per commit, oldest first."""
        folders = [
            folder
            for folder in table_folders(self.home)
            if any(APPENDED_NAME.fullmatch(file.name) for file in folder.glob("*"))
        ]
        return {folder.name: files for folder in folders if (files := own_files(folder))}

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
        self.home.make_private()
        with waiting_lock(lock_file):
            self._finish_swaps(scratch / "incoming")
            if scratch == self.scratch:
                self._finish_swaps(self._staging / "incoming")  # Where releases up to 0.3 left them.
            shutil.rmtree(scratch, ignore_errors=True)
            scratch.mkdir()
            set_aside_strays(self.home)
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

    def append(self, spec: TableSpec, rows: pa.Table) -> None:
        """Commit `rows` as a new file, under the lock. Older files are migrated first."""
        self.migrate(spec)
        if rows.num_rows or not self.files(spec):  # A table without rows still has one file, for its schema.
            with self._new_file(self.root / spec.name / new_file_name(), self.scratch) as draft:
                spec.write(rows, draft)

    def replace_file(self, spec: TableSpec, file: Path, rows: pa.Table) -> None:
        """Give one file other rows, under the lock. It is a single rename, so unlike `rewrite` it waits for nobody."""
        with self._new_file(file, self.scratch) as draft:
            spec.write(rows, draft)

    @contextmanager
    def _new_file(self, path: Path, scratch: Path) -> Iterator[Path]:
        """Yield where to write a file of a table. It becomes `path` if the block succeeds."""
        is_first = not path.parent.exists()
        with atomic(path, scratch) as draft:
            yield draft
            self._share(draft)
            if is_first:
                self._share(path.parent)

    def _share(self, path: Path) -> None:
        """Let whoever may read the warehouse's folder read this too, whatever the umask."""
        wanted = self.root.stat()
        with suppress(OSError):  # The volume has no modes, or the writer is not in that group.
            path.chmod(stat.S_IMODE(wanted.st_mode) & (0o7777 if path.is_dir() else 0o666))
            os.chown(path, -1, wanted.st_gid)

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
        self._commit(table, changes, newest_schema(own_files(self.root / table)), self.scratch)

    def _commit(
        self, table: str, changes: Iterable[tuple[Sequence[Path], pa.Table]], schema: pa.Schema, scratch: Path
    ) -> None:
        """Swap in a new folder whose files all have one format: that of `schema`, or of the rows if it is newer."""
        folder, built = self.root / table, scratch / uuid.uuid4().hex
        with atomic(built) as draft:
            draft.mkdir()
            kept, name = set(own_files(folder)), None
            for files, rows in changes:
                kept.difference_update(files)
                name = new_file_name(in_place_of=files[0])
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
            for path in (draft, *draft.iterdir()):
                self._share(path)
        set_aside_strays(self.home)  # One that came while the lock was held would go with the old folder.
        _swap(built, folder, scratch)

    def delete(self, table: str, unwanted: Callable[[pl.LazyFrame], pl.LazyFrame]) -> int:
        """Delete the rows that `unwanted` selects, by rewriting the files that have any. Returns how many."""
        files = {str(file): file for file in own_files(self.root / table)}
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
        with self.versions_lock():  # Taking it mends the table after a kill, and sets a damaged file aside.
            reused = path.exists()
        if not reused:
            table = build()
            with self.versions_lock():
                self.write_version(spec, table, path)
        log.info("%s %s %s", "Reused" if reused else "Built", spec.name, version)
        return Ref(path, file_sha256(path)[:LENGTH])

    def write_version(self, spec: TableSpec, rows: pa.Table, path: Path) -> None:
        """Add or replace one version of a table, under `versions_lock`. Older files are migrated first."""
        self.migrate_versions(spec)
        with self._new_file(path, self._versions_scratch) as draft:
            spec.write_version(rows, draft, path.stem)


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
    """Filters that divide so many rows into chunks by `column`. Joining a chunk at a time bounds the memory."""
    count = min(rows // SHARE_ROWS + 1, MOST_SHARES)
    return [pl.col(column).hash() % count == share for share in range(count)]


def _without(file: Path, places: list[int]) -> pa.Table:
    rows = pq.ParquetFile(file).read()
    return rows.filter(pl.repeat(True, rows.num_rows, eager=True).scatter(places, False).to_arrow())
