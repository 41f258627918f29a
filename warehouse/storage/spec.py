"""A table is defined once: the definition checks every write and generates the data dictionary."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from uncloak.warehouse.errors import UncloakError, printable_path

VERSION_KEY = b"uncloak.format_version"


@dataclass(frozen=True)
class Column:
    """One column of a table, with its entry in the data dictionary."""

    name: str
    type: pa.DataType
    description: str
    nullable: bool = False


@dataclass(frozen=True)
class TableSpec:
    """The definition of a table. `version` is its format, and no two rows of a file share the `key`."""

    name: str
    version: int
    description: str
    key: tuple[str, ...]
    columns: tuple[Column, ...]

    @cached_property
    def schema(self) -> pa.Schema:
        """The Arrow schema. Its metadata names the table and the format."""
        fields = [pa.field(column.name, column.type) for column in self.columns]
        return pa.schema(fields, {b"uncloak.table": self.name, VERSION_KEY: str(self.version)})

    def from_rows(self, rows: Iterable[Mapping[str, Any]]) -> pa.Table:
        """A table of these rows. Keys that are no column are dropped, and absent ones are null."""
        return pa.Table.from_pylist(list(rows), self.schema)

    def conform(self, table: pa.Table) -> pa.Table:
        """Return `table` in this schema, or raise if its columns, nulls or keys break the definition."""
        if mismatch := set(table.column_names) ^ set(self.schema.names):
            raise ValueError(f"{self.name}: missing or unexpected columns {sorted(mismatch)}")
        table = table.select(self.schema.names).cast(self.schema)
        for column in self.columns:
            if not column.nullable and table[column.name].null_count:
                raise ValueError(f"{self.name}.{column.name} must not be null")
        if table.group_by(self.key).aggregate([]).num_rows != table.num_rows:
            raise ValueError(f"{self.name}: rows repeat the key {self.key}")
        return table

    def write(self, table: pa.Table, path: Path) -> None:
        """Check the rows against the definition, and write them as one file."""
        # The small limit gives up early on a dictionary for ids, hashes and texts, which seldom repeat.
        pq.write_table(self.conform(table), path, compression="zstd", dictionary_pagesize_limit=2**16)

    def write_version(self, table: pa.Table, path: Path, version: str | None = None) -> None:
        """Write one version of a table. Its first column is set to `version`, or else to the file's name."""
        self.write(table.set_column(0, self.key[0], pa.repeat(version or path.stem, table.num_rows)), path)

    def read(self, path: Path) -> pa.Table:
        """The file in today's format. Columns that are newer than it are null."""
        self.check_version(path)
        return pq.read_table(path, schema=self.schema)

    def check_version(self, path: Path) -> int:
        """The format of a stored file. Raises if this release cannot read it."""
        found = format_version(stored_schema(path))
        if not found:
            raise UncloakError(f"{printable_path(path)} is damaged, or is not a file of the {self.name} table.")
        if found > self.version:
            raise UncloakError(
                f"{printable_path(path)} has format {found}; this release reads {self.version}. Upgrade uncloak."
            )
        return found


def format_version(schema: pa.Schema) -> int:
    """The format that a file's schema names, or 0 if it names none."""
    return int((schema.metadata or {}).get(VERSION_KEY, 0))


def stored_schema(path: Path) -> pa.Schema:
    """The schema of a Parquet file. It has no columns if the file is damaged, or is of another kind."""
    state = path.stat()
    return _read_schema(path, (state.st_ino, state.st_size, state.st_mtime_ns))


@lru_cache(maxsize=2**14)
def _read_schema(path: Path, _state: object) -> pa.Schema:
    with path.open("rb") as file:
        try:
            return pq.read_schema(file)
        except (pa.ArrowInvalid, OSError) as error:
            if getattr(error, "errno", None):  # The disk failed. Arrow's own complaints have no number.
                raise
            return pa.schema([])


def newest_schema(files: Iterable[Path]) -> pa.Schema:
    """The schema of the newest format among the files of one table."""
    return max(map(stored_schema, files), key=format_version)
